//! Packs 16 symbols at a time: table look-ups give their code words, and shifts join them in fours.
#![allow(unsafe_code)]

use std::arch::aarch64::*;
use std::array::from_fn;

use bytemuck::cast;

use super::code::Code;
use super::pack::{BitWriter, for_each_split, put_symbols};
use crate::sys::simd::{ByteTable, Neon};

pub(super) fn pack(_: Neon, code: &Code, symbols: &[u8], split_size: usize, split_sizes: &mut [u8], bits: &mut [u8]) {
    // SAFETY: a `Neon` exists only where the processor has that feature.
    unsafe { pack_splits(code, symbols, split_size, split_sizes, bits) }
}

#[target_feature(enable = "neon")]
fn pack_splits(code: &Code, symbols: &[u8], split_size: usize, split_sizes: &mut [u8], bits: &mut [u8]) {
    let words = code.words();
    let entry = |symbol: usize| (words[symbol] << 4 | u16::from(code.lengths[symbol])).to_le_bytes();
    let [low_bytes, high_bytes] = [0, 1].map(|byte| ByteTable::new(from_fn(|symbol| entry(symbol)[byte])));
    for_each_split(symbols, split_size, split_sizes, bits, |split, writer| {
        let (vectors, tail) = split.as_chunks::<16>();
        for &vector in vectors {
            let (low, high) = (low_bytes.look_up(cast(vector)), high_bytes.look_up(cast(vector)));
            put_eight(cast(vzip1q_u8(low, high)), writer);
            put_eight(cast(vzip2q_u8(low, high)), writer);
        }
        put_symbols(code, &words, tail, writer);
    });
}

/// Writes the code words of eight entries, each of which is `word << 4 | length`. The lowest comes first in the stream.
#[inline]
#[target_feature(enable = "neon")]
fn put_eight(entries: uint16x8_t, writer: &mut BitWriter) {
    let (lengths, words) = (vandq_u16(entries, vdupq_n_u16(15)), cast(vshrq_n_u16::<4>(entries)));
    let firsts = vshlq_u32(vandq_u32(words, vdupq_n_u32(0xffff)), cast(vshrq_n_u32::<16>(cast(lengths))));
    let (pairs, pair_lengths) = (cast(vsraq_n_u32::<16>(firsts, words)), vpaddlq_u16(lengths));
    let firsts = vshlq_u64(vandq_u64(pairs, vdupq_n_u64(0xffff_ffff)), cast(vshrq_n_u64::<32>(cast(pair_lengths))));
    let [fours, counts]: [[u64; 2]; 2] = cast([vsraq_n_u64::<32>(firsts, pairs), vpaddlq_u32(pair_lengths)]);
    if counts[0] + counts[1] <= BitWriter::MAX_BITS as u64 {
        writer.put(fours[0] << counts[1] | fours[1], (counts[0] + counts[1]) as usize);
    } else {
        writer.put(fours[0], counts[0] as usize);
        writer.put(fours[1], counts[1] as usize);
    }
}
