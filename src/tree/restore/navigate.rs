//! Opens directories inside the destination. Every step starts from a directory handle and follows no link, so neither
//! the archive nor what is already on disk can lead outside.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::destination::{Destination, IMPLIED_MODE, Restored};
use super::directories::{DirectoryNumber, Parent, TrackedDirectory};
use crate::api::NoticeKind;
use crate::api::path::{check_relative, split};
use crate::sys::file::status::FileId;
use crate::sys::file::{DIRECTORY_HANDLE, steps_of};

const NOT_A_DIRECTORY: NoticeKind =
    NoticeKind::Refused("a file or a symbolic link stands where its directory should be");

/// Climbing with `..` takes three more system calls than starting from the root, which costs about as much as resolving
/// this many parts of a path.
const CLIMBING_COST: u32 = 16;

/// A cursor in the destination. It keeps the last directory open, since entries come directory by directory.
pub(super) struct Navigator<'a> {
    destination: &'a Destination,
    /// The open directory, or `None` at the root.
    current: Option<(OwnedFd, TrackedDirectory)>,
    /// The path of the last parent that was asked for, and its number.
    last_path: Vec<u8>,
    last_number: DirectoryNumber,
}

impl<'a> Navigator<'a> {
    pub fn new(destination: &'a Destination) -> Self {
        Self { destination, current: None, last_path: Vec::new(), last_number: DirectoryNumber::ROOT }
    }

    /// Returns the directory that holds `path`, which is made if it is missing, and the last part of `path`.
    pub fn parent_of<'p>(&mut self, path: &'p [u8]) -> Restored<(Parent<'_>, &'p [u8])> {
        let (parent, name) = split(path);
        let shared = shared_length(&self.last_path, parent);
        // The shared parts were checked before. After a failure, only the whole path gives the right reason.
        check_relative(&path[shared + usize::from(shared > 0)..]).or_else(|_| check_relative(path))?;
        if shared != parent.len() || shared != self.last_path.len() {
            self.last_number = if self.destination.real_root.is_some() {
                // Behind a link, the parts of a path are not the levels of the tree.
                self.resolve(DirectoryNumber::ROOT, parent, true)?
            } else {
                let levels = parts(&self.last_path[shared..]).count();
                let start = self.destination.tree().ancestor(self.last_number, levels);
                self.resolve(start, &parent[shared..], false)?
            };
            self.last_path.truncate(shared);
            self.last_path.extend(&parent[shared..]);
        }
        Ok((self.open(self.last_number)?, name))
    }

    /// Follows `path` from `reached`: in the `DirectoryTree` as far as that knows it, and then on the disk.
    fn resolve(&mut self, mut reached: DirectoryNumber, path: &[u8], keeps_links: bool) -> Restored<DirectoryNumber> {
        let destination = self.destination;
        let mut parts = parts(path).peekable();
        let tree = destination.tree();
        while let Some(child) = parts.peek().and_then(|part| tree.child(reached, part)) {
            reached = child.directory.number;
            parts.next();
        }
        drop(tree);
        for part in parts {
            if destination.control.is_cancelled() {
                return Err(Errno::CANCELED.into());
            }
            reached = match destination.enter(self.open(reached)?, part, IMPLIED_MODE)? {
                Some(entered) => self.current.insert(entered).1.number,
                None if keeps_links => self.follow_kept_link(reached, part)?,
                None => return Err(NOT_A_DIRECTORY),
            };
        }
        Ok(reached)
    }

    fn follow_kept_link(&mut self, parent: DirectoryNumber, name: &[u8]) -> Restored<DirectoryNumber> {
        let path = self.destination.kept_link_target(parent, name)?.ok_or(NOT_A_DIRECTORY)?;
        let target = self.resolve(DirectoryNumber::ROOT, &path, false)?;
        self.destination.tree().add_name(parent, name, target);
        Ok(target)
    }

    pub fn open(&mut self, target: DirectoryNumber) -> Restored<Parent<'_>> {
        if target == DirectoryNumber::ROOT {
            self.current = None;
        } else if target != self.here().directory.number {
            self.move_to_ancestor(target);
            let start = self.here();
            let (path, directory) = {
                let tree = self.destination.tree();
                (tree.path(start.directory.number, target), tree.node(target).directory)
            };
            if let Some(handle) = descend(start.handle, &path)? {
                self.current = Some((handle, directory));
            }
        }
        Ok(self.here())
    }

    fn here(&self) -> Parent<'_> {
        let open =
            self.current.as_ref().map(|(handle, directory)| Parent { handle: handle.as_fd(), directory: *directory });
        open.unwrap_or_else(|| self.destination.root())
    }

    /// Moves to the nearest common ancestor of the current directory and `target`, or to the root if that is quicker.
    fn move_to_ancestor(&mut self, target: DirectoryNumber) {
        let Some((handle, here)) = self.current.take() else { return };
        let (ancestor, depth, levels) = {
            let tree = self.destination.tree();
            let ancestor = tree.common_ancestor(here.number, target);
            (ancestor.directory, ancestor.depth, tree.node(here.number).depth - ancestor.depth)
        };
        if levels == 0 {
            self.current = Some((handle, here));
        } else if levels + CLIMBING_COST < depth && !ancestor.file_system.is_non_posix() {
            // If a directory has been moved meanwhile, `..` leads elsewhere.
            let reached = climb(handle, levels).filter(|reached| FileId::of_open(reached) == Ok(ancestor.id));
            self.current = reached.map(|handle| (handle, ancestor));
        }
    }
}

