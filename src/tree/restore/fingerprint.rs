//! Tells whether a name still holds the file that an extraction wrote there.

use rustix::fs::{FileType, Stat};

use crate::sys::file::file_system::FileSystem;
use crate::sys::file::status::FileId;

/// FAT rounds times to this many seconds, and the rounding may show only after the file has left the cache.
const TIME_TOLERANCE: u64 = 2;

/// The facts by which a file is recognised later.
#[derive(Clone, Copy)]
pub(crate) enum Fingerprint {
    Id(FileId),
    /// On a non-POSIX file system the inode number is unreliable, so the type, size and time identify the file.
    Outline {
        file_type: FileType,
        size: i64,
        modified: i64,
    },
}

impl Fingerprint {
    pub fn of(stat: &Stat, file_system: FileSystem) -> Self {
        if !file_system.is_non_posix() {
            return Self::Id(FileId::of(stat));
        }
        Self::Outline { file_type: FileType::from_raw_mode(stat.st_mode), size: stat.st_size, modified: stat.st_mtime }
    }

    pub fn matches(self, stat: &Stat) -> bool {
        match self {
            Self::Outline { modified, .. } if modified.abs_diff(stat.st_mtime) > TIME_TOLERANCE => false,
            _ => self.matches_ignoring_time(stat),
        }
    }

    /// Ignores the time, which some servers set late. This is enough for a caller that also checks the content.
    pub fn matches_ignoring_time(self, stat: &Stat) -> bool {
        match self {
            Self::Id(id) => id == FileId::of(stat),
            Self::Outline { file_type, size, .. } => {
                (file_type, size) == (FileType::from_raw_mode(stat.st_mode), stat.st_size)
            }
        }
    }
}
