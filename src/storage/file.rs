//! Stores an archive in a regular file, which can be read at any offset.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::io::Errno;

use super::Storage;
use crate::api::{IoContext, Result};
use crate::sys::file::extents::Extents;

/// A regular file as [`Storage`]. It notices when the file is written to.
#[derive(Debug)]
pub struct FileStorage {
    file: File,
    name: PathBuf,
    /// The file's length and time when it was opened; `None` for a file that the job itself is writing.
    version: Option<(u64, SystemTime)>,
}

impl FileStorage {
    /// Opens the regular file at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::new(File::open(path).or_cannot("read", path)?, path)
    }

    /// Takes a regular file that is open for reading. Messages call it `name`.
    pub fn new(file: File, name: impl Into<PathBuf>) -> Result<Self> {
        let name = name.into();
        if !file.metadata().or_cannot("read", &name)?.is_file() {
            return Err(Errno::SPIPE).or_cannot("seek", &name);
        }
        let version = Some(version_of(&file).or_cannot("read", &name)?);
        Ok(Self { file, name, version })
    }

    /// Whether `file` is a regular file of which nothing has been read, so that the archive starts at offset 0.
    pub(crate) fn suits(mut file: &File) -> bool {
        file.metadata().is_ok_and(|metadata| metadata.is_file())
            && file.stream_position().is_ok_and(|position| position == 0)
    }

    /// A file that the job is still adding to, and that therefore has no fixed size.
    pub(crate) fn growing(file: File, name: PathBuf) -> Self {
        Self { file, name, version: None }
    }
}

impl Storage for FileStorage {
    fn size(&self) -> Option<u64> {
        Some(self.version.map_or(u64::MAX, |(size, _)| size))
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(out, offset)
    }

    fn name(&self) -> PathBuf {
        self.name.clone()
    }

    /// Compares the size and the modification time, so a rename, a `chmod` or a new link does not count.
    fn has_changed(&self) -> bool {
        self.version.is_some_and(|version| version_of(&self.file).is_ok_and(|now| now != version))
    }

    fn end_of_data(&self) -> Option<u64> {
        let (size, _) = self.version?;
        Some(Extents::of(&self.file, size).within(0..size).next_back().map_or(0, |data| data.end))
    }
}

fn version_of(file: &File) -> io::Result<(u64, SystemTime)> {
    file.metadata().and_then(|metadata| Ok((metadata.len(), metadata.modified()?)))
}
