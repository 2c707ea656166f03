//! Remembers where earlier chunks are stored, within a fixed amount of memory.
//!
//! Each tier forgets its oldest entries. So the further back data lies, the longer the series by which it is found.

use std::mem;

use super::chunks::{ChunkKind, Chunks, TIERS};
use super::keyed_hash::{KeyedHash, KeyedHashMap};
use crate::format::run::{BlockId, Term};

/// A map of this many entries just fits into 2^22 buckets, which take 100 MiB. There are two for each tier.
const GENERATION_SIZE: usize = 7 << 19;

/// A term in 8 bytes.
#[derive(Clone, Copy)]
struct PackedTerm {
    /// An index into `ChunkTable::blocks`.
    block: u32,
    start: u32,
}

type Generation = KeyedHashMap<PackedTerm>;

#[derive(Default)]
struct Tier {
    newer: Generation,
    older: Generation,
}

pub(crate) struct ChunkTable {
    tiers: [Tier; TIERS],
    blocks: Vec<BlockId>,
    generation_size: usize,
    has_forgotten: bool,
}

impl Default for ChunkTable {
    fn default() -> Self {
        Self { tiers: Default::default(), blocks: Vec::new(), generation_size: GENERATION_SIZE, has_forgotten: false }
    }
}

impl ChunkTable {
    fn get(&self, tier: usize, hash: &KeyedHash) -> Option<Term> {
        let Tier { newer, older } = &self.tiers[tier];
        let found = newer.get(hash).or_else(|| older.get(hash))?;
        Some(Term { block: self.blocks[found.block as usize], start: found.start as usize })
    }

    fn insert(&mut self, tier: usize, hash: KeyedHash, term: PackedTerm) {
        let Tier { newer, older } = &mut self.tiers[tier];
        if newer.len() >= self.generation_size {
            self.has_forgotten |= !older.is_empty();
            older.clear();
            mem::swap(newer, older);
        }
        newer.insert(hash, term);
    }

    /// For each chunk, where equal bytes are stored.
    pub(super) fn find(&self, chunks: &Chunks) -> Vec<Option<Term>> {
        let find = |kind| if let ChunkKind::Hashed(hash) = kind { self.get(0, &hash) } else { None };
        let mut found = Vec::from_iter(chunks.list.iter().map(|chunk| find(chunk.kind)));
        for series in chunks.series.iter().filter(|_| self.has_forgotten) {
            let Some(first) = self.get(series.tier, &series.hash) else { continue };
            let start = chunks.list[series.chunks.start].range.start;
            for number in series.chunks.clone() {
                found[number] = Some(first.after(chunks.list[number].range.start - start));
            }
        }
        found
    }

    /// Notes the chunks that `block` stores. `start_of` tells where, from a chunk's number.
    pub(super) fn add(&mut self, block: BlockId, chunks: &Chunks, start_of: impl Fn(usize) -> Option<usize>) {
        let Ok(index) = u32::try_from(self.blocks.len()) else { return };
        self.blocks.push(block);
        let packed = |start: usize| PackedTerm { block: index, start: start as u32 };
        for (number, chunk) in chunks.list.iter().enumerate() {
            if let (ChunkKind::Hashed(hash), Some(start)) = (chunk.kind, start_of(number)) {
                self.insert(0, hash, packed(start));
            }
        }
        for series in &chunks.series {
            let Some(start) = start_of(series.chunks.start) else { continue };
            let distance =
                |number: usize| chunks.list[number].range.start - chunks.list[series.chunks.start].range.start;
            if series.chunks.clone().all(|number| start_of(number) == Some(start + distance(number))) {
                self.insert(series.tier, series.hash, packed(start));
            }
        }
    }

    /// Notes chunks that were cut from the stored bytes of `block` themselves.
    pub fn add_stored(&mut self, block: BlockId, chunks: &Chunks) {
        self.add(block, chunks, |number| Some(chunks.list[number].range.start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Shape;
    use crate::writer::sharing::keyed_hash::KeyedHasher;

    const SIZE: usize = 1 << 20;

    /// The share of a shifted copy of the first block that is found after `later` more blocks, in percent.
    fn found_after(later: u64) -> usize {
        let (mut table, hasher) =
            (ChunkTable { generation_size: 1000, ..ChunkTable::default() }, KeyedHasher::new().unwrap());
        let cut = |bytes: &[u8]| {
            let mut chunks = Chunks::default();
            chunks.cut(bytes, 0..bytes.len(), &hasher);
            chunks
        };
        (0..=later).for_each(|number| table.add_stored(BlockId::own(number), &cut(&Shape::Random.bytes(SIZE, number))));
        assert!(table.tiers.iter().all(|tier| tier.newer.len() + tier.older.len() <= 2000));

        let copy = cut(&Shape::Random.bytes(SIZE, 0)[12_345..]);
        let found = copy.list.iter().zip(table.find(&copy)).filter_map(|(chunk, term)| Some((&chunk.range, term?)));
        let check = |(range, term): (&std::ops::Range<usize>, Term)| {
            assert_eq!(term, Term { block: BlockId::own(0), start: range.start + 12_345 });
            range.len()
        };
        found.map(check).sum::<usize>() * 100 / (SIZE - 12_345)
    }

    #[test]
    fn forgotten_chunks_are_still_found_by_their_series() {
        let shares = [0, 8, 60].map(found_after);
        assert!(shares[0] >= 99 && shares[1] >= 95 && shares[2] >= 70, "{shares:?}");
    }
}
