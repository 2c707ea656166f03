//! Opens, identifies and writes files and directories.

pub(crate) mod known_file;
pub(crate) mod status;

pub(crate) mod blocking;
pub(crate) mod extents;
pub(crate) mod file_system;
pub(crate) mod holes;
pub(crate) mod small_writes;
pub(crate) mod temporary;
pub(crate) mod writeback;

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Stat};
use rustix::io::Errno;

/// The longest path that one system call takes.
pub(crate) const MAX_PATH: usize = 4095;
pub(crate) const DIRECTORY_HANDLE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
pub(crate) const READABLE_DIRECTORY: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// The flags that safely open a name which may have become a link, a FIFO or a terminal since it was last seen.
pub(crate) const SAFE_OPEN_FLAGS: OFlags =
    OFlags::CLOEXEC.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

pub(crate) fn stat_in(parent: BorrowedFd, name: &[u8]) -> Result<Stat, Errno> {
    rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)
}

/// The directory that `path` is in, with all links resolved. The path itself need not exist.
pub(crate) fn real_parent(path: &Path) -> Option<PathBuf> {
    Path::new(".").join(path).parent()?.canonicalize().ok()
}

/// A path that leads to the open file, for system calls that take no handle.
pub(crate) fn path_of(handle: impl AsFd) -> Vec<u8> {
    format!("/proc/self/fd/{}", handle.as_fd().as_raw_fd()).into_bytes()
}

/// Cuts a path of any length at slashes, into pieces that are short enough for one system call.
pub(crate) fn steps_of(mut path: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let slash = path.get(..=MAX_PATH).and_then(|start| memchr::memrchr(b'/', start)).filter(|&slash| slash > 0);
        let (step, rest) = path.split_at(slash.unwrap_or(path.len()));
        path = &rest[rest.iter().take_while(|&&byte| byte == b'/').count()..];
        (!step.is_empty()).then_some(step)
    })
}

/// Opens a directory by a path of any length, following links. An empty path is the current directory.
pub(crate) fn open_directory(path: &[u8], flags: OFlags) -> Result<OwnedFd, Errno> {
    open_directory_in(CWD, path, flags)
}

pub(crate) fn open_directory_in(start: BorrowedFd, path: &[u8], flags: OFlags) -> Result<OwnedFd, Errno> {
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
