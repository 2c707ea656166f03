//! Plans the files that a walk has found.

pub(crate) mod duplicates;
pub(crate) mod forecast;
mod hard_links;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{io, mem};

use super::accounts::Accounts;
use super::scan::item::{FolderOpener, Item};
use super::scan::roots;
use super::scan::same_file::InodeNumbers;
use super::scan::source_file::SourceFile;
use super::scan::walk::{OnFound, Tree, Walker};
use crate::api::{CreateOptions, NoticeKind, Result};
use crate::format::row::Origin;
use crate::patterns::Patterns;
use crate::pipeline::JobResources;
use crate::storage::output_files::Exclusions;
use crate::sys::threads::locked;
use crate::writer::plan::{BlockPlanner, SequentialContent};
use crate::writer::task::{FileEnd, PendingEntry, Piece, ReadTrouble};
use duplicates::Relations;

/// A file with this much in holes is marked hollow.
pub(crate) const HOLLOW: u64 = 1 << 30;

/// All that some paths stand for, and how it is related.
pub(crate) struct SourceSet {
    pub tree: Tree,
    relations: Relations,
}

impl SourceSet {
    pub fn of(
        paths: &[&Path],
        options: &CreateOptions,
        exclusions: &Exclusions,
        resources: &JobResources,
        on_found: OnFound,
    ) -> Result<Self> {
        let walker = Walker {
            options: &options.walk,
            excludes: Patterns::new(&options.walk.exclude)?,
            exclusions: exclusions.clone(),
            threads: resources.threads,
            control: &resources.control,
        };
        let mut tree = roots::gather(&walker, paths, on_found)?;
        exclusions.check_sources(&tree, paths, options)?;
        let relations = duplicates::find(&tree.items, options, resources)?;
        if options.reproducible.is_none() {
            walker.add_attributes(&mut tree, |number| !relations.is_bare[number])?;
        }
        Ok(Self { tree, relations })
    }

    /// That of the files that `count` and have data of their own.
    pub fn data_size(&self, counts: impl Fn(&Item) -> bool) -> u64 {
        let files = self
            .tree
            .items
            .iter()
            .enumerate()
            .filter(|&(number, item)| item.is_file() && counts(item) && !self.relations.has_origin(number));
        files.fold(0, |sum, (_, item)| sum.saturating_add(item.status.size))
    }
}

pub(crate) struct TreeWriter<'a, 'b> {
    planner: &'a mut BlockPlanner<'b>,
    options: &'a CreateOptions,
    accounts: Accounts,
    opener: FolderOpener,
}

impl<'a, 'b> TreeWriter<'a, 'b> {
    pub fn new(planner: &'a mut BlockPlanner<'b>, options: &'a CreateOptions) -> Self {
        Self { planner, options, accounts: Accounts::default(), opener: FolderOpener::default() }
    }

    /// The collector puts into `stale` the files that were not as the survey saw them.
    pub fn add(mut self, SourceSet { tree, relations }: SourceSet, stale: &Mutex<Vec<Item>>) -> Result<()> {
        tree.notices.into_iter().try_for_each(|notice| self.planner.notify(notice))?;
        let first_label = self.planner.next_label;
        for (item, relation) in tree.items.into_iter().zip(relations.into_each()) {
            let mut pending = self.pending(item);
            pending.row.origin = relation.origin.map(|origin| origin.with_number(first_label + origin.number()));
            (pending.row.is_shared, pending.expected, pending.content) =
                (relation.is_shared, relation.expected, relation.content);
            let is_small = (1..=self.planner.block_size as u64).contains(&pending.row.entry.size);
            if is_small || !pending.row.entry.is_file() || pending.row.origin.is_some() {
                self.planner.add(pending)?;
            } else {
                self.add_as_it_is_now(pending)?;
            }
        }
        self.planner.end_group()?;
        self.planner.feed.wait_until_idle()?;
        let stale = mem::take(&mut *locked(stale));
        self.add_again(stale)
    }

    fn add_again(&mut self, items: Vec<Item>) -> Result<()> {
        let (mut first_names, mut inode_numbers) = (HashMap::new(), InodeNumbers::default());
        for item in items {
            let is_linked = item.has_other_names && self.options.reproducible.is_none();
            let id = (is_linked && inode_numbers.are_true_for(&item)).then_some(item.status.id);
            let mut pending = self.pending(item);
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

    fn pending(&mut self, item: Item) -> PendingEntry {
        let pending = self.planner.pending(item.to_entry(&mut self.accounts));
        PendingEntry { item: Some(item), ..pending }
    }

    /// Goes by the file's status at opening. Returns whether other names may still refer to it.
    fn add_as_it_is_now(&mut self, mut pending: PendingEntry) -> Result<bool> {
        let Some(item) = &mut pending.item else { return Ok(false) };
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
            pending.row.is_hollow = source.unallocated >= HOLLOW && self.options.reproducible.is_none();
            self.add_large(pending, source)?;
        } else {
            let mut stream = InOrder { source, offset: 0, error: None };
            let trouble = |stream: &mut InOrder| ReadTrouble::of(&stream.source, stream.error.take());
            self.planner.add_stream(pending, (&mut stream, None), |_| {}, trouble)?;
        }
        Ok(is_shared)
    }

    fn add_large(&mut self, pending: PendingEntry, source: SourceFile) -> Result<()> {
        let (source, is_hashed, file_size) = (Arc::new(source), pending.expected.is_some(), pending.row.entry.size);
        self.planner.begin_open(pending)?;
        for part in source.pieces(self.planner.block_size) {
            let (offset, size) = (part.start, (part.end - part.start) as usize);
            let piece = Piece { source: Some(Arc::clone(&source)), offset, size, is_hashed, hash: None, error: None };
            let slot = self.planner.feed.slot()?;
            self.planner.add_piece(piece, slot)?;
        }
        self.planner.end_open(FileEnd { size: file_size, source: Some(source), trouble: None })
    }
}

/// Reads a file up to its size, or to its end if that is 0, as it is under `/proc`.
struct InOrder {
    source: SourceFile,
    offset: u64,
    error: Option<io::Error>,
}

impl SequentialContent for InOrder {
    fn fill(&mut self, out: &mut [u8]) -> Result<usize> {
        let left = match self.source.expected.size {
            // An ordinary file that has begun to grow might never end.
            0 if self.offset > 0 && self.source.has_changed() => 0,
            0 => u64::MAX,
            size => size - self.offset,
        };
        let wanted = left.min(out.len() as u64) as usize;
        let outcome = self.source.read(self.offset, &mut out[..wanted]);
        let was_cut = outcome.size < wanted && left != u64::MAX && self.source.has_changed();
        self.offset += outcome.size as u64;
        self.error = outcome.error.or_else(|| was_cut.then(ReadTrouble::shrank));
        Ok(outcome.size)
    }
}
