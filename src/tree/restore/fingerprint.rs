//! Tells whether a name still holds the file that an extraction wrote there.

use rustix::fs::{FileType, Stat};

use crate::sys::file::file_system::FileSystem;
use crate::sys::file::status::FileId;

/// FAT rounds a time to this many seconds, which may show only after the file has left the cache.
const COARSEST_TIME: u64 = 2;

/// Tells whether a name still holds the file that was seen there.
#[derive(Clone, Copy)]
pub(crate) enum Fingerprint {
    Id(FileId),
    /// Stands in for the inode number on a foreign file system.
    Outline {
        file_type: FileType,
        size: i64,
        modified: i64,
    },
}

impl Fingerprint {
    pub fn of(stat: &Stat, file_system: FileSystem) -> Self {
        if !file_system.is_foreign() {
            return Self::Id(FileId::of(stat));
        }
        Self::Outline { file_type: FileType::from_raw_mode(stat.st_mode), size: stat.st_size, modified: stat.st_mtime }
    }

    pub fn matches(self, stat: &Stat) -> bool {
        match self {
            Self::Outline { modified, .. } if modified.abs_diff(stat.st_mtime) > COARSEST_TIME => false,
            _ => self.matches_but_for_time(stat),
        }
    }

    /// This is enough for a caller that checks the content, and some servers set the time late.
    pub fn matches_but_for_time(self, stat: &Stat) -> bool {
        match self {
            Self::Id(id) => id == FileId::of(stat),
            Self::Outline { file_type, size, .. } => {
                (file_type, size) == (FileType::from_raw_mode(stat.st_mode), stat.st_size)
            }
        }
    }
}
