//! Puts chunks of the bases into the table, so that new and changed files can copy from them.
//!
//! Archives store no hashes, so that takes decoding. The effort is in proportion to the new data, and goes first to the
//! files that have changed or gone.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{BaseArchive, BaseFile};
use crate::api::Result;
use crate::format::run::BlockId;
use crate::pipeline::JobResources;
use crate::reader::catalog::index::Index;
use crate::reader::content::span::stored_parts;
use crate::writer::sharing::chunks::{Chunks, MIN_SHARED};
use crate::writer::sharing::keyed_hash::KeyedHasher;
use crate::writer::sharing::table::ChunkTable;

/// For each new byte, this many are cut. That takes about as long as encoding it thrice.
const BYTES_PER_NEW_BYTE: u64 = 8;
/// Where that takes only a moment, many more are.
const QUICK_BYTES_PER_NEW_BYTE: u64 = 256;
const MAX_QUICK_BYTES: u64 = 64 << 20;
/// Looking at a block's head counts as this many bytes.
const HEAD_COST: u64 = 4096;
const BLOCKS_PER_THREAD: usize = 8;

/// The ranges of a block's stored bytes that are to be cut.
type Seed = (BlockId, Vec<Range<usize>>);

impl BaseArchive {
    /// `outdated` are the files that are likely to have something in common with `new_size` bytes of new data.
    pub(in crate::writer) fn seed(
        &self,
        table: &mut ChunkTable,
        (outdated, new_size): (&[&BaseFile], u64),
        (hasher, resources): (&KeyedHasher, &JobResources),
    ) -> Result<()> {
        let quick = new_size.saturating_mul(QUICK_BYTES_PER_NEW_BYTE).min(MAX_QUICK_BYTES);
        let mut budget = new_size.saturating_mul(BYTES_PER_NEW_BYTE).saturating_add(quick);
        let likely = self.seeds_of_files(outdated, &mut budget)?;
        // The table keeps what it gets last.
        let mut seeds = self.seeds_of_blocks(&likely, &mut budget)?;
        seeds.reverse();
        seeds.extend(likely);

        for batch in seeds.chunks(resources.threads * BLOCKS_PER_THREAD) {
            let cut = resources.map(batch, |(), seed| self.cut(seed, hasher));
            for ((block, _), chunks) in batch.iter().zip(cut) {
                if let Some((block, chunks)) = self.names.of(*block).zip(chunks?) {
                    table.enter(&chunks).publish_stored(block, &chunks);
                }
            }
        }
        Ok(())
    }

    fn cut(&self, (block, ranges): &Seed, hasher: &KeyedHasher) -> Result<Option<Chunks>> {
        let stored = self.unless_damaged(self.archive.blocks.stored_bytes(self.source(), *block, block.offset))?;
        Ok(stored.map(|stored| {
            let mut chunks = Chunks::default();
            for range in ranges.iter().filter(|range| range.end <= stored.len()) {
                chunks.cut(&stored, range.clone(), hasher);
            }
            chunks
        }))
    }

    /// Cutting starts afresh with each run of each file, as it did when they were stored.
    fn seeds_of_files(&self, files: &[&BaseFile], budget: &mut u64) -> Result<BTreeMap<BlockId, Vec<Range<usize>>>> {
        let mut seeds = BTreeMap::<_, Vec<_>>::new();
        for (_, part) in files.iter().flat_map(|file| stored_parts(&self.archive.index.blocks, file.data.clone())) {
            if *budget == 0 {
                break;
            }
            *budget = budget.saturating_sub(part.end - part.start);
            for run in self.unless_damaged(self.archive.runs(part))?.into_iter().flatten() {
                if let ([term], MIN_SHARED..) = (&run.terms[..], run.length) {
                    seeds.entry(term.block).or_default().push(term.start..term.start + run.length);
                }
            }
        }
        Ok(seeds)
    }

    /// Takes whole blocks, from the newest archive back, apart from those that are `covered` in full.
    fn seeds_of_blocks(&self, covered: &BTreeMap<BlockId, Vec<Range<usize>>>, budget: &mut u64) -> Result<Vec<Seed>> {
        let (mut seeds, bases) = (Vec::new(), &self.archive.blocks.bases);
        let found =
            bases.numbers().rev().filter_map(|number| Some((number, bases.get(self.source(), number, 0).ok()?)));
        for (archive, frames) in [(0, self.source())].into_iter().chain(found) {
            if *budget < HEAD_COST {
                break;
            }
            let Some(index) = self.unless_damaged(Index::open(frames))? else { continue };
            for place in
                index.blocks.iter().filter(|place| self.names.of(BlockId { archive, offset: place.offset }).is_some())
            {
                let Some(head) = self.unless_damaged(frames.block_head(place.offset))? else { continue };
                let (block, size) = (BlockId { archive, offset: place.offset }, head.stored_size());
                let is_new =
                    covered.get(&block).map_or(0, |ranges| ranges.iter().map(Range::len).sum()) + MIN_SHARED <= size;
                let Some(rest) = budget.checked_sub(HEAD_COST + if is_new { size as u64 } else { 0 }) else {
                    return Ok(seeds);
                };
                *budget = rest;
                seeds.extend(is_new.then(|| (block, Vec::from_iter(std::iter::once(0..size)))));
            }
        }
        Ok(seeds)
    }
}
