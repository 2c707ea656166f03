//! Rebuilds a block from its streams, checking every length and offset before it is used.
//!
//! Copies and loads are wider than needed. The excess stays within the buffers' slack, and never
//! reaches the result.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;

use super::sequence::{self, LAST_OFFSET_CODE, LITERAL_FIELD, LITERAL_FIELD_BITS, MATCH_FIELD, MIN_MATCH, REPEAT};
use super::vector::{Portable, Vector};
use super::{SPLIT_SIZE, Sizes};
use crate::codec::{Corrupt, SLACK};

const WIDTH: usize = 32;
const _: () = assert!(WIDTH <= SLACK);

/// A token's meaning, precomputed so that decoding it needs no branch.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct ReplayToken {
    literal_mask: u16,
    match_mask: u16,
    literal_base: u8,
    match_base: u8,
    literal_extension_bits: u8,
    extension_size: u8,
}

const TOKENS: [ReplayToken; 256] = {
    let mut tokens = [ReplayToken {
        literal_mask: 0,
        match_mask: 0,
        literal_base: 0,
        match_base: 0,
        literal_extension_bits: 0,
        extension_size: 0,
    }; 256];
    let mut token = 0;
    while token < 256 {
        let (literal, length) = (token % (1 << LITERAL_FIELD_BITS), token >> LITERAL_FIELD_BITS);
        let sizes = (LITERAL_FIELD.extension_size(literal), MATCH_FIELD.extension_size(length));
        tokens[token] = ReplayToken {
            literal_mask: [0, 0xff, 0xffff][sizes.0],
            match_mask: [0, 0xff, 0xffff][sizes.1],
            literal_base: LITERAL_FIELD.base(literal) as u8,
            match_base: (MATCH_FIELD.base(length) + MIN_MATCH) as u8,
            literal_extension_bits: 8 * sizes.0 as u8,
            extension_size: (sizes.0 + sizes.1) as u8,
        };
        token += 1;
    }
    tokens
};

/// Each code's base offset and count of raw bits. An unknown code has an offset that no block allows.
const OFFSET_CODES: [(u32, u32); 256] = {
    let mut codes = [(u32::MAX, 0); 256];
    let mut code = 1;
    while code <= LAST_OFFSET_CODE {
        codes[code] = sequence::decode_offset(code as u32);
        code += 1;
    }
    codes
};

/// Rebuilds a block in `out`. `streams` holds the decoded streams at their `stream_places`, and `out` has the
/// original's size; each is followed by `SLACK` spare bytes. `body` must have passed `Layout::parse`.
pub(crate) fn replay(sizes: Sizes, streams: &[u8], body: &[u8], out: &mut [u8]) -> Result<(), Corrupt> {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::sys::simd::Avx2::detect() {
        return replay_with(avx2, sizes, streams, body, out);
    }
    replay_with(Portable, sizes, streams, body, out)
}

pub(super) fn replay_with(
    vector: impl Vector,
    sizes: Sizes,
    streams: &[u8],
    body: &[u8],
    out: &mut [u8],
) -> Result<(), Corrupt> {
    let size = out.len() - SLACK;
    let [literals, tokens, extensions, offset_codes, split_counts] = sizes.stream_places(size);
    let (mut tokens, mut offset_codes) = (&streams[tokens], &streams[offset_codes]);
    let mut lengths = Lengths { extensions: &streams[extensions.start..extensions.end + 4], used: 0 };
    // The Huffman directory follows the bits, and has at least four bytes.
    let mut offsets = Offsets { bits: &body[sizes.offset_bits().start..sizes.offset_bits().end + 4], used: 0 };
    let mut literals = &streams[literals.start..literals.end + WIDTH];
    let mut sequences = Vec::new();

    for (start, count) in (0..size).step_by(SPLIT_SIZE).zip(streams[split_counts].as_chunks::<2>().0) {
        let count = usize::from(u16::from_le_bytes(*count));
        let (tokens, codes) =
            (tokens.split_off(..count).ok_or(Corrupt)?, offset_codes.split_off(..count).ok_or(Corrupt)?);
        sequences.resize(count, Sequence::default());
        let split = &mut out[..size.min(start + SPLIT_SIZE) + WIDTH];
        vector.run(
            #[inline(always)]
            || lengths.read(tokens, &mut sequences),
        )?;
        vector.run(
            #[inline(always)]
            || offsets.read(codes, &mut sequences),
        )?;
        vector.run(
            #[inline(always)]
            || copy_split(&sequences, &mut literals, split, start),
        )?;
    }
    let all_used = tokens.is_empty()
        && literals.len() == WIDTH
        && lengths.used == sizes.extensions
        && offsets.used == sizes.offset_bytes * 8;
    if all_used { Ok(()) } else { Err(Corrupt) }
}

