//! Finds out before a job starts whether it would miss a base.

use std::collections::HashSet;
use std::ops::Range;

use super::ReadJob;
use crate::api::{Result, catch_damage};
use crate::format::header::HEADER_SIZE;
use crate::frames::reader::FrameReader;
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
        let mut needs = Needs::new(&self.source, blocks, &index);
        if let Some(file) = &self.file {
            return needs.require(file.data_within(&self.window));
        }

        let (mut selection, held_text) = (self.selection.clone(), HeldText::within(self.resources.options.memory));
        let mut records = Records::new(&self.source, &held_text, Some(index.clone()));
        while let Some(mut record) = records.next()? {
            let mut selected = record.closed().iter().filter(|member| selection.takes(member.entry()));
            selected.try_for_each(|member| needs.require(member.data()))?;
        }
        Ok(())
    }
}

/// Checks that ranges of an archive's data need no base that is missing.
pub(crate) struct Needs<'a> {
    source: &'a FrameReader<'a>,
    blocks: &'a SourceBlocks,
    index: &'a Index,
    /// Duplicates ask for the same range again.
    checked: HashSet<Range<u64>>,
}

impl<'a> Needs<'a> {
    pub fn new(source: &'a FrameReader<'a>, blocks: &'a SourceBlocks, index: &'a Index) -> Self {
        Self { source, blocks, index, checked: HashSet::new() }
    }

    /// Damage is passed over here, since the job itself will meet it.
    pub fn require(&mut self, data: Range<u64>) -> Result<()> {
        let Self { source, blocks, index, checked } = self;
        if blocks.bases.are_all_found() || !checked.insert(data.clone()) {
            return Ok(());
        }
        for (place, part) in stored_parts(&index.blocks, data) {
            let Ok(recipe) = catch_damage(blocks.recipe(source, place))? else { continue };
            for block in recipe.around(place.part(&part)).flat_map(|(_, run)| run.blocks()) {
                catch_damage(blocks.frames_of(source, block, place.offset)).map(drop)?;
            }
        }
        Ok(())
    }
}
