//! Loads a block whose data comes from another archive.

use std::sync::Arc;

use crate::api::Result;
use crate::codec::difference;
use crate::engine::slot::Slot;
use crate::format::index::{BlockPlace, INDEX_DISAGREES};
use crate::format::recipe::Recipe;
use crate::format::require;
use crate::format::run::{BlockId, Run};
use crate::reader::indexed::IndexedArchive;
use crate::writer::task::FinishedBlock;

/// A block of the new archive, as the planner has worked it out.
pub(crate) struct CopiedBlock {
    pub archive: Arc<IndexedArchive>,
    /// The old block that held the data.
    pub place: BlockPlace,
    /// The data as runs of the old archive, and as runs of the new one.
    pub old: Recipe,
    pub new: Recipe,
    pub stored: CopiedBytes,
}

/// Where the new block's stored bytes come from.
pub(crate) enum CopiedBytes {
    /// The body of this old block, as it is.
    Body(BlockId),
    Gathered(GatheredBytes),
}

/// Stored bytes that are read from the old archive, and must be encoded.
#[derive(Default)]
pub(crate) struct GatheredBytes {
    pub runs: Recipe,
    /// The parts of those that become differences.
    pub subtractions: Vec<Subtraction>,
}

pub(crate) struct Subtraction {
    pub start: usize,
    pub width: usize,
    /// The run of the old archive that is subtracted.
    pub subtrahend: Run,
}

impl GatheredBytes {
    fn read(&self, archive: &IndexedArchive, out: &mut [u8]) -> Result<()> {
        archive.read(&self.runs, out)?;
        let subtrahends = Recipe::from_iter(self.subtractions.iter().map(|subtraction| subtraction.subtrahend.clone()));
        let mut bytes = vec![0; subtrahends.size()];
        archive.read(&subtrahends, &mut bytes)?;
        let mut rest = &bytes[..];
        for Subtraction { start, width, subtrahend } in &self.subtractions {
            let old;
            (old, rest) = rest.split_at(subtrahend.length);
            difference::subtract(*width, &mut out[*start..][..old.len()], old);
        }
        Ok(())
    }
}

impl CopiedBlock {
    /// Fills the slot with the body of the block `own`, or with its stored bytes if those were gathered.
    pub fn load(self, own: BlockId, slot: &mut Slot) -> Result<FinishedBlock> {
        let IndexedArchive { source, blocks, .. } = &*self.archive;
        let all_checked = self.new.runs().iter().map(|run| Run { is_checked: true, ..run.clone() });
        let is_plain = Recipe::from_iter(all_checked) == Recipe::plain(own, self.new.size());
        let checked_crc = (!is_plain).then(|| self.checked_crc(slot)).transpose()?;
        let block = match &self.stored {
            &CopiedBytes::Body(block) => {
                let frames = blocks.frames_of(source, block, self.place.offset)?;
                let head = frames.block_head(block.offset)?;
                source.check(self.place.offset, require(head.stored_size() <= self.new.size(), INDEX_DISAGREES))?;
                FinishedBlock::copied(frames, &head, slot.resize(head.body_size()))?
            }
            CopiedBytes::Gathered(gathered) => {
                let stored = slot.resize(gathered.runs.size());
                gathered.read(&self.archive, stored)?;
                FinishedBlock::stored(stored.len(), crc32fast::hash(stored))
            }
        };
        source.check(
            self.place.offset,
            require(!is_plain || block.header.original_size == self.new.size(), INDEX_DISAGREES),
        )?;
        Ok(FinishedBlock { assembly: checked_crc.map(|crc| (self.new, crc)), ..block })
    }

    /// This comes from the old archive alone, so a reader's check also proves the new runs right.
    fn checked_crc(&self, scratch: &mut Slot) -> Result<u32> {
        if self.old.size() == self.place.original_size {
            return Ok(self.archive.source.block_head(self.place.offset)?.prefix.checked_crc());
        }
        let checked = Recipe::from_iter(self.old.runs().iter().filter(|run| run.is_checked).cloned());
        self.archive.read(&checked, scratch.resize(checked.size())).map(|()| crc32fast::hash(scratch.bytes()))
    }
}
