//! All work on the file system: walking and reading sources, and restoring entries.

pub(crate) mod destination;
mod mapping;
pub(crate) mod restore;
pub(crate) mod roots;
pub(crate) mod source;
pub(crate) mod target;
pub(crate) mod walk;

use rustix::fs::Stat;

/// What makes two names the same file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(stat: &Stat) -> Self {
        Self { device: stat.st_dev, inode: stat.st_ino }
    }
}
