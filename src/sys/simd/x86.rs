//! The vector instructions of x86-64.
#![allow(unsafe_code)]

use std::arch::x86_64::{__m256i, _MM_HINT_T0, _mm_movemask_epi8, _mm_prefetch};

/// Proof that the processor has AVX2, BMI1, BMI2, LZCNT, MOVBE and POPCNT.
#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("movbe")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }

    /// Runs `work`, compiled as a function of its own with these features.
    pub fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn with_features<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` is proof of these features.
        unsafe { with_features(work) }
    }
}

/// Proof that the processor also has AVX-512 with BW, DQ, VL, VBMI, VBMI2 and GFNI. Early ones, which AVX-512 slows down,
/// lack VBMI2.
#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("gfni");
        Avx2::detect().filter(|_| present).map(|_| Self(()))
    }

    /// Runs `work`, compiled as a function of its own with these features.
    pub fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,bmi1,bmi2,lzcnt")]
        fn with_features<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` is proof of these features.
        unsafe { with_features(work) }
    }
}

/// Gathers the highest bit of each byte.
#[inline(always)]
pub(crate) fn top_bits(bytes: [u8; 16]) -> u16 {
    // SAFETY: every x86-64 processor has SSE2.
    unsafe { _mm_movemask_epi8(bytemuck::cast(bytes)) as u16 }
}

#[inline(always)]
pub(crate) fn prefetch<T>(place: *const T) {
    // SAFETY: every x86-64 processor has this hint, and it accepts any address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(place.cast()) }
}

macro_rules! casts {
    ($($name:ident: $from:ty => $to:ty;)*) => {$(
        #[inline(always)]
        pub(crate) fn $name(value: $from) -> $to {
            // SAFETY: both types are 32 bytes of plain data.
            unsafe { std::mem::transmute(value) }
        }
    )*};
}

casts! {
    from_u8s: [u8; 32] => __m256i;
    from_u16s: [u16; 16] => __m256i;
    from_u32s: [u32; 8] => __m256i;
    from_u64s: [u64; 4] => __m256i;
    to_u32s: __m256i => [u32; 8];
    to_u16s: __m256i => [u16; 16];
    to_u64s: __m256i => [u64; 4];
    to_halves: __m256i => [[u8; 16]; 2];
}
