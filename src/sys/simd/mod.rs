//! Detects at run time the vector instructions that the CPU engine uses.

#[cfg(target_arch = "aarch64")]
mod arm;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
pub(crate) use arm::*;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86::*;

/// Gathers the highest bit of each byte.
#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
pub(crate) fn top_bits(bytes: [u8; 16]) -> u16 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 1 | u16::from(byte >> 7))
}

#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
pub(crate) fn prefetch<T>(_place: *const T) {}

/// Reports a skip if an x86-64 processor lacks AVX2, as a test would then reach only the portable code. AVX-512 is
/// tested where there is any, and every aarch64 processor has NEON.
#[cfg(test)]
#[track_caller]
pub(crate) fn expect_simd() {
    #[cfg(target_arch = "x86_64")]
    if Avx2::detect().is_none() {
        crate::testing::skip_without("AVX2");
    }
}
