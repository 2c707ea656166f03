//! Records the names that an extraction has written, and detects when the destination treats two names as one, as it
//! does `A` and `a` where case is folded.
//!
//! An equal inode number or a similar spelling is only a hint, since a non-POSIX file system may give two files one
//! number and one file two. The directory's listing decides.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard};

use rustix::fs::{Dir, Mode, Stat};
use rustix::io::Errno;

use super::directories::{DirectoryNumber, Parent, TrackedDirectory};
use crate::api::path::{NameHash, fold_case};
use crate::sys::file::READABLE_DIRECTORY;
use crate::sys::file::status::FileId;
use crate::sys::threads::locked;

const NAME_LOCKS: usize = 32;

/// A clue that two names may refer to the same file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Hint {
    Spelling(NameHash),
    FoldedSpelling(NameHash),
    Id(FileId),
}

fn hints(parent: TrackedDirectory, name: &[u8], stat: &Stat) -> impl Iterator<Item = (DirectoryNumber, Hint)> {
    let spellings = parent
        .file_system
        .is_non_posix()
        .then(|| [Hint::Spelling(NameHash::of(name)), Hint::FoldedSpelling(NameHash::of(fold_case(name).as_bytes()))]);
    // Some file systems give all their files one inode number, so a number equal to the parent's says nothing.
    let id = Some(FileId::of(stat)).filter(|&id| id != parent.id).map(Hint::Id);
    spellings.into_iter().flatten().chain(id).map(move |hint| (parent.number, hint))
}

/// A map from files to values, in which a file is found under any name that its directory accepts for it.
pub(super) struct Aliases<T>(Mutex<HashMap<(DirectoryNumber, Hint), T>>);

impl<T> Default for Aliases<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Copy> Aliases<T> {
    pub fn insert(&self, parent: TrackedDirectory, name: &[u8], stat: &Stat, value: T) {
        locked(&self.0).extend(hints(parent, name, stat).map(|hint| (hint, value)));
    }

    /// Looks up the file called `name`. `spelling_of` gives the name that a value was stored under, or `None` if the
    /// value is out of date.
    pub fn find(
        &self,
        parent: Parent,
        name: &[u8],
        stat: &Stat,
        spelling_of: impl Fn(T) -> Option<NameHash>,
    ) -> Result<Option<T>, Errno> {
        for hint in hints(parent.directory, name, stat) {
            let found = locked(&self.0).get(&hint).copied();
            let Some(earlier) = found.and_then(&spelling_of) else { continue };
            let names = [earlier, NameHash::of(name)];
            if names[0] == names[1] || !lists_two(parent, |listed| names.contains(&NameHash::of(listed)))? {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

/// The files, links and nodes that one extraction has made.
#[derive(Default)]
pub(super) struct Claims {
    native: Mutex<HashSet<FileId>>,
    non_posix: Aliases<NameHash>,
    /// Each lock covers a share of the directories, and is held from making a name there until the name is recorded.
    name_locks: [Mutex<()>; NAME_LOCKS],
}

impl Claims {
    pub fn lock_names(&self, parent: TrackedDirectory) -> MutexGuard<'_, ()> {
        locked(&self.name_locks[parent.number.index() % NAME_LOCKS])
    }

    pub fn insert(&self, parent: TrackedDirectory, name: &[u8], stat: &Stat) {
        if parent.file_system.is_non_posix() {
            self.non_posix.insert(parent, name, stat, NameHash::of(name));
        } else {
            locked(&self.native).insert(FileId::of(stat));
        }
    }

    pub fn contains(&self, parent: Parent, name: &[u8], stat: &Stat) -> Result<bool, Errno> {
        if parent.directory.file_system.is_non_posix() {
            Ok(self.non_posix.find(parent, name, stat, Some)?.is_some())
        } else {
            Ok(locked(&self.native).contains(&FileId::of(stat)))
        }
    }
}

/// Whether the directory lists at least two names for which `is_wanted` is true.
pub(super) fn lists_two(parent: Parent, is_wanted: impl Fn(&[u8]) -> bool) -> Result<bool, Errno> {
    let listing = Dir::new(rustix::fs::openat(parent.handle, ".", READABLE_DIRECTORY, Mode::empty())?)?;
    Ok(listing.flatten().filter(|child| is_wanted(child.file_name().to_bytes())).nth(1).is_some())
}
