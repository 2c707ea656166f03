//! The stages that turn a block into its body and back, and the CPU engine that runs them.

mod coding;
mod cpu;
pub(crate) mod cuts;
pub(crate) mod difference;
mod entropy;
pub(crate) mod huffman;
mod layout;
pub(crate) mod lz;
mod plan;
mod planes_or_lz;
mod randomness;
#[cfg(test)]
pub(crate) mod samples;
pub(crate) mod symbols;
pub(crate) mod transform;
mod trials;

pub(crate) use coding::{Coding, Stages};
pub(crate) use cpu::CpuEngine;
pub(crate) use layout::{InnerLayout, Layout};
pub(crate) use plan::{Plan, block_size_of, converts_machine_code};

/// Spare bytes that every block buffer has after its content, for wide loads and stores.
pub(crate) const SLACK: usize = 128;

/// A body that no valid encoder wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Corrupt;

/// Runs `work`, compiled for AVX2 if the processor has that. On aarch64, all code is compiled for NEON already.
#[inline(always)]
fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::sys::simd::Avx2::detect() {
        return avx2.enable(work);
    }
    work()
}

/// A callback that is told from time to time what fraction of a block has been encoded. It returns true to cancel the
/// block.
pub(crate) type Watcher<'a> = &'a mut dyn FnMut(f64) -> bool;

/// The error for a block that its `Watcher` cancelled.
#[derive(Debug)]
pub(crate) struct GivenUp;
