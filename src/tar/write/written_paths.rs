//! Tracks the tree that a tar's members would make, in order to refuse the paths that `extract` would refuse.

use std::collections::HashMap;

use blake3::Hash;

use crate::api::path::{check_relative, split};
use crate::api::{Entry, EntryKind, NoticeKind};

/// The type of file that a path would have once the members so far are extracted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Occupant {
    Symlink,
    /// Anything that is neither a directory nor a symbolic link.
    File,
    EmptyDirectory,
    FilledDirectory,
}

/// The occupant of each path that has been written, by the path's hash.
#[derive(Default)]
pub(crate) struct WrittenPaths(HashMap<Hash, Occupant>);

impl WrittenPaths {
    /// Fails with the reason if `entry` must not be the next member.
    pub fn check(&self, entry: &Entry) -> Result<(), NoticeKind> {
        let name = entry.name_bytes();
        check_relative(name)?;
        self.check_parents(name)?;
        let occupant = || self.0.get(&step_hashes(name).last()?);
        if !entry.is_directory() && occupant() == Some(&Occupant::FilledDirectory) {
            return Err(NoticeKind::Refused("a directory has its name"));
        }
        Ok(())
    }

    /// Fails if a parent is a file, or a symbolic link, which could lead a reader out of its destination.
    pub fn check_parents(&self, name: &[u8]) -> Result<(), NoticeKind> {
        step_hashes(split(name).0).try_for_each(|parent| match self.0.get(&parent) {
            Some(Occupant::Symlink) => Err(NoticeKind::Refused("its path leads through an earlier symbolic link")),
            Some(Occupant::File) => Err(NoticeKind::Refused("an earlier file stands where its directory should be")),
            _ => Ok(()),
        })
    }

    /// Records an entry that has passed `check` and is written.
    pub fn add(&mut self, entry: &Entry) {
        let steps = Vec::from_iter(step_hashes(entry.name_bytes()));
        let Some((&own, parents)) = steps.split_last() else { return };
        for (distance, &parent) in parents.iter().rev().enumerate() {
            // Of the parents that have no member, only the nearest is kept, so that deep paths cost no more memory.
            if distance == 0 || self.0.contains_key(&parent) {
                self.0.insert(parent, Occupant::FilledDirectory);
            }
        }
        let occupant = self.0.entry(own).or_insert(Occupant::EmptyDirectory);
        *occupant = match entry.kind {
            EntryKind::Directory if *occupant == Occupant::FilledDirectory => Occupant::FilledDirectory,
            EntryKind::Directory => Occupant::EmptyDirectory,
            EntryKind::Symlink(_) => Occupant::Symlink,
            _ => Occupant::File,
        };
    }
}

/// A hash for each prefix of `path`, part by part. Each hash keys the next, so that the time is linear in the depth.
fn step_hashes(path: &[u8]) -> impl Iterator<Item = Hash> {
    let parts = path.split(|&byte| byte == b'/').filter(|part| !part.is_empty());
    parts.scan(Hash::from_bytes([0; _]), |hash, part| {
        *hash = blake3::keyed_hash(hash.as_bytes(), part);
        Some(*hash)
    })
}
