//! Finds places inside the destination. Every step goes from one directory handle to the next and
//! follows no link, so neither the archive nor what is already on disk can lead outside.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::error::IoContext;
use crate::{NoticeKind, Result};

const DIRECTORY_HANDLE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

impl From<Errno> for NoticeKind {
    fn from(errno: Errno) -> Self {
        Self::WriteFailed(errno.into())
    }
}

impl From<io::Error> for NoticeKind {
    fn from(error: io::Error) -> Self {
        Self::WriteFailed(error)
    }
}

pub(crate) struct Destination(OwnedFd);

impl Destination {
    /// Makes the directory if it is missing. This path is the user's own, so its links are followed.
    pub fn open(path: &Path) -> Result<Self> {
        let missing: Vec<&Path> =
            path.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()).collect();
        for directory in missing.into_iter().rev() {
            make_directory(CWD, directory.as_os_str().as_encoded_bytes(), 0o777).or_cannot("create", directory)?;
        }
        rustix::fs::open(path, DIRECTORY_HANDLE, Mode::empty()).map(Self).or_cannot("enter", path)
    }

    pub fn navigator(&self) -> Navigator<'_> {
        Navigator { root: self.0.as_fd(), current: None }
    }
}

/// Makes a directory that its owner can fill, whatever the umask. False if the name was taken.
pub(super) fn make_directory(parent: BorrowedFd, name: &[u8], mode: u32) -> Result<bool, Errno> {
    match rustix::fs::mkdirat(parent, name, Mode::from_raw_mode(mode)) {
        Err(Errno::EXIST) => return Ok(false),
        made => made?,
    }
    let stat = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let mode = Mode::from_raw_mode(stat.st_mode);
    if FileType::from_raw_mode(stat.st_mode).is_dir() && !mode.contains(Mode::RWXU) {
        rustix::fs::chmodat(parent, name, mode | Mode::RWXU, AtFlags::empty())?;
    }
    Ok(true)
}

/// Keeps the last directory open, since entries come directory by directory.
pub(crate) struct Navigator<'a> {
    root: BorrowedFd<'a>,
    /// A directory's path, ending in `/`, and its handle.
    current: Option<(Vec<u8>, OwnedFd)>,
}

impl Navigator<'_> {
    /// Returns the directory that holds `path`, made if missing, and the name within it.
    pub(super) fn parent_of<'p>(&mut self, path: &'p [u8]) -> Result<(BorrowedFd<'_>, &'p [u8]), NoticeKind> {
        check_relative(path)?;
        let (parent, name) = path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1));
        let (mut reached, mut handle) = match self.current.take() {
            Some((reached, handle)) if parent.starts_with(&reached) => (reached, Some(handle)),
            _ => (Vec::new(), None),
        };
        for step in parent[reached.len()..].split_inclusive(|&byte| byte == b'/') {
            handle = Some(enter(handle.as_ref().map_or(self.root, AsFd::as_fd), &step[..step.len() - 1])?);
            reached.extend(step);
        }
        self.current = handle.map(|handle| (reached, handle));
        Ok((self.current.as_ref().map_or(self.root, |(_, handle)| handle.as_fd()), name))
    }
}

fn check_relative(path: &[u8]) -> Result<(), NoticeKind> {
    if path.starts_with(b"/") {
        return Err(NoticeKind::Refused("its path is absolute"));
    }
    path.split(|&byte| byte == b'/').try_for_each(|part| match part {
        b".." => Err(NoticeKind::Refused("its path contains `..`")),
        b"" | b"." => Err(NoticeKind::Refused("its path has an empty or `.` part")),
        _ => Ok(()),
    })
}

fn enter(parent: BorrowedFd, name: &[u8]) -> Result<OwnedFd, NoticeKind> {
    let open = || rustix::fs::openat(parent, name, DIRECTORY_HANDLE | OFlags::NOFOLLOW, Mode::empty());
    let opened = match open() {
        Err(Errno::NOENT) => make_directory(parent, name, 0o777).and_then(|_| open()),
        opened => opened,
    };
    opened.map_err(|errno| match errno {
        Errno::NOTDIR | Errno::LOOP => {
            NoticeKind::Refused("a file or a symbolic link stands where its directory should be")
        }
        other => other.into(),
    })
}
