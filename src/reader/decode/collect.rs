//! Takes the decoded records from the pipeline in order, and logs the damage among them.

use std::ops::Range;

use super::task::DecodeTask;
use crate::api::{Error, Result};
use crate::format::index::BlockPlace;
use crate::frames::reader::FrameReader;
use crate::pipeline::Results;
use crate::reader::content::assemble::Loss;
use crate::reader::content::earlier_blocks::EarlierBlocks;
use crate::reader::damage_log::DamageLog;
use crate::reader::held_text::HeldText;
use crate::reader::records::record::{Block, Record};

/// The collector's view of a reading job: its tasks in order, its damage log and its earlier blocks.
pub(crate) struct DecodedRecords<'a, TaskState> {
    pub results: Results<'a, DecodeTask<TaskState>>,
    pub source: &'a FrameReader<'a>,
    pub held_text: &'a HeldText,
    pub damage_log: DamageLog<'a>,
    pub earlier_blocks: EarlierBlocks,
    /// The offset and bytes of the last task's block frame, if `keep_block` may have to spool it.
    pub(super) frame: Option<(u64, Vec<u8>)>,
}

impl<TaskState> DecodedRecords<'_, TaskState> {
    pub fn next(&mut self) -> Result<Option<DecodeTask<TaskState>>> {
        let Some(mut task) = self.results.next()? else { return Ok(None) };
        match &task.record {
            Record::Damage(damage) => self.damage_log.damage(*damage),
            Record::Lost(data) => self.damage_log.lose(data.clone()),
            _ => {}
        }
        self.frame = None;
        if let Some(&Block { place, .. }) = task.record.block() {
            self.source.control.advance_to(place.data().end);
            self.frame = task.frame.take().map(|frame| (place.offset, frame));
            if task.may_be_reread {
                self.earlier_blocks.note(place);
            }
            task.damage.into_iter().for_each(|damage| self.damage_log.lose_block(place, damage));
            task.body_damage().into_iter().for_each(|damage| self.damage_log.damage(damage));
            for Loss { part, archive, damage } in &task.losses {
                let [start, end] = [part.start, part.end].map(|offset| place.data_offset + offset as u64);
                self.damage_log.lose_to(start..end, archive, *damage);
            }
        }
        Ok(Some(task))
    }

    /// Makes sure that the last task's block can be read again.
    pub fn keep_block(&mut self) -> Result<()> {
        self.frame.take().map_or(Ok(()), |(offset, frame)| self.earlier_blocks.set_aside(self.source, offset, &frame))
    }

    /// Gives `data` from an earlier block. Returns `None` if any of it is lost, and logs that.
    pub fn reread(&mut self, place: BlockPlace, data: Range<u64>) -> Result<Option<&[u8]>> {
        // A plain block is lost as a whole, but an assembled one run by run.
        let at_stake = if self.source.header.shares_data() { data.clone() } else { place.data() };
        if self.damage_log.has_lost(&at_stake) {
            self.damage_log.lose(at_stake);
            return Ok(None);
        }
        match self.earlier_blocks.read(self.source, place, data) {
            Err(Error::Damaged { path, damage }) => {
                self.damage_log.lose_to(at_stake, &path, damage);
                Ok(None)
            }
            read => read.map(Some),
        }
    }
}
