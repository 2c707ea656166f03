//! The finder for one or two candidates. A whole split is looked up first, in a loop with no
//! branches, and the parser then visits only the positions that found their own tag.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;

use super::choice::{Choice, Comparer, WIDTH};
use super::hash::{Hashes, STEP};
use super::parse::{Finder, Progress};
use super::sequence::{MIN_MATCH, Match};
use super::vector::Vector;
use super::{Parameters, SPLIT_SIZE};

/// What a slot holds: one entry, or two with the newer in the low half.
pub(super) trait Slot: Copy + Default {
    const WAYS: usize;
    fn with(self, entry: u32) -> Self;
    fn candidate(self, way: usize) -> usize;
    fn same_tags(vector: impl Vector, entries: &[u32; 8], found: &[Self; 8]) -> u8;
}

impl Slot for u32 {
    const WAYS: usize = 1;

    #[inline(always)]
    fn with(self, entry: u32) -> Self {
        entry
    }

    #[inline(always)]
    fn candidate(self, _: usize) -> usize {
        (self >> 8) as usize
    }

    #[inline(always)]
    fn same_tags(vector: impl Vector, entries: &[u32; 8], found: &[Self; 8]) -> u8 {
        vector.same_tags(entries, found)
    }
}

impl Slot for u64 {
    const WAYS: usize = 2;

    #[inline(always)]
    fn with(self, entry: u32) -> Self {
        self << 32 | u64::from(entry)
    }

    #[inline(always)]
    fn candidate(self, way: usize) -> usize {
        ((self >> (32 * way)) as u32 >> 8) as usize
    }

    #[inline(always)]
    fn same_tags(vector: impl Vector, entries: &[u32; 8], found: &[Self; 8]) -> u8 {
        vector.same_tags_in_pairs(entries, found)
    }
}

pub(super) struct ShallowFinder<S> {
    table: Vec<S>,
    /// What each position of the split found in its slot: only earlier positions, or 0.
    found: [S; SPLIT_SIZE],
    /// A bit for each position that found its own tag, and a spare word.
    promising: [u8; SPLIT_SIZE / 8 + 8],
}

impl<S: Slot> Default for ShallowFinder<S> {
    fn default() -> Self {
        Self { table: Vec::new(), found: [S::default(); _], promising: [0; _] }
    }
}

impl<S: Slot> Finder for ShallowFinder<S> {
    fn begin_block(&mut self, parameters: Parameters, block_size: usize) {
        self.table.clear();
        self.table.resize(1 << parameters.slot_bits(block_size), S::default());
    }

    #[inline(always)]
    fn begin_split(&mut self, vector: impl Vector, block: &[u8], start: usize) {
        let (slot_bits, table) = (self.table.len().ilog2(), self.table.as_mut_ptr());
        let (mut hashes, steps) = ([Hashes::EMPTY; 2], (block.len() - start).min(SPLIT_SIZE).div_ceil(STEP));
        hashes[0].fill(vector, block, start, slot_bits);
        for step in 0..steps {
            // Hashing runs a step ahead, so the table's loads never wait for it.
            if step + 1 < steps {
                hashes[(step + 1) % 2].fill(vector, block, start + (step + 1) * STEP, slot_bits);
            }
            let (hashes, found) = (&hashes[step % 2], &mut self.found.as_chunks_mut::<STEP>().0[step]);
            for eight in 0..STEP / 8 {
                for index in 0..8 {
                    // SAFETY: a slot number has `slot_bits` bits.
                    let slot = unsafe { &mut *table.add(hashes.slots[eight][index] as usize) };
                    found[eight * 8 + index] = *slot;
                    *slot = slot.with(hashes.entries[eight][index]);
                }
            }
            for eight in 0..STEP / 8 {
                self.promising[step * 8 + eight] =
                    S::same_tags(vector, &hashes.entries[eight], &found.as_chunks().0[eight]);
            }
        }
    }

