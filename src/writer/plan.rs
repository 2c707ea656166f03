//! Deals entries out to blocks. It goes by their order and sizes alone, never by timing.

use std::mem;

use super::task::{EncodeStep, EncodeTask, FileEnd, Group, PendingEntry, Piece, ReadTrouble};
use crate::api::{Entry, Notice, Result};
use crate::engine::slot::Slot;
use crate::format::entries;
use crate::format::row::{self, Row};
use crate::pipeline::Feed;

/// A file's content that can only be read in order.
pub(crate) trait SequentialContent {
    /// Fills `out`, unless the content ends first.
    fn fill(&mut self, out: &mut [u8]) -> Result<usize>;

    /// Passes over as many whole units of zeros as are known to come next, and returns their size.
    fn skip_zeros(&mut self, _unit: u64) -> u64 {
        0
    }
}

pub(crate) struct BlockPlanner<'a> {
    pub feed: Feed<'a, EncodeTask>,
    pub block_size: usize,
    group: Group,
    data_size: usize,
    text_size: usize,
    pub next_label: u64,
    scratch: Vec<u8>,
}

impl<'a> BlockPlanner<'a> {
    pub fn new(feed: Feed<'a, EncodeTask>, block_size: usize) -> Self {
        Self {
            feed,
            block_size,
            group: Group::default(),
            data_size: 0,
            text_size: 0,
            next_label: 0,
            scratch: Vec::new(),
        }
    }

    pub fn pending(&mut self, entry: Entry) -> PendingEntry {
        self.next_label += 1;
        PendingEntry {
            row: Row::from(entry),
            label: self.next_label - 1,
            item: None,
            content: None,
            expected: None,
            is_stale: false,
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

    /// Its own data fits in a block.
    pub fn add(&mut self, pending: PendingEntry) -> Result<()> {
        let size = pending.row.data_size() as usize;
        if self.data_size + size > self.block_size {
            self.end_group()?;
        }
        self.data_size += size;
        self.text_size += row::text_size(&pending.row.entry);
        self.group.entries.push(pending);
        if entries::table_is_full(self.group.entries.len(), self.text_size) { self.end_group() } else { Ok(()) }
    }

    /// Counts text that the next member will get later.
    #[cfg(feature = "tar")]
    pub fn reserve_text(&mut self, size: usize) {
        self.text_size += size;
    }

    pub fn end_group(&mut self) -> Result<()> {
        let (group, has_members) = (Box::new(mem::take(&mut self.group)), self.text_size > 0);
        (self.data_size, self.text_size) = (0, 0);
        // Even without data, members take a slot, since the slots are what bounds memory.
        let slot = has_members.then(|| self.feed.slot()).transpose()?;
        self.submit(EncodeStep::Group(group), slot)
    }

    fn submit(&mut self, step: EncodeStep, slot: Option<Slot>) -> Result<()> {
        self.feed.submit(EncodeTask { step, block: None }, slot.unwrap_or_else(Slot::empty))
    }

    /// Pieces and an ending must follow.
    pub fn begin_open(&mut self, pending: PendingEntry) -> Result<()> {
        self.group.open = Some(pending);
        self.end_group()
    }

    pub fn add_piece(&mut self, piece: Piece, slot: Slot) -> Result<()> {
        self.submit(EncodeStep::Piece(piece), Some(slot))
    }

    pub fn end_open(&mut self, ending: FileEnd) -> Result<()> {
        self.submit(EncodeStep::End(ending), None)?;
        self.feed.end_file()
    }

    /// Adds a file of the given size, or of any if that is `None`. If it fits in a block, `finish` sees it
    /// before it is added. `trouble` is asked once the stream is read.
    pub fn add_stream<S: SequentialContent + ?Sized>(
        &mut self,
        mut pending: PendingEntry,
        (stream, size): (&mut S, Option<u64>),
        finish: impl FnOnce(&mut PendingEntry),
        trouble: impl FnOnce(&mut S) -> Option<ReadTrouble>,
    ) -> Result<()> {
        let block_size = self.block_size;
        self.scratch.resize(block_size, 0);
        let mut read_ahead = 0;
        if size.is_none_or(|size| size <= block_size as u64) {
            read_ahead = stream.fill(&mut self.scratch[..size.map_or(block_size, |size| size as usize)])?;
            if size.is_some() || read_ahead < block_size {
                (pending.row.entry.size, pending.content) =
                    (read_ahead as u64, Some(self.scratch[..read_ahead].to_vec()));
                self.group.notices.extend(trouble(stream).and_then(|trouble| trouble.apply_to(&mut pending)));
                finish(&mut pending);
                return self.add(pending);
            }
        }

        pending.row.entry.size = size.unwrap_or(0);
        self.begin_open(pending)?;
        let mut offset = 0;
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
            self.add_piece(Piece { source: None, offset, size, is_hashed: false, hash: None, error: None }, slot)?;
            offset += size as u64;
            if size < block_size {
                return self.end_open(FileEnd { size: offset, source: None, trouble: trouble(stream) });
            }
        }
    }
}
