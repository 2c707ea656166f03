//! What a job may rely on in a file system.

use std::os::fd::AsFd;

const OVERLAY: u32 = 0x794c_7630;
const FUSE: u32 = 0x6573_5546;
const FAT: u32 = 0x4d44;
const EXFAT: u32 = 0x2011_bab0;
const NFS: u32 = 0x6969;
const CIFS: u32 = 0xff53_4d42;
const SMB2: u32 = 0xfe53_4d42;
const PLAN_9: u32 = 0x0102_1997;
const VIRTUALBOX: u32 = 0x786f_4256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileSystem {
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
pub(crate) fn has_true_inode_numbers(handle: impl AsFd) -> bool {
    !FileSystem::of(&handle).is_foreign()
        && rustix::fs::fstatfs(&handle).is_ok_and(|system| system.f_type as u32 != NFS)
}
