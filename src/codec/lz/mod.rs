//! The lz stage: a block becomes literals and matches, in streams for the entropy stage.
//! `spec/lz.md` defines the bytes, and `kernels/lz_*.cl` write and read the same ones.

mod batch;
mod choice;
mod deep;
mod encode;
mod hash;
pub(crate) mod optimal;
mod parameters;
mod parse;
#[cfg(test)]
mod reference;
mod replay;
#[cfg(test)]
pub(crate) mod samples;
mod search;
mod sequence;
mod sequence_reader;
mod shallow;
mod streams;
#[cfg(test)]
mod tests;
mod vector;

use std::ops::Range;

use super::Corrupt;
use super::huffman::STREAM_ALIGNMENT;
pub(crate) use encode::Encoder;
pub(crate) use parameters::*;
pub(crate) use replay::replay;
pub(crate) use search::Search;
pub(crate) use sequence::{
    LAST_OFFSET_CODE, LITERAL_FIELD, LITERAL_FIELD_BITS, MATCH_FIELD, MAX_SPLIT_SEQUENCES, MIN_MATCH, REPEAT,
};

/// No match crosses a multiple of this, so each split is parsed on its own.
pub(crate) const SPLIT_SIZE: usize = 8192;
/// The largest input, since positions have 24 bits.
pub(crate) const MAX_INPUT: usize = 1 << 24;
pub(crate) const HEADER_SIZE: usize = 16;

/// The header of an lz body, which gives the sizes of its parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sizes {
    pub literals: usize,
    pub sequences: usize,
    pub extensions: usize,
    pub offset_bytes: usize,
}

impl Sizes {
    pub fn from_words(words: [u32; 4]) -> Self {
        let [literals, sequences, extensions, offset_bytes] = words.map(|word| word as usize);
        Self { literals, sequences, extensions, offset_bytes }
    }

    pub fn to_words(self) -> [u32; 4] {
        [self.literals, self.sequences, self.extensions, self.offset_bytes].map(|size| size as u32)
    }

    pub fn read(body: &[u8], original_size: usize) -> Result<Self, Corrupt> {
        let words = body.first_chunk::<HEADER_SIZE>().ok_or(Corrupt)?.as_chunks::<4>().0;
        let sizes = Self::from_words(std::array::from_fn(|index| u32::from_le_bytes(words[index])));
        let total: u64 = sizes.stream_sizes(original_size).iter().map(|&size| size as u64).sum();
        if total <= original_size as u64 && sizes.offset_bytes <= body.len() - HEADER_SIZE {
            Ok(sizes)
        } else {
            Err(Corrupt)
        }
    }

    /// Returns the sizes of the five streams: literals, tokens, extensions, offset codes and split counts.
    fn stream_sizes(self, original_size: usize) -> [usize; 5] {
        [self.literals, self.sequences, self.extensions, self.sequences, 2 * original_size.div_ceil(SPLIT_SIZE)]
    }

    /// Where the streams lie in an engine's scratch memory.
    pub fn stream_places(self, original_size: usize) -> [Range<usize>; 5] {
        let mut end = 0usize;
        self.stream_sizes(original_size).map(|size| {
            let start = end.next_multiple_of(STREAM_ALIGNMENT);
            end = start + size;
            start..end
        })
    }

    pub fn scratch_size(self, original_size: usize) -> usize {
        self.stream_places(original_size)[4].end.next_multiple_of(STREAM_ALIGNMENT)
    }

    /// Where the raw offset bits lie in the body. The Huffman section follows them.
    pub fn offset_bits(self) -> Range<usize> {
        HEADER_SIZE..HEADER_SIZE + self.offset_bytes
    }

    /// Whether the matches save enough to be worth decoding. If not, the block gets Huffman codes alone.
    pub fn is_worthwhile(self, original_size: usize) -> bool {
        self.scratch_size(original_size) + self.offset_bits().end + original_size / 256 < original_size
    }
}
