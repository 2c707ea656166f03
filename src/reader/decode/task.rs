//! Defines the tasks of a reading job, and the workers' steps on them.

use crate::api::{Activity, Damage, Result, catch_damage};
use crate::codec::{Corrupt, CpuEngine};
use crate::engine::slot::{Outcome, Slot, SlotCoder};
use crate::format::index::BlockPlace;
use crate::frames::block::BlockHead;
use crate::frames::reader::FrameReader;
use crate::pipeline::Work;
use crate::reader::catalog::index::Index;
use crate::reader::records::record::{Block, Record};

/// What a job does with each record before the collector gets it.
pub(crate) trait Consumer: Sync {
    /// What the consumer attaches to each record, for the workers and the collector.
    type TaskState: Send + Default;
    /// The state of the producer's thread.
    type Preparer: Send;

    const ACTIVITY: Activity;

    /// Runs on the producer's thread, in the archive's order. It may drop members or deselect the open file.
    fn prepare(&self, _preparer: &mut Self::Preparer, _record: &mut Record) -> Result<Self::TaskState> {
        Ok(Self::TaskState::default())
    }

    /// Whether the collector must be done with this record before the next one is prepared.
    fn is_barrier(_state: &Self::TaskState) -> bool {
        false
    }

    /// Runs on any worker. `block` is the record's decoded block, if that was wanted and has passed its checks.
    fn consume(&self, _record: &Record, _state: &mut Self::TaskState, _block: Option<(BlockPlace, &[u8])>) {}

    /// Whether `consume` has left the collector nothing to do with the record's decoded block.
    fn is_done_with_block(_record: &Record, _state: &Self::TaskState) -> bool {
        false
    }
}

/// A record in the pipeline. Only the selected members are left in a group.
pub(crate) struct DecodeTask<TaskState> {
    pub record: Record,
    pub state: TaskState,
    /// How many shared files have data in the record's block, selected or not.
    pub shared_files: usize,
    pub(super) head: Option<BlockHead>,
    pub(super) is_wanted: bool,
    pub(super) may_be_reread: bool,
    /// A copy of a stream's block frame, in case it must be set aside.
    pub(super) frame: Option<Vec<u8>>,
    pub(super) damage: Option<Damage>,
}

impl<TaskState> DecodeTask<TaskState> {
    /// The place of the record's block, if the task's slot holds it decoded and checked.
    pub fn decoded_block(&self) -> Option<BlockPlace> {
        self.record.block().map(|block| block.place).filter(|_| self.is_wanted && self.damage.is_none())
    }
}

/// The workers' steps in a reading job: read and check a body, then check its original and pass it to the consumer.
pub(super) struct DecodeWork<'a, C> {
    pub source: &'a FrameReader<'a>,
    pub index: Option<&'a Index>,
    pub consumer: &'a C,
    pub needs_originals: bool,
}

impl<C: Consumer> DecodeWork<'_, C> {
    fn load_block(&self, task: &mut DecodeTask<C::TaskState>, slot: &mut Slot) -> Result<()> {
        let head = match (task.head, task.record.block()) {
            // A stream must be read in order, so the producer has read the body already.
            (Some(head), _) if self.source.is_stream() => head,
            (Some(head), _) => head.read_body(self.source, slot.resize(head.body_size())).map(|()| head)?,
            (None, Some(&Block { place, .. })) if task.is_wanted => {
                let next_offset = self.index.map(|index| index.offset_after(place));
                let (head, body) = self.source.read_block(place, next_offset, &mut slot.buffer)?;
                slot.select(body);
                *task.head.insert(head)
            }
            _ => return Ok(()),
        };
        let layout = head.layout(self.source, slot.bytes())?;
        task.frame = (task.may_be_reread && self.source.is_stream()).then(|| head.whole_frame(slot.bytes()));
        slot.request_decode(layout.filter(|_| task.is_wanted), head.header.original_crc, self.needs_originals);
        Ok(())
    }
}

impl<C: Consumer> Work for DecodeWork<'_, C> {
    type Task = DecodeTask<C::TaskState>;

    fn activities(&self) -> [Activity; 4] {
        [Activity::Scan, Activity::Read, C::ACTIVITY, C::ACTIVITY]
    }

    fn load(&self, task: &mut Self::Task, slot: &mut Slot, _: &mut CpuEngine) -> Result<()> {
        if task.damage.is_none() {
            task.damage = catch_damage(self.load_block(task, slot))?.err();
        }
        Ok(())
    }

    fn unload(&self, task: &mut Self::Task, slot: &Slot, _: &mut SlotCoder) -> Result<()> {
        if let (Some(place), Some(head)) = (task.decoded_block(), task.head) {
            let verdict = match slot.outcome() {
                Outcome::Corrupt => Err(Corrupt.into()),
                Outcome::Verified => Ok(()),
                _ if slot.is_checked() => Ok(()),
                _ => head.header.check_original(slot.bytes()),
            };
            task.damage = catch_damage(self.source.check(place.offset, verdict))?.err();
        }
        task.is_wanted &= self.needs_originals;
        let block = task.decoded_block().map(|place| (place, slot.bytes()));
        self.consumer.consume(&task.record, &mut task.state, block);
        Ok(())
    }

    fn is_done_with_block(task: &Self::Task) -> bool {
        C::is_done_with_block(&task.record, &task.state)
    }
}
