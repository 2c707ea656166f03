//! Keeps apart the members whose paths differ in a tar or a zip, but are equal once made relative.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use crate::api::Entry;
use crate::api::path::{NameHash, stored_name};
use crate::format::{Flaw, require};
use crate::writer::content::ContentSource;
use crate::writer::entries::{EntryWriter, storable};

/// Maps each stored path to the member's own, where the two differ.
#[derive(Default)]
pub(super) struct RelativeNames(HashMap<NameHash, NameHash>);

impl RelativeNames {
    /// Gives the entry its stored form. Fails if a member with another path has that: `../a` and `a` are two files, and
    /// neither may replace the other.
    pub fn claim(&mut self, entry: Entry, entries: &EntryWriter<impl ContentSource>) -> Result<Entry, Flaw> {
        let given = hash_of(entry.path());
        let entry = storable(entry)?;
        let name = NameHash::of(entry.name_bytes());
        let is_free = !entries.has_file(name) || *self.0.get(&name).unwrap_or(&name) == given;
        require(is_free, "made relative, its path is that of another member")?;
        if given == name {
            self.0.remove(&name);
        } else {
            self.0.insert(name, given);
        }
        Ok(entry)
    }
}

/// Whether the member is `./`, for which an archive has no entry.
pub(super) fn is_root(member: &Entry) -> bool {
    member.is_directory() && stored_name(member.path()).is_empty()
}

/// Hashes a path so that `a/b`, `./a//b` and `a/b/` are equal.
pub(super) fn hash_of(path: &Path) -> NameHash {
    let plain = PathBuf::from_iter(path.components().filter(|part| *part != Component::CurDir));
    NameHash::of(plain.as_os_str().as_encoded_bytes())
}
