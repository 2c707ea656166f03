//! Finds and opens devices, builds the kernels, and wraps queues and device memory.

pub(crate) mod bridge;
mod cache;
pub(crate) mod device;
pub(crate) mod discover;
pub(crate) mod kernel;
mod library;
#[cfg(feature = "opencl-loader")]
mod loader;
pub(crate) mod memory;
mod pinning;
pub(crate) mod probe;
pub(crate) mod program;
pub(crate) mod program_set;
pub(crate) mod queue;
mod tested;
