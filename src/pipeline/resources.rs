//! Works out what one job may use of its engine: threads, buffers, open files and devices.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};

use super::budget::{Budget, MIN_BUFFERS, too_low};
use super::start_policy::gpu_pays;
use crate::api::{Control, DeviceChoice, EngineOptions, Result, Setting};
use crate::engine::Engine;
use crate::engine::device_cache::DeviceCache;
use crate::engine::workload::Workload;
use crate::opencl::{Device, DeviceLimits};
use crate::sys::memory::address_space::AddressSpace;
use crate::sys::thread_pool::TaskHandle;
use crate::sys::threads::locked;

/// More threads would only cost memory.
const MAX_THREADS: usize = 1024;
/// A job with more threads than this reads its sources without mapping them.
const MAX_MAPPING_THREADS: usize = 4;
/// These descriptors are left to the standard streams, the archive, the producer, the collector and a driver.
const RESERVED_DESCRIPTORS: u64 = 40;
const DESCRIPTORS_PER_THREAD: usize = 4;
const DESCRIPTORS_PER_FILE: usize = 2;

/// One job's share of an `Engine`, and its limits.
pub(crate) struct JobResources {
    pub threads: usize,
    /// The memory that the job may take for a cache. Its sink may take as much again.
    pub spare_bytes: usize,
    pub control: Control,
    pub(super) workload: Workload,
    pub(super) max_buffers: usize,
    /// The address space that is left for the memory of all devices.
    pub(super) device_bytes: u64,
    /// How many large files may be on their way through the pipeline.
    pub(super) open_files: usize,
    pub(super) engine: Engine,
    /// The engine's options, with the CPU as the device if there is no address space for a driver.
    pub options: EngineOptions,
    /// How many bytes the job will load into its buffers in all; 0 if that is unknown.
    expected_bytes: AtomicU64,
    /// The first device, while it starts in the background.
    starting: Mutex<Option<TaskHandle<Result<Arc<Device>>>>>,
    /// The device that the options ask for, unless they say `Auto` or `Cpu`.
    named: OnceLock<Arc<Device>>,
}

fn default_threads() -> usize {
    // This heeds the affinity mask and the control group's quota.
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

impl JobResources {
    /// Works out the job's limits, and starts a named device in the background.
    pub fn open(engine: &Engine, workload: Workload, control: &Control) -> Result<Arc<Self>> {
        let mut options = engine.options;
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 20);
        let half_of_spare = limit.saturating_sub(RESERVED_DESCRIPTORS) as usize / 2;
        let threads = options.threads.map_or_else(default_threads, NonZeroUsize::get);
        let threads = threads.min(half_of_spare / DESCRIPTORS_PER_THREAD).clamp(1, MAX_THREADS);
        let budget = Budget::new(workload, threads, options.memory)?;
        let (Budget { threads, max_buffers, spare_bytes }, device_bytes) = match AddressSpace::of_process() {
            Some(space) => budget.fit(workload, space, options.device)?,
            None => (budget, Some(u64::MAX)),
        };
        if device_bytes.is_none() {
            options.device = DeviceChoice::Cpu;
        }
        let resources = Self {
            threads,
            spare_bytes,
            control: control.clone(),
            workload,
            max_buffers,
            device_bytes: device_bytes.unwrap_or(0),
            open_files: (half_of_spare / DESCRIPTORS_PER_FILE).max(1),
            engine: engine.clone(),
            options,
            expected_bytes: 0.into(),
            starting: Mutex::default(),
            named: OnceLock::new(),
        };
        if !resources.cpu_may_code() {
            resources.start_in_background();
        }
        Ok(Arc::new(resources))
    }

    /// Maps `items` in order on the job's threads, each of which has a state of its own.
    pub fn map<T: Sync, State: Default, Out: Send>(
        &self,
        items: &[T],
        map: impl Fn(&mut State, &T) -> Out + Sync,
    ) -> Vec<Out> {
        self.engine.threads.map(self.threads, items, map)
    }

    /// The buffers for the workers. Where memory is short, half of all buffers are left for devices.
    pub(super) fn buffers_for_threads(&self) -> usize {
        let share = if self.options.device == DeviceChoice::Cpu { self.max_buffers } else { self.max_buffers / 2 };
        share.clamp(MIN_BUFFERS, 3 * self.threads + 4)
    }

    pub fn cpu_may_code(&self) -> bool {
        matches!(self.options.device, DeviceChoice::Auto | DeviceChoice::Cpu)
    }

    /// Mapping and unmapping take a lock of the whole process, so many threads read faster than they map.
    pub fn mapping_pays(&self) -> bool {
        self.threads <= MAX_MAPPING_THREADS
    }

    pub fn may_start_gpu(&self) -> bool {
        self.options.device == DeviceChoice::Auto
    }

    /// Waits for a named device. Call this before anything is written, so that a missing one stops the job in time.
    pub fn named_device(&self) -> Result<Option<&Arc<Device>>> {
        if !self.cpu_may_code() && self.named.get().is_none() {
            let device = self.first_device()?;
            self.named.get_or_init(|| device);
        }
        Ok(self.named.get())
    }

    pub fn set_expected_bytes(&self, bytes: u64) {
        self.expected_bytes.store(bytes, Relaxed);
    }

    pub(super) fn expected_bytes(&self) -> u64 {
        self.expected_bytes.load(Relaxed)
    }

    /// Starts a GPU ahead of the pipeline if that pays. One thread would need `coding_time` for all `bytes`.
    pub fn note_forecast(&self, coding_time: Duration, bytes: u64) {
        if self.may_start_gpu()
            && gpu_pays(coding_time / self.threads as u32, bytes, self.engine.devices.has_open_device())
        {
            self.start_in_background();
        }
    }

    fn start_in_background(&self) {
        let (devices, options, workload) = (Arc::clone(&self.engine.devices), self.options, self.workload);
        // If there is no thread for this, the device starts when it is needed.
        *locked(&self.starting) = self.engine.threads.spawn(move || start(&devices, options, workload)).ok();
    }

    pub fn is_starting(&self) -> bool {
        locked(&self.starting).is_some()
    }

    pub(super) fn first_device(&self) -> Result<Arc<Device>> {
        let starting = locked(&self.starting).take();
        starting.map_or_else(|| start(&self.engine.devices, self.options, self.workload), TaskHandle::join)
    }
}

impl Drop for JobResources {
    fn drop(&mut self) {
        // The start is waited for, because a driver may crash if the process ends in the middle of it.
        locked(&self.starting).take().into_iter().for_each(TaskHandle::discard);
    }
}

fn start(devices: &DeviceCache, options: EngineOptions, workload: Workload) -> Result<Arc<Device>> {
    prepare(devices, devices.chosen(options.device)?, options, workload)
}

/// Checks the limit on device memory. Under `auto` it also builds the kernels that the job will almost surely need, so
/// that no block waits for a compiler.
pub(super) fn prepare(
    devices: &DeviceCache,
    device: Arc<Device>,
    options: EngineOptions,
    workload: Workload,
) -> Result<Arc<Device>> {
    let least = DeviceLimits::needed(1, workload.block_size());
    if options.device_memory.is_some_and(|cap| cap < least) {
        return Err(too_low(Setting::DeviceMemory, least));
    }
    let prepared = match workload {
        _ if options.device != DeviceChoice::Auto => Ok(()),
        Workload::Encode(compression) => device.prepare_encoding(compression.codec),
        Workload::Decode { .. } => device.prepare_decoding(),
    };
    prepared.inspect_err(|_| devices.discard(&device)).map(|()| device)
}
