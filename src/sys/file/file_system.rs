//! Classifies file systems by what a job may rely on in them.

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

/// How closely a file system behaves like a local Unix one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileSystem {
    /// Each file has one inode number of its own, and `syncfs` reaches the disk.
    Native,
    /// Overlayfs behaves as a native one, except that it may renumber a directory that has left the cache.
    Overlay,
    /// On FUSE, FAT, SMB and the like, inode numbers may change, repeat or depend on a name's spelling, case may be
    /// folded, and `syncfs` may not reach the disk.
    NonPosix,
}

impl FileSystem {
    pub fn of(handle: impl AsFd) -> Self {
        match rustix::fs::fstatfs(handle).map(|system| system.f_type as u32) {
            Ok(FUSE | FAT | EXFAT | CIFS | SMB2 | PLAN_9 | VIRTUALBOX) | Err(_) => Self::NonPosix,
            Ok(OVERLAY) => Self::Overlay,
            Ok(_) => Self::Native,
        }
    }

    pub fn is_non_posix(self) -> bool {
        self == Self::NonPosix
    }
}

/// Whether inode numbers identify the files on the handle's file system. They do not on NFS, where a server may export
/// several file systems as one.
pub(crate) fn has_true_inode_numbers(handle: impl AsFd) -> bool {
    !FileSystem::of(&handle).is_non_posix()
        && rustix::fs::fstatfs(&handle).is_ok_and(|system| system.f_type as u32 != NFS)
}
