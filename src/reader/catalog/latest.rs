//! Applies the rule that the last entry of a path counts, for a reader that meets the entries in order.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::index::Index;
use super::pass::PagePass;
use crate::api::path::NameHash;
use crate::api::{Entry, Result};
use crate::format::header::Header;
use crate::format::row;
use crate::frames::reader::FrameReader;
use crate::reader::held_text::HeldText;
use crate::reader::records::record::{Inode, Member};

/// Keeps the last value that was given for each path, in the order in which the kept values were given.
pub(crate) struct Latest<T> {
    values: Vec<Option<T>>,
    /// Where each path's value is in `values`.
    places: HashMap<NameHash, usize>,
}

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self { values: Vec::new(), places: HashMap::new() }
    }
}

impl<T> Latest<T> {
    /// Drops the value that `path` has, and gives it `value` if that is set.
    pub fn replace(&mut self, path: &[u8], value: Option<T>) {
        let name = NameHash::of(path);
        let earlier =
            if value.is_some() { self.places.insert(name, self.values.len()) } else { self.places.remove(&name) };
        if let Some(place) = earlier {
            self.values[place] = None;
        }
        self.values.extend(value.map(Some));
    }

    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.values.into_iter().flatten()
    }
}

/// The numbers of the entries whose paths come again later, by the index.
pub(crate) fn replaced_entries(source: &FrameReader) -> Result<HashSet<u64>> {
    let (mut latest, mut replaced) = (HashMap::new(), HashSet::new());
    if source.header.has(Header::NAMES_MAY_REPEAT) {
        let (index, mut pages) = (Index::open(source)?, PagePass::from_page(0));
        while let Some(members) = pages.next(source, &index)? {
            source.control.check()?;
            let earlier = |member: &Member| latest.insert(NameHash::of(member.entry().name_bytes()), member.number);
            replaced.extend(members.iter().filter_map(earlier));
        }
    }
    Ok(replaced)
}

/// Collects the entries that an extraction would leave, from an archive in which paths may repeat.
#[derive(Default)]
pub(crate) struct FinalEntries(Latest<(Entry, Option<Inode>)>);

impl FinalEntries {
    pub fn add(&mut self, member: &Member, held_text: &HeldText) -> Result<()> {
        held_text.add(row::text_size(member.entry()))?;
        self.0.replace(member.entry().name_bytes(), Some((member.entry().clone(), Inode::of(member))));
        Ok(())
    }

    /// Gives the entries in order. Each hard link names the first of the paths that its file still has.
    pub fn finish(self) -> impl Iterator<Item = Entry> {
        let entries = self.0.values.iter().flatten();
        let linked = entries.filter(|(entry, _)| entry.hard_link.is_some()).filter_map(|(_, inode)| *inode);
        let mut first_names: HashMap<Inode, Option<Arc<Path>>> = linked.map(|inode| (inode, None)).collect();
        self.0.into_values().map(move |(mut entry, inode)| {
            if let Some(first_name) = inode.and_then(|inode| first_names.get_mut(&inode)) {
                entry.hard_link.clone_from(first_name);
                first_name.get_or_insert_with(|| entry.path().into());
            }
            entry
        })
    }
}
