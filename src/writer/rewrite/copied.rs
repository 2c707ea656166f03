//! Loads a block whose data comes from another archive.

use std::sync::Arc;

use crate::api::Result;
use crate::engine::slot::Slot;
use crate::format::index::{BlockPlace, INDEX_DISAGREES};
use crate::format::recipe::Recipe;
use crate::format::require;
use crate::format::run::{BlockId, Run};
use crate::reader::indexed::IndexedArchive;
use crate::writer::task::EncodedBlock;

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
    /// These runs of the old archive, which must be encoded.
    Gathered(Recipe),
}

impl CopiedBlock {
    /// Fills the slot with the body of the block `own`, or with its stored bytes if those were gathered.
    pub fn load(self, own: BlockId, slot: &mut Slot) -> Result<EncodedBlock> {
        let IndexedArchive { source, blocks, .. } = &*self.archive;
        let all_checked = self.new.runs().iter().map(|run| Run { is_checked: true, ..run.clone() });
        let is_plain = Recipe::from_iter(all_checked) == Recipe::plain(own, self.new.size());
        let checked_crc = (!is_plain).then(|| self.checked_crc(slot)).transpose()?;
        let block = match &self.stored {
            &CopiedBytes::Body(block) => {
                let frames = blocks.frames_of(source, block, self.place.offset)?;
                let head = frames.block_head(block.offset)?;
                source.check(self.place.offset, require(head.stored_size() <= self.new.size(), INDEX_DISAGREES))?;
                head.read_body(frames, slot.resize(head.body_size()))?;
                EncodedBlock {
                    header: head.prefix.header,
                    body_crc: head.check_body(frames, slot.bytes())?,
                    assembly: None,
                }
            }
            CopiedBytes::Gathered(runs) => {
                self.archive.read(runs, slot.resize(runs.size()))?;
                EncodedBlock::stored(runs.size(), crc32fast::hash(slot.bytes()))
            }
        };
        source.check(
            self.place.offset,
            require(!is_plain || block.header.original_size == self.new.size(), INDEX_DISAGREES),
        )?;
        Ok(EncodedBlock { assembly: checked_crc.map(|crc| (self.new, crc)), ..block })
    }

    /// This comes from the old archive alone, so a reader's check also proves the new runs right.
    fn checked_crc(&self, scratch: &mut Slot) -> Result<u32> {
        if self.old.size() == self.place.original_size {
            let prefix = self.archive.source.block_head(self.place.offset)?.prefix;
            return Ok(prefix.assembly.map_or(prefix.header.original_crc, |assembly| assembly.checked_crc));
        }
        let checked = Recipe::from_iter(self.old.runs().iter().filter(|run| run.is_checked).cloned());
        self.archive.read(&checked, scratch.resize(checked.size())).map(|()| crc32fast::hash(scratch.bytes()))
    }
}
