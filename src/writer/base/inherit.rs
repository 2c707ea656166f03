//! Adds a file that is unchanged since the base, without reading it.

use std::mem;
use std::ops::Range;

use super::BaseArchive;
use crate::api::Result;
use crate::format::index::blocks_holding;
use crate::format::recipe::Recipe;
use crate::frames::reader::OVERWRITTEN;
use crate::reader::content::span::stored_parts;
use crate::writer::content::ContentSource;
use crate::writer::plan::BlockPlanner;
use crate::writer::sharing::room::Room;
use crate::writer::task::PendingEntry;

impl BaseArchive {
    /// Whether the recipes of `data` can be read. The bodies that they name are not looked at.
    pub fn can_give(&self, data: Range<u64>) -> Result<bool> {
        let mut places = blocks_holding(&self.archive.index.blocks, &data).iter();
        let read = places.try_for_each(|&place| self.archive.blocks.recipe(self.source(), place).map(drop));
        self.unless_damaged(read).map(|read| read.is_some())
    }

    /// How much of `data` no block holds.
    pub fn hole_size(&self, data: Range<u64>) -> u64 {
        let stored: u64 =
            stored_parts(&self.archive.index.blocks, data.clone()).map(|(_, part)| part.end - part.start).sum();
        data.end - data.start - stored
    }

    /// Adds the file whose content is `data` of the base.
    ///
    /// Its blocks end where those of the base do. So each needs few sources, and joining can copy the base's bodies.
    pub fn inherit<S: ContentSource>(
        &self,
        planner: &mut BlockPlanner<S>,
        mut pending: PendingEntry<S>,
        data: Range<u64>,
    ) -> Result<()> {
        let (blocks, block_size) = (&self.archive.index.blocks, planner.block_size);
        if let [place] = blocks_holding(blocks, &data)
            && place.overlap(&data) == data
            && data.end - data.start <= block_size as u64
            && let runs = self.runs_of(data.clone())?
            && Room::default().admit(runs.runs())
        {
            let coming = if place.data_offset == data.start { place.original_size } else { 0 };
            return planner.add_inherited(pending, runs, coming);
        }

        let (size, state) = (pending.row.entry.size, mem::take(&mut pending.row.entry.state));
        planner.begin_open(pending)?;
        self.inherit_pieces(planner, data)?;
        planner.close_unread(size, state)
    }

    /// Adds `data` of the base, apart from its holes, as pieces of the open file.
    pub fn inherit_pieces(&self, planner: &mut BlockPlanner<impl ContentSource>, data: Range<u64>) -> Result<()> {
        let block_size = planner.block_size;
        for (_, part) in stored_parts(&self.archive.index.blocks, data.clone()) {
            for start in part.clone().step_by(block_size) {
                let mut offset = start - data.start;
                for piece in within_limits(self.runs_of(start..part.end.min(start + block_size as u64))?) {
                    let next = offset + piece.size() as u64;
                    planner.add_inherited_piece(mem::replace(&mut offset, next), piece)?;
                }
            }
        }
        Ok(())
    }

    fn runs_of(&self, data: Range<u64>) -> Result<Recipe> {
        self.source().check(0, self.adopt(&self.archive.runs(data)?, false).ok_or(OVERWRITTEN))
    }
}

/// Cuts runs into as few recipes as the limits allow.
fn within_limits(runs: Recipe) -> Vec<Recipe> {
    let (mut recipes, mut last, mut room) = (Vec::new(), Recipe::default(), Room::default());
    for run in runs {
        if !room.admit(std::slice::from_ref(&run)) {
            recipes.push(mem::take(&mut last));
            room = Room::default();
            room.admit(std::slice::from_ref(&run));
        }
        last.push(run);
    }
    recipes.push(last);
    recipes
}
