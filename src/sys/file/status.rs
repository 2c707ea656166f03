//! Identifies files, and detects changes to them, by their status.

use std::os::fd::AsFd;

use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

use crate::api::Timestamp;

/// A device and an inode number, which together identify a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileId {
    pub device: u64,
    pub inode: u64,
}

impl FileId {
    pub fn of(stat: &Stat) -> Self {
        Self { device: stat.st_dev, inode: stat.st_ino }
    }

    pub fn of_open(handle: impl AsFd) -> Result<Self, Errno> {
        rustix::fs::fstat(handle).map(|stat| Self::of(&stat))
    }
}

/// The parts of `stat` that identify a file and show whether it has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Status {
    pub id: FileId,
    pub size: u64,
    pub modified: Timestamp,
    pub changed: Timestamp,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

impl Status {
    pub fn of(stat: &Stat) -> Self {
        let time = |seconds, nanoseconds| Timestamp { seconds, nanoseconds: (nanoseconds as u32).min(999_999_999) };
        Self {
            id: FileId::of(stat),
            size: stat.st_size as u64,
            modified: time(stat.st_mtime, stat.st_mtime_nsec),
            changed: time(stat.st_ctime, stat.st_ctime_nsec),
            mode: stat.st_mode,
            uid: stat.st_uid,
            gid: stat.st_gid,
        }
    }

    /// The fields that an entry records.
    pub fn metadata(&self) -> impl Eq + std::hash::Hash + use<> {
        (self.size, self.modified, self.mode, self.uid, self.gid)
    }

    /// Whether the file is unchanged. Its inode number does not count, since some file systems change that by themselves.
    pub fn is_same_version(&self, other: &Self) -> bool {
        self.metadata() == other.metadata() && self.changed == other.changed
    }

    /// Whether both are regular files of one size and time, as one file is through every mount and spelling.
    pub fn has_same_outline(&self, other: &Self) -> bool {
        let outline = |status: &Self| (status.size, status.modified.seconds, status.file_type());
        self.file_type().is_file() && outline(self) == outline(other)
    }

    pub fn file_type(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }
}
