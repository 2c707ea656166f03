//! The encoder's table, arranged for finding the longest symbol at a position.

use std::cmp::Reverse;

use super::{ESCAPE, LONGEST};

/// A symbol's bucket is the top byte of the product of this factor and the symbol's first two bytes.
pub(crate) const BUCKET_FACTOR: u32 = 0x9e37_79b1;
/// The bucket of all one-byte symbols, which comes after the hashed buckets.
const SINGLES: usize = 256;

/// A string of up to eight bytes in little-endian order. The bytes past `length` are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Symbol {
    pub length: usize,
    pub bytes: u64,
}

impl Symbol {
    #[inline(always)]
    pub fn first_of(word: u64, length: usize) -> Self {
        Self { length, bytes: word & u64::MAX >> (64 - 8 * length) }
    }

    fn bucket(self) -> usize {
        if self.length == 1 { SINGLES } else { bucket_of(self.bytes) }
    }
}

#[inline(always)]
fn bucket_of(word: u64) -> usize {
    (u32::from(word as u16).wrapping_mul(BUCKET_FACTOR) >> 24) as usize
}

/// Returns the eight bytes at `position`, with zeros past the end of the block.
#[inline(always)]
pub(super) fn word_at(block: &[u8], position: usize) -> u64 {
    match block[position..].first_chunk::<LONGEST>() {
        Some(&bytes) => u64::from_le_bytes(bytes),
        None => block[position..].iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

pub(super) struct Table {
    /// The symbols in code order, which is by bucket and then longest first.
    pub symbols: Vec<Symbol>,
    bucket_starts: [u8; SINGLES + 1],
    single_codes: [u8; 256],
}

impl Table {
    /// Builds the table of at most 255 distinct symbols.
    pub fn new(mut symbols: Vec<Symbol>) -> Self {
        symbols.sort_unstable_by_key(|symbol| (symbol.bucket(), Reverse(symbol.length), symbol.bytes));
        let bucket_starts =
            std::array::from_fn(|bucket| symbols.partition_point(|symbol| symbol.bucket() < bucket) as u8);
        let mut single_codes = [ESCAPE; 256];
        for (code, single) in symbols.iter().enumerate().filter(|(_, symbol)| symbol.length == 1) {
            single_codes[single.bytes as usize] = code as u8;
        }
        Self { symbols, bucket_starts, single_codes }
    }

    /// Returns the code and the length of the longest symbol that starts `word` and has at most `remaining` bytes. An
    /// escape has length 1.
    #[inline(always)]
    pub fn longest(&self, word: u64, remaining: usize) -> (u8, usize) {
        let bucket = bucket_of(word);
        for code in self.bucket_starts[bucket]..self.bucket_starts[bucket + 1] {
            let symbol = self.symbols[usize::from(code)];
            if symbol == Symbol::first_of(word, symbol.length) && symbol.length <= remaining {
                return (code, symbol.length);
            }
        }
        (self.single_codes[usize::from(word as u8)], 1)
    }
}
