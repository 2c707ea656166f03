//! Tries the lz stage on slices of a block, where a sample of short windows says too little.

use super::lz::{self, SPLIT_SIZE, Search};
use super::{Coding, SLACK, huffman};
use crate::api::Level;

/// A size is measured on this many bytes.
const SLICE_SIZE: usize = 256 << 10;
/// Records are looked for at the end of each of this many parts of a block.
const PARTS: usize = 4;
/// A split with fewer matches says nothing about them.
const LEAST_MATCHES: usize = 16;

/// Returns the coded size of a slice from the middle of the block, and the size of that slice.
pub(super) fn slice_sizes(block: &[u8], search: Search, encoder: &mut lz::Encoder) -> (usize, usize) {
    let size = block.len().min(SLICE_SIZE);
    let streams = encoder.encode(&block[(block.len() - size) / 2..][..size], search);
    let coded = huffman::encode(&streams.coded(), Coding::LZ.geometry, &mut vec![0; size + SLACK], size);
    (coded.unwrap_or(size) + streams.offset_bits().len(), size)
}

/// Whether the block consists of records that each differ a little from an earlier one, such as numbered lines. Most
/// matches then repeat the last offset, and the size depends on which offset a parser settles on.
pub(super) fn has_records(block: &[u8], encoder: &mut lz::Encoder) -> bool {
    let ends_in_records = |part: &[u8]| {
        let [_, _, _, codes, _] =
            encoder.encode(&part[part.len() - SPLIT_SIZE..], Search::of(Level::default())).coded();
        let repeats = codes.iter().filter(|&&code| code == lz::REPEAT).count();
        codes.len() >= LEAST_MATCHES && 4 * repeats >= 3 * codes.len()
    };
    block.len() >= PARTS * SPLIT_SIZE && block.chunks_exact(block.len() / PARTS).all(ends_in_records)
}
