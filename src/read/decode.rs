//! Sends an archive's records through the pipeline, and decodes the blocks that the selected files need.

use std::ops::Range;

use super::block::Head;
use super::index::Index;
use super::ledger::Ledger;
use super::recall::Recall;
use super::record::{Block, Member, Record};
use super::records::Records;
use super::select::Selection;
use super::source::Source;
use crate::codec::{Corrupt, CpuEngine};
use crate::error::survive;
use crate::format::index::BlockPlace;
use crate::pipeline::{self, Activity, Coder, Engines, Feed, Outcome, Results, Slot, Work};
use crate::{Damage, Input, Notice, ReadOptions, Result, Summary};

/// Which blocks a command may ask for a second time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rereads {
    Nothing,
    Shared,
    SharedOrSelected,
}

/// A job that has its archive and its hardware, and has read no entry yet.
pub(crate) struct Reading<'a> {
    pub source: Source<'a>,
    engines: Engines,
    options: &'a ReadOptions,
    pub selection: Selection,
    /// If this is set, it guides the job, which then sees only the damage in what it needs.
    pub index: Option<Index>,
    /// The only entry to read, from the index.
    pub file: Option<Member>,
    /// The part of each large file that is wanted.
    pub window: Range<u64>,
    pub rereads: Rereads,
}

/// What a command does before the collector's turn.
pub(crate) trait Consumer: Sync {
    type Task: Send + Default;
    /// The state of the producer's thread.
    type Planner: Send;

    const ACTIVITY: Activity;

    /// Runs in order, and may drop members or deselect the open file.
    fn prepare(&self, _planner: &mut Self::Planner, _record: &mut Record) -> Result<Self::Task> {
        Ok(Self::Task::default())
    }

    /// Runs on any thread. `block` is the record's, if that was wanted and has passed its checks.
    fn consume(&self, _record: &Record, _task: &mut Self::Task, _block: Option<(BlockPlace, &[u8])>) {}
}

/// For commands that do everything in order.
impl Consumer for () {
    type Task = ();
    type Planner = ();

    const ACTIVITY: Activity = Activity::Check;
}

/// A record on its way. Only the selected members are left in a group.
pub(crate) struct Job<Task> {
    pub record: Record,
    pub task: Task,
    /// How many shared files have data in its block, selected or not.
    pub shared_files: usize,
    head: Option<Head>,
    is_wanted: bool,
    may_be_reread: bool,
    /// A copy of a stream's block frame, in case it must be set aside.
    frame: Option<Vec<u8>>,
    damage: Option<Damage>,
}

impl<Task> Job<Task> {
    /// The place of its block, if that is in its slot, decoded and checked.
    pub fn decoded(&self) -> Option<BlockPlace> {
        self.record.block().map(|block| block.place).filter(|_| self.is_wanted && self.damage.is_none())
    }
}

impl<'a> Reading<'a> {
    /// A whole archive is scanned, so that all its damage is found. For a part, the index is used.
    pub fn open(input: Input<'a>, options: &'a ReadOptions, selection: Selection) -> Result<Self> {
        let source = Source::open(input, &options.control.begin_job())?;
        let engines = Engines::open(options.engine, &source.control)?;
        let mut reading = Self {
            source,
            engines,
            options,
            selection,
            index: None,
            file: None,
            window: 0..u64::MAX,
            rereads: Rereads::Shared,
        };
        if reading.selection.is_partial() {
            reading.use_index()?;
        }
        Ok(reading)
    }

    pub fn use_index(&mut self) -> Result<()> {
        if self.index.is_none() {
            self.index = Index::if_sound(&self.source)?;
            self.index.iter().try_for_each(|index| self.selection.study(&self.source, index))?;
        }
        Ok(())
    }

