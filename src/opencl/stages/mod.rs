//! The host side of each stage's kernels.

pub(crate) mod crc;
mod huffman;
pub(crate) mod inner;
pub(crate) mod lz_batch;
pub(crate) mod lz_encode;
pub(crate) mod lz_lazy;
pub(crate) mod lz_optimal;
mod lz_replay;
mod lz_streams;
mod machine_code;
pub(crate) mod symbols;
pub(crate) mod transform;