#[derive(Clone, Copy, Default)]
struct Sequence {
    literals: u32,
    length: u32,
    offset: u32,
}

/// Reads four bytes that start within the stream or right at its end.
#[inline(always)]
fn word_at(stream_and_four_more: &[u8], at: usize) -> Result<u32, Corrupt> {
    Ok(u32::from_le_bytes(stream_and_four_more.get(at..at + 4).ok_or(Corrupt)?.as_chunks().0[0]))
}

struct Lengths<'a> {
    extensions: &'a [u8],
    used: usize,
}

impl Lengths<'_> {
    #[inline(always)]
    fn read(&mut self, tokens: &[u8], sequences: &mut [Sequence]) -> Result<(), Corrupt> {
        let mut used = self.used;
        for (&token, sequence) in tokens.iter().zip(sequences) {
            let (token, extension) = (&TOKENS[usize::from(token)], word_at(self.extensions, used)?);
            sequence.literals = u32::from(token.literal_base) + (extension & u32::from(token.literal_mask));
            sequence.length =
                u32::from(token.match_base) + (extension >> token.literal_extension_bits & u32::from(token.match_mask));
            used += usize::from(token.extension_size);
        }
        self.used = used;
        word_at(self.extensions, used).map(drop)
    }
}

struct Offsets<'a> {
    bits: &'a [u8],
    used: usize,
}

impl Offsets<'_> {
    #[inline(always)]
    fn read(&mut self, codes: &[u8], sequences: &mut [Sequence]) -> Result<(), Corrupt> {
        let (mut used, mut last_offset) = (self.used, 1);
        let mut take = |count: u32| {
            let bits = word_at(self.bits, used / 8)? >> (used % 8) & ((1 << count) - 1);
            used += count as usize;
            Ok((bits, used))
        };
        for (&code, sequence) in codes.iter().zip(sequences) {
            let (base, count) = OFFSET_CODES[usize::from(code)];
            last_offset = select_unpredictable(code == REPEAT, last_offset, base + 4 * take(count)?.0);
            sequence.offset = last_offset;
        }
        let padding_size = take(0)?.1.wrapping_neg() % 8;
        let padding;
        (padding, self.used) = take(padding_size as u32)?;
        if padding == 0 && self.used / 8 + 4 <= self.bits.len() { Ok(()) } else { Err(Corrupt) }
    }
}

/// Fills `out` from `start` up to its last `WIDTH` bytes, which are spare. `literals` also has `WIDTH` spare bytes.
#[inline(always)]
fn copy_split(sequences: &[Sequence], literals: &mut &[u8], out: &mut [u8], start: usize) -> Result<(), Corrupt> {
    let (end, literal_count) = (out.len() - WIDTH, literals.len() - WIDTH);
    let (mut position, mut taken) = (start, 0);
    for sequence in sequences {
        let (run, length, offset) = (sequence.literals as usize, sequence.length as usize, sequence.offset as usize);
        let match_start = position + run;
        if match_start + length > end || taken + run > literal_count || offset > match_start {
            return Err(Corrupt);
        }
        // SAFETY: the check above keeps each range inside its buffer, with `WIDTH` to spare. No offset is 0.
        unsafe {
            copy_wide(literals.as_ptr().add(taken), out.as_mut_ptr().add(position), run);
            let to = out.as_mut_ptr().add(match_start);
            let from = to.sub(offset);
            copy_wide(from, to, length.min(offset));
            // A match that overlaps itself is copied in pieces, and each piece doubles the bytes that the next can
            // copy.
            let mut done = offset;
            while done < length {
                copy_wide(from, to.add(done), (done + offset).min(length - done));
                done = 2 * done + offset;
            }
        }
        (position, taken) = (match_start + length, taken + run);
    }
    out[position..end].copy_from_slice(literals[taken..literal_count].get(..end - position).ok_or(Corrupt)?);
    *literals = &literals[taken + end - position..];
    Ok(())
}

/// # Safety
/// Both pointers are valid for `size + WIDTH` bytes, and the first `size` bytes of the two do not overlap.
#[inline(always)]
unsafe fn copy_wide(from: *const u8, to: *mut u8, size: usize) {
    let mut done = 0;
    loop {
        // SAFETY: `done` is at most `size`.
        unsafe { to.add(done).cast::<[u8; WIDTH]>().write(from.add(done).cast::<[u8; WIDTH]>().read()) };
        done += WIDTH;
        if done >= size {
            return;
        }
    }
}
