//! Lists where each series of a block is stored, and compares a new block with such lists.

use std::sync::{Arc, OnceLock};

use super::chunks::{Chunks, Series, TIERS};
use super::keyed_hash::{KeyedHash, KeyedHashMap};
use crate::format::run::{BlockId, Term};

/// One block's series of one tier.
pub(super) struct Manifest {
    /// The block's place in the order of all.
    pub number: u64,
    /// This is set once the block has decided what it copies.
    content: OnceLock<ManifestContent>,
}

#[derive(Default)]
struct ManifestContent {
    blocks: Box<[BlockId]>,
    /// Each series, with an index into `blocks` and an offset in the stored bytes of that block.
    series: Box<[(KeyedHash, u32, u32)]>,
}

impl Manifest {
    pub fn new(number: u64) -> Arc<Self> {
        Arc::new(Self { number, content: OnceLock::new() })
    }
}

/// What the table has given a block, for each tier: its own empty manifest, and those of the blocks that it resembles.
pub(crate) struct Resemblances {
    pub(super) own: [Arc<Manifest>; TIERS],
    pub(super) earlier: [Vec<Arc<Manifest>>; TIERS],
}

impl Resemblances {
    /// For each chunk, where an earlier block has equal bytes stored.
    pub(super) fn find(&self, chunks: &Chunks) -> Vec<Option<Term>> {
        let mut found = vec![None; chunks.list.len()];
        for (list, manifests) in chunks.tiers.iter().zip(&self.earlier) {
            let mut terms = KeyedHashMap::default();
            for ManifestContent { blocks, series } in manifests.iter().map(|manifest| manifest.content.wait()) {
                for &(hash, block, start) in series.iter().filter(|(hash, ..)| list.firsts.contains_key(hash)) {
                    terms.entry(hash).or_insert(Term { block: blocks[block as usize], start: start as usize });
                }
            }
            for (series, term) in list.all.iter().filter_map(|series| Some((series, terms.get(&series.hash)?))) {
                for number in series.chunks.clone() {
                    found[number].get_or_insert(term.after(chunks.distance(series, number)));
                }
            }
        }
        found
    }

    /// Tells later blocks where each chunk's bytes are stored. A series is listed if all of it is in one place.
    pub(super) fn publish(self, chunks: &Chunks, terms: &[Option<Term>]) {
        let place = |series: &Series| {
            let first = terms[series.chunks.start]?;
            let follows = |number: usize| terms[number] == Some(first.after(chunks.distance(series, number)));
            series.chunks.clone().all(follows).then_some((series.hash, first))
        };
        for (manifest, list) in self.own.iter().zip(&chunks.tiers) {
            let placed = Vec::from_iter(list.all.iter().filter_map(place));
            let mut blocks = Vec::from_iter(placed.iter().map(|(_, term)| term.block));
            blocks.sort_unstable();
            blocks.dedup();
            let number_of = |block| blocks.partition_point(|&other| other < block) as u32;
            let series = placed.iter().map(|&(hash, term)| (hash, number_of(term.block), term.start as u32)).collect();
            manifest.content.get_or_init(|| ManifestContent { blocks: blocks.into(), series });
        }
    }

    /// Like `publish`, for chunks that were cut from the stored bytes of `block` themselves.
    pub fn publish_stored(self, block: BlockId, chunks: &Chunks) {
        self.publish(
            chunks,
            &Vec::from_iter(chunks.list.iter().map(|chunk| Some(Term { block, start: chunk.range.start }))),
        );
    }
}

/// No later block must wait for one that has failed.
impl Drop for Resemblances {
    fn drop(&mut self) {
        self.own.iter().for_each(|manifest| _ = manifest.content.set(ManifestContent::default()));
    }
}
