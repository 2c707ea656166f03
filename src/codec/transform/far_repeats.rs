//! Measures how much of an array repeats earlier parts of it, however far back. A sample of the block cannot see that.
//!
//! Only **anchors** are looked up: words with a high hash. So both copies of some data have the same anchors.

use super::Array;
use crate::codec::vectorised;

const LINE: usize = 64;
const LINE_WORDS: usize = LINE / 4;
/// A measurement takes about this many anchors.
const MEASURED_ANCHORS: usize = 4096;
/// A share is a number of these parts of the whole.
pub(crate) const PARTS: u64 = 256;

/// Searches a block for repeats of at least `key_size` bytes, which is a multiple of 8.
#[derive(Clone, Copy)]
pub(crate) struct RepeatSearch<'a> {
    /// The block from its first whole element on.
    elements: &'a [u8],
    width: usize,
    key_size: usize,
}

impl<'a> RepeatSearch<'a> {
    pub fn new(block: &'a [u8], Array { width, padding, .. }: Array, key_size: usize) -> Self {
        Self { elements: &block[(width - padding) % width..], width, key_size }
    }

    /// The lines whose keys all lie in the block.
    fn lines(self) -> usize {
        self.elements.len().saturating_sub(self.key_size) / LINE
    }

    #[inline(always)]
    fn word_hashes(self, line: usize) -> [u32; LINE_WORDS] {
        let words = &self.elements[line * LINE..].as_chunks::<4>().0.as_chunks::<LINE_WORDS>().0[0];
        std::array::from_fn(|word| u32::from_le_bytes(words[word]).wrapping_mul(0x9e37_79b1))
    }

    /// Enters the key of an anchor into a hash table, whose size is a power of two. Returns whether it was there.
    #[inline(always)]
    fn is_repeat(self, seen: &mut [u32], line: usize, word: usize) -> bool {
        let (start, in_element) = (line * LINE + 4 * word, (4 * word) & (self.width - 1));
        let key = self.elements[start - in_element..][..self.key_size].as_chunks().0.iter();
        // Two anchors in one element hash differently, or the second would seem to repeat the first.
        let hash = key.fold(in_element as u64 + 1, |hash, &word| {
            (hash.rotate_left(29) ^ u64::from_le_bytes(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        });
        let (slot, fingerprint) = ((hash >> 48) as usize & (seen.len() - 1), (hash >> 16) as u32);
        std::mem::replace(&mut seen[slot], fingerprint) == fingerprint
    }

    /// Looks at the highest word of a few scattered lines. Their number grows with the root of the block's size, so
    /// that some hold both copies of a repeat if a fifth of the block repeats.
    #[rustfmt::skip]
    pub fn may_find_any(self) -> bool {
        let stride = (self.lines() / 30).isqrt().max(1);
        let (probes, mut found) = (self.lines() / stride, false);
        let mut seen = vec![0; 2 * probes.next_power_of_two()];
        // The loop has no branch on the data, so its cache misses overlap.
        vectorised(#[inline(always)] || for number in 0..probes {
            let scatter = (number as u32).wrapping_pow(2).wrapping_mul(0x9e37_79b1) >> 16;
            let line = number * stride + ((scatter as usize * stride) >> 16);
            let hashes = self.word_hashes(line);
            let highest = (0..LINE_WORDS).fold(0, |highest, word| highest.max(hashes[word] & !15 | word as u32));
            found |= self.is_repeat(&mut seen, line, highest as usize % LINE_WORDS);
        });
        found
    }

    /// The share of the block that repeats, in `PARTS`.
    #[rustfmt::skip]
    pub fn share(self) -> u64 {
        let least_anchor = !(u32::MAX / (self.lines() * LINE_WORDS / MEASURED_ANCHORS).max(1) as u32);
        let (mut seen, mut repeats, mut anchors) = (vec![0; 4 * MEASURED_ANCHORS], 0, 0);
        vectorised(#[inline(always)] || for line in 0..self.lines() {
            let hashes = self.word_hashes(line);
            if hashes.into_iter().fold(0, u32::max) > least_anchor {
                for word in (0..LINE_WORDS).filter(|&word| hashes[word] > least_anchor) {
                    (repeats, anchors) = (repeats + u64::from(self.is_repeat(&mut seen, line, word)), anchors + 1);
                }
            }
        });
        repeats * PARTS / anchors.max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Random, Shape};

    #[test]
    fn rows_that_repeat_far_apart_are_found_and_measured() {
        for (seed, size) in (0..24).zip([1 << 18, 2 << 20, 8 << 20].into_iter().cycle()) {
            let (mut random, mut block) = (Random::new(seed), Shape::Random.bytes(size, seed));
            let (array, row) = (Array::new(2 << (seed % 3), 0, size).unwrap(), 8 * (32 + random.below(200)));
            let search = RepeatSearch::new(&block, array, 8);
            assert_eq!((search.may_find_any(), search.share()), (false, 0), "seed {seed}");
            for number in (3..size / row).step_by(3) {
                let source = random.below(number) * row;
                block.copy_within(source..source + row, number * row);
            }
            let search = RepeatSearch::new(&block, array, 8);
            assert!(search.may_find_any() && search.share().abs_diff(PARTS / 3) < PARTS / 12, "seed {seed}");
        }
    }
}
