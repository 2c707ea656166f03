//! The vector operations with which the encoder finds matches.
#![allow(unsafe_code)]

use super::{Portable, Vector};
use crate::codec::lz::{HASH_FACTORS, HASHED_BYTES};

/// Returns the hash slot and the table entry of a position that starts with `bytes`.
#[inline(always)]
fn slot_and_entry(bytes: [u8; HASHED_BYTES], position: usize, slot_bits: u32) -> (u32, u32) {
    let word = |at: usize| u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]);
    let hash = word(0).wrapping_mul(HASH_FACTORS[0]).wrapping_add(word(2).wrapping_mul(HASH_FACTORS[1]));
    (hash >> (32 - slot_bits), (position as u32) << 8 | hash >> (24 - slot_bits) & 255)
}

pub(in crate::codec::lz) trait MatchVector: Vector {
    /// Returns a bit for each byte that is equal in `a` and `b`.
    fn equal_bytes(self, a: &[u8; 32], b: &[u8; 32]) -> u32;
    /// Computes `slot_and_entry` for the first eight positions of `bytes`.
    fn hash_eight(self, bytes: &[u8; 16], position: usize, slot_bits: u32) -> ([u32; 8], [u32; 8]);
    /// Returns a bit for each of `entries` whose tag equals that of its counterpart in `found`.
    fn same_tags(self, entries: &[u32; 8], found: &[u32; 8]) -> u8;
    /// Works like `same_tags`, but each word of `found` holds two entries, and either may match.
    fn same_tags_in_pairs(self, entries: &[u32; 8], found: &[u64; 8]) -> u8;
    fn are_all_equal(self, words: &[u32; 8]) -> bool;
}

impl MatchVector for Portable {
    #[inline(always)]
    fn equal_bytes(self, a: &[u8; 32], b: &[u8; 32]) -> u32 {
        (0..32).fold(0, |mask, byte| mask | u32::from(a[byte] == b[byte]) << byte)
    }

    #[inline(always)]
    fn hash_eight(self, bytes: &[u8; 16], position: usize, slot_bits: u32) -> ([u32; 8], [u32; 8]) {
        let both: [_; 8] = std::array::from_fn(|at| {
            slot_and_entry(std::array::from_fn(|byte| bytes[at + byte]), position + at, slot_bits)
        });
        (both.map(|both| both.0), both.map(|both| both.1))
    }

    #[inline(always)]
    fn same_tags(self, entries: &[u32; 8], found: &[u32; 8]) -> u8 {
        (0..8).fold(0, |mask, at| mask | u8::from(entries[at] as u8 == found[at] as u8) << at)
    }

    #[inline(always)]
    fn same_tags_in_pairs(self, entries: &[u32; 8], found: &[u64; 8]) -> u8 {
        self.same_tags(entries, &found.map(|pair| pair as u32))
            | self.same_tags(entries, &found.map(|pair| (pair >> 32) as u32))
    }

    #[inline(always)]
    fn are_all_equal(self, words: &[u32; 8]) -> bool {
        *words == [words[0]; 8]
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;
    use std::array::from_fn;

    use super::{HASH_FACTORS, MatchVector};
    use crate::sys::simd::{Avx2, from_u8s, from_u32s, from_u64s, to_u32s};

    impl MatchVector for Avx2 {
        #[inline(always)]
        fn equal_bytes(self, a: &[u8; 32], b: &[u8; 32]) -> u32 {
            // SAFETY: `self` is proof of AVX2.
            unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi8(from_u8s(*a), from_u8s(*b))) as u32 }
        }

        #[inline(always)]
        fn hash_eight(self, bytes: &[u8; 16], position: usize, slot_bits: u32) -> ([u32; 8], [u32; 8]) {
            let words_from = |first: usize| from_u8s(from_fn(|byte| (first + byte / 4 + byte % 4) as u8));
            // SAFETY: `self` is proof of AVX2, and `bytes` has the 16 that are loaded.
            unsafe {
                let bytes = _mm256_broadcastsi128_si256(_mm_loadu_si128(bytes.as_ptr().cast()));
                let front =
                    _mm256_mullo_epi32(_mm256_shuffle_epi8(bytes, words_from(0)), from_u32s([HASH_FACTORS[0]; 8]));
                let back =
                    _mm256_mullo_epi32(_mm256_shuffle_epi8(bytes, words_from(2)), from_u32s([HASH_FACTORS[1]; 8]));
                let kept = _mm256_srlv_epi32(_mm256_add_epi32(front, back), from_u32s([24 - slot_bits; 8]));
                let positions =
                    _mm256_add_epi32(from_u32s([(position as u32) << 8; 8]), from_u32s(from_fn(|at| (at as u32) << 8)));
                let entries = _mm256_or_si256(positions, _mm256_and_si256(kept, _mm256_set1_epi32(255)));
                (to_u32s(_mm256_srli_epi32::<8>(kept)), to_u32s(entries))
            }
        }

        #[inline(always)]
        fn same_tags(self, entries: &[u32; 8], found: &[u32; 8]) -> u8 {
            // SAFETY: `self` is proof of AVX2.
            unsafe {
                let same = _mm256_slli_epi32::<24>(_mm256_cmpeq_epi8(from_u32s(*entries), from_u32s(*found)));
                _mm256_movemask_ps(_mm256_castsi256_ps(same)) as u8
            }
        }

        #[inline(always)]
        fn same_tags_in_pairs(self, entries: &[u32; 8], found: &[u64; 8]) -> u8 {
            // SAFETY: `self` is proof of AVX2.
            unsafe {
                let front = _mm256_castsi256_ps(from_u64s([found[0], found[1], found[4], found[5]]));
                let back = _mm256_castsi256_ps(from_u64s([found[2], found[3], found[6], found[7]]));
                let newer =
                    _mm256_cmpeq_epi8(from_u32s(*entries), _mm256_castps_si256(_mm256_shuffle_ps::<0x88>(front, back)));
                let older =
                    _mm256_cmpeq_epi8(from_u32s(*entries), _mm256_castps_si256(_mm256_shuffle_ps::<0xdd>(front, back)));
                _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_slli_epi32::<24>(_mm256_or_si256(newer, older)))) as u8
            }
        }

        #[inline(always)]
        fn are_all_equal(self, words: &[u32; 8]) -> bool {
            // SAFETY: `self` is proof of AVX2.
            unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi32(from_u32s(*words), from_u32s([words[0]; 8]))) == -1 }
        }
    }
}