    #[inline(always)]
    fn parse(
        &mut self,
        comparer: Comparer<impl Vector>,
        parameters: Parameters,
        start: usize,
        matches: &mut Vec<Match>,
    ) {
        let limit = parameters.compared_bytes;
        assert!(parameters.lazy_steps == 1 && limit <= 2 * WIDTH && comparer.data.len() <= start + SPLIT_SIZE);
        let mut progress = Progress::new(start);
        while progress.position + 3 * WIDTH <= comparer.data.len() {
            // SAFETY: there is room, and `found` is this split's.
            unsafe { self.step_quickly(comparer, limit, &mut progress, matches) };
        }
        while progress.has_room(comparer.data) {
            progress.step(self, comparer, parameters, matches);
        }
    }

    #[inline(always)]
    fn best(&mut self, comparer: Comparer<impl Vector>, position: usize, limit: usize) -> Choice {
        let mut best = Choice::NONE;
        for way in 0..S::WAYS {
            let candidate = self.found[position % SPLIT_SIZE].candidate(way);
            best = Choice::fresh(comparer.common(position, candidate, limit), position, candidate).max(best);
        }
        best
    }
}

impl<S: Slot> ShallowFinder<S> {
    /// Skips what cannot match, then does what `Progress::step` does, with hardly a branch.
    ///
    /// # Safety
    /// The split has `3 * WIDTH` bytes left, and `begin_split` was called for it.
    #[inline(always)]
    unsafe fn step_quickly(
        &self,
        comparer: Comparer<impl Vector>,
        limit: usize,
        progress: &mut Progress,
        matches: &mut Vec<Match>,
    ) {
        const FARTHEST_SKIP: u32 = (WIDTH - MIN_MATCH - 1) as u32;
        // SAFETY: every position below is under `2 * WIDTH` bytes on, and every source is before its position.
        let equal_bytes = |position: usize, source: usize| unsafe { comparer.equal_bytes(position, source) };
        let (first, last_offset) = (progress.position, progress.last_offset);
        let marks = u64::from_le_bytes(self.promising[first % SPLIT_SIZE / 8..][..8].as_chunks().0[0]) >> (first % 8);
        let marks = marks as u32 | 1 << FARTHEST_SKIP;
        let repeats = equal_bytes(first, first - last_offset);
        let repeat_starts = repeats & repeats >> 1 & repeats >> 2;

        let (mut position, mut best, mut all_lengths) = (first + marks.trailing_zeros() as usize, [Choice::NONE; 2], 0);
        // A branch, so that text, where offsets seldom repeat, does not wait for that comparison.
        if repeat_starts & (2 * (marks ^ (marks - 1)) + 1) != 0 {
            position = first + (marks | repeat_starts).trailing_zeros() as usize;
            let repeats = equal_bytes(position, position - last_offset);
            let lengths = [repeats.trailing_ones() as usize, (repeats >> 1).trailing_ones() as usize];
            (best, all_lengths) =
                ([Choice::repeat(lengths[0], last_offset), Choice::repeat(lengths[1], last_offset)], lengths[1] + 1);
        }
        for (position, best) in (position..).zip(&mut best) {
            for way in 0..S::WAYS {
                let candidate = self.found[position % SPLIT_SIZE].candidate(way);
                let length = equal_bytes(position, candidate).trailing_ones() as usize;
                all_lengths |= length;
                *best = Choice::fresh(length, position, candidate).max(*best);
            }
        }
        if all_lengths >= WIDTH {
            // Some match fills a vector, so all are measured again, with two.
            let length = |position: usize, source: usize| {
                let equal = u64::from(equal_bytes(position, source))
                    | u64::from(equal_bytes(position + WIDTH, source + WIDTH)) << 32;
                limit.min(equal.trailing_ones() as usize)
            };
            for (position, best) in (position..).zip(&mut best) {
                *best = Choice::repeat(length(position, position - last_offset), last_offset);
                for way in 0..S::WAYS {
                    let candidate = self.found[position % SPLIT_SIZE].candidate(way);
                    *best = Choice::fresh(length(position, candidate), position, candidate).max(*best);
                }
            }
        }
        if best[0] == Choice::NONE {
            progress.position = position + 1;
            return;
        }
        let is_delayed = best[0].is_beaten_by(best[1]);
        progress.position = position + usize::from(is_delayed);
        progress.take(select_unpredictable(is_delayed, best[1], best[0]), comparer, limit, matches);
    }
}
