//! Works out what one job may use of its engine: threads, buffers, open files and devices.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};
use std::thread;

use crossbeam_channel::Receiver;
use rustix::process::{Resource, getrlimit};

use super::budget::{Budget, MIN_BUFFERS, too_low};
use super::starter::DeviceStarter;
use crate::api::{Control, DeviceChoice, EngineOptions, Error, Result, Setting};
use crate::engine::Engine;
use crate::engine::open_device::OpenDevice;
use crate::engine::workload::Workload;
use crate::frames::parity::threads::ParityThreads;
use crate::sys::memory::address_space::AddressSpace;
use crate::sys::thread_pool::ThreadPool;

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
    pub starter: DeviceStarter,
    named: Option<NamedDevice>,
}

/// The device that the options ask for, unless they say `Auto` or `Cpu`.
struct NamedDevice {
    /// The device comes through here once it has started, and is then kept in `open`.
    arrival: Receiver<Result<Arc<OpenDevice>>>,
    open: OnceLock<Arc<OpenDevice>>,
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
        let starter = DeviceStarter::new(Arc::clone(&engine.devices), options, workload, threads);
        let is_named = !matches!(options.device, DeviceChoice::Auto | DeviceChoice::Cpu);
        let arrival = is_named.then(|| starter.start_named()).transpose()?;
        Ok(Arc::new(Self {
            threads,
            spare_bytes,
            control: control.clone(),
            workload,
            max_buffers,
            device_bytes: device_bytes.unwrap_or(0),
            open_files: (half_of_spare / DESCRIPTORS_PER_FILE).max(1),
            engine: engine.clone(),
            options,
            starter,
            named: arrival.map(|arrival| NamedDevice { arrival, open: OnceLock::new() }),
        }))
    }

    /// The engine for a job that takes `bytes` of memory besides its pipeline. Fails if the limits leave no room.
    pub fn set_aside(engine: &Engine, workload: Workload, bytes: u64) -> Result<Engine> {
        if bytes == 0 {
            return Ok(engine.clone());
        }
        let (least, cap) = (Budget::least(workload, None)? + bytes, engine.options.memory);
        if cap.is_some_and(|cap| cap < least) {
            return Err(too_low(Setting::Memory, least));
        }
        AddressSpace::of_process().map(|space| space.after(least, "run this job")).transpose()?;
        Ok(engine.with_options(EngineOptions { memory: cap.map(|cap| cap - bytes), ..engine.options }))
    }

    /// Maps `items` in order on the job's threads, each of which has a state of its own.
    pub fn map<T: Sync, State: Default, Out: Send>(
        &self,
        items: &[T],
        map: impl Fn(&mut State, &T) -> Out + Sync,
    ) -> Vec<Out> {
        self.engine.threads.map(self.threads, items, map)
    }

    /// The engine's threads, for work on the side, unless the job is to use only one.
    pub fn spare_threads(&self) -> Option<Arc<ThreadPool>> {
        (self.threads > 1).then(|| Arc::clone(&self.engine.threads))
    }

    pub fn parity_threads(&self) -> ParityThreads {
        ParityThreads::new(Arc::clone(&self.engine.threads), self.threads)
    }

    /// The buffers for the workers. Where memory is short, half of all buffers are left for devices.
    pub(super) fn buffers_for_threads(&self) -> usize {
        let share = if self.options.device == DeviceChoice::Cpu { self.max_buffers } else { self.max_buffers / 2 };
        share.clamp(MIN_BUFFERS, 3 * self.threads + 4)
    }

    pub fn cpu_may_code(&self) -> bool {
        self.named.is_none()
    }

    /// Mapping and unmapping take a lock of the whole process, so many threads read faster than they map.
    pub fn mapping_pays(&self) -> bool {
        self.threads <= MAX_MAPPING_THREADS
    }

    /// Waits for a named device. Call this before anything is written, so that a missing one stops the job in time.
    pub fn named_device(&self) -> Result<Option<&Arc<OpenDevice>>> {
        let Some(NamedDevice { arrival, open }) = &self.named else { return Ok(None) };
        if open.get().is_none() {
            let device = arrival.recv().map_err(|_| Error::Device("the OpenCL device failed to start".into()))??;
            open.get_or_init(|| device);
        }
        Ok(open.get())
    }
}
