//! Finds matches for the levels that try many candidates. Each hash slot is a ring buffer of its latest entries. The
//! candidates therefore lie in a few cache lines, and their data can be prefetched together, which a hash chain does
//! not allow.

use super::choice::{Choice, Comparer};
use super::hash::{Hashes, STEP};
use super::parse::{Finder, Matches, ParseProgress};
use super::sequence::Match;
use super::vector::Vector;
use super::{HASHED_BYTES, Parameters, SPLIT_SIZE};

/// A ring is prefetched this many positions before it is needed.
const PREFETCH_DISTANCE: usize = 16;
/// Extra entries that let the last ring be read eight entries at a time, and the first ring start on a cache line.
const SPARE_ENTRIES: usize = 32;

#[derive(Default)]
pub(super) struct DeepFinder {
    depth: usize,
    rings: Vec<u32>,
    first_ring: usize,
    /// The index in each ring at which its next entry is written.
    heads: Vec<u8>,
    hashes: Vec<Hashes>,
    /// All positions before this one are in the rings.
    inserted: usize,
}

impl DeepFinder {
    #[inline(always)]
    fn slot_and_entry(&self, position: usize) -> (usize, u32) {
        let hashes = &self.hashes[position % SPLIT_SIZE / STEP];
        (hashes.slots.as_flattened()[position % STEP] as usize, hashes.entries.as_flattened()[position % STEP])
    }

    #[inline(always)]
    fn insert_up_to(&mut self, vector: impl Vector, end: usize) {
        for position in self.inserted..end {
            let upcoming = self
                .rings
                .as_ptr()
                .wrapping_add(self.first_ring + self.slot_and_entry(position + PREFETCH_DISTANCE).0 * self.depth);
            vector.prefetch(upcoming);
            vector.prefetch(upcoming.wrapping_add(self.depth - 1));
            let (slot, entry) = self.slot_and_entry(position);
            let head = usize::from(self.heads[slot]);
            self.rings[self.first_ring + slot * self.depth + head] = entry;
            self.heads[slot] = if head + 1 == self.depth { 0 } else { head as u8 + 1 };
        }
        self.inserted = end;
    }

    #[inline(always)]
    fn begin_split(&mut self, vector: impl Vector, block: &[u8], start: usize) {
        self.insert_up_to(vector, start);
        for (hashes, position) in self.hashes.iter_mut().zip((start..block.len()).step_by(STEP)) {
            hashes.fill(vector, block, position, self.heads.len().ilog2());
        }
    }

    #[inline(always)]
    fn parse_split(
        &mut self,
        comparer: Comparer<impl Vector>,
        parameters: Parameters,
        start: usize,
        matches: &mut Vec<Match>,
    ) {
        let mut progress = ParseProgress::new(start);
        while progress.can_match(comparer.data) {
            progress.step(self, comparer, parameters, matches);
            // In a match that overlaps itself, the last `depth` periods push all earlier ones out of their rings, so
            // the earlier ones need not be inserted.
            let overwritten_end = progress.position.saturating_sub(HASHED_BYTES + self.depth * progress.last_offset);
            self.inserted = self.inserted.max(overwritten_end);
        }
    }
}

impl Finder for DeepFinder {
    fn begin_block(&mut self, parameters: Parameters, block_size: usize) {
        let slots = 1 << parameters.slot_bits(block_size);
        (self.depth, self.inserted) = (parameters.depth, 0);
        self.rings.clear();
        self.rings.resize(slots * self.depth + SPARE_ENTRIES, 0);
        self.first_ring = self.rings.as_ptr().addr().wrapping_neg() % 64 / 4;
        self.heads.clear();
        self.heads.resize(slots, 0);
        self.hashes.resize(SPLIT_SIZE / STEP, Hashes::EMPTY);
    }

    #[rustfmt::skip]
    fn parse(&mut self, vector: impl Vector, block: &[u8], parameters: Parameters, start: usize, matches: &mut Matches) {
        for (start, matches) in (start..block.len()).step_by(SPLIT_SIZE).zip(matches) {
            let comparer = Comparer::of_split(vector, block, start);
            vector.run(#[inline(always)] || self.begin_split(vector, block, start));
            vector.run(#[inline(always)] || self.parse_split(comparer, parameters, start, matches));
        }
    }

    #[inline(always)]
    fn best(&mut self, comparer: Comparer<impl Vector>, position: usize, limit: usize) -> Choice {
        self.insert_up_to(comparer.vector, position);
        let (slot, entry) = self.slot_and_entry(position);
        let ring = &self.rings[self.first_ring + slot * self.depth..][..self.depth.next_multiple_of(8)];
        let mut same_tags = 0u64;
        for (eight, entries) in ring.as_chunks().0.iter().enumerate() {
            same_tags |= u64::from(comparer.vector.same_tags(&[entry; 8], entries)) << (8 * eight);
        }
        same_tags &= (1 << self.depth) - 1;
        let candidates = || {
            let left = std::iter::successors(Some(same_tags), |left| Some(left & left.wrapping_sub(1)))
                .take_while(|&left| left != 0);
            left.map(|left| (ring[left.trailing_zeros() as usize] >> 8) as usize)
        };
        for candidate in candidates() {
            comparer.vector.prefetch(comparer.data.as_ptr().wrapping_add(candidate));
        }
        let mut best = Choice::NONE;
        for candidate in candidates() {
            best = Choice::at_new_offset(comparer.common(position, candidate, limit), position, candidate).max(best);
        }
        best
    }
}
