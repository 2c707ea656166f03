//! Gives the writer the files that a walk has found.

mod content;
mod duplicates;
pub(crate) mod forecast;
mod hard_links;
pub(crate) mod increment;
mod slice;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::accounts::Accounts;
use super::scan::item::{FolderOpener, Item};
use super::scan::same_file::InodeNumbers;
use super::scan::source_file::SourceFile;
use super::scan::walk::{OnFound, Tree, Walker};
use super::scan::{outward_links, roots};
use crate::api::{CreateOptions, NoticeKind, Result};
use crate::format::row::Origin;
use crate::patterns::Patterns;
use crate::pipeline::JobResources;
use crate::storage::output_files::Exclusions;
use crate::writer::content::ReadTrouble;
use crate::writer::plan::BlockPlanner;
use crate::writer::sharer::Arrival;
use crate::writer::task::PendingEntry;
use content::SequentialFile;
use duplicates::Relations;
use increment::Increment;

pub(crate) use duplicates::find_hard_links;
pub(crate) use slice::FileSlice;

/// A file with this many bytes in holes gets the format's hollow bit.
pub(crate) const MIN_HOLLOW_BYTES: u64 = 1 << 30;

/// Walks the paths, and reads no file.
pub(crate) fn survey(
    paths: &[&Path],
    options: &CreateOptions,
    exclusions: &Exclusions,
    resources: &JobResources,
    on_found: OnFound,
) -> Result<Tree> {
    paths
        .iter()
        .copied()
        .chain(options.walk.directory.as_deref())
        .try_for_each(|path| options.remote.refuse_url(path))?;
    let excludes = Patterns::new(&options.walk.exclude)?;
    let walker = Walker { options: &options.walk, excludes, exclusions: exclusions.clone(), resources };
    let mut tree = roots::gather(&walker, paths, on_found)?;
    tree.notices.extend(outward_links::first_notice(&tree.items));
    exclusions.check_sources(&tree, paths, options).map(|()| tree)
}

/// All the files that some paths stand for, and which of them are hard links or duplicates of others.
pub(crate) struct SourceSet {
    pub tree: Tree,
    relations: Relations,
    increment: Option<Increment>,
}

impl SourceSet {
    pub fn of(
        paths: &[&Path],
        options: &CreateOptions,
        exclusions: &Exclusions,
        resources: &JobResources,
        on_found: OnFound,
        increment: Option<Increment>,
    ) -> Result<Self> {
        Self::of_tree(survey(paths, options, exclusions, resources, on_found)?, options, resources, increment)
    }

    pub fn of_tree(
        mut tree: Tree,
        options: &CreateOptions,
        resources: &JobResources,
        mut increment: Option<Increment>,
    ) -> Result<Self> {
        let relations = duplicates::find(&tree.items, increment.as_mut(), options, resources)?;
        if options.reproducible.is_none() {
            tree.add_attributes(resources, |number| !relations.lacks_attributes[number])?;
        }
        Ok(Self { tree, relations, increment })
    }

    fn files(&self, picks: impl Fn(usize) -> bool) -> impl Iterator<Item = &Item> {
        let numbered = self.tree.items.iter().enumerate();
        numbered.filter(move |&(number, item)| item.is_file() && picks(number)).map(|(_, item)| item)
    }

    /// The files whose content must be read.
    fn new_files(&self) -> impl Iterator<Item = &Item> {
        self.files(|number| self.relations.is_new(number))
    }

    /// The total size of the files that have data of their own.
    pub fn data_size(&self) -> u64 {
        total_size(self.files(|number| !self.relations.has_origin(number)))
    }

    /// About how many bytes must be encoded.
    pub fn size_to_encode(&self) -> u64 {
        total_size(self.new_files().filter(|item| !item.is_sparse))
    }
}

fn total_size<'a>(files: impl Iterator<Item = &'a Item>) -> u64 {
    files.fold(0, |sum, item| sum.saturating_add(item.status.size))
}

/// Adds the files of a `SourceSet` to an archive.
pub(crate) struct TreeWriter<'a> {
    planner: &'a mut BlockPlanner<Item>,
    options: &'a CreateOptions,
    resources: &'a JobResources,
    accounts: Accounts,
    opener: FolderOpener,
}

impl<'a> TreeWriter<'a> {
    pub fn new(planner: &'a mut BlockPlanner<Item>, options: &'a CreateOptions, resources: &'a JobResources) -> Self {
        Self { planner, options, resources, accounts: Accounts::default(), opener: FolderOpener::default() }
    }

