//! Turns many sequences into their fields at once, in a loop that the compiler vectorises.

use super::sequence::{self, LITERAL_FIELD, LITERAL_FIELD_BITS, MATCH_FIELD, REPEAT};

pub(super) const BATCH: usize = 64;

/// Consecutive sequences of one split, with an array for each of their values.
pub(super) struct Batch {
    /// The number of literals before each match.
    pub runs: [u32; BATCH],
    /// Each match's length, minus `MIN_MATCH`.
    pub lengths: [u32; BATCH],
    /// The offset of the match before the batch, followed by each match's offset.
    pub offsets: [u32; BATCH + 1],
}

/// The variable-length fields of a batch's sequences.
pub(super) struct SequenceFields {
    /// Each sequence's literal extension and match extension, concatenated.
    pub extensions: [u32; BATCH],
    pub extension_sizes: [u32; BATCH],
    pub bits: [u32; BATCH],
    pub bit_counts: [u32; BATCH],
}

impl Batch {
    #[inline(always)]
    pub fn encode(&self, tokens: &mut [u8; BATCH], offset_codes: &mut [u8; BATCH]) -> SequenceFields {
        let mut fields =
            SequenceFields { extensions: [0; _], extension_sizes: [0; _], bits: [0; _], bit_counts: [0; _] };
        for number in 0..BATCH {
            let (run_value, run_extension, run_size) = LITERAL_FIELD.encode(self.runs[number]);
            let (length_value, length_extension, length_size) = MATCH_FIELD.encode(self.lengths[number]);
            tokens[number] = (run_value | length_value << LITERAL_FIELD_BITS) as u8;
            fields.extensions[number] = run_extension | length_extension << (8 * run_size);
            fields.extension_sizes[number] = run_size + length_size;

            let (code, bits, count) = sequence::encode_offset(self.offsets[number + 1]);
            let repeats = self.offsets[number + 1] == self.offsets[number];
            offset_codes[number] = if repeats { REPEAT } else { code };
            (fields.bits[number], fields.bit_counts[number]) = if repeats { (0, 0) } else { (bits, count) };
        }
        fields
    }
}
