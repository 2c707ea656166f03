//! Assigns entries to blocks. It goes by their order and sizes alone, never by timing, so archives are repeatable.

use std::mem;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::content::{ContentSource, ReadTrouble, SequentialContent};
use super::rewrite::copied::CopiedBlock;
use super::sharer::{Arrival, Sharer};
use super::sharing::FileShare;
use super::sharing::room::Room;
use super::task::{EncodeStep, EncodeTask, FileEnd, Group, PendingEntry, Piece};
use crate::api::{Entry, FileState, Notice, Result};
use crate::engine::slot::Slot;
use crate::format::entries;
use crate::format::recipe::Recipe;
use crate::format::row::{self, Row};
use crate::pipeline::Feed;
use crate::sys::threads::locked;

/// Gathers entries into groups, cuts large files into pieces, and submits both as tasks.
pub(crate) struct BlockPlanner<S: ContentSource> {
    pub feed: Feed<EncodeTask<S>>,
    pub block_size: usize,
    pub(super) group: Group<S>,
    data_size: usize,
    text_size: usize,
    /// The text that the collector will add to each path.
    pub(super) prefix_size: usize,
    pub next_label: u64,
    scratch: Vec<u8>,
    /// The collector leaves here the sources that had changed when a worker came to read them.
    stale: Arc<Mutex<Vec<S>>>,
    /// The label of the next block, which is the one that `group` is filling. Recipes name blocks by their labels.
    pub(super) next_block: u64,
    /// This is there if blocks may share data.
    pub sharer: Option<Sharer<S>>,
    /// What the group's inherited files have taken of its recipe.
    room: Room,
}

impl<S: ContentSource> BlockPlanner<S> {
    pub(super) fn new(
        feed: Feed<EncodeTask<S>>,
        block_size: usize,
        stale: Arc<Mutex<Vec<S>>>,
        sharer: Option<Sharer<S>>,
    ) -> Self {
        Self {
            feed,
            block_size,
            group: Group::default(),
            data_size: 0,
            text_size: 0,
            prefix_size: 0,
            next_label: 0,
            scratch: Vec::new(),
            stale,
            next_block: 0,
            sharer,
            room: Room::default(),
        }
    }

    /// Gives an entry the next label.
    pub fn new_pending(&mut self, entry: Entry) -> PendingEntry<S> {
        self.next_label += 1;
        PendingEntry {
            row: Row::from(entry),
            label: self.next_label - 1,
            source: None,
            content: None,
            expected: None,
            is_stale: false,
            share: None,
        }
    }

    pub fn notify(&mut self, notice: Notice) -> Result<()> {
        self.group.notices.push(notice);
        if self.group.notices.len() < entries::MAX_TABLE_ENTRIES {
            return Ok(());
        }
        let notices = Group { notices: mem::take(&mut self.group.notices), ..Group::default() };
        self.submit(EncodeStep::Group(Box::new(notices)), None)
    }

    /// Adds an entry whose own data fits in a block.
    pub fn add(&mut self, mut pending: PendingEntry<S>) -> Result<()> {
        let size = pending.row.data_size();
        let arrival = pending.source.as_ref().map(Arrival::Source).or(pending.content.as_deref().map(Arrival::Stream));
        let (share, future) = self.meet(pending.row.entry.name_bytes(), Some(size), arrival);
        let must_follow = share.as_ref().is_some_and(|share| share.has_partner_in(self.next_block));
        if self.data_size + size as usize > self.block_size || must_follow {
            self.end_group()?;
        }
        self.keep(&future, 0, pending.content.as_deref().unwrap_or_default());
        self.finish_partner(future, size);
        pending.share = share;
        self.push(pending)
    }

    /// Adds a file that fits in a block, and whose content is `runs`. If it is the first of a block of the base,
    /// `coming` is the size of that.
    pub(super) fn add_inherited(&mut self, mut pending: PendingEntry<S>, runs: Recipe, coming: usize) -> Result<()> {
        let is_full = self.data_size > 0 && self.data_size + runs.size().max(coming) > self.block_size;
        if is_full || !self.room.admit(runs.runs()) {
            self.end_group()?;
            self.room.admit(runs.runs());
        }
        pending.share = Some(Box::new(FileShare::Inherited(runs)));
        self.push(pending)
    }

