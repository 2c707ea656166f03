//! Offers an open archive, and its files.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};
use warpack::{Control, CudaMemory, Entry, Error, FileState, MemberReader, Portion, ReadOptions, escaped};

use crate::contents::Contents;
use crate::engine::{engine, locked};
use crate::errors::{OrRaise, own_exception};
use crate::files::{Place, Source};
use crate::memory::{Borrowed, NewBytes, at_address};
use crate::options::Keywords;
use crate::rows::{entry_row, report, report_devices};
use crate::watch::Watch;

/// A read of at least this size goes through all threads. A smaller one uses the caller's, and the archive's cache.
const MIN_PARALLEL_READ: usize = 8 << 20;

#[pyclass(frozen, module = "warpack._native")]
pub struct Archive {
    archive: warpack::Archive,
    options: ReadOptions,
    cache_size: Option<u64>,
    /// The messages of the notices that have been reported. This is locked only with the GIL.
    reported: Arc<Mutex<HashSet<String>>>,
}

#[pymethods]
impl Archive {
    #[new]
    fn new(py: Python, source: &Source, keywords: &Bound<PyDict>, notices: &Bound<PyList>) -> PyResult<Self> {
        let take = |keywords: &Keywords| Ok((keywords.opening()?, keywords.size("cache_size", Ok)?));
        let (options, cache_size) = Keywords::parse(keywords, notices, take)?;
        let opened = py.detach(|| match &source.0 {
            Place::Path(path) => warpack::Archive::open_with(path, &options),
            Place::Storage(storage) => warpack::Archive::with_options(Arc::clone(storage), &options),
        });
        Ok(Self { archive: opened.or_raise(py)?, options, cache_size, reported: Arc::default() }.with_cache_size())
    }

    fn reopen(&self, py: Python) -> PyResult<Self> {
        let archive = py.detach(|| self.archive.reopen()).or_raise(py)?;
        let (options, reported) = (self.options.clone(), Arc::clone(&self.reported));
        Ok(Self { archive, options, cache_size: self.cache_size, reported }.with_cache_size())
    }

    fn report_new_notices(&self, notices: &Bound<PyList>) -> PyResult<()> {
        let mut all = self.archive.notices();
        all.retain(|notice| locked(&self.reported).insert(notice.to_string()));
        all.into_iter().try_for_each(|notice| report(notice, notices))
    }

    fn names(&self, py: Python) -> PyResult<Vec<OsString>> {
        self.map_entries(py, |entry| entry.path().into())
    }

    fn entries<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        self.map_entries(py, |entry| entry)?.into_iter().map(|entry| entry_row(py, &entry)).collect()
    }

    fn stat<'py>(&self, py: Python<'py>, name: PathBuf) -> PyResult<Bound<'py, PyTuple>> {
        entry_row(py, &py.detach(|| self.archive.stat(name)).or_raise(py)?)
    }

    fn canonicalize(&self, py: Python, name: PathBuf) -> PyResult<OsString> {
        py.detach(|| self.archive.canonicalize(name)).or_raise(py).map(PathBuf::into_os_string)
    }

    fn read_dir<'py>(&self, py: Python<'py>, name: PathBuf) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        py.detach(|| self.archive.read_dir(name)).or_raise(py)?.iter().map(|entry| entry_row(py, entry)).collect()
    }

    fn open_file(slf: &Bound<Self>, name: PathBuf, notices: &Bound<PyList>) -> PyResult<Member> {
        let (py, archive) = (slf.py(), &slf.get().archive);
        let file = py.detach(|| open_through_links(archive, &name)).or_raise(py)?;
        match file.entry().state {
            FileState::Whole => {}
            FileState::Changed => {
                notices.append((name.as_os_str(), "warning", format!("{}: {CHANGED}", escaped(&name)), py.None()))?
            }
            // The library would give zeros for what is missing.
            _ => return Err(own_exception(py, "DamagedError", (format!("{}: {INCOMPLETE}", escaped(&name)),))),
        }
        Ok(Member { size: file.entry().size, file, archive: slf.clone().unbind() })
    }

    fn contents(&self, py: Python, keywords: &Bound<PyDict>, notices: &Bound<PyList>) -> PyResult<Contents> {
        let mut options = Keywords::parse(keywords, notices, |keywords| keywords.select(self.options.clone()))?;
        options.control = Control::default();
        Contents::start(engine(py, options.engine), self.archive.clone(), options)
    }

    /// Each portion is a file, an offset in it, and the address and the size of memory that nothing else uses meanwhile.
    /// That is on the CUDA device `ordinal`, or else on the host. Returns the direct bytes and the host's.
    #[allow(unsafe_code)]
    fn load(
        &self,
        portions: Vec<(Py<Member>, u64, usize, usize)>,
        ordinal: Option<u32>,
        device: Option<&str>,
        progress: Option<Py<PyAny>>,
        notices: &Bound<PyList>,
    ) -> PyResult<(u64, u64)> {
        let (py, mut options) = (notices.py(), self.options.engine);
        options.device = device.map_or(Ok(options.device), str::parse).or_raise(py)?;
        if portions.iter().any(|&(_, _, address, size)| address == 0 && size > 0) {
            return Err(PyValueError::new_err("a tensor has no memory"));
        }
        // SAFETY: the one caller passes the memory of tensors that it has just made, and holds them during the call.
        let portions = Vec::from_iter(portions.iter().map(|&(ref member, offset, address, size)| unsafe {
            let file = &member.get().file;
            match ordinal {
                Some(ordinal) => Portion::to_cuda(file, offset, CudaMemory::new(ordinal, address as u64, size)),
                None => Portion::to_host(file, offset, &mut *at_address(address, size)),
            }
        }));
        let (engine, watch) = (engine(py, options), Watch::new(&Control::default(), progress));
        let loaded = watch.run(py, || engine.load(&self.archive, portions, &watch.control))?;
        report_devices(&loaded.usage, notices).map(|()| (loaded.direct_bytes, loaded.host_bytes))
    }
}

