//! Finds matches for the levels that try one or two candidates. A whole span is looked up first, in a loop with no
//! branches, and the parser then visits only the positions whose slot held an entry with the same tag.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;

use super::choice::{Choice, Comparer, WIDTH};
use super::hash::{Hashes, STEP};
use super::parse::{Finder, Matches, ParseProgress, SPAN_SIZE, SPAN_SPLITS};
use super::sequence::{MIN_MATCH, Match};
use super::vector::MatchVector;
use super::{Parameters, SPLIT_SIZE};

/// The block is prefetched this many bytes ahead, because the table's scattered loads make some processors fetch it too
/// late.
const READ_AHEAD: usize = 2048;

/// What a slot holds: one entry, or two with the newer in the low half.
pub(super) trait HashSlot: Copy + Default + bytemuck::Zeroable {
    const WAYS: usize;
    fn with(self, entry: u32) -> Self;
    fn candidate(self, way: usize) -> usize;
    fn same_tags(vector: impl MatchVector, entries: &[u32; 8], found: &[Self; 8]) -> u8;
}

impl HashSlot for u32 {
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
    fn same_tags(vector: impl MatchVector, entries: &[u32; 8], found: &[Self; 8]) -> u8 {
        vector.same_tags(entries, found)
    }
}

impl HashSlot for u64 {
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
    fn same_tags(vector: impl MatchVector, entries: &[u32; 8], found: &[Self; 8]) -> u8 {
        vector.same_tags_in_pairs(entries, found)
    }
}

pub(super) struct ShallowFinder<S> {
    table: Vec<S>,
    /// The content of each position's slot just before that position was inserted: only earlier positions, or 0.
    found: Box<[S; SPAN_SIZE]>,
    /// A bit for each position whose slot held an entry with the same tag, followed by a spare word.
    promising: [u8; SPAN_SIZE / 8 + 8],
}

impl<S: HashSlot> Default for ShallowFinder<S> {
    fn default() -> Self {
        // Fresh memory is zero already, so a small job touches only the start of `found`.
        Self { table: Vec::new(), found: bytemuck::zeroed_box(), promising: [0; _] }
    }
}

impl<S: HashSlot> Finder for ShallowFinder<S> {
    fn begin_block(&mut self, parameters: Parameters, block_size: usize) {
        self.table.clear();
        self.table.resize(1 << parameters.slot_bits(block_size), S::default());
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
        vector.run(#[inline(always)] || self.look_up(vector, block, start));
        if parameters.compared_bytes == WIDTH {
            vector.run(#[inline(always)] || self.parse_interleaved::<WIDTH>(vector, block, parameters, start, matches));
        } else {
            vector.run(#[inline(always)] || {
                self.parse_interleaved::<{ 2 * WIDTH }>(vector, block, parameters, start, matches)
            });
        }
    }

    #[inline(always)]
    fn best(&mut self, comparer: Comparer<impl MatchVector>, position: usize, limit: usize) -> Choice {
        let mut best = Choice::NONE;
        for way in 0..S::WAYS {
            let candidate = self.found[position % SPAN_SIZE].candidate(way);
            best = best.or_candidate(comparer.common(position, candidate, limit), position, candidate);
        }
        best
    }
}

impl<S: HashSlot> ShallowFinder<S> {
    #[inline(always)]
    fn look_up(&mut self, vector: impl MatchVector, block: &[u8], start: usize) {
        let (slot_bits, table) = (self.table.len().ilog2(), self.table.as_mut_ptr());
        let (mut hashes, steps) = ([Hashes::EMPTY; 2], (block.len() - start).min(SPAN_SIZE).div_ceil(STEP));
        hashes[0].fill(vector, block, start, slot_bits);
        for step in 0..steps {
            vector.prefetch(block.as_ptr().wrapping_add(start + step * STEP + READ_AHEAD));
            // Hashing runs a step ahead, so that the table's loads never wait for a hash.
            if step + 1 < steps {
                hashes[(step + 1) % 2].fill(vector, block, start + (step + 1) * STEP, slot_bits);
            }
            let (hashes, found) = (&hashes[step % 2], &mut self.found.as_chunks_mut::<STEP>().0[step]);
            for ((slots, entries), found) in hashes.slots.iter().zip(&hashes.entries).zip(found.as_chunks_mut::<8>().0)
            {
                // SAFETY: a slot number has `slot_bits` bits, and no two of these references are alive at once.
                let slot = |index: usize| unsafe { &mut *table.add(slots[index] as usize) };
                if vector.are_all_equal(slots) {
                    // In a run of equal bytes, each load from the table would wait for the store before it.
                    found[0] = *slot(0);
                    found[1] = found[0].with(entries[0]);
                    for index in 2..8 {
                        found[index] = S::default().with(entries[index - 2]).with(entries[index - 1]);
                    }
                    *slot(0) = found[7].with(entries[7]);
                } else {
                    for index in 0..8 {
                        found[index] = *slot(index);
                        *slot(index) = found[index].with(entries[index]);
                    }
                }
            }
            for eight in 0..STEP / 8 {
                self.promising[step * 8 + eight] =
                    S::same_tags(vector, &hashes.entries[eight], &found.as_chunks().0[eight]);
            }
        }
    }

