//! Defines the tasks of a reading job, and the workers' steps on them.

use std::ops::Range;

use super::assembly::PendingAssembly;
use crate::api::{Activity, Damage, Result, catch_damage};
use crate::codec::{Corrupt, CpuEngine};
use crate::engine::slot::{Outcome, Slot, SlotCoder};
use crate::format::Flaw;
use crate::format::index::BlockPlace;
use crate::format::recipe::Recipe;
use crate::frames::block::BlockHead;
use crate::frames::reader::FrameReader;
use crate::pipeline::Work;
use crate::reader::catalog::index::Index;
use crate::reader::content::assemble::Loss;
use crate::reader::content::sources::SourceBlocks;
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
    /// The ranges of the block's data that the selected files need, in order. If there are none, it is not decoded.
    pub(super) wanted: Vec<Range<u64>>,
    pub(super) may_be_reread: bool,
    /// A copy of a stream's block frame, in case it must be set aside.
    pub(super) frame: Option<Vec<u8>>,
    /// The damage that has cost the whole block.
    pub(super) damage: Option<Damage>,
    pub(super) assembly: Option<PendingAssembly>,
    /// The parts of an assembled block that could not be built.
    pub(super) losses: Vec<Loss>,
}

impl<TaskState> DecodeTask<TaskState> {
    /// The place of the record's block, if the task's slot holds it decoded and checked, apart from any logged losses.
    pub fn decoded_block(&self) -> Option<BlockPlace> {
        self.record.block().map(|block| block.place).filter(|_| !self.wanted.is_empty() && self.damage.is_none())
    }

    pub(super) fn body_damage(&self) -> Option<Damage> {
        self.assembly.as_ref()?.body_damage
    }

    /// Keeps the recipe, if the block has one.
    pub(super) fn take_recipe(&mut self, head: &BlockHead, recipe: impl FnOnce() -> Result<Recipe>) -> Result<()> {
        if let Some(header) = head.prefix.assembly {
            self.assembly = Some(PendingAssembly { header, recipe: recipe()?, body_damage: None });
        }
        Ok(())
    }

    /// Notes the verdict on the block's body.
    fn judge_body(&mut self, verdict: Result<()>) -> Result<()> {
        let damage = catch_damage(verdict)?.err();
        *self.assembly.as_mut().map_or(&mut self.damage, |assembly| &mut assembly.body_damage) = damage;
        Ok(())
    }
}

/// Checks the slot's decoded block against the CRC in `head`, unless that has been done already.
pub(in crate::reader) fn check_decoded(head: &BlockHead, slot: &Slot) -> Result<(), Flaw> {
    match slot.outcome() {
        Outcome::Corrupt => Err(Corrupt.into()),
        Outcome::Verified => Ok(()),
        _ if slot.is_checked() => Ok(()),
        _ => head.prefix.header.check_original(slot.bytes()),
    }
}

/// The workers' steps in a reading job: read and check a body, then check its original and pass it to the consumer.
pub(super) struct DecodeWork<'a, C> {
    pub source: &'a FrameReader<'a>,
    pub index: Option<&'a Index>,
    pub source_blocks: Option<&'a SourceBlocks>,
    pub consumer: &'a C,
    pub needs_originals: bool,
}

impl<C: Consumer> DecodeWork<'_, C> {
    fn load_block(&self, task: &mut DecodeTask<C::TaskState>, slot: &mut Slot) -> Result<()> {
        let head = match (task.head, task.record.block()) {
            // A stream must be read in order, so the producer has read the recipe and the body already.
            (Some(head), _) if self.source.is_stream() => head,
            (Some(head), _) => {
                let body = slot.resize(head.body_size());
                self.source.mending(head.place.offset, || head.read_stored_body(self.source, body)).map(|()| head)?
            }
            (None, Some(&Block { place, .. })) if !task.wanted.is_empty() => {
                let next_offset = self.index.map(|index| index.offset_after(place));
                let (head, body) = self.source.read_block(place, next_offset, &mut slot.buffer)?;
                slot.select(body);
                *task.head.insert(head)
            }
            _ => return Ok(()),
        };
        if !self.source.is_stream() {
            task.take_recipe(&head, || head.recipe(self.source))?;
        }
        let is_kept = task.may_be_reread && self.source.is_stream() && self.source_blocks.is_none();
        let frame = is_kept.then(|| [&head.to_bytes(), slot.bytes()].concat());
        let opened = head.open_body(self.source, slot.bytes_mut());
        let checked = opened.and_then(|_| head.layout(self.source, slot.bytes())).map(|layout| {
            task.frame = frame;
            let needs_stored_bytes = self.needs_originals
                || task.assembly.is_some()
                || self.source_blocks.is_some_and(|blocks| blocks.retained.wants(head.place.offset));
            let layout = layout.filter(|_| !task.wanted.is_empty());
            slot.request_decode(layout, head.prefix.header.original_crc, needs_stored_bytes);
        });
        task.judge_body(checked)
    }

    fn finish_block(&self, task: &mut DecodeTask<C::TaskState>, slot: &mut Slot, coder: &mut SlotCoder) -> Result<()> {
        let (Some(place), Some(head)) = (task.decoded_block(), task.head) else { return Ok(()) };
        if task.body_damage().is_none() {
            task.judge_body(self.source.check(place.offset, check_decoded(&head, slot)))?;
        }
        let Some(blocks) = self.source_blocks else { return Ok(()) };
        if task.damage.or(task.body_damage()).is_none() && slot.outcome() != Outcome::Verified {
            blocks.retained.offer(place.offset, slot.bytes());
        }
        if let Some(assembly) = &task.assembly {
            match catch_damage(assembly.build((self.source, blocks), (place, &task.wanted), slot, coder))? {
                Ok(losses) => task.losses = losses,
                Err(damage) => task.damage = Some(damage),
            }
        }
        Ok(())
    }
}

impl<C: Consumer> Work for DecodeWork<'_, C> {
    type Task = DecodeTask<C::TaskState>;

    fn activities(&self) -> [Activity; 4] {
        [Activity::Scan, Activity::Read, C::ACTIVITY, C::ACTIVITY]
    }

    fn load(&self, task: &mut Self::Task, slot: &mut Slot, _: &mut CpuEngine) -> Result<()> {
        if task.damage.is_none()
            && let Err(damage) = catch_damage(self.load_block(task, slot))?
        {
            task.damage = Some(damage);
        }
        Ok(())
    }

    fn unload(&self, task: &mut Self::Task, slot: &mut Slot, coder: &mut SlotCoder) -> Result<()> {
        self.finish_block(task, slot, coder)?;
        if !self.needs_originals {
            task.wanted.clear();
        }
        // Only the collector knows which files of a group the losses have hit.
        let is_usable = task.losses.is_empty() || !matches!(task.record, Record::Group(..));
        let block = task.decoded_block().filter(|_| is_usable).map(|place| (place, slot.bytes()));
        self.consumer.consume(&task.record, &mut task.state, block);
        Ok(())
    }

    fn is_done_with_block(task: &Self::Task) -> bool {
        C::is_done_with_block(&task.record, &task.state)
    }
}
