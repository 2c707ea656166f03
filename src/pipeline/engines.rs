//! Turns the caller's choice into the hardware of one job.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};
use std::thread;

use rustix::process::{Resource, getrlimit};

use crate::opencl::Device;
use crate::{Control, DeviceChoice, EngineOptions, Result};

/// More would only cost memory.
const MOST_THREADS: usize = 1024;
/// Left to the standard streams, the archive, the first and last threads of the pipeline, and a driver.
const RESERVED_DESCRIPTORS: u64 = 40;
const DESCRIPTORS_PER_THREAD: usize = 4;
const DESCRIPTORS_PER_FILE: usize = 2;

pub(crate) struct Engines {
    pub threads: usize,
    /// How many large files may be on their way through the pipeline.
    pub open_files: usize,
    pub choice: DeviceChoice,
    /// Under `auto`, this is set while the job runs, if at all.
    pub device: OnceLock<Arc<Device>>,
    /// A device that has failed once gets no more work.
    pub device_failure: OnceLock<String>,
    pub control: Control,
}

impl Engines {
    /// Opens a named device at once, so that a missing one stops the job before it writes anything.
    pub fn open(options: EngineOptions, control: &Control) -> Result<Self> {
        let threads = options.threads.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let device = match options.device {
            DeviceChoice::Auto | DeviceChoice::Cpu => OnceLock::new(),
            named => OnceLock::from(Device::open(named)?),
        };
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 20);
        let half_of_spare = limit.saturating_sub(RESERVED_DESCRIPTORS) as usize / 2;
        Ok(Self {
            threads: threads.min(half_of_spare / DESCRIPTORS_PER_THREAD).clamp(1, MOST_THREADS),
            open_files: (half_of_spare / DESCRIPTORS_PER_FILE).max(1),
            choice: options.device,
            device,
            device_failure: OnceLock::new(),
            control: control.clone(),
        })
    }

    pub fn cpu_may_code(&self) -> bool {
        matches!(self.choice, DeviceChoice::Auto | DeviceChoice::Cpu)
    }
}
