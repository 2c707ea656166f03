//! Codes blocks on the CPU or on devices, and keeps the threads and the devices from one job to the next.

pub(crate) mod batch;
pub(crate) mod batching;
pub(crate) mod checks;
pub(crate) mod device_cache;
pub(crate) mod device_pool;
pub(crate) mod meter;
pub(crate) mod open_device;
mod prepare;
pub(crate) mod slot;
pub(crate) mod workload;

use std::fmt;
use std::sync::Arc;

use crate::api::{DeviceChoice, EngineOptions};
use crate::sys::thread_pool::ThreadPool;
use device_cache::DeviceCache;
pub use prepare::PreparedDevice;

/// The threads and the OpenCL devices that jobs run on.
///
/// Each function such as [`create`](crate::create) makes an engine, and drops it again. A program that runs many jobs
/// should keep one and call its methods instead: then a device is opened and its kernels are built only once. The
/// methods use the engine's options, and ignore the `engine` field of a job's options.
///
/// Between jobs the engine also keeps the device memory and the pinned host memory that its last job used.
///
/// Nothing starts until a job needs it. Clones share everything, and jobs may run at once; the limits on threads and
/// memory apply to each job. The child of a `fork` has none of the threads, so it must make an engine of its own.
///
/// ```
/// use warpack::{Engine, Input, Output};
///
/// let engine = Engine::default();
/// for path in ["Cargo.toml", "kernels"] {
///     let mut archive = Vec::new();
///     engine.create(Output::writer(&mut archive), &[path], &Default::default(), &mut |_| {})?;
///     engine.verify(Input::storage(&archive), &Default::default(), &mut |_| {})?;
/// }
/// # Ok::<(), warpack::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Engine {
    pub(crate) options: EngineOptions,
    pub(crate) devices: Arc<DeviceCache>,
    pub(crate) threads: Arc<ThreadPool>,
}

impl Engine {
    /// An engine that uses the hardware that `options` allow.
    pub fn new(options: EngineOptions) -> Self {
        Self { options, ..Self::default() }
    }

    /// The same threads and devices, for jobs that need other options.
    pub fn with_options(&self, options: EngineOptions) -> Self {
        Self { options, ..self.clone() }
    }

    pub(crate) fn on_cpu(&self) -> Self {
        self.with_options(EngineOptions { device: DeviceChoice::Cpu, ..self.options })
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Engine").field("options", &self.options).finish_non_exhaustive()
    }
}
