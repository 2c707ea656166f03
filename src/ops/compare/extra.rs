//! Searches the compared directories for files that the archive lacks.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use super::is_missing;
use crate::api::path::{NameHash, as_path, join, parents_of, split, stored_name};
use crate::api::{Difference, DifferenceKind, Entry, EntryKind, ReadOptions, Result};
use crate::format::header::Header;
use crate::frames::reader::FrameReader;
use crate::pipeline::JobResources;
use crate::reader::held_text::HeldText;
use crate::reader::select::{Selection, is_root};
use crate::sys::file::known_file::KnownFile;
use crate::tree::scan::item::{Folder, Item};
use crate::tree::scan::lister::Lister;

/// How much of a directory the user has asked about.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SearchScope {
    /// Only the names in it that a selector matches.
    Part,
    Whole,
}

/// The state of the search for files that only the disk has.
pub(super) struct ExtraFiles<'a> {
    root: &'a Path,
    source: &'a FrameReader<'a>,
    selection: Selection,
    has_selectors: bool,
    lister: Lister,
    /// The directories above the entries that are on the disk. They need not have entries of their own.
    parents: HashSet<NameHash>,
    /// The stored paths of the directories that are still to be searched.
    to_search: BTreeMap<Vec<u8>, SearchScope>,
    /// The archive and its bases.
    archives: Vec<KnownFile>,
    /// The directories that those lie in.
    around_archive: Vec<KnownFile>,
    /// Whether deleting what was compared would delete the archive or a base too.
    pub has_met_archive: bool,
}

impl<'a> ExtraFiles<'a> {
    pub fn new(
        root: &'a Path,
        (source, archives): (&'a FrameReader<'a>, Vec<KnownFile>),
        selection: Selection,
        options: &ReadOptions,
    ) -> Self {
        let selects_root = options.selectors.iter().any(|selector| is_root(selector));
        let real_paths = archives.iter().filter_map(|archive| archive.real_path.as_deref());
        let ancestors = HashSet::<_>::from_iter(real_paths.flat_map(|path| path.ancestors().skip(1)));
        let mut search = Self {
            root,
            source,
            selection,
            has_selectors: !options.selectors.is_empty(),
            lister: Lister::default(),
            parents: HashSet::new(),
            to_search: BTreeMap::new(),
            around_archive: ancestors.into_iter().filter_map(|path| KnownFile::at(path).ok()).collect(),
            archives,
            has_met_archive: false,
        };
        if selects_root || !search.has_selectors && source.header.has(Header::HOLDS_ITS_ROOT) {
            search.plan(b"", SearchScope::Whole);
        } else if search.selection.has_globs() || source.header.has(Header::HOLDS_ITS_ROOT) {
            search.plan(b"", SearchScope::Part);
        }
        if search.selection.has_globs() {
            // A selector that has matched entries as a glob may be the very name of a file on the disk.
            options
                .selectors
                .iter()
                .for_each(|selector| search.plan(split(&stored_name(selector)).0, SearchScope::Part));
        }
        search
    }

    fn plan(&mut self, directory: &[u8], scope: SearchScope) {
        let planned = self.to_search.entry(directory.into()).or_insert(scope);
        *planned = scope.max(*planned);
    }

    /// Takes note of an entry that is on the disk. An archived directory is searched, and so is a selected one,
    /// and one in which a glob may match more.
    pub fn add(&mut self, entry: &Entry, held_text: &HeldText) -> Result<()> {
        let name = entry.name_bytes();
        let new_parents =
            Vec::from_iter(parents_of(name).take_while(|parent| self.parents.insert(NameHash::of(parent))));
        for directory in new_parents.into_iter().chain(entry.is_directory().then_some(name)) {
            let is_whole = directory == name
                || self.has_selectors && self.selection.takes(&Entry::new(as_path(directory), EntryKind::Directory));
            if is_whole || self.selection.has_globs() {
                held_text.add(directory.len())?;
                self.plan(directory, if is_whole { SearchScope::Whole } else { SearchScope::Part });
            }
        }
        Ok(())
    }

    /// Reports the files that the archive lacks. `names` are the paths of the compared entries.
    pub fn search(
        &mut self,
        names: &HashSet<NameHash>,
        resources: &JobResources,
        differs: &mut dyn FnMut(Difference),
    ) -> Result<()> {
        // Most directories have nothing to report, which many threads can find out at once.
        let directories = Vec::from_iter(self.to_search.keys());
        let is_plain = |lister: &mut Lister, name: &&Vec<u8>| self.has_only(names, name, lister).unwrap_or(false);
        let mut verdicts = resources.map(&directories, is_plain).into_iter();
        self.to_search.retain(|_, _| verdicts.next() != Some(true));
        // A directory sorts after its parent, so none is searched twice.
        while let Some((name, scope)) = self.to_search.pop_first() {
            self.source.control.check()?;
            let folder = Arc::new(Folder::new(self.root.join(as_path(&name)), name));
            match self.search_folder(&folder, scope, names, differs) {
                // What is missing has been reported with its entry.
                Err(source) if scope == SearchScope::Whole && !is_missing(&source) => differs(Difference {
                    path: as_path(&folder.name).into(),
                    kind: DifferenceKind::Unreadable { source },
                }),
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether the directory holds nothing but `names`, and the archive does not lie in it.
    fn has_only(&self, names: &HashSet<NameHash>, name: &[u8], lister: &mut Lister) -> io::Result<bool> {
        self.source.control.check()?;
        let (directory, leaves) = lister.list(&Folder::new(self.root.join(as_path(name)), name.into()))?;
        Ok(!self.is_around_archive(&directory)?
            && leaves.iter().all(|leaf| names.contains(&NameHash::of(&join(name, leaf)))))
    }

    fn is_around_archive(&self, directory: &OwnedFd) -> io::Result<bool> {
        if self.around_archive.is_empty() {
            return Ok(false);
        }
        let known = KnownFile::of(directory)?;
        Ok(self.around_archive.iter().any(|ancestor| ancestor.is(&known)))
    }

    fn search_folder(
        &mut self,
        folder: &Arc<Folder>,
        scope: SearchScope,
        names: &HashSet<NameHash>,
        differs: &mut dyn FnMut(Difference),
    ) -> io::Result<()> {
        let (directory, leaves) = self.lister.list(folder)?;
        if scope == SearchScope::Whole && !self.has_met_archive {
            self.has_met_archive = self.is_around_archive(&directory)?;
        }
        for leaf in leaves {
            let path = join(&folder.name, &leaf);
            if names.contains(&NameHash::of(&path)) {
                continue;
            }
            match Item::find(directory.as_fd(), folder, &leaf, false) {
                Ok(item) if item.is_socket() || !self.selection.takes(&Entry::new(as_path(&path), item.kind())) => {}
                Ok(item) if self.archives.iter().any(|archive| item.is(archive)) => self.has_met_archive = true,
                Ok(item) if item.is_directory() && self.parents.contains(&NameHash::of(&path)) => {
                    self.plan(&path, SearchScope::Whole);
                }
                _ => differs(Difference { path: as_path(&path).into(), kind: DifferenceKind::NotArchived }),
            }
        }
        Ok(())
    }
}
