//! Measures possible matches and ranks them.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;

use super::sequence::MIN_MATCH;
use super::vector::Vector;
use super::{GAIN_PER_BYTE, HASHED_BYTES, LAZY_MARGIN, SPLIT_SIZE};

pub(super) const WIDTH: usize = 32;

/// A possible match, packed so that the better one is the greater: by gain, then length, then nearness.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Choice(u64);

impl Choice {
    pub const NONE: Self = Self(0);
    const OFFSET_MASK: u64 = (1 << 24) - 1;

    #[inline(always)]
    fn new(is_valid: bool, length: usize, offset: usize, offset_cost: u32) -> Self {
        let offset_part = (offset as u64 ^ Self::OFFSET_MASK).wrapping_sub(u64::from(offset_cost) << 40);
        let length_part = length as u64 * ((GAIN_PER_BYTE as u64) << 40 | 1 << 24);
        Self(select_unpredictable(is_valid, length_part.wrapping_add(offset_part), 0))
    }

    /// Ranks a match at the previous match's offset, which costs no offset bits.
    #[inline(always)]
    pub fn repeat(length: usize, offset: usize) -> Self {
        Self::new(length >= MIN_MATCH, length, offset, 0)
    }

    /// Ranks a candidate from the hash table. Position 0 marks an empty slot, so it is never a valid candidate.
    #[inline(always)]
    pub fn at_new_offset(length: usize, position: usize, candidate: usize) -> Self {
        let (offset, shortest) = (position - candidate, select_unpredictable(candidate == 0, usize::MAX, HASHED_BYTES));
        Self::new(length >= shortest, length, offset, 31u32.wrapping_sub((offset as u32).leading_zeros()))
    }

    #[inline(always)]
    pub fn length(self) -> usize {
        usize::from((self.0 >> 24) as u16)
    }

    #[inline(always)]
    pub fn offset(self) -> usize {
        (!self.0 & Self::OFFSET_MASK) as usize
    }

    #[inline(always)]
    pub fn is_beaten_by(self, next: Self) -> bool {
        next.0 >> 40 > (self.0 >> 40) + LAZY_MARGIN as u64
    }
}

/// Measures how many bytes are equal at two positions of a block.
#[derive(Clone, Copy)]
pub(super) struct Comparer<'a, V> {
    pub vector: V,
    /// The block, up to the end of the split.
    pub data: &'a [u8],
}

impl<'a, V: Vector> Comparer<'a, V> {
    #[inline(always)]
    pub fn of_split(vector: V, block: &'a [u8], start: usize) -> Self {
        Self { vector, data: &block[..block.len().min(start + SPLIT_SIZE)] }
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
    /// `data` has `WIDTH` bytes at both `a` and `b`.
    #[inline(always)]
    pub unsafe fn equal_bytes(&self, a: usize, b: usize) -> u32 {
        debug_assert!(a.max(b) + WIDTH <= self.data.len());
        // SAFETY: the caller vouches for both ranges.
        unsafe { self.vector.equal_bytes(&*self.data.as_ptr().add(a).cast(), &*self.data.as_ptr().add(b).cast()) }
    }
}