    fn push(&mut self, pending: PendingEntry<S>) -> Result<()> {
        self.data_size += pending.row.data_size() as usize;
        self.text_size += self.prefix_size + row::text_size(&pending.row.entry);
        self.group.entries.push(pending);
        if entries::table_is_full(self.group.entries.len(), self.text_size) { self.end_group() } else { Ok(()) }
    }

    /// Counts text that the next entry will get from its origin, towards the size of its table.
    pub fn reserve_text(&mut self, size: usize) {
        self.text_size += size;
    }

    fn take_group(&mut self) -> Box<Group<S>> {
        (self.data_size, self.text_size, self.room) = (0, 0, Room::default());
        Box::new(mem::take(&mut self.group))
    }

    pub fn end_group(&mut self) -> Result<()> {
        let (has_entries, group) = (self.text_size > 0, self.take_group());
        // Even without data, entries take a slot, since the slots are what bounds memory.
        let slot = has_entries.then(|| self.feed.slot()).transpose()?;
        self.submit(EncodeStep::Group(group), slot)
    }

    /// Waits until all entries so far are written, and returns the sources that must be planned again.
    pub fn take_stale(&mut self) -> Result<Vec<S>> {
        self.end_group()?;
        self.feed.wait_until_idle()?;
        Ok(mem::take(&mut *locked(&self.stale)))
    }

    fn submit(&mut self, step: EncodeStep<S>, slot: Option<Slot>) -> Result<()> {
        let sharer = self.sharer.as_mut().filter(|_| slot.is_some());
        let turn = sharer.map(|sharer| (sharer.turns.next(), sharer.hasher));
        self.send(EncodeTask { turn, ..EncodeTask::new(step, self.next_block) }, slot)
    }

    /// Only a task with a slot can have a block, and so uses up a label.
    fn send(&mut self, task: EncodeTask<S>, slot: Option<Slot>) -> Result<()> {
        self.next_block += u64::from(slot.is_some());
        self.feed.submit(task, slot.unwrap_or_else(Slot::empty))
    }

    /// Begins a file that is larger than a block. Its pieces and `end_open` must follow.
    pub fn begin_open(&mut self, pending: PendingEntry<S>) -> Result<()> {
        self.group.open = Some(pending);
        self.end_group()
    }

    fn add_piece(&mut self, piece: Piece<S>, slot: Slot) -> Result<()> {
        self.submit(EncodeStep::Piece(piece), Some(slot))
    }

    fn end_open(&mut self, ending: FileEnd<S>) -> Result<()> {
        self.submit(EncodeStep::End(ending), None)?;
        self.feed.end_file()
    }

    pub(super) fn add_inherited_piece(&mut self, offset: u64, runs: Recipe) -> Result<()> {
        let slot = self.feed.slot()?;
        self.add_piece(Piece::new(offset, runs.size(), Some(Box::new(FileShare::Inherited(runs)))), slot)
    }

    /// Ends the group, unless it can take the entries of a copied block too.
    pub(super) fn make_room_for_copy(&mut self, entries: usize, text_size: usize) -> Result<()> {
        let is_full = entries::table_is_full(self.group.entries.len() + entries, self.text_size + text_size);
        if self.data_size > 0 || self.text_size > 0 && is_full { self.end_group() } else { Ok(()) }
    }

    /// Ends the group with entries whose data is in `block`. Call `make_room_for_copy` first.
    pub(super) fn add_copied_group(&mut self, entries: Vec<PendingEntry<S>>, block: CopiedBlock) -> Result<()> {
        self.group.entries.extend(entries);
        let group = self.take_group();
        self.submit_copied(EncodeStep::Group(group), block)
    }

    pub(super) fn add_copied_piece(&mut self, offset: u64, block: CopiedBlock) -> Result<()> {
        self.submit_copied(EncodeStep::Piece(Piece::new(offset, block.new.size(), None)), block)
    }

