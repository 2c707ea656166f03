//! Remembers where earlier chunks are stored, within a fixed amount of memory.
//!
//! Each tier forgets its oldest entries. So the further back data lies, the longer the series by which it is found.

use std::mem;

use super::chunks::{ChunkKind, Chunks, TIERS};
use super::fingerprint::{Fingerprint, FingerprintMap};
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

type Generation = FingerprintMap<PackedTerm>;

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
    fn get(&self, tier: usize, fingerprint: &Fingerprint) -> Option<Term> {
        let Tier { newer, older } = &self.tiers[tier];
        let found = newer.get(fingerprint).or_else(|| older.get(fingerprint))?;
        Some(Term { block: self.blocks[found.block as usize], start: found.start as usize })
    }

    fn insert(&mut self, tier: usize, fingerprint: Fingerprint, term: PackedTerm) {
        let Tier { newer, older } = &mut self.tiers[tier];
        if newer.len() >= self.generation_size {
            self.has_forgotten |= !older.is_empty();
            older.clear();
            mem::swap(newer, older);
        }
        newer.insert(fingerprint, term);
    }

    /// For each chunk, where equal bytes are stored.
    pub(super) fn find(&self, chunks: &Chunks) -> Vec<Option<Term>> {
        let find = |kind| if let ChunkKind::Hashed(fingerprint) = kind { self.get(0, &fingerprint) } else { None };
        let mut found = Vec::from_iter(chunks.list.iter().map(|chunk| find(chunk.kind)));
        for series in chunks.series.iter().filter(|_| self.has_forgotten) {
            let Some(first) = self.get(series.tier, &series.fingerprint) else { continue };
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
            if let (ChunkKind::Hashed(fingerprint), Some(start)) = (chunk.kind, start_of(number)) {
                self.insert(0, fingerprint, packed(start));
            }
        }
        for series in &chunks.series {
            let Some(start) = start_of(series.chunks.start) else { continue };
            let distance =
                |number: usize| chunks.list[number].range.start - chunks.list[series.chunks.start].range.start;
            if series.chunks.clone().all(|number| start_of(number) == Some(start + distance(number))) {
                self.insert(series.tier, series.fingerprint, packed(start));
            }
        }
    }

    /// Notes chunks that were cut from the stored bytes of `block` themselves.
    pub fn add_stored(&mut self, block: BlockId, chunks: &Chunks) {
        self.add(block, chunks, |number| Some(chunks.list[number].range.start));
    }
}
