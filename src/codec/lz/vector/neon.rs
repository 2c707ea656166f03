//! The lz stage's vector operations with NEON.
#![allow(unsafe_code)]

use std::arch::aarch64::*;
use std::array::from_fn;

use bytemuck::cast;

use super::fields::gather;
use super::{FieldVector, MatchVector, Vector};
use crate::codec::lz::HASH_FACTORS;
use crate::sys::simd::Neon;

impl Vector for Neon {
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

/// Each byte has the bit of its place among eight.
#[inline(always)]
fn bit_weights<const N: usize>() -> [u8; N] {
    from_fn(|byte| 1 << (byte % 8))
}

/// Returns a bit for each of eight words whose lowest byte is equal in `entries` and in either of `found`.
#[inline(always)]
fn same_low_bytes<const N: usize>(_: Neon, entries: &[u32; 8], found: [[uint32x4_t; 2]; N]) -> u8 {
    // SAFETY: the caller has proof of NEON.
    unsafe {
        let low_bytes = |[front, back]: [uint32x4_t; 2]| vmovn_u16(vuzp1q_u16(cast(front), cast(back)));
        let tags = low_bytes(cast(*entries));
        let same = found.into_iter().fold(vdup_n_u8(0), |same, found| vorr_u8(same, vceq_u8(tags, low_bytes(found))));
        vaddv_u8(vand_u8(same, cast(bit_weights::<8>())))
    }
}

impl MatchVector for Neon {
    #[inline(always)]
    fn equal_bytes(self, a: &[u8; 32], b: &[u8; 32]) -> u32 {
        let [a, b]: [[uint8x16_t; 2]; 2] = cast([*a, *b]);
        // SAFETY: `self` is proof of NEON.
        unsafe {
            let bits = |half: usize| vandq_u8(vceqq_u8(a[half], b[half]), cast(bit_weights::<16>()));
            let twos = vpaddq_u8(bits(0), bits(1));
            let fours = vpaddq_u8(twos, twos);
            vgetq_lane_u32::<0>(cast(vpaddq_u8(fours, fours)))
        }
    }

    #[inline(always)]
    fn hash_eight(self, bytes: &[u8; 16], position: usize, slot_bits: u32) -> ([u32; 8], [u32; 8]) {
        // SAFETY: `self` is proof of NEON.
        unsafe {
            let words_from = |first: usize| {
                let picks: [u8; 16] = from_fn(|byte| (first + byte / 4 + byte % 4) as u8);
                cast(vqtbl1q_u8(cast(*bytes), cast(picks)))
            };
            let kept = [0, 4].map(|first| {
                let hashes = vmlaq_n_u32(
                    vmulq_n_u32(words_from(first), HASH_FACTORS[0]),
                    words_from(first + 2),
                    HASH_FACTORS[1],
                );
                vshlq_u32(hashes, vdupq_n_s32(slot_bits as i32 - 24))
            });
            let steps: [uint32x4_t; 2] = cast([0u32, 1, 2, 3, 4, 5, 6, 7]);
            let entry =
                |half: usize| vsliq_n_u32::<8>(kept[half], vaddq_u32(vdupq_n_u32(position as u32), steps[half]));
            (cast(kept.map(|kept| vshrq_n_u32::<8>(kept))), cast([entry(0), entry(1)]))
        }
    }

    #[inline(always)]
    fn same_tags(self, entries: &[u32; 8], found: &[u32; 8]) -> u8 {
        same_low_bytes(self, entries, [cast(*found)])
    }

    #[inline(always)]
    fn same_tags_in_pairs(self, entries: &[u32; 8], found: &[u64; 8]) -> u8 {
        let [a, b, c, d]: [uint32x4_t; 4] = cast(*found);
        // SAFETY: `self` is proof of NEON.
        let newer_and_older = unsafe { [[vuzp1q_u32(a, b), vuzp1q_u32(c, d)], [vuzp2q_u32(a, b), vuzp2q_u32(c, d)]] };
        same_low_bytes(self, entries, newer_and_older)
    }

    #[inline(always)]
    fn are_all_equal(self, words: &[u32; 8]) -> bool {
        let ([front, back], first): ([uint32x4_t; 2], _) = (cast(*words), cast([words[0]; 4]));
        // SAFETY: `self` is proof of NEON.
        unsafe { vminvq_u32(vandq_u32(vceqq_u32(front, first), vceqq_u32(back, first))) != 0 }
    }
}

impl FieldVector for Neon {
    #[inline(always)]
    fn running_sums<const N: usize>(self, start: u32, values: &[u32; N], sums: &mut [u32; N]) -> u32 {
        let mut before = cast([start; 4]);
        for (sums, &values) in sums.as_chunks_mut::<4>().0.iter_mut().zip(values.as_chunks::<4>().0) {
            // SAFETY: `self` is proof of NEON.
            unsafe {
                let (values, zero) = (cast(values), vdupq_n_u32(0));
                let twos = vaddq_u32(values, vextq_u32::<3>(zero, values));
                let fours = vaddq_u32(twos, vextq_u32::<2>(zero, twos));
                *sums = cast(vaddq_u32(before, vsubq_u32(fours, values)));
                before = vaddq_u32(before, vdupq_laneq_u32::<3>(fours));
            }
        }
        cast::<_, [u32; 4]>(before)[0]
    }

    #[inline(always)]
    fn words_at(self, bytes: &[u8], places: &[u32; 16]) -> [u32; 16] {
        let Some(&window) = bytes[places[0] as usize..].first_chunk::<64>() else { return gather(bytes, places) };
        // SAFETY: `self` is proof of NEON.
        cast(cast::<_, [uint32x4_t; 4]>(*places).map(|four| unsafe {
            // The product fills each word with its offset in the window, and the sum counts up from there.
            let picks = vmlaq_n_u32(vdupq_n_u32(0x0302_0100), vsubq_u32(four, vdupq_n_u32(places[0])), 0x0101_0101);
            vqtbl4q_u8(cast(window), cast(picks))
        }))
    }
}
