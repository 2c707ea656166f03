//! Finds matches for the levels that try many candidates. Each hash slot is a ring buffer of its latest entries. The
//! candidates therefore lie in a few cache lines, and their data can be prefetched together, which a hash chain does
//! not allow.
#![allow(unsafe_code)]

use super::choice::{Choice, Comparer};
use super::hash::{Hashes, STEP};
use super::parse::{Finder, Matches, ParseProgress};
use super::sequence::Match;
use super::vector::MatchVector;
use super::{HASHED_BYTES, Parameters, SPLIT_SIZE};
use crate::sys::memory::table::HugeTable;

/// A ring is prefetched this many positions before it is needed.
const PREFETCH_DISTANCE: usize = 64;
/// Extra entries that let the last ring be read eight entries at a time.
const SPARE_ENTRIES: usize = 8;

#[derive(Default)]
pub(super) struct DeepFinder {
    depth: usize,
    rings: HugeTable<u32>,
    /// The index in each ring at which its next entry is written.
    heads: Vec<u8>,
    hashes: Box<SplitHashes>,
    /// All positions before this one are in the rings.
    inserted: usize,
}

/// The slot and the entry of each position of one split.
struct SplitHashes {
    slots: [u32; SPLIT_SIZE],
    entries: [u32; SPLIT_SIZE],
}

impl Default for SplitHashes {
    fn default() -> Self {
        Self { slots: [0; _], entries: [0; _] }
    }
}

impl SplitHashes {
    #[inline(always)]
    fn at(&self, position: usize) -> (usize, u32) {
        (self.slots[position % SPLIT_SIZE] as usize, self.entries[position % SPLIT_SIZE])
    }
}

impl DeepFinder {
    #[inline(always)]
    fn insert_up_to(&mut self, vector: impl MatchVector, end: usize) {
        let (rings, heads, depth, hashes) = (&mut *self.rings, &mut *self.heads, self.depth, &*self.hashes);
        for position in self.inserted..end {
            let upcoming = hashes.at(position + PREFETCH_DISTANCE).0;
            vector.prefetch(rings.as_ptr().wrapping_add(upcoming * depth));
            vector.prefetch(rings.as_ptr().wrapping_add(upcoming * depth + depth - 1));
            let (slot, entry) = hashes.at(position);
            // SAFETY: every slot number was hashed for this table, and a head is always below `depth`.
            unsafe {
                let head = heads.get_unchecked_mut(slot);
                *rings.get_unchecked_mut(slot * depth + usize::from(*head)) = entry;
                *head = if usize::from(*head) + 1 == depth { 0 } else { *head + 1 };
            }
        }
        self.inserted = end;
    }

    #[inline(always)]
    fn begin_split(&mut self, vector: impl MatchVector, block: &[u8], start: usize) {
        self.insert_up_to(vector, start);
        let mut step = Hashes::EMPTY;
        for position in (start..block.len().min(start + SPLIT_SIZE)).step_by(STEP) {
            step.fill(vector, block, position, self.heads.len().ilog2());
            self.hashes.slots[position % SPLIT_SIZE..][..STEP].copy_from_slice(step.slots.as_flattened());
            self.hashes.entries[position % SPLIT_SIZE..][..STEP].copy_from_slice(step.entries.as_flattened());
        }
    }

    #[inline(always)]
    fn parse_split(
        &mut self,
        comparer: Comparer<impl MatchVector>,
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
        self.rings.reset(slots * self.depth + SPARE_ENTRIES);
        self.heads.clear();
        self.heads.resize(slots, 0);
    }

    #[rustfmt::skip]
    fn parse(
        &mut self,
        vector: impl MatchVector,
        block: &[u8],
        parameters: Parameters,
        start: usize,
        matches: &mut Matches,
    ) {
        for (start, matches) in (start..block.len()).step_by(SPLIT_SIZE).zip(matches) {
            let comparer = Comparer::of_split(vector, block, start);
            vector.run(#[inline(always)] || self.begin_split(vector, block, start));
            vector.run(#[inline(always)] || self.parse_split(comparer, parameters, start, matches));
        }
    }

    #[inline(always)]
    fn best(&mut self, comparer: Comparer<impl MatchVector>, position: usize, limit: usize) -> Choice {
        self.insert_up_to(comparer.vector, position);
        let (slot, entry) = self.hashes.at(position);
        let ring = &self.rings[slot * self.depth..][..self.depth.next_multiple_of(8)];
        let mut same_tags = 0u64;
        for (eight, entries) in ring.as_chunks().0.iter().enumerate() {
            same_tags |= u64::from(comparer.vector.same_tags(&[entry; 8], entries)) << (8 * eight);
        }

        let (depth, head, all) = (self.depth, usize::from(self.heads[slot]), (1 << self.depth) - 1);
        let candidate_at = |index: usize| (ring[index] >> 8) as usize;
        for index in highest_first(same_tags & all) {
            comparer.vector.prefetch(comparer.data.as_ptr().wrapping_add(candidate_at(index)));
        }
        // The mask is rotated to begin with the oldest entry, which is at the ring's head.
        let by_age = (same_tags & all | same_tags << depth) >> head & all;

        // An older candidate is farther away, so it can win only by being longer. Its last bytes usually show that it
        // is not.
        let (mut best, mut longest) = (Choice::NONE, HASHED_BYTES - 1);
        let most = limit.min(comparer.data.len() - position);
        // SAFETY: `longest` is below `most`, and a ring holds only positions before the one that is asked for.
        let last_word = |start: usize, longest: usize| unsafe { comparer.word(start + longest - 3) };
        if most <= longest {
            return best;
        }
        let mut wanted = last_word(position, longest);
        for index in highest_first(by_age).map(|age| age + head) {
            let candidate = candidate_at(if index < depth { index } else { index - depth });
            if last_word(candidate, longest) == wanted && candidate != 0 {
                let length = comparer.common(position, candidate, limit);
                (best, longest) = (best.or_candidate(length, position, candidate), longest.max(length));
                if longest == most {
                    break;
                }
                wanted = last_word(position, longest);
            }
        }
        best
    }
}

/// The places of the bits that are set, from the highest down.
#[inline(always)]
fn highest_first(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || bits.checked_ilog2().inspect(|place| bits ^= 1 << place).map(|place| place as usize))
}
