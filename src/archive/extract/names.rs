//! Where entries go, and whether an earlier one went there too.

use std::collections::HashMap;

use crate::Entry;
use crate::entry::NameHash;

/// What is left of a stored path without its first parts; `None` if nothing is.
pub(super) fn strip(name: &[u8], parts: usize) -> Option<&[u8]> {
    name.splitn(parts.saturating_add(1), |&byte| byte == b'/').nth(parts)
}

#[derive(Default)]
pub(super) struct Names {
    /// For each path in the destination, the stored path that went there first, and whether as a directory.
    taken: HashMap<NameHash, (NameHash, bool)>,
    /// Two entries have met at one path, so from here on their order matters.
    pub is_contested: bool,
}

impl Names {
    /// Returns whether an earlier entry had the same stored path.
    pub fn take(&mut self, entry: &Entry, path: &[u8]) -> bool {
        let hash = NameHash::of(path);
        let stored = if path.len() == entry.name.len() { hash } else { NameHash::of(entry.name_bytes()) };
        let mut is_new = false;
        let (first, is_directory) = self.taken.entry(hash).or_insert_with(|| {
            is_new = true;
            (stored, entry.is_directory())
        });
        self.is_contested |= !(is_new || *is_directory && entry.is_directory());
        !is_new && *first == stored
    }
}
