//! Provides the vector operations that the lz stage is built on, for each instruction set.
#![allow(unsafe_code)]

mod fields;
mod matching;

pub(super) use fields::FieldVector;
pub(super) use matching::MatchVector;

#[cfg(target_arch = "x86_64")]
use crate::sys::simd::{Avx2, Avx512};

/// An instruction set.
pub(super) trait Vector: Copy {
    /// Runs `work`, compiled as a function of its own with this instruction set.
    fn run<T>(self, work: impl FnOnce() -> T) -> T;

    #[inline(always)]
    fn prefetch<T>(self, _place: *const T) {
        // SAFETY: every x86-64 processor has this hint, and it accepts any address.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_place.cast());
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Vector for Portable {
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

#[cfg(target_arch = "x86_64")]
impl Vector for Avx2 {
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        self.enable(work)
    }
}

#[cfg(target_arch = "x86_64")]
impl Vector for Avx512 {
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        self.enable(work)
    }
}
