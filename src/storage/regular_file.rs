//! Reads files whose names are not to be trusted.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::process::{Resource, getrlimit};

use super::Storage;
use crate::sys::file::known_file::KnownFile;

/// Bases and volumes may hold this fraction of the process's descriptors.
const DESCRIPTOR_SHARE: u64 = 8;

static OPEN_FILES: AtomicU64 = AtomicU64::new(0);

pub(super) fn spare_descriptors() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / DESCRIPTOR_SHARE
}

/// Opens the file for reading if it is a regular one. Merely opening a device or a FIFO may act on it, or block.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    let require_regular = |metadata: fs::Metadata| {
        metadata.is_file().then_some(()).ok_or_else(|| io::Error::other("it is not a regular file"))
    };
    require_regular(fs::metadata(path)?)?;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    require_regular(file.metadata()?).map(|()| file)
}

/// A base or a volume of an archive. Only its identity shows that it is still the same.
///
/// A process may have thousands, so only some stay open. The others are opened for each read.
pub(crate) struct RegularFile {
    file: Option<File>,
    path: PathBuf,
    pub known: KnownFile,
}

impl RegularFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (file, most) = (open(path)?, spare_descriptors());
        let known = KnownFile::of(&file)?;
        let stays_open = OPEN_FILES.fetch_update(Relaxed, Relaxed, |open| (open < most).then_some(open + 1)).is_ok();
        Ok(Self { file: stays_open.then_some(file), path: path.into(), known })
    }
}

impl Drop for RegularFile {
    fn drop(&mut self) {
        OPEN_FILES.fetch_sub(self.file.is_some().into(), Relaxed);
    }
}

impl Storage for RegularFile {
    fn size(&self) -> Option<u64> {
        Some(self.known.status.size)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        match &self.file {
            Some(file) => file.read_at(out, offset),
            None => open(&self.path)?.read_at(out, offset),
        }
    }

    fn name(&self) -> PathBuf {
        self.path.clone()
    }
}
