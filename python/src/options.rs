//! Turns keyword arguments, which are named after the command's options, into the library's options.

use std::env;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyInt, PyList};
use warpack::{
    BlockSize, CreateOptions, EngineOptions, EntryOverrides, Existing, ExtractOptions, ReadOptions, Remote, Timestamp,
    VolumeSize, parse_group, parse_size, parse_user, version_control_patterns,
};

use crate::errors::OrRaise;
use crate::keys::GivenKeys;

/// The keyword arguments that have not been taken yet. One that is `None` counts as not given.
pub struct Keywords<'py> {
    left: Bound<'py, PyDict>,
    pub notices: Bound<'py, PyList>,
}

impl<'py> Keywords<'py> {
    /// Lets `take` take what it knows, and refuses any other argument.
    pub fn parse<T>(
        given: &Bound<'py, PyDict>,
        notices: &Bound<'py, PyList>,
        take: impl FnOnce(&Self) -> PyResult<T>,
    ) -> PyResult<T> {
        let keywords = Self { left: given.copy()?, notices: notices.clone() };
        let taken = take(&keywords)?;
        match keywords.left.keys().iter().next() {
            Some(name) => Err(PyTypeError::new_err(format!("got an unexpected keyword argument '{name}'"))),
            None => Ok(taken),
        }
    }

    pub fn py(&self) -> Python<'py> {
        self.left.py()
    }

    /// A complaint about the value gets the argument's name.
    pub fn take<T>(&self, name: &str, convert: impl FnOnce(&Bound<'py, PyAny>) -> PyResult<T>) -> PyResult<Option<T>> {
        let (py, value) = (self.py(), self.left.call_method1("pop", (name, self.py().None()))?);
        (!value.is_none()).then(|| convert(&value)).transpose().map_err(|error| {
            let message = format!("{name}: {}", error.value(py));
            match () {
                () if error.is_instance_of::<PyTypeError>(py) => PyTypeError::new_err(message),
                () if error.is_instance_of::<PyValueError>(py) => PyValueError::new_err(message),
                () if error.is_instance_of::<PyOverflowError>(py) => PyValueError::new_err(message),
                () => error,
            }
        })
    }

    fn value<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        self.take(name, |value| value.extract().map_err(Into::into))
    }

    fn flag(&self, name: &str) -> PyResult<bool> {
        // Text is refused, since "no" would be true.
        Ok(self.value::<i64>(name)?.is_some_and(|number| number != 0))
    }

    fn parsed<T: FromStr<Err = warpack::Error>>(&self, name: &str) -> PyResult<Option<T>> {
        self.take(name, parse)
    }

    pub fn size<T>(&self, name: &str, check: impl FnOnce(u64) -> warpack::Result<T>) -> PyResult<Option<T>> {
        self.take(name, |value| check(size_of(value)?).or_raise(self.py()))
    }

    pub fn paths(&self, name: &str) -> PyResult<Vec<PathBuf>> {
        Ok(self.take(name, path_list)?.unwrap_or_default())
    }

    pub fn path(&self, name: &str) -> PyResult<Option<PathBuf>> {
        self.take(name, path_of)
    }

    fn excludes(&self) -> PyResult<Vec<String>> {
        let text =
            |path: PathBuf| path.into_os_string().into_string().map_err(|_| PyValueError::new_err("it is not UTF-8"));
        let given = self.take("exclude", |value| path_list(value)?.into_iter().map(text).collect())?;
        // The last match decides, so the caller's patterns go last.
        let of_version_control = self.flag("exclude_vcs")?.then(version_control_patterns);
        Ok(of_version_control.into_iter().chain(given).flatten().collect())
    }

    fn overrides(&self) -> PyResult<EntryOverrides> {
        let mut overrides = EntryOverrides::default();
        (overrides.prefix, overrides.modified) = (self.path("prefix")?, self.take("mtime", timestamp)?);
        overrides.user = self.take("owner", |value| parse_with(parse_user, value))?;
        overrides.group = self.take("group", |value| parse_with(parse_group, value))?;
        Ok(overrides)
    }

    fn engine(&self) -> PyResult<EngineOptions> {
        let mut options = EngineOptions::default();
        let of_environment = || {
            let parsed = variable("WARPACK_DEVICE").map(|text| text.parse()).transpose();
            parsed.map_err(|error| PyValueError::new_err(format!("WARPACK_DEVICE: {error}")))
        };
        options.device =
            self.parsed("device")?.map_or_else(of_environment, |given| Ok(Some(given)))?.unwrap_or_default();
        options.threads = self.value::<usize>("threads")?.and_then(NonZeroUsize::new);
        (options.memory, options.device_memory) = (self.size("memory", Ok)?, self.size("device_memory", Ok)?);
        Ok(options)
    }

    fn remote(&self, engine: EngineOptions) -> PyResult<Remote> {
        Ok(crate::remote::client(self.flag("instance_role")?, engine.memory))
    }

    /// The options that open an archive.
    pub fn opening(&self) -> PyResult<ReadOptions> {
        let mut options = ReadOptions::default();
        (options.engine, options.keys) = (self.engine()?, GivenKeys::take(self)?.for_reading(self.py())?);
        (options.base_paths, options.temp_dir) = (self.paths("base")?, self.path("temp_dir")?);
        options.remote = self.remote(options.engine)?;
        Ok(options)
    }

    pub fn select(&self, mut options: ReadOptions) -> PyResult<ReadOptions> {
        let selectors = self.take("select", path_list)?;
        // The library would take an empty list for all, which a program that has computed it does not mean.
        if selectors.as_ref().is_some_and(Vec::is_empty) {
            return Err(PyValueError::new_err("select: the list is empty; pass None to take all entries"));
        }
        (options.selectors, options.exclude) = (selectors.unwrap_or_default(), self.excludes()?);
        Ok(options)
    }

    pub fn reading(&self) -> PyResult<ReadOptions> {
        self.select(self.opening()?)
    }

    pub fn extracting(&self) -> PyResult<ExtractOptions> {
        let mut options = ExtractOptions::default();
        options.existing = match (self.flag("overwrite")?, self.flag("skip_existing")?) {
            (true, true) => return Err(PyValueError::new_err("overwrite and skip_existing exclude each other")),
            (true, false) => Existing::Overwrite,
            (false, true) => Existing::Skip,
            (false, false) => Existing::Report,
        };
        (options.read, options.max_size) = (self.reading()?, self.size("max_size", Ok)?);
        options.strip_components = self.value("strip_components")?.unwrap_or(0);
        (options.preserve_all, options.numeric_owner) = (self.flag("preserve_all")?, self.flag("numeric_owner")?);
        (options.keep_damaged, options.sync) = (self.flag("keep_damaged")?, self.flag("sync")?);
        options.keep_directory_symlink = self.flag("keep_directory_symlink")?;
        Ok(options)
    }

    /// `sources` are the paths to store, as far as they are known.
    pub fn creating(&self, sources: &[PathBuf]) -> PyResult<CreateOptions> {
        self.creating_with(sources, false)
    }

    /// `reads_parts` tells that the job opens what it has written, and so has a use for identities.
    pub fn creating_with(&self, sources: &[PathBuf], reads_parts: bool) -> PyResult<CreateOptions> {
        let mut options = CreateOptions::default();
        let (compression, walk) = (&mut options.compression, &mut options.walk);
        compression.codec = self.parsed("codec")?.unwrap_or_default();
        compression.level = self.parsed("level")?.unwrap_or_default();
        compression.block_size = self.size("block_size", BlockSize::new)?;
        (walk.directory, walk.exclude) = (self.path("directory")?, self.excludes()?);
        (walk.gitignore, walk.no_recursion) = (self.flag("gitignore")?, self.flag("no_recursion")?);
        (walk.dereference, walk.one_file_system) = (self.flag("dereference")?, self.flag("one_file_system")?);
        (walk.exclude_caches, walk.sort) = (self.flag("exclude_caches")?, self.flag("sort")?);
        options.overrides = self.overrides()?;
        (options.engine, options.temp_dir) = (self.engine()?, self.path("temp_dir")?);
        (options.overwrite, options.sync) = (self.flag("overwrite")?, self.flag("sync")?);
        (options.verify, options.no_mmap) = (self.flag("verify")?, self.flag("no_mmap")?);
        (options.long, options.no_dedup) = (self.flag("long")?, self.flag("no_dedup")?);
        (options.checksum, options.remove_sources) = (self.flag("checksum")?, self.flag("remove_sources")?);
        options.reproducible = self.take("reproducible", latest_time)?.flatten();
        let parity = |value: &Bound<PyAny>| (!value.eq(0)?).then(|| parse(value)).transpose();
        options.parity = self.take("parity", parity)?.flatten();
        options.volume_size = self.size("volume_size", VolumeSize::new)?;
        let mut bases = self.paths("base")?.into_iter();
        (options.base, options.base_paths) = (bases.next(), bases.collect());
        options.remote = self.remote(options.engine)?;
        GivenKeys::take(self)?.for_writing(self, (sources, reads_parts), &mut options).map(|()| options)
    }
}

