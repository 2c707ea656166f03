//! Writes each split's matches into the streams.

use super::batch::{BATCH, Batch};
use super::sequence::{MIN_MATCH, Match};
use super::{SPLIT_SIZE, Sizes};

/// A stream that is written with wide stores, and whose buffer is therefore longer than its content.
#[derive(Default)]
struct Stream {
    buffer: Vec<u8>,
    size: usize,
}

impl Stream {
    /// Returns the unused part of the buffer, which is large enough for all that one split can add.
    fn spare_capacity(&mut self) -> &mut [u8; 2 * SPLIT_SIZE] {
        if self.buffer.len() < self.size + 2 * SPLIT_SIZE {
            self.buffer.resize(self.size + 2 * SPLIT_SIZE, 0);
        }
        &mut self.buffer[self.size..].as_chunks_mut().0[0]
    }

    fn bytes(&self) -> &[u8] {
        &self.buffer[..self.size]
    }
}

#[derive(Default)]
pub(crate) struct Streams {
    literals: Stream,
    tokens: Stream,
    extensions: Stream,
    offset_codes: Stream,
    offset_bits: Stream,
    split_counts: Vec<u8>,
}

impl Streams {
    pub(super) fn clear(&mut self) {
        for stream in
            [&mut self.literals, &mut self.tokens, &mut self.extensions, &mut self.offset_codes, &mut self.offset_bits]
        {
            stream.size = 0;
        }
        self.split_counts.clear();
    }

    pub fn sizes(&self) -> Sizes {
        Sizes {
            literals: self.literals.size,
            sequences: self.tokens.size,
            extensions: self.extensions.size,
            offset_bytes: self.offset_bits.size,
        }
    }

    /// The streams for the entropy stage.
    pub fn coded(&self) -> [&[u8]; 5] {
        [
            self.literals.bytes(),
            self.tokens.bytes(),
            self.extensions.bytes(),
            self.offset_codes.bytes(),
            &self.split_counts,
        ]
    }

    pub fn offset_bits(&self) -> &[u8] {
        self.offset_bits.bytes()
    }

    /// Adds the split that runs from `start` to the end of `data`.
    #[inline(always)]
    pub(super) fn add_split(&mut self, data: &[u8], start: usize, matches: &[Match]) {
        let (mut literal_count, mut extension_count, mut bit_count) = (0, 0, 0);
        let (mut anchor, mut last_offset, mut unfinished_bits) = (start, 1, 0u32);
        let literals = self.literals.spare_capacity();
        let (tokens, codes) =
            (self.tokens.spare_capacity().as_chunks_mut().0, self.offset_codes.spare_capacity().as_chunks_mut().0);
        let (extensions, offset_bits) = (self.extensions.spare_capacity(), self.offset_bits.spare_capacity());
        for ((matches, tokens), codes) in matches.chunks(BATCH).zip(tokens).zip(codes) {
            let mut batch = Batch { runs: [0; _], lengths: [0; _], offsets: [last_offset; _] };
            for (number, found) in matches.iter().enumerate() {
                let match_start = extend_backwards(data, found.start as usize, found.offset as usize, anchor);
                let run = match_start - anchor;
                // No count reaches `SPLIT_SIZE` before the last write, so `% SPLIT_SIZE` only removes bounds checks.
                match data[anchor..].first_chunk::<32>().filter(|_| run <= 32) {
                    Some(wide) => literals[literal_count % SPLIT_SIZE..][..32].copy_from_slice(wide),
                    None => literals[literal_count..][..run].copy_from_slice(&data[anchor..match_start]),
                }
                (literal_count, anchor, last_offset) = (literal_count + run, found.end as usize, found.offset);
                (batch.runs[number], batch.lengths[number]) = (run as u32, (anchor - match_start - MIN_MATCH) as u32);
                batch.offsets[number + 1] = found.offset;
            }
            let fields = batch.encode(tokens, codes);
            for number in 0..matches.len() {
                extensions[extension_count % SPLIT_SIZE..][..4]
                    .copy_from_slice(&fields.extensions[number].to_le_bytes());
                extension_count += fields.extension_sizes[number] as usize;
                let (pending, count) =
                    (unfinished_bits | fields.bits[number] << (bit_count % 8), fields.bit_counts[number]);
                offset_bits[bit_count / 8 % SPLIT_SIZE..][..4].copy_from_slice(&pending.to_le_bytes());
                unfinished_bits = pending >> ((bit_count % 8 + count as usize) & !7);
                bit_count += count as usize;
            }
        }
        literals[literal_count..][..data.len() - anchor].copy_from_slice(&data[anchor..]);
        self.literals.size += literal_count + data.len() - anchor;
        self.tokens.size += matches.len();
        self.offset_codes.size += matches.len();
        self.extensions.size += extension_count;
        self.offset_bits.size += bit_count.div_ceil(8);
        self.split_counts.extend((matches.len() as u16).to_le_bytes());
    }
}

/// Extends a match backwards over the literals after `anchor`, and returns its new start.
#[inline(always)]
fn extend_backwards(data: &[u8], mut start: usize, offset: usize, anchor: usize) -> usize {
    while start >= offset + 8 {
        let word_before = |end: usize| u64::from_le_bytes(data[end - 8..end].as_chunks().0[0]);
        let equal = (word_before(start) ^ word_before(start - offset)).leading_zeros() as usize / 8;
        let taken = equal.min(start - anchor);
        start -= taken;
        if taken < 8 {
            return start;
        }
    }
    while start > anchor.max(offset) && data[start - 1] == data[start - 1 - offset] {
        start -= 1;
    }
    start
}
