//! Decodes and checks a whole archive. Extraction is the same, with somewhere to put the result.

use super::input::Archive;
use super::scan::{Block, Record, Scanner};
use super::{Input, Summary};
use crate::codec::CpuEngine;
use crate::format::header::Trailer;
use crate::pipeline::{self, Activity, Engines, Feed, Slot, Work};
use crate::{EngineOptions, Entry, FileState, Notice, NoticeKind, Result};

/// Decodes every block, checks every checksum, and checks the index against the stream.
///
/// Files that were not whole when they were archived are passed to `notify`.
pub fn verify(input: Input, options: EngineOptions, notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
    let archive = Archive::open(input)?;
    let prepare = |record: &mut Record| match record {
        Record::Group(table, _) => table.closed.iter().filter_map(state_notice).collect(),
        Record::Closed(entry) => Vec::from_iter(state_notice(entry)),
        Record::Piece(..) | Record::End(_) => Vec::new(),
    };
    let collect = |notices: Vec<Notice>| {
        notices.into_iter().for_each(&mut *notify);
        Ok(())
    };
    decode_all(&archive, &Engines::open(options)?, Activity::Check, prepare, |_, _| {}, collect)
}

pub(super) fn state_notice(entry: &Entry) -> Option<Notice> {
    match entry.state {
        FileState::Whole => None,
        FileState::Changed => Some(Notice::new(entry.path(), NoticeKind::Changed)),
        FileState::Incomplete => Some(Notice::new(entry.path(), NoticeKind::Incomplete)),
    }
}

/// Makes a job of each record, in order. `consume` gets the job with its block's checked content,
/// on any thread; `collect` gets it afterwards, in order again.
pub(super) fn decode_all<Job: Send>(
    archive: &Archive,
    engines: &Engines,
    consuming: Activity,
    mut prepare: impl FnMut(&mut Record) -> Job + Send,
    consume: impl Fn(&mut Job, &[u8]) + Sync,
    mut collect: impl FnMut(Job) -> Result<()>,
) -> Result<Summary> {
    let mut end: Option<Trailer> = None;
    let produce = |feed: &mut Feed<(Option<Block>, Job)>| {
        let mut scanner = Scanner::new(archive);
        loop {
            let mut slot = feed.slot()?;
            let mut record = scanner.next()?;
            let job = prepare(&mut record);
            let block = match record {
                Record::Group(_, block) => block,
                Record::Piece(block, _) => Some(block),
                Record::Closed(_) => None,
                Record::End(trailer) => {
                    end = Some(trailer);
                    return Ok(());
                }
            };
            if let Some(block) = block.as_ref().filter(|_| archive.size().is_none()) {
                block.read_body(archive, slot.resize(block.body_size()))?;
            }
            feed.submit((block, job), slot)?;
        }
    };
    let work = Decoding { archive, consuming, consume, job: std::marker::PhantomData };
    let usage = pipeline::run(engines, archive.header.block_size, &work, produce, |(_, job), _| collect(job))?;
    archive.check(0, end.ok_or(super::input::CUT_SHORT)).map(|trailer| Summary::new(trailer, usage))
}

struct Decoding<'a, Job, Consume> {
    archive: &'a Archive,
    consuming: Activity,
    consume: Consume,
    job: std::marker::PhantomData<fn(Job)>,
}

impl<Job: Send, Consume: Fn(&mut Job, &[u8]) + Sync> Work for Decoding<'_, Job, Consume> {
    type Job = (Option<Block>, Job);

    fn activities(&self) -> [Activity; 4] {
        [Activity::Scan, Activity::Read, self.consuming, self.consuming]
    }

    fn load(&self, (block, _): &mut Self::Job, slot: &mut Slot, _: &mut CpuEngine) -> Result<()> {
        let Some(block) = block else { return Ok(()) };
        if self.archive.size().is_some() {
            block.read_body(self.archive, slot.resize(block.body_size()))?;
        }
        slot.order_decode(block.layout(self.archive, slot.bytes())?);
        Ok(())
    }

    fn unload(&self, (block, job): &mut Self::Job, slot: &Slot) -> Result<()> {
        block.iter().try_for_each(|block| block.check_decoded(self.archive, slot))?;
        (self.consume)(job, slot.bytes());
        Ok(())
    }
}
