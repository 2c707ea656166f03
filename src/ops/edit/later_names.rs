//! Decides which entries later ones replace.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::input::OldArchive;
use crate::api::path::{as_path, parents_of, split};
use crate::api::{Notice, NoticeKind};
use crate::format::header::Header;

/// The paths that later archives or sources hold.
#[derive(Default)]
pub(super) struct LaterNames {
    /// Whether each is a directory, which includes those that are only implied, and whether it has an entry.
    names: HashMap<Vec<u8>, (bool, bool)>,
    /// The paths that have replaced anything.
    pub replacing: HashSet<Vec<u8>>,
    /// Those of them where a directory and something else have met.
    conflicts: BTreeSet<Vec<u8>>,
}

impl LaterNames {
    pub fn add(&mut self, name: &[u8], is_directory: bool) {
        self.names.entry(name.into()).or_insert((is_directory, true)).1 = true;
        for parent in parents_of(name) {
            if self.names.contains_key(parent) {
                break;
            }
            self.names.insert(parent.into(), (true, false));
        }
    }

    /// Leaves out the entries of `old` that are replaced: by these names, or by its own later entries.
    ///
    /// A directory keeps its contents when another replaces it, but not when anything else does.
    pub fn replace_in(&mut self, old: &mut OldArchive) {
        let mut own = old.archive.source.header.has(Header::NAMES_MAY_REPEAT).then(HashSet::new);
        let mut last_parent: (&[u8], Option<&[u8]>) = (b"", None);
        for (member, stays) in old.members.iter().zip(&mut old.stays).rev() {
            let (name, is_directory) = (member.entry().name_bytes(), member.entry().is_directory());
            *stays &= own.as_mut().is_none_or(|own| own.insert(name));
            let parent = split(name).0;
            if parent != last_parent.0 {
                last_parent =
                    (parent, parents_of(name).find(|&above| matches!(self.names.get(above), Some((false, _)))));
            }
            let (by, is_conflict) = match (last_parent.1, self.names.get(name)) {
                (Some(above), _) => (above, true),
                (None, Some(&(as_directory, has_entry))) if has_entry || !is_directory => {
                    (name, as_directory != is_directory)
                }
                _ => continue,
            };
            *stays = false;
            self.replacing.insert(by.into());
            self.conflicts.extend(is_conflict.then(|| by.into()));
        }
    }

    pub fn notices(&self) -> impl Iterator<Item = Notice> {
        self.conflicts.iter().map(|name| Notice::new(as_path(name), NoticeKind::ReplacedByOtherType))
    }
}