    /// Parses the span's splits alternately, one step each. After a step, a split prefetches its next candidates, which
    /// arrive while the other split is parsed.
    #[inline(always)]
    fn parse_interleaved<const LIMIT: usize>(
        &mut self,
        vector: impl MatchVector,
        block: &[u8],
        parameters: Parameters,
        start: usize,
        matches: &mut Matches,
    ) {
        assert!(parameters.lazy_steps == 1 && parameters.compared_bytes == LIMIT && LIMIT <= 2 * WIDTH);
        let mut splits: [_; SPAN_SPLITS] = std::array::from_fn(|number| {
            let (start, progress) = (start + number * SPLIT_SIZE, ParseProgress::new(start + number * SPLIT_SIZE));
            (Comparer::of_split(vector, block, start), self.marks_from(progress.position), progress)
        });
        let mut has_advanced = true;
        while std::mem::take(&mut has_advanced) {
            for ((comparer, marks, progress), matches) in splits.iter_mut().zip(&mut *matches) {
                if progress.position + 3 * WIDTH <= comparer.data.len() {
                    // SAFETY: the bytes left were just checked, `found` belongs to this span, and `marks` is current.
                    unsafe { self.fast_step::<LIMIT>(*comparer, *marks, progress, matches) };
                    (*marks, has_advanced) = (self.marks_from(progress.position), true);
                    let next = progress.position + marks.trailing_zeros() as usize;
                    for found in [next, next + 1].map(|position| self.found[position % SPAN_SIZE]) {
                        (0..S::WAYS).for_each(|way| comparer.prefetch(found.candidate(way), LIMIT));
                    }
                }
            }
        }
        for ((comparer, _, mut progress), matches) in splits.into_iter().zip(matches) {
            while progress.can_match(comparer.data) {
                progress.step(self, comparer, parameters, matches);
            }
        }
    }

    /// Returns a bit for each promising position from `first` on. The bit at `FARTHEST_SKIP` is always set, which
    /// limits how far one step skips.
    #[inline(always)]
    fn marks_from(&self, first: usize) -> u32 {
        const FARTHEST_SKIP: usize = WIDTH - MIN_MATCH - 1;
        let marks = u64::from_le_bytes(self.promising[first % SPAN_SIZE / 8..][..8].as_chunks().0[0]) >> (first % 8);
        marks as u32 | 1 << FARTHEST_SKIP
    }

    /// Skips the positions that cannot match, then does what `ParseProgress::step` does, with few branches.
    ///
    /// # Safety
    /// The split has `3 * WIDTH` bytes left, `look_up` was called for its span, and `marks` is
    /// `marks_from(progress.position)`.
    #[inline(always)]
    unsafe fn fast_step<const LIMIT: usize>(
        &self,
        comparer: Comparer<impl MatchVector>,
        marks: u32,
        progress: &mut ParseProgress,
        matches: &mut Vec<Match>,
    ) {
        // SAFETY: every position below is less than `2 * WIDTH` bytes ahead, and every source is before its position.
        let equal_bytes = |position: usize, source: usize| unsafe { comparer.equal_bytes(position, source) };
        let (first, last_offset) = (progress.position, progress.last_offset);
        let repeats = equal_bytes(first, first - last_offset);
        let repeat_starts = repeats & repeats >> 1 & repeats >> 2;

        // Both vectors are always compared, since a branch on the first one's result would often be mispredicted.
        let length = |position: usize, source: usize| {
            let second = if LIMIT > WIDTH { equal_bytes(position + WIDTH, source + WIDTH) } else { 0 };
            (u64::from(equal_bytes(position, source)) | u64::from(second) << WIDTH).trailing_ones() as usize
        };
        let (mut position, mut best) = (first + marks.trailing_zeros() as usize, [Choice::NONE; 2]);
        // This is a branch so that text, where offsets seldom repeat, does not wait for the comparison at the last
        // offset.
        if repeat_starts & (2 * (marks ^ (marks - 1)) + 1) != 0 {
            position = first + (marks | repeat_starts).trailing_zeros() as usize;
            for (position, best) in (position..).zip(&mut best) {
                let source = position - last_offset;
                *best = best.or_repeat(length(position, source), source);
            }
        }
        for (position, best) in (position..).zip(&mut best) {
            for way in 0..S::WAYS {
                let candidate = self.found[position % SPAN_SIZE].candidate(way);
                *best = best.or_candidate(length(position, candidate), position, candidate);
            }
        }
        if best[0] == Choice::NONE {
            progress.position = position + 1;
            return;
        }
        let is_delayed = best[0].is_beaten_by(best[1]);
        progress.position = position + usize::from(is_delayed);
        progress.take(select_unpredictable(is_delayed, best[1], best[0]), comparer, LIMIT, matches);
    }
}
