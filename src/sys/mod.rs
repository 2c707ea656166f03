//! Wraps what Linux and the processor offer. Apart from OpenCL and vector code, the library's unsafe calls are here.

pub(crate) mod acl;
pub(crate) mod cuda;
pub(crate) mod detached;
pub(crate) mod file;
#[cfg(feature = "zip")]
pub(crate) mod local_time;
pub(crate) mod memory;
pub(crate) mod per_process;
pub(crate) mod scheduling;
pub(crate) mod simd;
pub(crate) mod thread_pool;
pub(crate) mod threads;
