//! All work on the file system: walking and reading sources, and restoring entries.

pub(crate) mod accounts;
mod anchor;
mod attributes;
pub(crate) mod blocking;
pub(crate) mod claims;
pub(crate) mod destination;
mod directories;
mod durability;
pub(crate) mod exclusions;
pub(crate) mod extents;
pub(crate) mod file_system;
pub(crate) mod finish;
mod gitignore;
pub(crate) mod holes;
mod huge;
pub(crate) mod item;
pub(crate) mod lister;
mod mapping;
mod metadata;
pub(crate) mod navigate;
pub(crate) mod own_archive;
pub(crate) mod pipe;
pub(crate) mod remove;
pub(crate) mod restore;
pub(crate) mod roots;
pub(crate) mod same_file;
pub(crate) mod sequential;
mod sigbus;
pub(crate) mod site;
mod small_writes;
pub(crate) mod source;
pub(crate) mod target;
pub(crate) mod temporary;
pub(crate) mod walk;

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Stat};
use rustix::io::Errno;

/// The longest path that one system call takes.
const LONGEST_PATH: usize = 4095;
const DIRECTORY_HANDLE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const READABLE_DIRECTORY: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// For a name that may have become a link, a FIFO or a terminal since it was last seen.
const WARY: OFlags = OFlags::CLOEXEC.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// What makes two names the same file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(stat: &Stat) -> Self {
        Self { device: stat.st_dev, inode: stat.st_ino }
    }

    pub fn of_open(handle: impl AsFd) -> Result<Self, Errno> {
        rustix::fs::fstat(handle).map(|stat| Self::of(&stat))
    }
}

fn stat_in(parent: BorrowedFd, name: &[u8]) -> Result<Stat, Errno> {
    rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)
}

/// A path for the calls that take no handle.
fn path_of(handle: impl AsFd) -> Vec<u8> {
    format!("/proc/self/fd/{}", handle.as_fd().as_raw_fd()).into_bytes()
}

/// Cuts a path of any length at slashes, into steps that the kernel takes.
fn steps_of(mut path: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let slash = path.get(..=LONGEST_PATH).and_then(|start| memchr::memrchr(b'/', start)).filter(|&slash| slash > 0);
        let (step, rest) = path.split_at(slash.unwrap_or(path.len()));
        path = &rest[rest.iter().take_while(|&&byte| byte == b'/').count()..];
        (!step.is_empty()).then_some(step)
    })
}

/// Opens a directory by a path of any length, following links. An empty path is the current directory.
fn open_directory(path: &[u8], flags: OFlags) -> Result<OwnedFd, Errno> {
    open_directory_in(CWD, path, flags)
}

fn open_directory_in(start: BorrowedFd, path: &[u8], flags: OFlags) -> Result<OwnedFd, Errno> {
    let (mut parent, mut steps) = (None::<OwnedFd>, steps_of(path).peekable());
    loop {
        let step = steps.next().unwrap_or(b".");
        let open = |flags| rustix::fs::openat(parent.as_ref().map_or(start, AsFd::as_fd), step, flags, Mode::empty());
        if steps.peek().is_none() {
            return open(flags);
        }
        parent = Some(open(DIRECTORY_HANDLE)?);
    }
}

/// Whether a path ends so that it leads through a symbolic link, to a directory.
pub(crate) fn means_directory(path: &Path) -> bool {
    let text = path.as_os_str().as_encoded_bytes();
    text.ends_with(b"/") || text.ends_with(b"/.")
}

/// Joins two parts of a stored path, of which the first may be empty.
pub(crate) fn join(parent: &[u8], leaf: &[u8]) -> Vec<u8> {
    if parent.is_empty() { leaf.into() } else { [parent, leaf].join(&b'/') }
}

/// The inverse of `join`.
pub(crate) fn split(name: &[u8]) -> (&[u8], &[u8]) {
    memchr::memrchr(b'/', name).map_or((&[], name), |slash| (&name[..slash], &name[slash + 1..]))
}
