//! Finds out before a job starts whether it would miss a base.

use std::collections::HashSet;
use std::ops::Range;

use super::ReadJob;
use crate::api::{Result, catch_damage};
use crate::format::header::HEADER_SIZE;
use crate::reader::catalog::index::Index;
use crate::reader::content::sources::SourceBlocks;
use crate::reader::content::span::stored_parts;
use crate::reader::held_text::HeldText;
use crate::reader::records::Records;

impl ReadJob<'_> {
    /// Fails if a base is missing that the selected files need. Only the index tells which those are. Without it, a job
    /// on the whole archive needs all bases, and a job on a part fails when it comes to one that it lacks.
    pub(super) fn require_bases(&self) -> Result<()> {
        let Some(blocks) = self.source_blocks.as_ref().filter(|blocks| !blocks.bases.are_all_found()) else {
            return Ok(());
        };
        let Some(index) = self.index.clone().map_or_else(|| Index::if_sound(&self.source), |index| Ok(Some(index)))?
        else {
            let mut needed = blocks.bases.numbers().filter(|_| !self.selection.is_partial());
            return needed.try_for_each(|number| blocks.bases.get(&self.source, number, HEADER_SIZE as u64).map(drop));
        };
        if let Some(file) = &self.file {
            return self.require_for(blocks, &index, file.data_within(&self.window));
        }

        let (mut selection, mut seen) = (self.selection.clone(), HashSet::new());
        let mut records =
            Records::new(&self.source, &HeldText::within(self.resources.options.memory), Some(index.clone()));
        while let Some(mut record) = records.next()? {
            for member in record.closed().iter().filter(|member| selection.takes(member.entry())) {
                if !member.row.is_shared && member.row.origin.is_none() || seen.insert(member.data()) {
                    self.require_for(blocks, &index, member.data())?;
                }
            }
        }
        Ok(())
    }

    /// Damage is passed over here, since the job itself will meet it.
    fn require_for(&self, blocks: &SourceBlocks, index: &Index, data: Range<u64>) -> Result<()> {
        for (place, part) in stored_parts(&index.blocks, data) {
            let Ok(recipe) = catch_damage(blocks.recipe(&self.source, place))? else { continue };
            for block in recipe.around(place.part(&part)).flat_map(|(_, run)| run.blocks()) {
                catch_damage(blocks.frames_of(&self.source, block, place.offset)).map(drop)?;
            }
        }
        Ok(())
    }
}
