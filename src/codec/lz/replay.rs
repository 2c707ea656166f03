//! Rebuilds a block from its streams, checking every length and offset before it is used.
//!
//! Copies and loads are wider than needed. The excess stays within the buffers' slack, and never
//! reaches the result.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;

use super::batch::BATCH;
use super::sequence_reader::{FieldStream, ReadBatch, SequenceReader};
use super::vector::{FieldVector, Portable};
use super::{SPLIT_SIZE, Sizes};
use crate::codec::{Corrupt, SLACK};

const WIDTH: usize = 32;
const _: () = assert!(WIDTH <= SLACK);
/// The output is prefetched this many bytes ahead.
const PREFETCH_DISTANCE: usize = 1024;
/// Up to this size, a block's output is near enough in the caches that prefetching from it only costs time.
const CACHED_OUTPUT: usize = 4 << 20;

/// Rebuilds a block in `out`. `streams` holds the decoded streams at their `stream_places`, and `out` has the
/// original's size; each is followed by `SLACK` spare bytes. `body` must have passed `Layout::parse`.
pub(crate) fn replay(sizes: Sizes, streams: &[u8], body: &[u8], out: &mut [u8]) -> Result<(), Corrupt> {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = crate::sys::simd::Avx512::detect() {
        return replay_with(avx512, sizes, streams, body, out);
    } else if let Some(avx2) = crate::sys::simd::Avx2::detect() {
        return replay_with(avx2, sizes, streams, body, out);
    }
    #[cfg(target_arch = "aarch64")]
    if let Some(neon) = crate::sys::simd::Neon::detect() {
        return replay_with(neon, sizes, streams, body, out);
    }
    replay_with(Portable, sizes, streams, body, out)
}

#[rustfmt::skip]
pub(super) fn replay_with(
    vector: impl FieldVector,
    sizes: Sizes,
    streams: &[u8],
    body: &[u8],
    out: &mut [u8],
) -> Result<(), Corrupt> {
    let size = out.len() - SLACK;
    let [literals, tokens, extensions, offset_codes, split_counts] = sizes.stream_places(size);
    let (mut tokens, mut offset_codes) = (&streams[tokens], &streams[offset_codes]);
    let mut reader = SequenceReader {
        extensions: FieldStream::new(&streams[extensions.start..], sizes.extensions),
        // The Huffman directory follows the bits, and has at least four bytes.
        offset_bits: FieldStream::new(&body[sizes.offset_bits().start..], sizes.offset_bytes),
    };
    let mut literals = &streams[literals.start..literals.end + WIDTH];
    let mut batch = ReadBatch { runs: [0; _], lengths: [0; _], offsets: [0; _] };

    for (start, count) in (0..size).step_by(SPLIT_SIZE).zip(streams[split_counts].as_chunks::<2>().0) {
        let count = usize::from(u16::from_le_bytes(*count));
        let (tokens, codes) =
            (tokens.split_off(..count).ok_or(Corrupt)?, offset_codes.split_off(..count).ok_or(Corrupt)?);
        let out = &mut out[..size.min(start + SPLIT_SIZE) + WIDTH];
        let mut split = SplitWriter { out, position: start, literals, last_offset: 1 };
        for (tokens, codes) in tokens.chunks(BATCH).zip(codes.chunks(BATCH)) {
            vector.run(#[inline(always)] || reader.read(vector, (&padded(tokens), &padded(codes)), &mut batch))?;
            vector.run(#[inline(always)] || split.add(vector, &batch, tokens.len()))?;
        }
        reader.offset_bits.skip_padding()?;
        literals = split.finish()?;
    }
    let are_fields_used = reader.extensions.is_used_up() && reader.offset_bits.is_used_up();
    if are_fields_used && tokens.is_empty() && literals.len() == WIDTH { Ok(()) } else { Err(Corrupt) }
}

#[inline(always)]
fn padded(bytes: &[u8]) -> [u8; BATCH] {
    bytes.try_into().unwrap_or_else(|_| {
        let mut padded = [0; BATCH];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    })
}

/// Fills one split.
struct SplitWriter<'a, 'b> {
    /// The block up to the end of the split, and `WIDTH` spare bytes.
    out: &'a mut [u8],
    position: usize,
    /// The block's unused literals, and `WIDTH` spare bytes.
    literals: &'b [u8],
    last_offset: usize,
}

impl<'b> SplitWriter<'_, 'b> {
    /// Appends the first `count` sequences of the batch.
    #[inline(always)]
    fn add(&mut self, vector: impl FieldVector, batch: &ReadBatch, count: usize) -> Result<(), Corrupt> {
        let (runs, lengths, offsets) = (&batch.runs[..count], &batch.lengths[..count], &batch.offsets[..count]);
        let (taken, matched) = (runs.iter().sum::<u32>() as usize, lengths.iter().sum::<u32>() as usize);
        if self.position + taken + matched + WIDTH > self.out.len() || taken + WIDTH > self.literals.len() {
            return Err(Corrupt);
        }
        let (out, mut literals) = (self.out.as_mut_ptr(), self.literals.as_ptr());
        let (mut position, mut offset) = (self.position, self.last_offset);
        if position > CACHED_OUTPUT {
            // Far sources have left the cache, and this lets all of the batch's misses overlap. Most span two lines.
            (0..count).fold(position, |position, number| {
                let start = position + runs[number] as usize;
                let source = out.wrapping_add(start).wrapping_sub(offsets[number] as usize);
                vector.prefetch(source);
                vector.prefetch(source.wrapping_add(WIDTH.max(lengths[number] as usize) - 1));
                start + lengths[number] as usize
            });
        }
        for number in 0..count {
            let (run, length) = (runs[number] as usize, lengths[number] as usize);
            offset = select_unpredictable(offsets[number] == 0, offset, offsets[number] as usize);
            if offset > position + run {
                return Err(Corrupt);
            }
            vector.prefetch(out.wrapping_add(position + PREFETCH_DISTANCE));
            // SAFETY: the checks above keep each range inside its buffer, with `WIDTH` to spare. No offset is 0.
            unsafe {
                copy_wide(literals, out.add(position), run);
                copy_match(out.add(position + run), offset, length);
                literals = literals.add(run);
            }
            position += run + length;
        }
        (self.position, self.last_offset, self.literals) = (position, offset, &self.literals[taken..]);
        Ok(())
    }

    /// Fills the rest of the split with literals, and returns those that are left.
    fn finish(self) -> Result<&'b [u8], Corrupt> {
        let rest = self.position..self.out.len() - WIDTH;
        let left = self.literals.get(rest.len()..).filter(|left| left.len() >= WIDTH).ok_or(Corrupt)?;
        self.out[rest.clone()].copy_from_slice(&self.literals[..rest.len()]);
        Ok(left)
    }
}

/// # Safety
/// `to` is valid from `offset` bytes before it to `length + WIDTH` bytes after it, and `offset` is not 0.
#[inline(always)]
unsafe fn copy_match(to: *mut u8, offset: usize, length: usize) {
    // SAFETY: each piece lies in that range, and its source ends before it starts.
    unsafe {
        let from = to.sub(offset);
        if length <= offset {
            return copy_wide(from, to, length);
        }
        // A match that overlaps itself is copied in pieces, and each piece doubles the bytes that the next can copy.
        let mut done = 0;
        while done < length {
            copy_wide(from, to.add(done), (done + offset).min(length - done));
            done = 2 * done + offset;
        }
    }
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
