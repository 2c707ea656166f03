//! Defines how levels 1 to 9 search for matches, on both engines.
//!
//! Every position is hashed, and its candidates are the latest `depth` earlier positions in the same slot. The parser
//! takes the first position with a match, unless the next position has a clearly better match.

/// The number of bytes that are hashed, which is also the shortest match at a new offset.
pub(crate) const HASHED_BYTES: usize = 6;
/// The hash is the sum of the first four and the last four hashed bytes, each multiplied by its factor.
pub(crate) const HASH_FACTORS: [u32; 2] = [0x9e37_79b1, 0x85eb_ca77];
/// The most bits in a slot number. `kernels/lz_find.cl` sizes its table for this limit.
pub(crate) const MAX_SLOT_BITS: u32 = 17;
/// No level compares more of a candidate's bytes than this.
pub(super) const MAX_COMPARED_BYTES: usize = 256;
/// A match's gain is this much for each byte, minus the bits of its offset if the offset is new.
pub(crate) const GAIN_PER_BYTE: usize = 4;
/// A match that starts one byte later replaces the current match only if it gains more than this much extra.
pub(crate) const LAZY_MARGIN: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Parameters {
    pub block_size: usize,
    slot_bits: u32,
    /// The number of candidates that are tried at each position.
    pub depth: usize,
    /// Candidates are compared for at most this many bytes. Only the chosen match is followed to its end.
    pub compared_bytes: usize,
    /// How many times in a row the parser may put off a match.
    pub lazy_steps: usize,
}

const fn level(block_mib: usize, slot_bits: u32, depth: usize, compared_bytes: usize, lazy_steps: usize) -> Parameters {
    assert!(slot_bits <= MAX_SLOT_BITS && compared_bytes.is_multiple_of(32) && compared_bytes <= MAX_COMPARED_BYTES);
    Parameters { block_size: block_mib << 20, slot_bits, depth, compared_bytes, lazy_steps }
}

pub(super) const LAZY_LEVELS: [Parameters; 9] = [
    level(2, 14, 1, 32, 1),
    level(2, 16, 1, 64, 1),
    level(2, 16, 2, 64, 1),
    level(2, 16, 3, 64, 1),
    level(4, 17, 4, 128, 2),
    level(4, 17, 8, 128, 2),
    level(4, 17, 16, 256, 3),
    level(4, 17, 24, 256, 3),
    level(8, 17, 32, 256, 3),
];

impl Parameters {
    /// The number of bytes in the CPU engine's hash table.
    pub fn table_bytes(self, original_size: usize) -> usize {
        (4 * self.depth + 1) << self.slot_bits(original_size)
    }

    /// A small block gets a small table, which is quicker to clear.
    pub fn slot_bits(self, original_size: usize) -> u32 {
        self.slot_bits.min(original_size.max(128).ilog2() + 1)
    }
}
