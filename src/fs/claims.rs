//! Remembers what one extraction has made, by identity and not by name. Only so can it tell that two
//! names are one to the destination, as `A` and `a` are where case is folded.

use std::collections::{HashMap, HashSet};
use std::os::fd::BorrowedFd;
use std::sync::{Mutex, MutexGuard};

use rustix::fs::{AtFlags, Mode, Stat};
use rustix::io::Errno;

use super::{FileId, stat_in};
use crate::Entry;
use crate::sync::locked;

const OWNER_ACCESS: u32 = 0o700;

/// A directory that is waiting for its metadata.
#[derive(Default)]
pub(super) struct Directory {
    /// The mode that it had, if it was there before.
    pub old_mode: Option<u32>,
    /// Its path in the destination and its entry, once one has come.
    pub claim: Option<Box<(Vec<u8>, Entry)>>,
}

#[derive(Default)]
pub(super) struct Claims {
    pub directories: Mutex<HashMap<FileId, Directory>>,
    pub others: Mutex<HashSet<FileId>>,
    /// Each guards the names in some directories, from making one until it is recorded.
    stripes: [Mutex<()>; 32],
}

impl Claims {
    pub fn lock_names(&self, parent: BorrowedFd) -> Result<MutexGuard<'_, ()>, Errno> {
        let inode = FileId::of_open(parent)?.inode;
        Ok(locked(&self.stripes[(inode.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 59) as usize]))
    }

    /// Makes a directory unless its name is taken, and returns the status of whatever has the name.
    pub fn make_directory(&self, parent: BorrowedFd, name: &[u8], mode: u32) -> Result<Stat, Errno> {
        let mut directories = locked(&self.directories);
        let (is_new, stat) = make_directory(parent, name, mode)?;
        if is_new {
            directories.insert(FileId::of(&stat), Directory::default());
        }
        Ok(stat)
    }
}

/// Makes a directory that its owner can fill, whatever the umask. False if the name was taken.
pub(super) fn make_directory(parent: BorrowedFd, name: &[u8], mode: u32) -> Result<(bool, Stat), Errno> {
    let made = rustix::fs::mkdirat(parent, name, Mode::from_raw_mode(mode));
    if made != Err(Errno::EXIST) {
        made?;
    }
    let stat = stat_in(parent, name)?;
    if made.is_ok() {
        unlock(parent, name, &stat)?;
    }
    Ok((made.is_ok(), stat))
}

/// Lets a directory's owner fill it.
pub(super) fn unlock(parent: BorrowedFd, name: &[u8], stat: &Stat) -> Result<(), Errno> {
    if !is_locked(stat.st_mode) || !rustix::fs::FileType::from_raw_mode(stat.st_mode).is_dir() {
        return Ok(());
    }
    rustix::fs::chmodat(parent, name, Mode::from_raw_mode(stat.st_mode | OWNER_ACCESS), AtFlags::empty())
}

pub(super) fn is_locked(mode: u32) -> bool {
    mode & OWNER_ACCESS != OWNER_ACCESS
}
