//! Defines how levels 10 to 19 search for matches, on both engines.

use super::offers::SplitOffers;
use crate::codec::lz::SPLIT_SIZE;

/// A position keeps its longest offers, and at most this many.
pub(crate) const MAX_OFFERS: usize = 4;
pub(super) const MAX_DEPTH: usize = 4;
/// The least and the most bits in a slot number.
pub(crate) const MIN_WIDE_SLOT_BITS: u32 = 9;
pub(crate) const MAX_WIDE_SLOT_BITS: u32 = 21;
/// Candidates are compared for at most this many bytes, and a match that is so long is taken at once. It is a whole
/// number of vectors, and fits in a byte.
pub(crate) const LONG_MATCH: usize = 224;
/// A region is this many splits, which share their prices.
pub(crate) const REGION_SPLITS: usize = 64;
/// A string's hash is the sum of its bytes, each multiplied by a power of this: the last byte by the first power.
pub(crate) const ROLLING_FACTOR: u32 = 0x9e37_79b1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OptimalParameters {
    pub block_size: usize,
    /// There is a hash table for strings of each of these lengths, which rise.
    lengths: &'static [usize],
    slot_bits: u32,
    /// The number of candidates that each table gives for a position.
    pub depth: usize,
    /// Each trial parses one split in so many, which sets the prices for the next parse.
    pub trials: &'static [usize],
}

const fn level(
    block_mib: usize,
    lengths: &'static [usize],
    (slot_bits, depth): (u32, usize),
    trials: &'static [usize],
) -> OptimalParameters {
    // The kernels hash a string past the block's end, and only this much of it is sure to lie in their buffer.
    assert!(lengths[lengths.len() - 1] <= 32 && slot_bits <= MAX_WIDE_SLOT_BITS);
    assert!(MAX_DEPTH.is_multiple_of(depth));
    OptimalParameters { block_size: block_mib << 20, lengths, slot_bits, depth, trials }
}

pub(in crate::codec::lz) const OPTIMAL_LEVELS: [OptimalParameters; 10] = [
    level(8, &[5, 12], (20, 1), &[16]),
    level(8, &[4, 8, 16], (20, 1), &[16]),
    level(8, &[4, 6, 8, 12, 20], (20, 1), &[16]),
    level(16, &[3, 5, 8, 12, 20], (21, 1), &[8]),
    level(16, &[3, 4, 6, 9, 13, 20], (21, 1), &[8]),
    level(16, &[3, 5, 8, 12, 20], (21, 2), &[8]),
    level(16, &[3, 4, 6, 9, 12, 16, 24], (21, 2), &[8, 4]),
    level(16, &[3, 5, 8, 11, 14, 18, 24], (20, 4), &[8, 4]),
    level(16, &[3, 4, 6, 9, 12, 15, 18, 24], (21, 4), &[8, 2]),
    level(16, &[3, 4, 6, 8, 10, 12, 14, 16, 18, 20, 24, 32], (21, 4), &[4, 1]),
];

/// The part that one hash table plays in the search.
#[derive(Clone, Copy)]
pub(crate) struct TableRole {
    pub hashed_bytes: usize,
    /// A position asks the table only if its longest offer so far has at least this length. Without a match in the
    /// table before, it would hardly have one in this.
    pub least_offer: usize,
    /// It also asks only if that offer is shorter than this. Otherwise the next table has the better candidates.
    pub ample_offer: usize,
}

impl TableRole {
    /// The factor that a byte has reached in a hash when it leaves the string.
    pub fn leaving_factor(self) -> u32 {
        ROLLING_FACTOR.wrapping_pow(self.hashed_bytes as u32)
    }
}

impl OptimalParameters {
    pub fn tables(self) -> impl Iterator<Item = TableRole> {
        self.lengths.iter().enumerate().map(move |(number, &hashed_bytes)| TableRole {
            hashed_bytes,
            least_offer: self.lengths[..number].last().copied().unwrap_or(0),
            ample_offer: self.lengths.get(number + 1).map_or(LONG_MATCH, |next| next - 1),
        })
    }

    /// A small block gets small tables, which are quicker to clear.
    pub fn slot_bits(self, original_size: usize) -> u32 {
        (original_size.max(1).ilog2() + 1).clamp(MIN_WIDE_SLOT_BITS, self.slot_bits)
    }

    /// The number of bytes in the CPU engine's hash tables and offers.
    pub fn table_bytes(self, original_size: usize) -> usize {
        let offers = original_size.div_ceil(SPLIT_SIZE).min(REGION_SPLITS) * size_of::<SplitOffers>();
        offers + ((4 * self.depth * self.lengths.len()) << self.slot_bits(original_size))
    }
}
