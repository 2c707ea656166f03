//! Decides which entries later ones replace.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem;

use super::input::OldArchive;
use crate::api::path::{as_path, parents_of, split};
use crate::api::{Notice, NoticeKind};

/// What later archives or sources have at one path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LaterEntry {
    /// A directory that only the paths of other entries imply.
    Implied,
    Directory,
    Other,
}

/// The paths that later archives or sources hold.
#[derive(Default)]
pub(super) struct LaterNames {
    names: HashMap<Vec<u8>, LaterEntry>,
    /// The paths at which an old entry has been replaced, except where a directory has replaced a directory.
    pub replacing: HashSet<Vec<u8>>,
    /// Those of them where a directory and something else have met.
    conflicts: BTreeSet<Vec<u8>>,
}

impl LaterNames {
    pub fn add(&mut self, name: &[u8], is_directory: bool) {
        self.names.insert(name.into(), if is_directory { LaterEntry::Directory } else { LaterEntry::Other });
        for parent in parents_of(name) {
            if self.names.contains_key(parent) {
                break;
            }
            self.names.insert(parent.into(), LaterEntry::Implied);
        }
    }

    /// Leaves out the entries of `old` that these names replace. A directory keeps its contents when another replaces
    /// it, but not when anything else does.
    pub fn replace_in(&mut self, old: &mut OldArchive) {
        let (mut last_parent, mut replaced_above) = (&b""[..], None);
        for (member, stays) in old.members.iter().zip(&mut old.stays) {
            let (name, is_directory) = (member.entry().name_bytes(), member.entry().is_directory());
            if mem::replace(&mut last_parent, split(name).0) != split(name).0 {
                replaced_above = parents_of(name).find(|&above| self.names.get(above) == Some(&LaterEntry::Other));
            }
            let (by, is_conflict) = match (replaced_above, self.names.get(name)) {
                (Some(above), _) => (Some(above), true),
                (None, None) => continue,
                (None, Some(LaterEntry::Implied)) if is_directory => continue,
                (None, Some(LaterEntry::Directory)) if is_directory => (None, false),
                (None, Some(&occupant)) => (Some(name), is_directory || occupant != LaterEntry::Other),
            };
            *stays = false;
            self.replacing.extend(by.map(Vec::from));
            self.conflicts.extend(by.filter(|_| is_conflict).map(Vec::from));
        }
    }

    pub fn notices(&self) -> impl Iterator<Item = Notice> {
        self.conflicts.iter().map(|name| Notice::new(as_path(name), NoticeKind::ReplacedByOtherType))
    }
}
