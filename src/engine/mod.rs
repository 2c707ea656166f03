//! Codes blocks on the CPU or on devices.

pub(crate) mod batch;
pub(crate) mod checks;
pub(crate) mod device_pool;
pub(crate) mod meter;
pub(crate) mod slot;

pub(crate) mod batching;
pub(crate) mod workload;
