//! Chooses each segment's form and lays out the directory and the segments.

use super::code::Code;
use super::{DIRECTORY_ENTRY, Geometry, RAW_MARGIN_LOG, pack};

/// Writes the streams' directory and segments and returns their size, or `None` if that exceeds
/// `limit`. `out` holds at least `limit + pack::OVERRUN` bytes.
pub(crate) fn encode(streams: &[&[u8]], geometry: Geometry, out: &mut [u8], limit: usize) -> Option<usize> {
    let segments = || streams.iter().flat_map(|stream| stream.chunks(geometry.segment_size()));
    let mut end = segments().count() * DIRECTORY_ENTRY;
    for (number, segment) in segments().enumerate() {
        let max_size = limit.checked_sub(end)?;
        let size = encode_segment(segment, geometry, &mut out[end..], max_size)?;
        out[number * DIRECTORY_ENTRY..][..DIRECTORY_ENTRY].copy_from_slice(&(size as u32).to_le_bytes());
        end += size;
    }
    Some(end)
}

fn encode_segment(segment: &[u8], geometry: Geometry, out: &mut [u8], max_size: usize) -> Option<usize> {
    let counts = histogram(segment);
    let Some(code) = Code::optimal(&counts) else {
        return copy_if_fits(&segment[..1], out, max_size);
    };
    let split_sizes_size = 2 * segment.len().div_ceil(geometry.split_size());
    let size = code.stored_size() + split_sizes_size + code.coded_bits(&counts).div_ceil(8);
    if size + (segment.len() >> RAW_MARGIN_LOG) >= segment.len() {
        return copy_if_fits(segment, out, max_size);
    }
    if size > max_size {
        return None;
    }
    let (table, out) = out.split_at_mut(code.stored_size());
    let (split_sizes, bits) = out.split_at_mut(split_sizes_size);
    code.write(table);
    pack::pack(&code, segment, geometry.split_size(), split_sizes, bits);
    Some(size)
}

fn copy_if_fits(bytes: &[u8], out: &mut [u8], max_size: usize) -> Option<usize> {
    out[..max_size].get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(bytes.len())
}

/// Counts how often each byte value occurs.
pub(crate) fn histogram(bytes: &[u8]) -> [u32; 256] {
    // Neighbouring bytes are counted in different tables, or each increment in a run of equal bytes would wait for the
    // one before it. The padding keeps the tables from sharing addresses modulo 4 KiB.
    let mut tables = [[0u32; 256 + 8]; 8];
    let (words, tail) = bytes.as_chunks::<8>();
    for word in words {
        for (table, &byte) in tables.iter_mut().zip(word) {
            table[usize::from(byte)] += 1;
        }
    }
    for &byte in tail {
        tables[0][usize::from(byte)] += 1;
    }
    std::array::from_fn(|symbol| tables.iter().map(|table| table[symbol]).sum())
}
