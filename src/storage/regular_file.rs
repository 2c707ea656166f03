//! Reads files whose names are not to be trusted.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::Storage;

/// Opens the file for reading if it is a regular one. Merely opening a device or a FIFO may act on it, or block.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    let require_regular = |metadata: fs::Metadata| {
        metadata.is_file().then_some(()).ok_or_else(|| io::Error::other("it is not a regular file"))
    };
    require_regular(fs::metadata(path)?)?;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    require_regular(file.metadata()?).map(|()| file)
}

/// A regular file that holds no descriptor between reads. Only the archive's identity shows that it is still the same.
pub(crate) struct ReopenedFile {
    pub path: PathBuf,
    pub size: u64,
}

impl Storage for ReopenedFile {
    fn size(&self) -> Option<u64> {
        Some(self.size)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        FileExt::read_at(&open(&self.path)?, out, offset)
    }

    fn name(&self) -> PathBuf {
        self.path.clone()
    }
}