    /// Adds all the files. Those that have changed since the walk are added last, in their new state.
    pub fn add(mut self, sources: SourceSet) -> Result<()> {
        if let Some(increment) = &sources.increment {
            let new = Vec::from_iter(sources.new_files());
            increment.prepare(self.planner, &new, self.options, self.resources)?;
        }
        let SourceSet { tree, relations, increment } = sources;
        tree.notices.into_iter().try_for_each(|notice| self.planner.notify(notice))?;
        let first_label = self.planner.next_label;
        for (item, relation) in tree.items.into_iter().zip(relations.into_each()) {
            let mut pending = self.new_pending(item);
            pending.row.origin = relation.origin.map(|origin| origin.with_number(first_label + origin.number()));
            (pending.row.is_shared, pending.expected, pending.content) =
                (relation.is_shared, relation.expected, relation.content);
            let is_small = (1..=self.planner.block_size as u64).contains(&pending.row.entry.size);
            if let Some((data, increment)) = relation.inherited.zip(increment.as_ref()) {
                let hollow = increment.base.hole_size(data.clone()) >= MIN_HOLLOW_BYTES;
                (pending.source, pending.row.is_hollow) = (None, hollow && self.options.reproducible.is_none());
                increment.base.inherit(self.planner, pending, data)?;
            } else if is_small || !pending.row.entry.is_file() || pending.row.origin.is_some() {
                self.planner.add(pending)?;
            } else {
                self.add_as_it_is_now(pending)?;
            }
        }
        let stale = self.planner.take_stale()?;
        self.add_again(stale)
    }

    /// Like `add`, for one of perhaps many sets. That ends its last block and waits for it, so files that would not fill
    /// a block are read here instead, and share theirs with later entries.
    pub fn add_one_of_many(mut self, sources: SourceSet) -> Result<()> {
        let has_origins = (0..sources.tree.items.len()).any(|number| sources.relations.has_origin(number));
        if has_origins || sources.data_size() > self.planner.block_size as u64 {
            return self.add(sources);
        }
        sources.tree.notices.into_iter().try_for_each(|notice| self.planner.notify(notice))?;
        sources.tree.items.into_iter().try_for_each(|item| {
            let pending = self.new_pending(item);
            if pending.row.entry.is_file() {
                self.add_as_it_is_now(pending).map(drop)
            } else {
                self.planner.add(pending)
            }
        })
    }

    fn add_again(&mut self, items: Vec<Item>) -> Result<()> {
        let (mut first_names, mut inode_numbers) = (HashMap::new(), InodeNumbers::default());
        for item in items {
            let is_linked = item.has_other_names && self.options.reproducible.is_none();
            let id = (is_linked && inode_numbers.are_true_for(&item)).then_some(item.status.id);
            let mut pending = self.new_pending(item);
            if let Some(&first) = id.and_then(|id| first_names.get(&id)) {
                pending.row.origin = Some(Origin::Link(first));
                self.planner.add(pending)?;
                continue;
            }
            let label = pending.label;
            pending.row.is_shared = id.is_some();
            if self.add_as_it_is_now(pending)? {
                first_names.extend(id.map(|id| (id, label)));
            }
        }
        Ok(())
    }

    fn new_pending(&mut self, item: Item) -> PendingEntry<Item> {
        let mut pending = self.planner.new_pending(item.to_entry(&mut self.accounts));
        pending.source = Some(item);
        pending
    }

    /// Opens the file and adds it with its current status, not the walk's. Returns whether hard links may refer to it.
    fn add_as_it_is_now(&mut self, mut pending: PendingEntry<Item>) -> Result<bool> {
        let Some(item) = &mut pending.source else { return Ok(false) };
        let source = match SourceFile::open_afresh(&mut self.opener, item, !self.options.no_mmap) {
            Ok(source) => source,
            Err(error) => return self.planner.notify(item.notice(NoticeKind::Unreadable(error))).map(|()| false),
        };
        if !source.expected.is_same_version(&item.status) {
            pending.row.is_shared &= source.expected.id == item.status.id;
            item.status = source.expected;
            if self.options.reproducible.is_none()
                && let Err(error) = item.read_attributes(&mut self.opener)
            {
                self.planner.notify(item.notice(NoticeKind::AttributesLeftOut(error)))?;
            }
            pending.row.entry = item.to_entry(&mut self.accounts);
        }
        let is_shared = pending.row.is_shared;
        if source.expected.size > self.planner.block_size as u64 && !source.overstates_size() {
            pending.row.is_hollow = source.unallocated >= MIN_HOLLOW_BYTES && self.options.reproducible.is_none();
            let (source, item) = (Arc::new(source), item.clone());
            self.planner.add_large(
                pending,
                (&source, Some(Arrival::Source(&item))),
                source.pieces(self.planner.block_size),
            )?;
        } else {
            let mut stream = SequentialFile { source, offset: 0, error: None };
            let trouble = |stream: &mut SequentialFile| ReadTrouble::of(&stream.source, stream.error.take());
            self.planner.add_stream(pending, (&mut stream, None), |_| {}, trouble)?;
        }
        Ok(is_shared)
    }
}
