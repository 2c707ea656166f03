//! Searches the compared directories for files that the archive lacks.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use super::{Difference, DifferenceKind, is_missing};
use crate::entry::{NameHash, as_path, parents_of};
use crate::format::header::Header;
use crate::fs;
use crate::fs::item::{Folder, Item};
use crate::fs::lister::Lister;
use crate::fs::same_file::KnownFile;
use crate::read::select::{Selection, is_root};
use crate::read::source::Source;
use crate::{Entry, EntryKind, ReadOptions, Result};

pub(super) struct ExtraFiles<'a> {
    root: &'a Path,
    source: &'a Source<'a>,
    selection: Selection,
    has_selectors: bool,
    lister: Lister,
    /// The directories above the entries that are on the disk. They need not have entries of their own.
    parents: HashSet<NameHash>,
    /// The stored paths of the directories that are still to be searched.
    pending: BTreeSet<Vec<u8>>,
    /// The directories that the archive lies in.
    around_archive: Vec<KnownFile>,
    /// Whether deleting what was compared would delete the archive too.
    pub has_met_archive: bool,
}

impl<'a> ExtraFiles<'a> {
    pub fn new(root: &'a Path, source: &'a Source<'a>, selection: Selection, options: &ReadOptions) -> Self {
        let selects_root = options.selectors.iter().any(|selector| is_root(selector));
        let real_path = source.place.as_ref().and_then(|archive| archive.real_path.as_deref());
        let ancestors = real_path.into_iter().flat_map(|path| path.ancestors().skip(1));
        let mut search = Self {
            root,
            source,
            selection,
            has_selectors: !options.selectors.is_empty(),
            lister: Lister::default(),
            parents: HashSet::new(),
            pending: BTreeSet::new(),
            around_archive: ancestors.filter_map(|path| KnownFile::at(path).ok()).collect(),
            has_met_archive: false,
        };
        if selects_root || source.header.has(Header::HOLDS_ITS_ROOT) {
            search.pending.insert(Vec::new());
            search.has_met_archive = (selects_root || !search.has_selectors)
                && KnownFile::at(root).is_ok_and(|root| search.is_around_archive(&root));
        }
        search
    }

    /// Takes note of an entry that is on the disk. An archived directory is searched, and so is a selected one.
    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        let name = entry.name_bytes();
        let new_parents = parents_of(name).take_while(|parent| self.parents.insert(NameHash::of(parent)));
        let is_selected = |parent: &&[u8]| {
            self.has_selectors && self.selection.takes(&Entry::new(as_path(parent), EntryKind::Directory))
        };
        // The search goes down from the highest to those below it.
        let highest_selected = new_parents.filter(is_selected).last();
        for directory in highest_selected.into_iter().chain(entry.is_directory().then_some(name)) {
            self.source.held_text.add(directory.len())?;
            self.pending.insert(directory.into());
        }
        Ok(())
    }

    /// `names` are those of the compared entries.
    pub fn search(&mut self, names: &HashSet<NameHash>, differs: &mut dyn FnMut(Difference)) -> Result<()> {
        // A directory sorts after its parent, so none is searched twice.
        while let Some(name) = self.pending.pop_first() {
            self.source.control.check()?;
            let folder = Arc::new(Folder::new(self.root.join(as_path(&name)), name));
            match self.search_folder(&folder, names, differs) {
                // What is missing has been reported with its entry.
                Err(source) if !is_missing(&source) => differs(Difference {
                    path: as_path(&folder.name).into(),
                    kind: DifferenceKind::Unreadable { source },
                }),
                _ => {}
            }
        }
        Ok(())
    }

    fn search_folder(
        &mut self,
        folder: &Arc<Folder>,
        names: &HashSet<NameHash>,
        differs: &mut dyn FnMut(Difference),
    ) -> io::Result<()> {
        let (directory, leaves) = self.lister.list(folder)?;
        if !folder.name.is_empty() && !self.has_met_archive && !self.around_archive.is_empty() {
            self.has_met_archive = self.is_around_archive(&KnownFile::of(&directory)?);
        }
        for leaf in leaves {
            let path = fs::join(&folder.name, &leaf);
            if names.contains(&NameHash::of(&path)) {
                continue;
            }
            match Item::find(directory.as_fd(), folder, &leaf, false) {
                Ok(item) if item.is_socket() || !self.selection.takes(&Entry::new(as_path(&path), item.kind())) => {}
                Ok(item) if self.source.place.as_ref().is_some_and(|archive| archive.is_item(&item)) => {
                    self.has_met_archive = true
                }
                Ok(item) if item.is_directory() && self.parents.contains(&NameHash::of(&path)) => {
                    self.pending.insert(path);
                }
                _ => differs(Difference { path: as_path(&path).into(), kind: DifferenceKind::NotArchived }),
            }
        }
        Ok(())
    }

    fn is_around_archive(&self, directory: &KnownFile) -> bool {
        self.around_archive.iter().any(|ancestor| ancestor.is(directory))
    }
}
