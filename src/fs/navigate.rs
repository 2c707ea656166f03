//! Finds places inside the destination. Every step starts from a directory handle and follows no
//! link, so neither the archive nor what is already on disk can lead outside.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::destination::{Destination, Restored};
use super::{DIRECTORY_HANDLE, split, steps_of};
use crate::NoticeKind;

/// Keeps the last directory open, since entries come directory by directory.
pub(super) struct Navigator<'a> {
    destination: &'a Destination,
    current: Option<(Vec<u8>, OwnedFd)>,
}

impl<'a> Navigator<'a> {
    pub fn new(destination: &'a Destination) -> Self {
        Self { destination, current: None }
    }

    /// Returns the directory that holds `path`, made if missing, and the name within it.
    pub fn parent_of<'p>(&mut self, path: &'p [u8]) -> Restored<(BorrowedFd<'_>, &'p [u8])> {
        check_relative(path)?;
        let ((parent, name), root) = (split(path), self.destination.root.as_fd());
        if parent.is_empty() {
            self.current = None;
            return Ok((root, name));
        }
        let current = match self.current.take() {
            Some(current) if current.0 == parent => current,
            other => {
                let below = |(reached, handle): (Vec<u8>, _)| {
                    Some((parent.strip_prefix(&*reached)?.strip_prefix(b"/")?, handle))
                };
                let (rest, start) = other.and_then(below).unzip();
                let (rest, start) = (rest.unwrap_or(parent), start.as_ref().map_or(root, AsFd::as_fd));
                let handle = leap(start, rest).map_or_else(|| self.step_by_step(start, rest), Ok)?;
                self.destination.note_directory(handle.as_fd())?;
                (parent.to_vec(), handle)
            }
        };
        Ok((self.current.insert(current).1.as_fd(), name))
    }

    fn step_by_step(&self, start: BorrowedFd, path: &[u8]) -> Restored<OwnedFd> {
        let mut parts = path.split(|&byte| byte == b'/');
        let first = self.enter(start, parts.next().unwrap_or_default())?;
        parts.try_fold(first, |parent, part| self.enter(parent.as_fd(), part))
    }

    fn enter(&self, parent: BorrowedFd, name: &[u8]) -> Restored<OwnedFd> {
        let open = || rustix::fs::openat(parent, name, DIRECTORY_HANDLE | OFlags::NOFOLLOW, Mode::empty());
        let opened = match open() {
            Err(Errno::NOENT) => self.destination.claims.make_directory(parent, name, 0o777).and_then(|_| open()),
            opened => opened,
        };
        opened.map_err(|errno| match errno {
            Errno::NOTDIR | Errno::LOOP => {
                NoticeKind::Refused("a file or a symbolic link stands where its directory should be")
            }
            other => other.into(),
        })
    }
}

/// The quick way, where the kernel has it and all the directories are there.
fn leap(start: BorrowedFd, path: &[u8]) -> Option<OwnedFd> {
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    steps_of(path).try_fold(None::<OwnedFd>, |reached, step| {
        let from = reached.as_ref().map_or(start, AsFd::as_fd);
        rustix::fs::openat2(from, step, DIRECTORY_HANDLE, Mode::empty(), resolve).ok().map(Some)
    })?
}

pub(crate) fn check_relative(path: &[u8]) -> Restored {
    if path.starts_with(b"/") {
        return Err(NoticeKind::Refused("its path is absolute"));
    }
    path.split(|&byte| byte == b'/').try_for_each(|part| match part {
        b".." => Err(NoticeKind::Refused("its path contains `..`")),
        b"" | b"." => Err(NoticeKind::Refused("its path has an empty or `.` part")),
        _ => Ok(()),
    })
}
