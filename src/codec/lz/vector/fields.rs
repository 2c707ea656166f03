//! The vector operations with which the decoder reads fields that differ in size.
#![allow(unsafe_code)]

use super::{Portable, Vector};

pub(in crate::codec::lz) trait FieldVector: Vector {
    /// Sets each of `sums` to `start` plus the earlier `values`, and returns `start` plus all. `N` is a multiple of 16.
    fn running_sums<const N: usize>(self, start: u32, values: &[u32; N], sums: &mut [u32; N]) -> u32;
    /// Returns the word at each of `places`, which grow in steps of 0 to 4.
    fn words_at(self, bytes: &[u8], places: &[u32; 16]) -> [u32; 16];
}

#[inline(always)]
pub(super) fn gather<const N: usize>(bytes: &[u8], places: &[u32; N]) -> [u32; N] {
    std::array::from_fn(|at| u32::from_le_bytes(bytes[places[at] as usize..][..4].as_chunks().0[0]))
}

impl FieldVector for Portable {
    #[inline(always)]
    fn running_sums<const N: usize>(self, start: u32, values: &[u32; N], sums: &mut [u32; N]) -> u32 {
        sums.iter_mut().zip(values).fold(start, |before, (sum, value)| {
            *sum = before;
            before + value
        })
    }

    #[inline(always)]
    fn words_at(self, bytes: &[u8], places: &[u32; 16]) -> [u32; 16] {
        gather(bytes, places)
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::array::from_fn;

    use bytemuck::cast;

    use super::{FieldVector, gather};
    use crate::sys::simd::{Avx2, Avx512, from_u8s, from_u32s, to_u32s};

    /// A shuffle that fills each word with its first byte.
    #[inline(always)]
    fn first_bytes<const N: usize>() -> [u8; N] {
        from_fn(|byte| (byte % 16 / 4 * 4) as u8)
    }

    /// The place of each byte within a word.
    const BYTE_PLACES: i32 = 0x0302_0100;

    impl FieldVector for Avx2 {
        #[inline(always)]
        fn running_sums<const N: usize>(self, start: u32, values: &[u32; N], sums: &mut [u32; N]) -> u32 {
            let mut before = from_u32s([start; 8]);
            for (sums, &values) in sums.as_chunks_mut().0.iter_mut().zip(values.as_chunks().0) {
                // SAFETY: `self` is proof of AVX2.
                unsafe {
                    let values = from_u32s(values);
                    let twos = _mm256_add_epi32(values, _mm256_slli_si256::<4>(values));
                    let fours = _mm256_add_epi32(twos, _mm256_slli_si256::<8>(twos));
                    let halves = _mm256_shuffle_epi32::<0xff>(fours);
                    let eights = _mm256_add_epi32(fours, _mm256_permute2x128_si256::<0x08>(halves, halves));
                    *sums = to_u32s(_mm256_add_epi32(before, _mm256_sub_epi32(eights, values)));
                    before = _mm256_add_epi32(before, _mm256_permutevar8x32_epi32(eights, _mm256_set1_epi32(7)));
                }
            }
            to_u32s(before)[0]
        }

        #[inline(always)]
        fn words_at(self, bytes: &[u8], places: &[u32; 16]) -> [u32; 16] {
            let halves = places.as_chunks().0;
            cast([eight_words_at(self, bytes, &halves[0]), eight_words_at(self, bytes, &halves[1])])
        }
    }

    #[inline(always)]
    fn eight_words_at(_: Avx2, bytes: &[u8], places: &[u32; 8]) -> [u32; 8] {
        // Four words lie within 16 bytes, from which a shuffle picks them faster than a gather would.
        let window = |place: u32| bytes.get(place as usize..place as usize + 16);
        let (Some(low), Some(high)) = (window(places[0]), window(places[4])) else { return gather(bytes, places) };
        // SAFETY: the caller has proof of AVX2, and each window has the 16 bytes that are loaded.
        unsafe {
            let places = from_u32s(*places);
            let within = _mm256_sub_epi32(places, _mm256_shuffle_epi32::<0>(places));
            let spread = _mm256_shuffle_epi8(within, from_u8s(first_bytes()));
            let picks = _mm256_add_epi8(spread, _mm256_set1_epi32(BYTE_PLACES));
            to_u32s(_mm256_shuffle_epi8(_mm256_loadu2_m128i(high.as_ptr().cast(), low.as_ptr().cast()), picks))
        }
    }

    impl FieldVector for Avx512 {
        #[inline(always)]
        fn running_sums<const N: usize>(self, start: u32, values: &[u32; N], sums: &mut [u32; N]) -> u32 {
            let mut before = cast([start; 16]);
            for (sums, &values) in sums.as_chunks_mut::<16>().0.iter_mut().zip(values.as_chunks::<16>().0) {
                // SAFETY: `self` is proof of AVX-512.
                unsafe {
                    let (values, zero) = (cast(values), _mm512_setzero_si512());
                    let twos = _mm512_add_epi32(values, _mm512_alignr_epi32::<15>(values, zero));
                    let fours = _mm512_add_epi32(twos, _mm512_alignr_epi32::<14>(twos, zero));
                    let eights = _mm512_add_epi32(fours, _mm512_alignr_epi32::<12>(fours, zero));
                    let all = _mm512_add_epi32(eights, _mm512_alignr_epi32::<8>(eights, zero));
                    *sums = cast(_mm512_add_epi32(before, _mm512_sub_epi32(all, values)));
                    before = _mm512_add_epi32(before, _mm512_permutexvar_epi32(_mm512_set1_epi32(15), all));
                }
            }
            cast::<_, [u32; 16]>(before)[0]
        }

        #[inline(always)]
        fn words_at(self, bytes: &[u8], places: &[u32; 16]) -> [u32; 16] {
            let Some(&window) = bytes[places[0] as usize..].first_chunk::<64>() else { return gather(bytes, places) };
            // SAFETY: `self` is proof of AVX-512 with VBMI.
            unsafe {
                let within = _mm512_sub_epi32(cast(*places), cast([places[0]; 16]));
                let spread = _mm512_shuffle_epi8(within, cast(first_bytes::<64>()));
                cast(_mm512_permutexvar_epi8(_mm512_add_epi8(spread, _mm512_set1_epi32(BYTE_PLACES)), cast(window)))
            }
        }
    }
}