    /// Fails at the end if there was damage.
    pub fn run<C: Consumer, T>(
        self,
        (consumer, mut planner): (&C, C::Planner),
        notify: &mut dyn FnMut(Notice),
        collect: impl FnOnce(&mut Decoded<C::Task>) -> Result<T>,
    ) -> Result<(T, Summary)> {
        let Self { source, engines, options, mut selection, index, file, window, rereads } = self;
        if !source.is_stream()
            && let Ok(trailer) = survive(source.trailer())?
        {
            source.control.expect(trailer.data_size);
        }
        let recall = Recall::new(index.as_ref(), options.temp_dir.clone());
        let records = match (index, file) {
            (Some(index), Some(file)) => Records::of_file(&source, index, file, &window),
            (index, _) => Records::new(&source, index),
        };
        let mut producer = Producer {
            source: &source,
            selection: &mut selection,
            window,
            rereads,
            open: None,
            entries: 0,
            data_size: 0,
        };
        let ((collected, verdict, has_ended), usage) = pipeline::run(
            &engines,
            source.header.block_size,
            &Decoding { source: &source, consumer },
            |feed| producer.run(records, feed, |record| consumer.prepare(&mut planner, record)),
            |results| {
                let mut notify = |notice| notify(notice);
                let mut decoded = Decoded {
                    results,
                    source: &source,
                    ledger: Ledger::new(&source.name, &mut notify),
                    recall,
                    frame: None,
                    has_ended: false,
                };
                Ok((collect(&mut decoded)?, decoded.ledger.verdict(), decoded.has_ended))
            },
        )?;
        let summary = Summary {
            entries: producer.entries,
            data_size: producer.data_size,
            archive_size: source.known_size(),
            usage,
        };
        selection.unmatched().filter(|_| has_ended).for_each(notify);
        verdict.map(|()| (collected, summary))
    }
}

struct Producer<'a> {
    source: &'a Source<'a>,
    selection: &'a mut Selection,
    window: Range<u64>,
    rereads: Rereads,
    open: Option<OpenFile>,
    entries: u64,
    data_size: u64,
}

#[derive(Clone, Copy)]
struct OpenFile {
    data_offset: u64,
    is_selected: bool,
    /// Selected, and not passed over by the consumer.
    is_wanted: bool,
    is_shared: bool,
}

impl Producer<'_> {
    fn run<Task>(
        &mut self,
        mut records: Records,
        mut feed: Feed<Job<Task>>,
        mut prepare: impl FnMut(&mut Record) -> Result<Task>,
    ) -> Result<()> {
        while let Some(mut record) = records.next()? {
            let shared_files = self.select(&mut record);
            let task = prepare(&mut record)?;
            let is_wanted = self.wants_block(&record);
            let may_be_reread = match self.rereads {
                Rereads::Nothing => false,
                Rereads::Shared => shared_files > 0,
                Rereads::SharedOrSelected => shared_files > 0 || is_wanted,
            };
            let head = record.block().and_then(|block| block.head).filter(|_| is_wanted || self.source.is_stream());
            // Members take a slot even without data, since the slots are what bounds memory.
            let needs_slot =
                is_wanted || head.is_some() || matches!(&record, Record::Group(members, _) if !members.is_empty());
            let mut slot = if needs_slot { feed.slot()? } else { Slot::empty() };
            let closes_file = matches!(&record, Record::Closed(file) if file.is_selected);
            let mut job = Job { record, task, shared_files, head, is_wanted, may_be_reread, frame: None, damage: None };
            if let Some(head) = head.filter(|_| self.source.is_stream()) {
                job.damage = survive(head.read_body(self.source, slot.resize(head.body_size())))?.err();
            }
            feed.submit(job, slot)?;
            if closes_file {
                feed.end_file()?;
            }
        }
        Ok(())
    }

    /// Returns how many shared files have data in the record's block.
    fn select(&mut self, record: &mut Record) -> usize {
        let mut shared_files = 0;
        match record {
            Record::Group(members, _) => {
                shared_files = members.iter().filter(|member| member.row.is_shared && member.has_own_data()).count();
                members.retain(|member| self.selection.takes(member.entry()));
            }
            Record::Open(file) => {
                file.is_selected = self.selection.takes(file.entry());
                let Member { data_offset, is_selected, .. } = **file;
                self.open =
                    Some(OpenFile { data_offset, is_selected, is_wanted: is_selected, is_shared: file.row.is_shared });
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

    fn wants_block(&mut self, record: &Record) -> bool {
        match (record, &mut self.open) {
            (Record::Group(members, Some(_)), _) => members.iter().any(Member::has_own_data),
            (Record::Open(file), Some(open)) => {
                open.is_wanted = file.is_selected;
                false
            }
            (Record::Piece(Block { place, .. }), Some(open)) => {
                let [start, end] =
                    [place.data().start, place.data().end].map(|offset| offset.saturating_sub(open.data_offset));
                open.is_wanted && start < self.window.end && end > self.window.start
            }
            _ => false,
        }
    }
}

struct Decoding<'a, C> {
    source: &'a Source<'a>,
    consumer: &'a C,
}

impl<C: Consumer> Decoding<'_, C> {
    fn load_block(&self, job: &mut Job<C::Task>, slot: &mut Slot) -> Result<()> {
        let head = match (job.head, job.record.block()) {
            (Some(head), _) => head,
            (None, Some(block)) if job.is_wanted => *job.head.insert(Head::read_at(self.source, block.place)?),
            _ => return Ok(()),
        };
        if !self.source.is_stream() {
            head.read_body(self.source, slot.resize(head.body_size()))?;
        }
        let layout = head.layout(self.source, slot.bytes())?;
        job.frame = (job.may_be_reread && self.source.is_stream()).then(|| head.whole_frame(slot.bytes()));
        slot.order_decode(layout.filter(|_| job.is_wanted));
        Ok(())
    }
}

