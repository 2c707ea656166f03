//! Recognises a directory that the Cache Directory Tagging Specification marks as a cache.

use std::fs::File;
use std::io::Read;
use std::os::fd::BorrowedFd;

use rustix::fs::{FileType, Mode, OFlags};

use crate::sys::file::{SAFE_OPEN_FLAGS, stat_in};

const NAME: &[u8] = b"CACHEDIR.TAG";
const SIGNATURE: [u8; 43] = *b"Signature: 8a477f597d28d172789f06886806bc55";

/// Leaves only the tag among the sorted `leaves` of a directory, if that is a cache.
pub(super) fn drop_cached(directory: BorrowedFd, leaves: &mut Vec<Vec<u8>>) {
    if leaves.binary_search_by(|leaf| leaf[..].cmp(NAME)).is_ok() && first_bytes(directory) == Some(SIGNATURE) {
        leaves.retain(|leaf| leaf == NAME);
    }
}

fn first_bytes(directory: BorrowedFd) -> Option<[u8; SIGNATURE.len()]> {
    stat_in(directory, NAME).ok().filter(|stat| FileType::from_raw_mode(stat.st_mode).is_file())?;
    let tag = rustix::fs::openat(directory, NAME, OFlags::RDONLY | SAFE_OPEN_FLAGS, Mode::empty()).ok()?;
    let mut bytes = [0; _];
    File::from(tag).read_exact(&mut bytes).ok().map(|()| bytes)
}