    fn submit_copied(&mut self, step: EncodeStep<S>, block: CopiedBlock) -> Result<()> {
        let slot = self.feed.slot()?;
        self.send(EncodeTask { copied: Some(Box::new(block)), ..EncodeTask::new(step, self.next_block) }, Some(slot))
    }

    /// Ends an open file whose pieces have come from another archive.
    pub fn close_unread(&mut self, size: u64, state: FileState) -> Result<()> {
        self.submit(EncodeStep::End(FileEnd { state, ..FileEnd::at(size) }), None)
    }

    /// Adds a file that is larger than a block, and whose `parts` the workers read. Each part lies within one block.
    /// Without an `arrival`, the file neither has nor becomes a partner.
    pub fn add_large(
        &mut self,
        pending: PendingEntry<S>,
        (source, arrival): (&Arc<S::Open>, Option<Arrival<S>>),
        parts: impl Iterator<Item = Range<u64>>,
    ) -> Result<()> {
        let (is_hashed, file_size) = (pending.expected.is_some(), pending.row.entry.size);
        let (share, future) = self.meet(pending.row.entry.name_bytes(), Some(file_size), arrival);
        self.begin_open(pending)?;
        for part in parts {
            let (offset, size) = (part.start, (part.end - part.start) as usize);
            let piece =
                Piece { source: Some(Arc::clone(source)), is_hashed, ..Piece::new(offset, size, share.clone()) };
            let slot = self.feed.slot()?;
            self.add_piece(piece, slot)?;
        }
        self.end_open(FileEnd { source: Some(Arc::clone(source)), ..FileEnd::at(file_size) })?;
        self.finish_partner(future, file_size);
        Ok(())
    }

    /// Adds a file of the given size, or of unknown size if that is `None`. If the file fits in a block, `finish` may
    /// change it before it is added. `trouble` is called once the stream is read.
    pub fn add_stream<C: SequentialContent + ?Sized>(
        &mut self,
        mut pending: PendingEntry<S>,
        (stream, size): (&mut C, Option<u64>),
        finish: impl FnOnce(&mut PendingEntry<S>),
        trouble: impl FnOnce(&mut C) -> Option<ReadTrouble>,
    ) -> Result<()> {
        let block_size = self.block_size;
        self.scratch.resize(block_size, 0);
        let mut read_ahead = 0;
        if size.is_none_or(|size| size <= block_size as u64) {
            read_ahead = stream.fill(&mut self.scratch[..size.map_or(block_size, |size| size as usize)])?;
            if size.is_some() || read_ahead < block_size {
                (pending.row.entry.size, pending.content) =
                    (read_ahead as u64, Some(self.scratch[..read_ahead].to_vec()));
                self.group.notices.extend(trouble(stream).and_then(|trouble| pending.mark(trouble)));
                finish(&mut pending);
                return self.add(pending);
            }
        }

        pending.row.entry.size = size.unwrap_or(0);
        let (name, stated_size) = (pending.row.entry.name_bytes().to_vec(), size);
        self.begin_open(pending)?;
        let (mut offset, mut share, mut future) = (0, None, None);
        loop {
            let mut slot = self.feed.slot()?;
            let room = slot.resize(block_size);
            let size = if mem::take(&mut read_ahead) > 0 {
                room.copy_from_slice(&self.scratch);
                block_size
            } else {
                offset += stream.skip_zeros(block_size as u64);
                stream.fill(room)?
            };
            if offset == 0 {
                (share, future) = self.meet(&name, stated_size, Some(Arrival::Stream(&slot.bytes()[..size])));
            }
            self.keep(&future, offset, &slot.bytes()[..size]);
            self.add_piece(Piece::new(offset, size, share.clone()), slot)?;
            offset += size as u64;
            if size < block_size {
                self.end_open(FileEnd { trouble: trouble(stream), ..FileEnd::at(offset) })?;
                self.finish_partner(future, offset);
                return Ok(());
            }
        }
    }
}
