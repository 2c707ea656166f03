//! Measures possible matches and ranks them.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;

use super::sequence::MIN_MATCH;
use super::vector::MatchVector;
use super::{GAIN_PER_BYTE, HASHED_BYTES, LAZY_MARGIN, MAX_COMPARED_BYTES, SPLIT_SIZE};

pub(super) const WIDTH: usize = 32;

/// A possible match, packed so that the better one is the greater: by gain, then length, then the source's position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Choice(i64);

const GAIN_SHIFT: u32 = 40;
const LENGTH_SHIFT: u32 = 24;

/// What each length adds to a choice, less `cost` of gain. A match below `shortest` ranks lower than no match at all.
const fn length_parts(shortest: usize, cost: i64) -> [i64; MAX_COMPARED_BYTES + 1] {
    let (mut parts, mut length) = ([i64::MIN; _], shortest);
    while length <= MAX_COMPARED_BYTES {
        parts[length] = ((length * GAIN_PER_BYTE) as i64 - cost) << GAIN_SHIFT | (length as i64) << LENGTH_SHIFT;
        length += 1;
    }
    parts
}

impl Choice {
    pub const NONE: Self = Self(0);

    /// The better of this and a match at the previous match's offset, which costs no offset bits.
    #[inline(always)]
    pub fn or_repeat(self, length: usize, source: usize) -> Self {
        static PARTS: [i64; MAX_COMPARED_BYTES + 1] = length_parts(MIN_MATCH, 0);
        self.max(Self(PARTS[length] + source as i64))
    }

    /// The better of this and a candidate from the hash table. Position 0 marks an empty slot, so it is never valid.
    #[inline(always)]
    pub fn or_candidate(self, length: usize, position: usize, candidate: usize) -> Self {
        // An offset costs 31 bits, less its leading zeros.
        static PARTS: [i64; MAX_COMPARED_BYTES + 1] = length_parts(HASHED_BYTES, 31);
        let refund = i64::from(((position - candidate) as u32).leading_zeros()) << GAIN_SHIFT;
        self.max(Self(PARTS[select_unpredictable(candidate == 0, 0, length)] + refund + candidate as i64))
    }

    #[inline(always)]
    pub fn length(self) -> usize {
        usize::from((self.0 >> LENGTH_SHIFT) as u16)
    }

    #[inline(always)]
    pub fn source(self) -> usize {
        self.0 as usize % (1 << LENGTH_SHIFT)
    }

    #[inline(always)]
    pub fn is_beaten_by(self, next: Self) -> bool {
        next.0 >> GAIN_SHIFT > (self.0 >> GAIN_SHIFT) + LAZY_MARGIN as i64
    }
}

/// Measures how many bytes are equal at two positions of a block.
#[derive(Clone, Copy)]
pub(super) struct Comparer<'a, V> {
    pub vector: V,
    /// The block, up to the end of the split.
    pub data: &'a [u8],
}

impl<'a, V: MatchVector> Comparer<'a, V> {
    #[inline(always)]
    pub fn of_split(vector: V, block: &'a [u8], start: usize) -> Self {
        Self { vector, data: &block[..block.len().min(start + SPLIT_SIZE)] }
    }

    /// Prefetches the first and the last of `size` bytes, which may lie in two cache lines.
    #[inline(always)]
    pub fn prefetch(&self, start: usize, size: usize) {
        self.vector.prefetch(self.data.as_ptr().wrapping_add(start));
        self.vector.prefetch(self.data.as_ptr().wrapping_add(start + size - 1));
    }

    /// Counts the bytes from `position` that equal those from the earlier `source`, up to `limit`, which is a multiple
    /// of `WIDTH`.
    #[inline(always)]
    pub fn common(&self, position: usize, source: usize, limit: usize) -> usize {
        assert!(source <= position && position <= self.data.len());
        let mut length = 0;
        while position + length + WIDTH <= self.data.len() {
            // SAFETY: the later of the two vectors was just checked.
            let equal = unsafe { self.equal_bytes(position + length, source + length) };
            if equal != u32::MAX {
                return length + equal.trailing_ones() as usize;
            }
            length += WIDTH;
            if length == limit {
                return length;
            }
        }
        length
            + self.data[position + length..]
                .iter()
                .zip(&self.data[source + length..])
                .take_while(|(a, b)| a == b)
                .count()
    }

    /// # Safety
    /// `data` has four bytes at `start`.
    #[inline(always)]
    pub unsafe fn word(&self, start: usize) -> u32 {
        debug_assert!(start + 4 <= self.data.len());
        // SAFETY: the caller vouches for the range.
        unsafe { self.data.as_ptr().add(start).cast::<u32>().read_unaligned() }
    }

    /// # Safety
    /// `data` has `WIDTH` bytes at both `a` and `b`.
    #[inline(always)]
    pub unsafe fn equal_bytes(&self, a: usize, b: usize) -> u32 {
        debug_assert!(a.max(b) + WIDTH <= self.data.len());
        // SAFETY: the caller vouches for both ranges.
        unsafe { self.vector.equal_bytes(&*self.data.as_ptr().add(a).cast(), &*self.data.as_ptr().add(b).cast()) }
    }
}