fn parts(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|part| !part.is_empty())
}

/// The length of the whole parts that both paths begin with, without the slash after them.
fn shared_length(first: &[u8], second: &[u8]) -> usize {
    const STRIDE: usize = 64;
    let equal_strides = first.chunks_exact(STRIDE).zip(second.chunks_exact(STRIDE)).take_while(|(a, b)| a == b);
    let start = equal_strides.count() * STRIDE;
    let equal = start + first[start..].iter().zip(&second[start..]).take_while(|(a, b)| a == b).count();
    let ends_a_part = |path: &[u8]| path.get(equal).is_none_or(|&byte| byte == b'/');
    if ends_a_part(first) && ends_a_part(second) { equal } else { split(&first[..equal]).0.len() }
}

fn climb(start: OwnedFd, levels: u32) -> Option<OwnedFd> {
    let path = b"../".repeat(levels as usize);
    steps_of(&path).try_fold(start, |from, step| rustix::fs::openat(from, step, DIRECTORY_HANDLE, Mode::empty()).ok())
}

/// Opens the directory at `path` below `start` without following links. Returns `None` if the path is empty.
fn descend(start: BorrowedFd, path: &[u8]) -> Restored<Option<OwnedFd>> {
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    let open_many_parts =
        |from: BorrowedFd, step: &[u8]| rustix::fs::openat2(from, step, DIRECTORY_HANDLE, Mode::empty(), resolve);
    let open_one_part = |from: BorrowedFd, part: &[u8]| {
        rustix::fs::openat(from, part, DIRECTORY_HANDLE | OFlags::NOFOLLOW, Mode::empty())
    };
    // Old kernels, and some sandboxes, lack `openat2`.
    follow(start, steps_of(path), open_many_parts).or_else(|_| follow(start, parts(path), open_one_part)).map_err(
        |errno| match errno {
            Errno::NOTDIR | Errno::LOOP => NOT_A_DIRECTORY,
            other => other.into(),
        },
    )
}

fn follow<'p>(
    start: BorrowedFd,
    mut steps: impl Iterator<Item = &'p [u8]>,
    open: impl Fn(BorrowedFd, &[u8]) -> Result<OwnedFd, Errno>,
) -> Result<Option<OwnedFd>, Errno> {
    steps.try_fold(None::<OwnedFd>, |reached, step| open(reached.as_ref().map_or(start, AsFd::as_fd), step).map(Some))
}

#[cfg(test)]
mod tests {

    #[test]
    fn paths_share_only_whole_parts() {
        let long = "part/".repeat(40);
        for (first, second, shared) in [
            ("", "a", 0),
            ("a", "a", 1),
            ("a", "a/b", 1),
            ("a", "ab", 0),
            ("a/b", "a/bc", 1),
            ("a/b", "a//b", 1),
            ("a/b/c", "a/b/d", 3),
            (&format!("{long}x/y"), &format!("{long}xy"), long.len() - 1),
        ] {
            assert_eq!(super::shared_length(first.as_bytes(), second.as_bytes()), shared, "{first} {second}");
            assert_eq!(super::shared_length(second.as_bytes(), first.as_bytes()), shared, "{second} {first}");
        }
    }
}
