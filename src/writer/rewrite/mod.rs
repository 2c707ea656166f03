//! Copies some of the entries of another archive, with their blocks.
//!
//! A body is copied as it is if all that it stores is still needed. Of any other, the needed bytes are encoded again, so
//! nothing else of it remains.

pub(super) mod copied;
mod heirs;
mod relocate;
pub(crate) mod whole;

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::block_names::BlockNames;
use super::content::ContentSource;
use super::plan::BlockPlanner;
use super::task::PendingEntry;
use crate::api::Result;
use crate::format::entries::table_is_full;
use crate::format::index::{BlockPlace, blocks_holding};
use crate::format::row;
use crate::format::run::BlockId;
use crate::reader::content::span::stored_parts;
use crate::reader::indexed::IndexedArchive;
use crate::reader::records::record::Member;
use relocate::Relocator;

/// Small files that share a block of the old archive, with the entries between them.
struct OldGroup<S> {
    place: BlockPlace,
    entries: Vec<PendingEntry<S>>,
    /// The files' data in the old archive.
    data: Vec<Range<u64>>,
    text_size: usize,
}

/// Adds the `members` of `archive` for which `stays` is true. `names` tells which of its bases remain bases. Returns
/// the new names of its blocks.
pub(crate) fn copy_entries<S: ContentSource>(
    planner: &mut BlockPlanner<S>,
    (archive, names): (&Arc<IndexedArchive>, BlockNames),
    (members, stays): (Vec<Member>, &[bool]),
) -> Result<BlockNames> {
    let first_label = planner.next_label;
    let mut copier = Copier { planner, archive, relocator: Relocator::new(Arc::clone(archive), names), group: None };
    for (row, data) in heirs::remaining(members, stays) {
        let mut pending = copier.planner.new_pending(row.entry);
        pending.row.origin = row.origin.map(|origin| origin.with_number(first_label + origin.number()));
        (pending.row.is_shared, pending.row.is_hollow) = (row.is_shared, row.is_hollow);
        copier.add(pending, data)?;
    }
    copier.end_group().map(|()| copier.relocator.names)
}

struct Copier<'a, S: ContentSource> {
    planner: &'a mut BlockPlanner<S>,
    archive: &'a IndexedArchive,
    relocator: Relocator,
    group: Option<OldGroup<S>>,
}

impl<S: ContentSource> Copier<'_, S> {
    /// `data` is the entry's own data in the old archive.
    fn add(&mut self, pending: PendingEntry<S>, data: Range<u64>) -> Result<()> {
        let place = match *blocks_holding(&self.archive.index.blocks, &data) {
            _ if data.is_empty() => None,
            [place] if place.overlap(&data) == data => Some(place),
            _ => return self.add_large(pending, data),
        };
        let must_end = |group: &OldGroup<S>| {
            place.is_some_and(|place| place != group.place) || table_is_full(group.entries.len(), group.text_size)
        };
        if self.group.as_ref().is_some_and(must_end) {
            self.end_group()?;
        }
        let group = match (&mut self.group, place) {
            (Some(group), _) => group,
            (none, Some(place)) => none.insert(OldGroup { place, entries: Vec::new(), data: Vec::new(), text_size: 0 }),
            (None, None) => return self.planner.add(pending),
        };
        group.text_size += row::text_size(&pending.row.entry);
        group.entries.push(pending);
        group.data.push(data);
        Ok(())
    }

    fn end_group(&mut self) -> Result<()> {
        let Some(OldGroup { place, entries, data, text_size }) = mem::take(&mut self.group) else { return Ok(()) };
        self.planner.make_room_for_copy(entries.len(), text_size)?;
        let block = self.relocator.copy(place, &data, BlockId::own(self.planner.next_block))?;
        self.planner.add_copied_group(entries, block)
    }

    fn add_large(&mut self, mut pending: PendingEntry<S>, data: Range<u64>) -> Result<()> {
        self.end_group()?;
        let state = mem::take(&mut pending.row.entry.state);
        self.planner.begin_open(pending)?;
        for (place, part) in stored_parts(&self.archive.index.blocks, data.clone()) {
            let offset = part.start - data.start;
            let block = self.relocator.copy(place, &[part], BlockId::own(self.planner.next_block))?;
            self.planner.add_copied_piece(offset, block)?;
        }
        self.planner.close_unread(data.end - data.start, state)
    }
}
