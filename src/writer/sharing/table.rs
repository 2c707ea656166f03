//! Finds the earlier blocks that have chunks in common with a new one, within a fixed amount of memory.
//!
//! Blocks use the table one after another, so it holds only their anchors. An anchor leads to its block's manifest, and
//! comparing with that finds all the rest, on any thread.
//!
//! Each tier forgets its oldest blocks. So the further back data lies, the longer the series by which it is found.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::chunks::{Chunks, SeriesList, TIERS};
use super::keyed_hash::KeyedHashMap;
use super::manifest::{Manifest, Resemblances};
use crate::format::recipe::MAX_SOURCES;

/// The memory of a generation, of which each tier has two, and what its parts take of that.
const GENERATION_SIZE: usize = 100 << 20;
const SERIES_COST: usize = 24;
const ANCHOR_COST: usize = 56;
const MANIFEST_COST: usize = 192;

/// The anchors of consecutive blocks. Each leads to the last block that had it.
#[derive(Default)]
struct Generation {
    anchors: KeyedHashMap<Arc<Manifest>>,
    size: usize,
}

#[derive(Default)]
struct Tier {
    newer: Generation,
    older: Generation,
    has_forgotten: bool,
}

impl Tier {
    /// Points the anchors at `own`. Returns the manifests that they have led to, those with the most anchors first.
    fn exchange(&mut self, series: &SeriesList, own: &Arc<Manifest>, generation_size: usize) -> Vec<Arc<Manifest>> {
        if self.newer.size >= generation_size {
            self.has_forgotten |= self.older.size > 0;
            self.older = mem::take(&mut self.newer);
        }
        let mut votes = BTreeMap::new();
        self.newer.size += SERIES_COST * series.all.len() + if series.all.is_empty() { 0 } else { MANIFEST_COST };
        for anchor in series.all.iter().filter(|series| series.is_anchor) {
            self.newer.size += ANCHOR_COST;
            let last = self.newer.anchors.insert(anchor.hash, Arc::clone(own));
            if let Some(last) =
                last.or_else(|| self.older.anchors.get(&anchor.hash).cloned()).filter(|last| !Arc::ptr_eq(last, own))
            {
                votes.entry(Reverse(last.number)).or_insert((0, last)).0 += 1;
            }
        }
        let mut found = Vec::from_iter(votes.into_values());
        found.sort_by_key(|&(votes, _)| Reverse(votes));
        found.into_iter().take(MAX_SOURCES).map(|(_, manifest)| manifest).collect()
    }
}

pub(crate) struct ChunkTable {
    tiers: [Tier; TIERS],
    blocks: u64,
    generation_size: usize,
}

impl Default for ChunkTable {
    fn default() -> Self {
        Self { tiers: Default::default(), blocks: 0, generation_size: GENERATION_SIZE }
    }
}

impl ChunkTable {
    /// Enters the next block. Later ones wait for it to say where its chunks are, or to drop the result.
    pub fn enter(&mut self, chunks: &Chunks) -> Resemblances {
        self.blocks += 1;
        let own = [(); TIERS].map(|()| Manifest::new(self.blocks));
        let mut is_needed = true;
        let earlier = std::array::from_fn(|number| {
            let tier = &mut self.tiers[number];
            // What the last tier forgets is not found at all, so it keeps more.
            let generation_size = self.generation_size << usize::from(number == TIERS - 1);
            let found = tier.exchange(&chunks.tiers[number], &own[number], generation_size);
            // Until a tier has forgotten something, the next has nothing to add.
            if mem::replace(&mut is_needed, tier.has_forgotten) { found } else { Vec::new() }
        });
        Resemblances { own, earlier }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::run::{BlockId, Term};
    use crate::testing::Shape;
    use crate::writer::sharing::keyed_hash::KeyedHasher;

    const SIZE: usize = 1 << 20;
    const SHIFT: usize = 12_345;

    /// The share of a shifted copy of the first block that is found after `later` more blocks, in percent.
    fn found_after(later: u64) -> usize {
        let (mut table, hasher) =
            (ChunkTable { generation_size: 32_000, ..ChunkTable::default() }, KeyedHasher::new().unwrap());
        let cut = |bytes: &[u8]| {
            let mut chunks = Chunks::default();
            chunks.cut(bytes, 0..bytes.len(), &hasher);
            chunks
        };
        for number in 0..=later {
            let chunks = cut(&Shape::Random.bytes(SIZE, number));
            table.enter(&chunks).publish_stored(BlockId::own(number), &chunks);
        }
        assert!(table.tiers.iter().all(|tier| tier.newer.anchors.len() + tier.older.anchors.len() < 500));

        let copy = cut(&Shape::Random.bytes(SIZE, 0)[SHIFT..]);
        let terms = table.enter(&copy).find(&copy);
        let found = copy.list.iter().zip(terms).filter_map(|(chunk, term)| Some((&chunk.range, term?)));
        let check = |(range, term): (&std::ops::Range<usize>, Term)| {
            assert_eq!(term, Term { block: BlockId::own(0), start: range.start + SHIFT });
            range.len()
        };
        found.map(check).sum::<usize>() * 100 / (SIZE - SHIFT)
    }

    #[test]
    fn forgotten_chunks_are_still_found_by_their_series() {
        let shares = [0, 8, 40].map(found_after);
        assert!(shares[0] >= 99 && shares[1] >= 95 && shares[2] >= 70, "{shares:?}");
    }
}
