//! The collector's part in reading.

use std::ops::Range;

use super::task::Job;
use crate::api::Result;
use crate::api::survive;
use crate::format::index::BlockPlace;
use crate::frames::reader::Source;
use crate::pipeline::Results;
use crate::reader::content::earlier_blocks::Recall;
use crate::reader::damage_log::Ledger;
use crate::reader::records::record::{Block, Record};

/// The jobs in order, with the damage among them entered in the ledger.
pub(crate) struct Decoded<'a, Task> {
    pub results: Results<'a, Job<Task>>,
    pub source: &'a Source<'a>,
    pub ledger: Ledger<'a>,
    pub recall: Recall,
    /// The last job's.
    pub(super) frame: Option<(u64, Vec<u8>)>,
}

impl<Task> Decoded<'_, Task> {
    pub fn next(&mut self) -> Result<Option<Job<Task>>> {
        let Some(mut job) = self.results.next()? else { return Ok(None) };
        match &job.record {
            Record::Damage(damage) => self.ledger.damage(*damage),
            Record::Lost(data) => self.ledger.lose(data.clone()),
            _ => {}
        }
        self.frame = None;
        if let Some(&Block { place, .. }) = job.record.block() {
            self.source.control.reach(place.data().end);
            self.frame = job.frame.take().map(|frame| (place.offset, frame));
            if job.may_be_reread {
                self.recall.note(place);
            }
            job.damage.into_iter().for_each(|damage| self.ledger.lose_block(place, damage));
        }
        Ok(Some(job))
    }

    /// Makes sure that the last job's block can be read again.
    pub fn keep_block(&mut self) -> Result<()> {
        self.frame.take().map_or(Ok(()), |(offset, frame)| self.recall.set_aside(self.source, offset, &frame))
    }

    /// Gives `data` from an earlier block. `None` if that is lost, which the ledger then knows.
    pub fn reread(&mut self, place: BlockPlace, data: Range<u64>) -> Result<Option<&[u8]>> {
        if self.ledger.has_lost(place) {
            self.ledger.lose(place.data());
            return Ok(None);
        }
        match survive(self.recall.read(self.source, place, data))? {
            Ok(original) => Ok(Some(original)),
            Err(damage) => {
                self.ledger.lose_block(place, damage);
                Ok(None)
            }
        }
    }
}
