//! The vector instructions of aarch64.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use bytemuck::cast;

/// Proof that the processor has NEON.
#[derive(Clone, Copy)]
pub(crate) struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("neon").then_some(Self(()))
    }
}

/// Gathers the highest bit of each byte.
#[inline(always)]
pub(crate) fn top_bits(bytes: [u8; 16]) -> u16 {
    let weights: [u8; 16] = std::array::from_fn(|byte| 1 << (byte % 8));
    // SAFETY: every aarch64 processor that runs Linux has NEON.
    unsafe {
        let bits = vandq_u8(vcltzq_s8(cast(bytes)), cast(weights));
        u16::from_le_bytes([vaddv_u8(vget_low_u8(bits)), vaddv_u8(vget_high_u8(bits))])
    }
}

#[inline(always)]
pub(crate) fn prefetch<T>(place: *const T) {
    // SAFETY: this is only a hint, and it accepts any address.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) place.addr(), options(nostack, readonly, preserves_flags))
    };
}

/// A table of 256 bytes, in which 16 indexes are looked up at once.
pub(crate) struct ByteTable([uint8x16x4_t; 4]);

impl ByteTable {
    pub fn new(bytes: [u8; 256]) -> Self {
        Self(cast(bytes))
    }

    #[inline]
    #[target_feature(enable = "neon")]
    pub fn look_up(&self, indexes: uint8x16_t) -> uint8x16_t {
        // An index beyond a quarter's 64 bytes leaves the result as it was.
        let merge = |found, quarter: usize| {
            vqtbx4q_u8(found, self.0[quarter], vsubq_u8(indexes, vdupq_n_u8(64 * quarter as u8)))
        };
        (1..4).fold(vqtbl4q_u8(self.0[0], indexes), merge)
    }
}
