//! What a job may rely on in a file system, and how an extraction knows a file again there.

use std::os::fd::AsFd;

use rustix::fs::{FileType, Stat};

use super::FileId;

const OVERLAY: u32 = 0x794c_7630;
const FUSE: u32 = 0x6573_5546;
const FAT: u32 = 0x4d44;
const EXFAT: u32 = 0x2011_bab0;
const NFS: u32 = 0x6969;
const CIFS: u32 = 0xff53_4d42;
const SMB2: u32 = 0xfe53_4d42;
const PLAN_9: u32 = 0x0102_1997;
const VIRTUALBOX: u32 = 0x786f_4256;

/// FAT rounds a time to this many seconds, which may show only after the file has left the cache.
const COARSEST_TIME: u64 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileSystem {
    /// Each file has one inode number of its own, and `syncfs` reaches the disk.
    Native,
    /// Overlayfs is native, except that it may renumber a directory that has left the cache.
    Overlay,
    /// Inode numbers may change, repeat or go by spelling, case may be folded, and `syncfs` may stop at the kernel.
    Foreign,
}

impl FileSystem {
    pub fn of(handle: impl AsFd) -> Self {
        match rustix::fs::fstatfs(handle).map(|system| system.f_type as u32) {
            Ok(FUSE | FAT | EXFAT | CIFS | SMB2 | PLAN_9 | VIRTUALBOX) | Err(_) => Self::Foreign,
            Ok(OVERLAY) => Self::Overlay,
            Ok(_) => Self::Native,
        }
    }

    pub fn is_foreign(self) -> bool {
        self == Self::Foreign
    }
}

/// Whether two files there are one exactly when their inode numbers are equal. An NFS server may export several file
/// systems as one.
pub(super) fn has_true_inode_numbers(handle: impl AsFd) -> bool {
    !FileSystem::of(&handle).is_foreign()
        && rustix::fs::fstatfs(&handle).is_ok_and(|system| system.f_type as u32 != NFS)
}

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
    pub(super) fn of(stat: &Stat, file_system: FileSystem) -> Self {
        if !file_system.is_foreign() {
            return Self::Id(FileId::of(stat));
        }
        Self::Outline { file_type: FileType::from_raw_mode(stat.st_mode), size: stat.st_size, modified: stat.st_mtime }
    }

    pub(super) fn matches(self, stat: &Stat) -> bool {
        match self {
            Self::Outline { modified, .. } if modified.abs_diff(stat.st_mtime) > COARSEST_TIME => false,
            _ => self.matches_but_for_time(stat),
        }
    }

    /// This is enough for a caller that checks the content, and some servers set the time late.
    pub(super) fn matches_but_for_time(self, stat: &Stat) -> bool {
        match self {
            Self::Id(id) => id == FileId::of(stat),
            Self::Outline { file_type, size, .. } => {
                (file_type, size) == (FileType::from_raw_mode(stat.st_mode), stat.st_size)
            }
        }
    }
}
