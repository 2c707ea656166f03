//! Where entries go, and whether an earlier one went there too.

use std::collections::{HashMap, HashSet};

use crate::Entry;
use crate::entry::NameHash;
use crate::fs::{self, site::fold_case};

/// What is left of a stored path without its first parts; `None` if nothing is.
pub(super) fn strip(name: &[u8], parts: usize) -> Option<&[u8]> {
    name.splitn(parts.saturating_add(1), |&byte| byte == b'/').nth(parts)
}

/// How an entry's name relates to earlier ones.
#[derive(Clone, Copy)]
pub(super) struct Precedent {
    /// An earlier entry had the same stored path.
    pub repeats: bool,
    pub has_namesake: bool,
}

pub(super) struct Names {
    /// For each path in the destination, the stored path that went there first, and whether as a directory.
    taken: HashMap<NameHash, (NameHash, bool)>,
    /// The paths with the case of their last part folded; kept only where the destination needs it.
    folded: Option<HashSet<NameHash>>,
    /// Two entries have met at one path, so from here on their order matters.
    pub is_contested: bool,
}

impl Names {
    pub fn new(watches_case: bool) -> Self {
        Self { taken: HashMap::new(), folded: watches_case.then(HashSet::new), is_contested: false }
    }

    pub fn take(&mut self, entry: &Entry, path: &[u8]) -> Precedent {
        let hash = NameHash::of(path);
        let stored = if path.len() == entry.name.len() { hash } else { NameHash::of(entry.name_bytes()) };
        let mut is_new = false;
        let (first, is_directory) = self.taken.entry(hash).or_insert_with(|| {
            is_new = true;
            (stored, entry.is_directory())
        });
        self.is_contested |= !(is_new || *is_directory && entry.is_directory());
        let (parent, leaf) = fs::split(path);
        let is_namesake =
            |folded: &mut HashSet<_>| !folded.insert(NameHash::of(&fs::join(parent, fold_case(leaf).as_bytes())));
        let has_namesake = is_new && self.folded.as_mut().is_some_and(is_namesake);
        self.is_contested |= has_namesake;
        Precedent { repeats: !is_new && *first == stored, has_namesake }
    }
}
