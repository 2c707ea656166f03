//! Run-time detection of the x86-64 vector instructions that the CPU engine uses.
#![allow(unsafe_code)]

use std::arch::x86_64::__m256i;

/// Proof that the processor has AVX2, BMI1, BMI2, LZCNT and MOVBE.
#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("movbe");
        present.then_some(Self(()))
    }
}

#[inline(always)]
pub(crate) fn load_32(bytes: &[u8; 32]) -> __m256i {
    // SAFETY: both types are 32 bytes of plain data.
    unsafe { std::mem::transmute(*bytes) }
}

#[inline(always)]
pub(crate) fn to_u64s(vector: __m256i) -> [u64; 4] {
    // SAFETY: both types are 32 bytes of plain data.
    unsafe { std::mem::transmute(vector) }
}
