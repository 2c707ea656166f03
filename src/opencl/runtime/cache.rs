//! Builds programs, and keeps their binaries on disk so that later runs need no compiler.
//!
//! A cache file is a hash followed by a binary. The hash covers the binary and all that it was built from, because a
//! driver may crash on a damaged or mismatched binary. A cache that cannot be read or written only costs time.

use std::env;
use std::ffi::CString;
use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use blake3::{Hash, Hasher};
use ocl::core::{
    self, Context, Program, ProgramBuildInfo, ProgramBuildInfoResult, ProgramBuildStatus, ProgramInfo,
    ProgramInfoResult,
};

use crate::api::{Error, Result};
use crate::opencl::{DeviceContext, DeviceInfo, DeviceKind, failure};

/// Returns the program, and whether the cache now has its binary.
pub(super) fn build(context: &Context, info: &DeviceInfo, text: &str, options: &str) -> Result<(Program, bool)> {
    let c_string = |text: &str| CString::new(text).map_err(|error| Error::Device(error.to_string()));
    let device = [info.handles.1];
    let finish = |program: ocl::core::Result<Program>| {
        let program = program.or_failed("load the kernels")?;
        let built = core::build_program(&program, Some(&device), &c_string(options)?, None, None);
        built.or_failed("build the kernels")?;
        // `ocl` takes a failure with an empty log for a success.
        let status = core::get_program_build_info(&program, info.handles.1, ProgramBuildInfo::BuildStatus);
        match status.or_failed("build the kernels")? {
            ProgramBuildInfoResult::BuildStatus(ProgramBuildStatus::Success) => Ok(program),
            _ => Err(failure("build the kernels", "its compiler gave no reason")),
        }
    };
    // CPU devices are not cached: exporting a binary is slow there, and their drivers have caches of their own.
    let directory = directory().filter(|_| info.kind != DeviceKind::Cpu);
    let build_inputs = [&info.platform, &info.name, &info.driver_version, options];
    let entry = directory.map(|directory| CacheEntry::new(directory, text, build_inputs));
    if let Some(binary) = entry.as_ref().and_then(CacheEntry::load)
        && let Ok(program) = finish(core::create_program_with_binary(context, &device, &[&binary]))
    {
        return Ok((program, true));
    }
    let program = finish(core::create_program_with_source(context, &[c_string(text)?]))?;
    if let Some(entry) = entry.filter(CacheEntry::make_directory)
        && let Ok(ProgramInfoResult::Binaries(binaries)) = core::get_program_info(&program, ProgramInfo::Binaries)
        && let Some(binary) = binaries.first().filter(|binary| !binary.is_empty())
    {
        return Ok((program, entry.store(binary).is_some()));
    }
    Ok((program, false))
}

/// Whether any device has a binary of the program with this text.
pub(super) fn has_any_binary(text: &str) -> bool {
    let (prefix, files) = (name_prefix(text), directory().and_then(|directory| fs::read_dir(directory).ok()));
    files.into_iter().flatten().flatten().any(|file| {
        file.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            && file.metadata().is_ok_and(|metadata| is_own(&metadata))
    })
}

/// The start of a cache file's name depends on the program's text alone, so it is known before a driver is loaded.
fn name_prefix(text: &str) -> String {
    format!("{}-", &blake3::hash(text.as_bytes()).to_hex()[..16])
}

fn directory() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let of_user = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("WARPACK_CACHE").or_else(|| Some(of_user()?.join("warpack")))
}

struct CacheEntry {
    directory: PathBuf,
    prefix: String,
    key: Hash,
}

impl CacheEntry {
    fn new(directory: PathBuf, text: &str, build_inputs: [&str; 4]) -> Self {
        let key =
            Hasher::new().update(build_inputs.join("\0").as_bytes()).update(b"\0").update(text.as_bytes()).finalize();
        Self { directory, prefix: name_prefix(text), key }
    }

    fn path(&self) -> PathBuf {
        self.directory.join(format!("{}{}.kernels", self.prefix, &self.key.to_hex()[..32]))
    }

    fn checksum(&self, binary: &[u8]) -> Hash {
        Hasher::new_keyed(self.key.as_bytes()).update(binary).finalize()
    }

    fn load(&self) -> Option<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(self.path()).ok()?, Vec::new());
        // Under `sudo` the directory may be another user's, whose code must not run here.
        file.metadata().ok().filter(is_own)?;
        file.read_to_end(&mut bytes).ok()?;
        let (checksum, binary) = bytes.split_first_chunk()?;
        (self.checksum(binary) == *checksum).then(|| binary.to_vec())
    }

    fn make_directory(&self) -> bool {
        // Under `sudo`, files created in another user's directory could not be replaced by that user.
        self.directory.ancestors().find_map(|path| fs::metadata(path).ok()).is_some_and(|nearest| is_own(&nearest))
            && DirBuilder::new().recursive(true).mode(0o700).create(&self.directory).is_ok()
    }

    fn store(&self, binary: &[u8]) -> Option<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.directory).ok()?;
        file.write_all(&[self.checksum(binary).as_bytes(), binary].concat()).ok()?;
        file.persist(self.path()).ok().map(drop)
    }
}

fn is_own(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_intact_binary_of_the_same_build_inputs_is_loaded() {
        let directory = tempfile::tempdir().unwrap();
        let entry =
            |driver| CacheEntry::new(directory.path().join("new"), "text", ["platform", "device", driver, "-w"]);
        assert_eq!(entry("1").load(), None);
        assert!(entry("1").make_directory());
        entry("1").store(b"binary").unwrap();
        assert_eq!(entry("1").load().unwrap(), b"binary");
        let stored = fs::read(entry("1").path()).unwrap();
        fs::write(entry("2").path(), &stored).unwrap();
        assert_eq!(entry("2").load(), None);
        for size in 0..stored.len() {
            fs::write(entry("1").path(), &stored[..size]).unwrap();
            assert_eq!(entry("1").load(), None);
        }
    }
}
