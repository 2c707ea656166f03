//! The producer of a reading job selects the members, and decides which blocks are read and decoded.

use std::ops::Range;

use super::Rereads;
use super::task::{Consumer, DecodeTask};
use crate::api::{Result, catch_damage};
use crate::engine::slot::Slot;
use crate::frames::block::BlockHead;
use crate::frames::reader::FrameReader;
use crate::pipeline::Feed;
use crate::reader::catalog::index::Index;
use crate::reader::content::sources::SourceBlocks;
use crate::reader::records::Records;
use crate::reader::records::record::{Block, Member, Record};
use crate::reader::select::Selection;

pub(super) struct Producer<'a> {
    pub source: &'a FrameReader<'a>,
    pub index: Option<&'a Index>,
    pub source_blocks: Option<&'a SourceBlocks>,
    pub selection: &'a mut Selection,
    pub window: Range<u64>,
    pub rereads: Rereads,
    pub open: Option<OpenSelection>,
    pub entries: u64,
    pub data_size: u64,
}

/// What has been decided about the open file.
#[derive(Clone, Copy)]
pub(super) struct OpenSelection {
    data_offset: u64,
    is_selected: bool,
    /// Whether the file is selected, and the consumer has not passed it over.
    is_wanted: bool,
    is_shared: bool,
}

impl Producer<'_> {
    pub fn run<C: Consumer>(
        &mut self,
        mut records: Records,
        feed: &mut Feed<DecodeTask<C::TaskState>>,
        (consumer, preparer): (&C, &mut C::Preparer),
    ) -> Result<()> {
        while let Some(mut record) = records.next()? {
            let shared_files = self.select(&mut record);
            let state = consumer.prepare(preparer, &mut record)?;
            let is_barrier = C::is_barrier(&state);
            let wanted = self.wanted_data(&record);
            let is_wanted = !wanted.is_empty();
            let may_be_reread = match self.rereads {
                Rereads::Nothing => false,
                Rereads::Shared => shared_files > 0,
                Rereads::SharedOrSelected => shared_files > 0 || is_wanted,
            };
            let head = record.block().and_then(|block| block.head).filter(|_| is_wanted || self.source.is_stream());
            if let Some((index, block)) = self.index.zip(record.block()).filter(|_| is_wanted) {
                self.source.will_read(block.place.offset..index.offset_after(block.place));
            }
            // Members take a slot even without data, since the slots are what bounds memory.
            let needs_slot =
                is_wanted || head.is_some() || matches!(&record, Record::Group(members, _) if !members.is_empty());
            let mut slot = if needs_slot { feed.slot()? } else { Slot::empty() };
            let closes_file = matches!(&record, Record::Closed(file) if file.is_selected);
            let mut task = DecodeTask {
                record,
                state,
                shared_files,
                head,
                wanted,
                may_be_reread,
                frame: None,
                damage: None,
                assembly: None,
                losses: Vec::new(),
            };
            if let Some(head) = head.filter(|_| self.source.is_stream()) {
                task.damage = catch_damage(self.read_from_stream(&head, &mut task, &mut slot))?.err();
            }
            feed.submit(task, slot)?;
            if is_barrier {
                feed.wait_until_idle()?;
            }
            if closes_file {
                feed.end_file()?;
            }
        }
        Ok(())
    }

    fn read_from_stream<T>(&self, head: &BlockHead, task: &mut DecodeTask<T>, slot: &mut Slot) -> Result<()> {
        let recipe = head.read_stored_recipe(self.source)?;
        head.read_stored_body(self.source, slot.resize(head.body_size()))?;
        if let Some(blocks) = self.source_blocks {
            blocks.set_aside(self.source, head.place.offset, &[&head.to_bytes(), &recipe, slot.bytes()]);
        }
        task.take_recipe(head, || head.open_recipe(self.source, recipe))
    }

    /// Applies the selection to a record. Returns how many shared files have data in the record's block.
    fn select(&mut self, record: &mut Record) -> usize {
        let mut shared_files = 0;
        match record {
            Record::Group(members, _) => {
                shared_files = members.iter().filter(|member| member.row.is_shared && member.has_own_data()).count();
                members.retain(|member| self.selection.takes_member(member));
            }
            Record::Open(file) => {
                file.is_selected = self.selection.takes_member(file);
                let Member { data_offset, is_selected, .. } = **file;
                self.open = Some(OpenSelection {
                    data_offset,
                    is_selected,
                    is_wanted: is_selected,
                    is_shared: file.row.is_shared,
                });
            }
            Record::Piece(_) => shared_files = self.open.is_some_and(|open| open.is_shared).into(),
            Record::Closed(file) => file.is_selected = self.open.take().is_some_and(|open| open.is_selected),
            Record::Lost(_) | Record::Damage(_) => {}
        }
        let closed = record.closed();
        self.source.control.count_entries(closed.len());
        for member in closed.iter().filter(|member| member.is_selected) {
            (self.entries, self.data_size) = (self.entries + 1, self.data_size.saturating_add(member.entry().size));
        }
        shared_files
    }

    /// The ranges of the record's block that the selected files need.
    fn wanted_data(&mut self, record: &Record) -> Vec<Range<u64>> {
        let mut wanted = Vec::<Range<u64>>::new();
        match (record, &mut self.open) {
            (Record::Group(members, Some(_)), _) => {
                for data in members.iter().filter(|member| member.has_own_data()).map(Member::data) {
                    let start = wanted.pop_if(|last| last.end == data.start).map_or(data.start, |last| last.start);
                    wanted.push(start..data.end);
                }
            }
            (Record::Open(file), Some(open)) => open.is_wanted = file.is_selected,
            (Record::Piece(Block { place, .. }), Some(open)) if open.is_wanted => {
                let [start, end] = [self.window.start, self.window.end].map(|at| open.data_offset.saturating_add(at));
                wanted.extend(Some(place.overlap(&(start..end))).filter(|data| !data.is_empty()));
            }
            _ => {}
        }
        wanted
    }
}
