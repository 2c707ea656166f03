//! Tells what the blocks of another archive are called in the one that is being written.

use std::collections::HashMap;

use crate::format::run::{BlockId, Run};

#[derive(Default)]
pub(crate) struct BlockNames {
    /// The archives that are bases of the new one: their numbers there, by their numbers in the other.
    pub archives: HashMap<u32, u32>,
    /// The blocks whose bodies have been copied into the new archive.
    pub copied: HashMap<BlockId, BlockId>,
}

impl BlockNames {
    pub fn of(&self, block: BlockId) -> Option<BlockId> {
        let in_base = self.archives.get(&block.archive).map(|&archive| BlockId { archive, ..block });
        in_base.or_else(|| self.copied.get(&block).copied())
    }

    /// The same run in the new archive, if that has all its blocks.
    pub fn rename(&self, run: &Run) -> Option<Run> {
        run.renamed(|block| self.of(block))
    }
}