fn parse<T: FromStr<Err = warpack::Error>>(value: &Bound<PyAny>) -> PyResult<T> {
    parse_with(str::parse, value)
}

fn parse_with<T>(parser: fn(&str) -> warpack::Result<T>, value: &Bound<PyAny>) -> PyResult<T> {
    parser(&value.str()?.to_cow()?).or_raise(value.py())
}

/// A number of seconds since 1970.
pub fn timestamp(value: &Bound<PyAny>) -> PyResult<Timestamp> {
    let (seconds, fraction): (Bound<PyAny>, f64) = value.divmod(1)?.extract()?;
    let seconds = seconds.py().get_type::<PyInt>().call1((seconds,))?.extract()?;
    Ok(Timestamp { seconds, nanoseconds: ((fraction * 1e9).round() as u32).min(999_999_999) })
}

/// The bytes that a number, or text such as `4M`, stands for.
#[pyfunction]
pub fn size_of(value: &Bound<PyAny>) -> PyResult<u64> {
    parse_with(parse_size, value)
}

/// A `str`, `bytes` or `PathLike`.
fn path_of(value: &Bound<PyAny>) -> PyResult<PathBuf> {
    value.py().import("os")?.call_method1("fsdecode", (value,))?.extract()
}

/// One path, or any iterable of them.
pub fn path_list(value: &Bound<PyAny>) -> PyResult<Vec<PathBuf>> {
    match (path_of(value), value.try_iter()) {
        (Err(_), Ok(paths)) => paths.map(|path| path_of(&path?)).collect(),
        (one, _) => Ok(vec![one?]),
    }
}

/// `True` means what the command's flag does, and a number is the time itself.
fn latest_time(value: &Bound<PyAny>) -> PyResult<Option<i64>> {
    if !value.is_instance_of::<PyBool>() {
        return value.cast::<PyInt>()?.extract().map(Some);
    }
    let seconds = || variable("SOURCE_DATE_EPOCH").map_or(Ok(0), |text| text.parse());
    let seconds = value.is_truthy()?.then(seconds).transpose();
    seconds.map_err(|_| PyValueError::new_err("SOURCE_DATE_EPOCH must be a whole number of seconds since 1970"))
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name).map(|text| text.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
}
