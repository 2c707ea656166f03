//! Writes to the memory of NVIDIA's GPUs, through a CUDA driver that is opened at run time. No kernel runs on CUDA.

pub(crate) mod context;
pub(crate) mod device;
mod driver;
pub(crate) mod exported;
pub(crate) mod memory;
