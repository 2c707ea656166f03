//! Keeps a recipe within the format's limits while it grows.

use std::collections::HashSet;

use crate::format::recipe::{MAX_RUNS, MAX_SOURCES};
use crate::format::run::{BlockId, Run};

/// What the runs that one block takes from elsewhere have used up.
#[derive(Default)]
pub(crate) struct Room {
    sources: HashSet<BlockId>,
    runs: usize,
}

impl Room {
    pub fn has(&self, source: BlockId) -> bool {
        self.sources.contains(&source)
    }

    /// Counts all the runs and returns true, unless they do not fit.
    pub fn admit(&mut self, runs: &[Run]) -> bool {
        self.admit_from(runs.iter().flat_map(Run::blocks), runs.len())
    }

    /// Like `admit`, for a number of runs from these sources.
    pub fn admit_from(&mut self, sources: impl IntoIterator<Item = BlockId>, runs: usize) -> bool {
        let new = HashSet::<_>::from_iter(sources.into_iter().filter(|&block| !self.has(block)));
        // A run of the block's own bytes may stand on either side of each.
        let fits = 2 * (self.runs + runs) < MAX_RUNS && self.sources.len() + new.len() <= MAX_SOURCES;
        if fits {
            self.sources.extend(new);
            self.runs += runs;
        }
        fits
    }
}
