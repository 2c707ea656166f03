//! Works out where each entry goes, and whether an earlier one went there too.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use crate::api::Entry;
use crate::api::path::{NameHash, fold_case, join, split};
use crate::reader::records::record::{Inode, Member, OriginEntry};

/// What is left of a stored path without its first parts; `None` if nothing is.
pub(in crate::ops) fn strip(name: &[u8], parts: usize) -> Option<&[u8]> {
    name.splitn(parts.saturating_add(1), |&byte| byte == b'/').nth(parts)
}

/// How long an entry must wait before it is restored, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wait {
    /// Any thread may restore the entry, at any time.
    No,
    /// The collector restores the entry, when all earlier ones are done. Later ones go ahead meanwhile.
    ForItsTurn,
    /// The entry changes what a path leads to, so the collector restores its whole record, and later records wait.
    Barrier,
    /// The file system may treat different names as one, so the collector restores everything from here on.
    Serial,
}

/// How an entry's name relates to earlier ones.
pub(super) struct NameHistory {
    /// How far the entry must wait for earlier ones.
    pub wait: Wait,
    /// Whether an earlier entry had the same stored path.
    pub repeats: bool,
    /// Whether an earlier entry's path differs from this one only in case.
    pub has_case_clash: bool,
    /// The file that loses this path to the entry, if other entries may refer to it.
    pub displaces: Option<Arc<OriginEntry>>,
}

/// What earlier entries have put at one path of the destination.
struct TakenPath {
    /// The number of the prefix that was stripped from the first entry to go there.
    prefix: u32,
    had_directory: bool,
    had_other: bool,
    inode: Option<Arc<OriginEntry>>,
}

/// The paths in the destination that entries have taken so far.
pub(super) struct TakenNames {
    taken: HashMap<NameHash, TakenPath>,
    /// The paths with the case of their last part folded; kept only where the destination needs it.
    folded: Option<HashSet<NameHash>>,
    /// Gives each stripped prefix a number.
    prefixes: HashMap<NameHash, u32>,
    /// The files that have lost a name to a later entry. A worker must not link to them or copy from them by that name.
    displaced: HashSet<Inode>,
    /// The repeated paths that are no directories. An entry under one must not make a directory there out of turn.
    repeated_files: HashSet<u64>,
    hasher: RandomState,
    has_case_clashes: bool,
}

impl TakenNames {
    pub fn new(watches_case: bool) -> Self {
        Self {
            taken: HashMap::new(),
            folded: watches_case.then(HashSet::new),
            prefixes: HashMap::new(),
            displaced: HashSet::new(),
            repeated_files: HashSet::new(),
            hasher: RandomState::new(),
            has_case_clashes: false,
        }
    }

    fn prefix_of(&mut self, entry: &Entry, path: &[u8]) -> u32 {
        let (prefix, next) = (entry.name_bytes().strip_suffix(path).unwrap_or_default(), self.prefixes.len() as u32);
        if prefix.is_empty() { 0 } else { *self.prefixes.entry(NameHash::of(prefix)).or_insert(next) }
    }

    /// Records a large file's inode, which is known only once the file is closed.
    pub fn close(&mut self, member: &Member, path: &[u8]) {
        let prefix = self.prefix_of(member.entry(), path);
        if let Some(taken) = self.taken.get_mut(&NameHash::of(path)).filter(|taken| taken.prefix == prefix) {
            taken.inode.clone_from(&member.inode);
        }
    }

    /// Notes that the member goes to `path`.
    pub fn take(&mut self, member: &Member, path: &[u8]) -> NameHistory {
        let (prefix, is_directory, mut is_new) =
            (self.prefix_of(member.entry(), path), member.entry().is_directory(), false);
        let taken = self.taken.entry(NameHash::of(path)).or_insert_with(|| {
            is_new = true;
            TakenPath { prefix, had_directory: false, had_other: false, inode: None }
        });
        (taken.had_directory, taken.had_other) =
            (taken.had_directory || is_directory, taken.had_other || !is_directory);
        let is_same_name = taken.prefix == prefix;
        let displaces = is_same_name.then(|| std::mem::replace(&mut taken.inode, member.inode.clone())).flatten();
        let (parent, leaf) = split(path);
        let clashes_in_case =
            |folded: &mut HashSet<_>| !folded.insert(NameHash::of(&join(parent, fold_case(leaf).as_bytes())));
        let has_case_clash = is_new && self.folded.as_mut().is_some_and(clashes_in_case);
        self.has_case_clashes |= has_case_clash;

        self.displaced.extend(displaces.as_ref().map(Inode::at));
        let mut origins = [&member.inode, &member.holder].into_iter().flatten();
        let hashes = || prefix_hashes(&self.hasher, path);
        let wait = match (taken.had_directory, taken.had_other) {
            _ if self.has_case_clashes => Wait::Serial,
            (true, true) => {
                hashes().last().iter().for_each(|hash| _ = self.repeated_files.remove(hash));
                Wait::Barrier
            }
            (false, true) if !is_new => {
                self.repeated_files.extend(hashes().last());
                Wait::ForItsTurn
            }
            _ if !self.repeated_files.is_empty() && hashes().any(|hash| self.repeated_files.contains(&hash)) => {
                Wait::ForItsTurn
            }
            _ if origins.any(|origin| self.displaced.contains(&Inode::at(origin))) => Wait::ForItsTurn,
            _ => Wait::No,
        };
        NameHistory { wait, repeats: !is_new && is_same_name, has_case_clash, displaces }
    }
}

/// A hash for each directory above `path`, from the top, and then for `path` itself. This takes linear time.
pub(super) fn prefix_hashes(hasher: &RandomState, path: &[u8]) -> impl Iterator<Item = u64> {
    path.split(|&byte| byte == b'/').scan(0, |hash, name| {
        *hash = hasher.hash_one((*hash, name));
        Some(*hash)
    })
}
