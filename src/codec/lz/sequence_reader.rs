//! Reads sequences from their fields a batch at a time, in loops that the compiler vectorises.

use super::batch::BATCH;
use super::sequence::{self, LITERAL_FIELD, LITERAL_FIELD_BITS, MATCH_FIELD, MIN_MATCH};
use super::vector::FieldVector;
use crate::codec::Corrupt;

/// Consecutive sequences of one split, with an array for each of their values.
pub(super) struct ReadBatch {
    /// The number of literals before each match.
    pub runs: [u32; BATCH],
    pub lengths: [u32; BATCH],
    /// Each match's offset, or 0 where it repeats the last one.
    pub offsets: [u32; BATCH],
}

/// A stream of fields that each have their own size, in units of which a byte has `PER_BYTE`.
pub(super) struct FieldStream<'a, const PER_BYTE: u32> {
    /// The stream, and whatever follows it. That is at least four bytes.
    bytes: &'a [u8],
    size: usize,
    used: usize,
}

impl<'a, const PER_BYTE: u32> FieldStream<'a, PER_BYTE> {
    /// The stream is the first `size` of `bytes`.
    pub fn new(bytes: &'a [u8], size: usize) -> Self {
        Self { bytes, size: size * PER_BYTE as usize, used: 0 }
    }

    pub fn is_used_up(&self) -> bool {
        self.used == self.size
    }

    /// Returns words that start with the next fields. No field has more than 32 bits, or 24 if it can start mid-byte.
    #[inline(always)]
    fn take(&mut self, vector: impl FieldVector, sizes: &[u32; BATCH]) -> Result<[u32; BATCH], Corrupt> {
        let (mut places, mut words) = ([0; BATCH], [0; BATCH]);
        let first = self.used % PER_BYTE as usize;
        let bytes = &self.bytes[self.used / PER_BYTE as usize..];
        self.used += vector.running_sums(first as u32, sizes, &mut places) as usize - first;
        if self.used > self.size {
            return Err(Corrupt);
        }
        let mut byte_places = [0; BATCH];
        byte_places.iter_mut().zip(&places).for_each(|(byte, place)| *byte = place / PER_BYTE);
        for (words, places) in words.as_chunks_mut().0.iter_mut().zip(byte_places.as_chunks().0) {
            *words = vector.words_at(bytes, places);
        }
        words.iter_mut().zip(&places).for_each(|(word, place)| *word >>= place % PER_BYTE);
        Ok(words)
    }

    /// Skips the zeros that fill the current byte.
    pub fn skip_padding(&mut self) -> Result<(), Corrupt> {
        let (byte, taken) = (self.used / PER_BYTE as usize, self.used % PER_BYTE as usize);
        self.used = self.used.next_multiple_of(PER_BYTE as usize);
        if taken == 0 || self.bytes[byte] >> taken == 0 { Ok(()) } else { Err(Corrupt) }
    }
}

/// The streams whose fields differ in size.
pub(super) struct SequenceReader<'a> {
    pub extensions: FieldStream<'a, 1>,
    pub offset_bits: FieldStream<'a, 8>,
}

impl SequenceReader<'_> {
    /// Reads a sequence for each token and offset code. Zeros in both take nothing from the streams, so they can fill a
    /// short batch.
    #[inline(always)]
    pub fn read(
        &mut self,
        vector: impl FieldVector,
        (tokens, codes): (&[u8; BATCH], &[u8; BATCH]),
        batch: &mut ReadBatch,
    ) -> Result<(), Corrupt> {
        let values = |token: u8| (u32::from(token) % (1 << LITERAL_FIELD_BITS), u32::from(token) >> LITERAL_FIELD_BITS);
        let mut sizes = [0; BATCH];
        for number in 0..BATCH {
            let (run, length) = values(tokens[number]);
            sizes[number] = LITERAL_FIELD.extension_size(run) + MATCH_FIELD.extension_size(length);
        }
        let words = self.extensions.take(vector, &sizes)?;
        for number in 0..BATCH {
            let (run, length) = values(tokens[number]);
            batch.runs[number] = LITERAL_FIELD.decode(run, words[number]);
            let rest = words[number] >> (8 * LITERAL_FIELD.extension_size(run));
            batch.lengths[number] = MATCH_FIELD.decode(length, rest) + MIN_MATCH as u32;
        }

        if codes.iter().fold(0, |most, &code| code.max(most)) > sequence::LAST_OFFSET_CODE as u8 {
            return Err(Corrupt);
        }
        for number in 0..BATCH {
            sizes[number] = sequence::raw_bit_count(codes[number].into());
        }
        let words = self.offset_bits.take(vector, &sizes)?;
        for number in 0..BATCH {
            batch.offsets[number] = sequence::decode_offset(codes[number].into(), words[number]);
        }
        Ok(())
    }
}
