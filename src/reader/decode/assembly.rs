//! Builds the original of an assembled block in the pipeline, as far as the selected files need it.

use std::ops::Range;

use crate::api::{Damage, Result};
use crate::engine::slot::{Slot, SlotCoder};
use crate::format::block::AssemblyHeader;
use crate::format::index::BlockPlace;
use crate::format::recipe::Recipe;
use crate::format::require;
use crate::format::run::BlockId;
use crate::frames::reader::FrameReader;
use crate::reader::content::assemble::{Loss, Referrer, in_a_row};
use crate::reader::content::sources::SourceBlocks;

/// What a task knows of its assembled block between loading and unloading.
pub(in crate::reader) struct PendingAssembly {
    pub header: AssemblyHeader,
    pub recipe: Recipe,
    /// The damage to the block's own body, which costs only the runs that use it.
    pub body_damage: Option<Damage>,
}

impl PendingAssembly {
    /// Replaces the stored bytes in `slot` by the original, of which only `wanted` is filled in. Fails with damage if
    /// the result as a whole is wrong.
    pub fn build(
        &self,
        (source, blocks): (&FrameReader, &SourceBlocks),
        (place, wanted): (BlockPlace, &[Range<u64>]),
        slot: &mut Slot,
        coder: &mut SlotCoder,
    ) -> Result<Vec<Loss>> {
        let parts = Vec::from_iter(wanted.iter().map(|data| place.part(data)));
        let runs = parts.iter().flat_map(|part| in_a_row(part.start, self.recipe.slice(part.clone())));
        let losses = coder.rebuild(slot, place.original_size, |stored, original| {
            let referrer = Referrer { offset: place.offset, stored: Some(self.body_damage.map_or(Ok(stored), Err)) };
            blocks.assemble(source, referrer, runs, original)
        })?;
        blocks.note_done(BlockId::own(place.offset), &self.recipe);
        if losses.is_empty() && parts.iter().map(Range::len).sum::<usize>() == place.original_size {
            let is_right = self.recipe.checked_crc(slot.bytes()) == self.header.checked_crc;
            source.check(place.offset, require(is_right, "an assembled block fails its checksum"))?;
        }
        Ok(losses)
    }
}
