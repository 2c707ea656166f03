//! What goes through the pipeline when an archive is read, and the workers' part in it.

use crate::api::survive;
use crate::api::{Activity, Damage, Result};
use crate::codec::{Corrupt, CpuEngine};
use crate::engine::slot::Slot;
use crate::engine::slot::{Coder, Outcome};
use crate::format::index::BlockPlace;
use crate::frames::block::Head;
use crate::frames::reader::Source;
use crate::pipeline::Work;
use crate::reader::records::record::Record;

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
    pub(super) head: Option<Head>,
    pub(super) is_wanted: bool,
    pub(super) may_be_reread: bool,
    /// A copy of a stream's block frame, in case it must be set aside.
    pub(super) frame: Option<Vec<u8>>,
    pub(super) damage: Option<Damage>,
}

impl<Task> Job<Task> {
    /// The place of its block, if that is in its slot, decoded and checked.
    pub fn decoded(&self) -> Option<BlockPlace> {
        self.record.block().map(|block| block.place).filter(|_| self.is_wanted && self.damage.is_none())
    }
}

pub(super) struct Decoding<'a, C> {
    pub source: &'a Source<'a>,
    pub consumer: &'a C,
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
        slot.order_decode(layout.filter(|_| job.is_wanted), head.header.original_crc);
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
            let verdict = match slot.outcome() {
                Outcome::Corrupt => Err(Corrupt.into()),
                _ if slot.is_checked() => Ok(()),
                _ => head.header.check_original(slot.bytes()),
            };
            job.damage = survive(self.source.check(place.offset, verdict))?.err();
        }
        let block = job.decoded().map(|place| (place, slot.bytes()));
        self.consumer.consume(&job.record, &mut job.task, block);
        Ok(())
    }
}
