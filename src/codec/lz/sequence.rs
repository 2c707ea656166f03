//! Defines how a sequence, which is a run of literals and then a match, is written as a token and an offset code.

use super::SPLIT_SIZE;

pub(crate) const MIN_MATCH: usize = 3;
pub(crate) const MAX_SPLIT_SEQUENCES: usize = SPLIT_SIZE / MIN_MATCH;
/// The code of the largest offsets in a block of 16 MiB.
pub(crate) const LAST_OFFSET_CODE: usize = 176;
/// The offset code that repeats the last offset. A split starts with 1 as its last offset.
pub(crate) const REPEAT: u8 = 0;

/// A match in a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Match {
    pub start: u32,
    pub end: u32,
    pub offset: u32,
}

/// One of a token's two fields. Its last two values mean that one or two extension bytes follow.
#[derive(Clone, Copy)]
pub(crate) struct LengthField {
    pub direct_values: usize,
}

pub(crate) const LITERAL_FIELD: LengthField = LengthField { direct_values: 6 };
pub(crate) const MATCH_FIELD: LengthField = LengthField { direct_values: 30 };
/// A token has the literal field in its low bits, and the match field above them.
pub(crate) const LITERAL_FIELD_BITS: u32 = 3;

impl LengthField {
    /// Returns the field's value, the extension, and the extension's size in bytes.
    #[inline(always)]
    pub fn encode(self, length: u32) -> (u32, u32, u32) {
        let direct = self.direct_values as u32;
        let is_long = u32::from(length >= direct + 256);
        (length.min(direct) + is_long, length.saturating_sub(direct), u32::from(length >= direct) + is_long)
    }

    #[inline(always)]
    pub fn extension_size(self, value: u32) -> u32 {
        value.saturating_sub(self.direct_values as u32 - 1)
    }

    /// Returns the length that a field's value stands for. `word` starts with the extension, if there is one.
    #[inline(always)]
    pub fn decode(self, value: u32, word: u32) -> u32 {
        value.min(self.direct_values as u32) + (word & !(u32::MAX << (8 * self.extension_size(value))))
    }
}

/// Returns an offset's code, its raw bits and their count. A code holds the bit length of `offset + 7`, its
/// second-highest bit, and its two lowest bits, which are far from random in aligned data. An offset of 0, which stands
/// for no match, gets an arbitrary code.
#[inline(always)]
pub(super) fn encode_offset(offset: u32) -> (u8, u32, u32) {
    let biased = offset + 7;
    // The logarithm is read from a float's exponent, because AVX2 can vectorise that. It is exact below 2^24.
    let count = (((biased >> 3) as i32 as f32).to_bits() >> 23).wrapping_sub(127) & 31;
    let code = 1 + count * 8 + (biased >> count & 4) + (biased & 3);
    (code as u8, biased >> 2 & ((1 << count) - 1), count)
}

#[inline(always)]
pub(super) fn raw_bit_count(code: u32) -> u32 {
    code.saturating_sub(1) / 8
}

/// Returns the offset that a code stands for, or 0 for `REPEAT`. `word` starts with the raw bits.
#[inline(always)]
pub(super) fn decode_offset(code: u32, word: u32) -> u32 {
    let (count, low) = (raw_bit_count(code), code.wrapping_sub(1));
    let offset = ((8 + (low & 4)) << count) + 4 * (word & !(u32::MAX << count)) + (low & 3) - 7;
    if code == REPEAT.into() { 0 } else { offset }
}
