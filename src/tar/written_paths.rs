//! Follows the tree that a tar's members make, to refuse the paths that `extract` would refuse.

use std::collections::HashMap;

use blake3::{Hash, Hasher};

use crate::fs::navigate::check_relative;
use crate::{Entry, EntryKind, NoticeKind};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occupant {
    Symlink,
    /// Any other thing that is no directory.
    File,
    EmptyDirectory,
    FilledDirectory,
}

/// What the members so far leave at each path, by the path's hash.
#[derive(Default)]
pub(super) struct WrittenPaths(HashMap<Hash, Occupant>);

impl WrittenPaths {
    /// Fails with the reason if `entry` must not be the next member.
    pub fn check(&self, entry: &Entry) -> Result<(), NoticeKind> {
        let name = entry.name_bytes();
        check_relative(name)?;
        self.check_parents(name)?;
        if !entry.is_directory() && self.0.get(&blake3::hash(name)) == Some(&Occupant::FilledDirectory) {
            return Err(NoticeKind::Refused("a directory has its name"));
        }
        Ok(())
    }

    /// A reader that followed a link among the parents could be led out of its destination.
    pub fn check_parents(&self, name: &[u8]) -> Result<(), NoticeKind> {
        parent_hashes(name).try_for_each(|parent| match self.0.get(&parent) {
            Some(Occupant::Symlink) => Err(NoticeKind::Refused("its path leads through an earlier symbolic link")),
            Some(Occupant::File) => Err(NoticeKind::Refused("an earlier file stands where its directory should be")),
            _ => Ok(()),
        })
    }

    /// `entry` has passed `check`, and is written.
    pub fn add(&mut self, entry: &Entry) {
        let mut parents = parent_hashes(entry.name_bytes()).peekable();
        while let Some(parent) = parents.next() {
            // Of the parents that have no member, only the nearest is kept, so that deep paths cost no more memory.
            if parents.peek().is_none() || self.0.contains_key(&parent) {
                self.0.insert(parent, Occupant::FilledDirectory);
            }
        }
        let occupant = self.0.entry(blake3::hash(entry.name_bytes())).or_insert(Occupant::EmptyDirectory);
        *occupant = match entry.kind {
            EntryKind::Directory if *occupant == Occupant::FilledDirectory => Occupant::FilledDirectory,
            EntryKind::Directory => Occupant::EmptyDirectory,
            EntryKind::Symlink(_) => Occupant::Symlink,
            _ => Occupant::File,
        };
    }
}

/// The hash of each directory above `name`, from the top. One hasher makes them all, to keep the time linear.
fn parent_hashes(name: &[u8]) -> impl Iterator<Item = Hash> {
    let (mut hasher, mut reached) = (Hasher::new(), 0);
    memchr::memchr_iter(b'/', name)
        .map(move |slash| hasher.update(&name[std::mem::replace(&mut reached, slash)..slash]).finalize())
}
