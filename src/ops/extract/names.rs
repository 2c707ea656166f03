//! Where entries go, and whether an earlier one went there too.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::api::Entry;
use crate::api::path::{NameHash, fold_case, join, split};
use crate::reader::records::record::{Member, Original};

/// What is left of a stored path without its first parts; `None` if nothing is.
pub(super) fn strip(name: &[u8], parts: usize) -> Option<&[u8]> {
    name.splitn(parts.saturating_add(1), |&byte| byte == b'/').nth(parts)
}

/// How an entry's name relates to earlier ones.
pub(super) struct NameHistory {
    /// An earlier entry had the same stored path.
    pub repeats: bool,
    pub has_namesake: bool,
    /// That earlier entry's file, if others may refer to it.
    pub displaces: Option<Arc<Original>>,
}

struct Taken {
    /// Stands for the parts stripped from the first entry to go there.
    prefix: u32,
    is_directory: bool,
    inode: Option<Arc<Original>>,
}

pub(super) struct TakenNames {
    /// By the path in the destination.
    taken: HashMap<NameHash, Taken>,
    /// The paths with the case of their last part folded; kept only where the destination needs it.
    folded: Option<HashSet<NameHash>>,
    /// Gives each stripped prefix a number.
    prefixes: HashMap<NameHash, u32>,
    /// Two entries have met at one path, so from here on their order matters.
    pub is_contested: bool,
}

impl TakenNames {
    pub fn new(watches_case: bool) -> Self {
        Self {
            taken: HashMap::new(),
            folded: watches_case.then(HashSet::new),
            prefixes: HashMap::new(),
            is_contested: false,
        }
    }

    fn prefix_of(&mut self, entry: &Entry, path: &[u8]) -> u32 {
        let (prefix, next) = (&entry.name_bytes()[..entry.name.len() - path.len()], self.prefixes.len() as u32);
        if prefix.is_empty() { 0 } else { *self.prefixes.entry(NameHash::of(prefix)).or_insert(next) }
    }

    /// A large file's inode is known only once it is closed.
    pub fn close(&mut self, member: &Member, path: &[u8]) {
        let prefix = self.prefix_of(member.entry(), path);
        if let Some(taken) = self.taken.get_mut(&NameHash::of(path)).filter(|taken| taken.prefix == prefix) {
            taken.inode.clone_from(&member.inode);
        }
    }

    pub fn take(&mut self, member: &Member, path: &[u8]) -> NameHistory {
        let (prefix, is_directory, mut is_new) =
            (self.prefix_of(member.entry(), path), member.entry().is_directory(), false);
        let taken = self.taken.entry(NameHash::of(path)).or_insert_with(|| {
            is_new = true;
            Taken { prefix, is_directory, inode: None }
        });
        self.is_contested |= !(is_new || taken.is_directory && is_directory);
        let is_same_name = taken.prefix == prefix;
        let displaces = is_same_name.then(|| std::mem::replace(&mut taken.inode, member.inode.clone())).flatten();
        let (parent, leaf) = split(path);
        let is_namesake =
            |folded: &mut HashSet<_>| !folded.insert(NameHash::of(&join(parent, fold_case(leaf).as_bytes())));
        let has_namesake = is_new && self.folded.as_mut().is_some_and(is_namesake);
        self.is_contested |= has_namesake;
        NameHistory { repeats: !is_new && is_same_name, has_namesake, displaces }
    }
}