impl<C: Consumer> Work for Decoding<'_, C> {
    type Job = Job<C::Task>;

    fn activities(&self) -> [Activity; 4] {
        [Activity::Scan, Activity::Read, C::ACTIVITY, C::ACTIVITY]
    }

    fn load(&self, job: &mut Self::Job, slot: &mut Slot, _: &mut CpuEngine) -> Result<()> {
        if job.damage.is_none() {
            job.damage = survive(self.load_block(job, slot))?.err();
        }
        Ok(())
    }

    fn unload(&self, job: &mut Self::Job, slot: &Slot, _: &mut Coder) -> Result<()> {
        if let (Some(place), Some(head)) = (job.decoded(), job.head) {
            let verdict = if slot.outcome() == Outcome::Corrupt {
                Err(Corrupt.into())
            } else {
                head.header.check_original(slot.bytes())
            };
            job.damage = survive(self.source.check(place.offset, verdict))?.err();
        }
        let block = job.decoded().map(|place| (place, slot.bytes()));
        self.consumer.consume(&job.record, &mut job.task, block);
        Ok(())
    }
}

/// The jobs in order, with the damage among them entered in the ledger.
pub(crate) struct Decoded<'a, Task> {
    pub results: Results<'a, Job<Task>>,
    pub source: &'a Source<'a>,
    pub ledger: Ledger<'a>,
    pub recall: Recall,
    /// The last job's.
    frame: Option<(u64, Vec<u8>)>,
    has_ended: bool,
}

impl<Task> Decoded<'_, Task> {
    pub fn next(&mut self) -> Result<Option<Job<Task>>> {
        let Some(mut job) = self.results.next()? else {
            self.has_ended = true;
            return Ok(None);
        };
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

    /// Decodes an earlier block again. `None` if it is lost, which the ledger then knows.
    pub fn reread(&mut self, place: BlockPlace) -> Result<Option<&[u8]>> {
        if self.ledger.next_loss(place.data_offset).is_some_and(|lost| lost.start < place.data().end) {
            self.ledger.lose(place.data());
            return Ok(None);
        }
        match survive(self.recall.decode(self.source, place))? {
            Ok(original) => Ok(Some(original)),
            Err(damage) => {
                self.ledger.lose_block(place, damage);
                Ok(None)
            }
        }
    }
}
