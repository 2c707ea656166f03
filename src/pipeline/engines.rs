//! Turns the caller's choice into the hardware of one job.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};
use std::thread;

use crate::opencl::Device;
use crate::{DeviceChoice, EngineOptions, Result};

/// More would only cost memory.
const MOST_THREADS: usize = 1024;

pub(crate) struct Engines {
    pub threads: usize,
    pub choice: DeviceChoice,
    /// Under `auto`, this is set while the job runs, if at all.
    pub device: OnceLock<Arc<Device>>,
}

impl Engines {
    /// Opens a named device at once, so that a missing one stops the job before it writes anything.
    pub fn open(options: EngineOptions) -> Result<Self> {
        let threads = options.threads.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let device = match options.device {
            DeviceChoice::Auto | DeviceChoice::Cpu => OnceLock::new(),
            named => OnceLock::from(Device::open(named)?),
        };
        Ok(Self { threads: threads.min(MOST_THREADS), choice: options.device, device })
    }

    pub fn cpu_may_code(&self) -> bool {
        matches!(self.choice, DeviceChoice::Auto | DeviceChoice::Cpu)
    }
}