/// Most names have no link in them, and one lookup is enough for those.
fn open_through_links(archive: &warpack::Archive, name: &Path) -> warpack::Result<MemberReader<'static>> {
    match archive.open_file(name) {
        Err(Error::NotFound(_)) => archive.open_file(archive.canonicalize(name)?),
        Err(Error::Io { source, .. }) if source.kind() == ErrorKind::InvalidInput => {
            archive.open_file(archive.canonicalize(name)?)
        }
        outcome => outcome,
    }
}

const CHANGED: &str = "changed while it was being archived";
const INCOMPLETE: &str = "incomplete, it could not all be read when it was archived";

impl Archive {
    fn with_cache_size(self) -> Self {
        self.cache_size.iter().for_each(|&size| self.archive.set_cache_size(size.try_into().unwrap_or(usize::MAX)));
        self
    }

    fn map_entries<T: Send>(&self, py: Python, map: fn(Entry) -> T) -> PyResult<Vec<T>> {
        let watch = Watch::new(&Control::default(), None);
        let entries = || self.archive.entries().take_while(|_| !watch.control.is_cancelled());
        watch.run(py, || entries().map(|entry| entry.map(map)).collect())
    }
}

#[pyclass(frozen, module = "warpack._native")]
pub struct Member {
    file: MemberReader<'static>,
    archive: Py<Archive>,
    #[pyo3(get)]
    size: u64,
}

#[pymethods]
impl Member {
    fn read(&self, py: Python, offset: u64, most: u64) -> PyResult<Py<PyBytes>> {
        let bytes = NewBytes::new(py, self.size.saturating_sub(offset).min(most))?;
        Ok(bytes.filled_by(|out| self.fill(py, offset, out))?.into_inner())
    }

    fn read_into(&self, py: Python, offset: u64, buffer: &Bound<PyAny>) -> PyResult<usize> {
        let mut buffer = Borrowed::of(buffer)?;
        let out = buffer.bytes_mut()?;
        let size = self.size.saturating_sub(offset).min(out.len() as u64) as usize;
        self.fill(py, offset, &mut out[..size]).map(|()| size)
    }
}

impl Member {
    /// `out` must not reach past the file's end.
    fn fill(&self, py: Python, offset: u64, out: &mut [u8]) -> PyResult<()> {
        if out.len() < MIN_PARALLEL_READ {
            return py.detach(|| self.file.read_at(offset, out)).or_raise(py).map(drop);
        }
        let Archive { archive, options, .. } = self.archive.get();
        let (engine, watch) = (engine(py, options.engine), Watch::new(&Control::default(), None));
        watch
            .run(py, || engine.load(archive, vec![Portion::to_host(&self.file, offset, out)], &watch.control).map(drop))
    }
}
