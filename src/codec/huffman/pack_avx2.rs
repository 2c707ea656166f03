//! Packs 32 symbols at a time: byte shuffles look up their code words, and shifts join them.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::code::Code;
use super::pack::{BitWriter, for_each_split, put_symbols};
use crate::sys::simd::{Avx2, from_u8s, to_u64s};

/// The entries (`word << 4 | length`) of 16 symbols that share their high nibble.
#[derive(Clone, Copy)]
struct CodeRow {
    high_nibble: __m256i,
    low_bytes: __m256i,
    high_bytes: __m256i,
}

/// Runs of code words, one in each 64-bit lane.
struct Joined {
    bits: __m256i,
    counts: __m256i,
}

pub(super) fn pack(_: Avx2, code: &Code, symbols: &[u8], split_size: usize, split_sizes: &mut [u8], bits: &mut [u8]) {
    // SAFETY: an `Avx2` exists only where the processor has these features.
    unsafe { pack_splits(code, symbols, split_size, split_sizes, bits) }
}

#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,movbe")]
fn pack_splits(code: &Code, symbols: &[u8], split_size: usize, split_sizes: &mut [u8], bits: &mut [u8]) {
    let words = code.words();
    let rows = used_rows(code, &words);
    for_each_split(symbols, split_size, split_sizes, bits, |split, writer| {
        let (vectors, tail) = split.as_chunks::<32>();
        for vector in vectors {
            put_vector(&rows, from_u8s(*vector), writer);
        }
        put_symbols(code, &words, tail, writer);
    });
}

#[target_feature(enable = "avx2")]
fn used_rows(code: &Code, words: &[u16; 256]) -> Vec<CodeRow> {
    let used = |row: &usize| code.lengths[row * 16..][..16] != [0; 16];
    let row = |row: usize| {
        let entry = |lane: usize| words[row * 16 + lane % 16] << 4 | u16::from(code.lengths[row * 16 + lane % 16]);
        CodeRow {
            high_nibble: _mm256_set1_epi8((row << 4) as i8),
            low_bytes: from_u8s(std::array::from_fn(|lane| entry(lane) as u8)),
            high_bytes: from_u8s(std::array::from_fn(|lane| (entry(lane) >> 8) as u8)),
        }
    };
    (0..16).filter(used).map(row).collect()
}

#[inline]
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,movbe")]
fn put_vector(rows: &[CodeRow], symbols: __m256i, writer: &mut BitWriter) {
    let (mut low, mut high) = (_mm256_setzero_si256(), _mm256_setzero_si256());
    for row in rows {
        // Symbols of other rows get their top bit set, which makes the shuffle give 0.
        let index = _mm256_adds_epu8(_mm256_xor_si256(symbols, row.high_nibble), _mm256_set1_epi8(0x70));
        low = _mm256_or_si256(low, _mm256_shuffle_epi8(row.low_bytes, index));
        high = _mm256_or_si256(high, _mm256_shuffle_epi8(row.high_bytes, index));
    }
    let (a, b) = (join_fours(_mm256_unpacklo_epi8(low, high)), join_fours(_mm256_unpackhi_epi8(low, high)));
    let front =
        Joined { bits: _mm256_unpacklo_epi64(a.bits, b.bits), counts: _mm256_unpacklo_epi64(a.counts, b.counts) };
    let back =
        Joined { bits: _mm256_unpackhi_epi64(a.bits, b.bits), counts: _mm256_unpackhi_epi64(a.counts, b.counts) };

    let counts = _mm256_add_epi64(front.counts, back.counts);
    let too_long = _mm256_cmpgt_epi64(counts, _mm256_set1_epi64x(BitWriter::MAX_BITS as i64));
    if _mm256_movemask_epi8(too_long) == 0 {
        let eights = _mm256_or_si256(_mm256_sllv_epi64(front.bits, back.counts), back.bits);
        for (bits, count) in to_u64s(eights).into_iter().zip(to_u64s(counts)) {
            writer.put(bits, count as usize);
        }
    } else {
        let halves = [front, back].map(|half| (to_u64s(half.bits), to_u64s(half.counts)));
        for lane in 0..4 {
            for (bits, counts) in &halves {
                writer.put(bits[lane], counts[lane] as usize);
            }
        }
    }
}

/// Concatenates the code words of every four neighbouring 16-bit entries. The lowest entry comes first in the stream.
#[inline]
#[target_feature(enable = "avx2")]
fn join_fours(entries: __m256i) -> Joined {
    let zero = _mm256_setzero_si256();
    let lengths = _mm256_and_si256(entries, _mm256_set1_epi16(15));
    let words = _mm256_srli_epi16::<4>(entries);
    let firsts = _mm256_sllv_epi32(_mm256_blend_epi16::<0xaa>(words, zero), _mm256_srli_epi32::<16>(lengths));
    let pairs = _mm256_or_si256(firsts, _mm256_srli_epi32::<16>(words));
    let second_pair_counts = _mm256_sad_epu8(_mm256_srli_epi64::<32>(lengths), zero);
    let first_pairs = _mm256_sllv_epi64(_mm256_blend_epi32::<0xaa>(pairs, zero), second_pair_counts);
    Joined {
        bits: _mm256_or_si256(first_pairs, _mm256_srli_epi64::<32>(pairs)),
        counts: _mm256_sad_epu8(lengths, zero),
    }
}
