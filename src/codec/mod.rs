//! The stages that turn a block into its body and back, and the CPU engine that runs them.

mod coding;
mod cpu;
pub(crate) mod huffman;
mod layout;
pub(crate) mod lz;
mod plan;
mod randomness;

pub(crate) use coding::{Coding, Stages};
pub(crate) use cpu::CpuEngine;
pub(crate) use layout::Layout;
pub(crate) use plan::Plan;

/// Spare bytes that every block buffer has after its content, for wide loads and stores.
pub(crate) const SLACK: usize = 64;

/// A body that no valid encoder wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Corrupt;
