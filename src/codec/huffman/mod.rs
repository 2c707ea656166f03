//! The entropy stage: byte streams are cut into segments, each raw, constant or Huffman-coded.
//! `spec/huffman.md` defines the bytes, and `kernels/huffman_*.cl` write and read the same ones.

mod code;
mod decode;
mod encode;
mod pack;
#[cfg(target_arch = "x86_64")]
mod pack_avx2;
#[cfg(target_arch = "aarch64")]
mod pack_neon;
#[cfg(test)]
pub(crate) mod reference;
#[cfg(test)]
pub(crate) mod samples;
#[cfg(test)]
mod tests;
mod unpack;
#[cfg(target_arch = "x86_64")]
mod unpack_avx2;
#[cfg(target_arch = "x86_64")]
mod unpack_avx512;
#[cfg(target_arch = "aarch64")]
mod unpack_neon;

use std::ops::{Range, RangeInclusive};

use super::Corrupt;
pub(crate) use decode::Decoder;
pub(crate) use encode::{encode, histogram};

/// The longest code word. At this length a symbol takes one table look-up, and a 64-bit load holds five symbols.
pub(crate) const MAX_CODE_BITS: usize = 11;
/// The number of bytes that a segment's size takes in the directory.
pub(crate) const DIRECTORY_ENTRY: usize = 4;
/// A raw segment decodes fastest, so a segment is coded only if that saves more than `size >> RAW_MARGIN_LOG` bytes.
pub(crate) const RAW_MARGIN_LOG: usize = 7;

/// Streams start at multiples of this in an engine's memory, for the kernels' vector loads and stores.
pub(crate) const STREAM_ALIGNMENT: usize = 32;

/// The sizes into which a stream is cut. A segment has one code table, and a split is the part of a segment that can be
/// decoded independently, by one vector lane or work-item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    split_log: u8,
    segment_log: u8,
}

impl Geometry {
    pub const DEFAULT: Self = Self { split_log: 10, segment_log: 17 };
    /// The geometry for the lz stage's streams, which are shorter than a block and whose statistics change faster.
    pub const FOR_STREAMS: Self = Self { split_log: 10, segment_log: 16 };
    /// Splits are limited so that a split's bit count fits in 16 bits.
    pub const SPLIT_LOGS: RangeInclusive<u8> = 8..=12;
    pub const SEGMENT_LOGS: RangeInclusive<u8> = 12..=20;

    pub fn new(split_log: u8, segment_log: u8) -> Option<Self> {
        (Self::SPLIT_LOGS.contains(&split_log) && Self::SEGMENT_LOGS.contains(&segment_log))
            .then_some(Self { split_log, segment_log })
    }

    /// Returns this geometry with segments no larger than `size`, as far as the format allows.
    pub fn with_segments_up_to(self, size: usize) -> Self {
        Self { segment_log: (size.max(1).ilog2() as u8).clamp(*Self::SEGMENT_LOGS.start(), self.segment_log), ..self }
    }

    pub fn split_log(self) -> u8 {
        self.split_log
    }

    pub fn segment_log(self) -> u8 {
        self.segment_log
    }

    pub fn split_size(self) -> usize {
        1 << self.split_log
    }

    pub fn segment_size(self) -> usize {
        1 << self.segment_log
    }

    /// Cuts the byte range of a stream into the ranges of its segments.
    pub fn cut(self, stream: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let (size, end) = (self.segment_size(), stream.end);
        stream.step_by(size).map(move |start| start..end.min(start + size))
    }
}

/// One segment of a body: `1 <= coded.len() <= plain.len()`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    /// The segment's range in the body.
    pub coded: Range<usize>,
    /// The range of the output that the segment decodes to.
    pub plain: Range<usize>,
}

/// Reads the directory at `start`, for streams that decode to the places in `streams`.
/// The segments must fill the rest of the body exactly.
pub(crate) fn read_directory(
    body: &[u8],
    start: usize,
    streams: &[Range<usize>],
    geometry: Geometry,
) -> Result<Vec<Segment>, Corrupt> {
    let count: usize = streams.iter().map(|stream| stream.len().div_ceil(geometry.segment_size())).sum();
    let mut next = start + count * DIRECTORY_ENTRY;
    let (sizes, _) = body.get(start..next).ok_or(Corrupt)?.as_chunks::<DIRECTORY_ENTRY>();
    let mut segments = Vec::with_capacity(count);
    for (plain, size) in streams.iter().flat_map(|stream| geometry.cut(stream.clone())).zip(sizes) {
        let size = u32::from_le_bytes(*size) as usize;
        if size == 0 || size > plain.len() {
            return Err(Corrupt);
        }
        segments.push(Segment { coded: next..next + size, plain });
        next += size;
    }
    if next == body.len() { Ok(segments) } else { Err(Corrupt) }
}
