//! Starts a job's devices in the background. Under `auto` the job never waits for one, and may end before it is ready.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::budget::too_low;
use super::start_policy::{Backlog, GpuStart, is_worth_for_loads, time_saved};
use crate::api::setting::START_A_THREAD;
use crate::api::{DeviceChoice, EngineOptions, IoContext, Result, Setting};
use crate::engine::device_cache::DeviceCache;
use crate::engine::open_device::OpenDevice;
use crate::engine::workload::Workload;
use crate::opencl::{self, DeviceInfo, DeviceLimits};
use crate::sys::detached;
use crate::sys::threads::locked;

/// A start from the cache takes less time than this, unless the driver has lost its own cache or is stuck.
const MAX_PAUSE: Duration = Duration::from_millis(500);

/// Decides when to start each of one job's devices, and starts it.
pub(crate) struct DeviceStarter {
    devices: Arc<DeviceCache>,
    options: EngineOptions,
    workload: Workload,
    threads: usize,
    has_cached_kernels: OnceLock<bool>,
    progress: Arc<Mutex<StartProgress>>,
    resumed: Condvar,
    arrive: Sender<Option<Arc<OpenDevice>>>,
    /// Under `auto`, each GPU comes through here once it is ready. `None` says that no further one works.
    pub(super) arrivals: Receiver<Option<Arc<OpenDevice>>>,
}

struct StartProgress {
    backlog: Backlog,
    /// False while a GPU is starting, and when none is left.
    may_start: bool,
    has_joined: bool,
    /// Until when most workers pause for a GPU that is starting.
    quiet_until: Option<Instant>,
    tried: Vec<&'static DeviceInfo>,
}

impl DeviceStarter {
    pub(super) fn new(devices: Arc<DeviceCache>, options: EngineOptions, workload: Workload, threads: usize) -> Self {
        let may_start = options.device == DeviceChoice::Auto && detached::wait_at_thread_end();
        let progress = StartProgress {
            backlog: Backlog::default(),
            may_start,
            has_joined: false,
            quiet_until: None,
            tried: Vec::new(),
        };
        let ((arrive, arrivals), progress) = (unbounded(), Arc::new(Mutex::new(progress)));
        Self {
            devices,
            options,
            workload,
            threads,
            has_cached_kernels: OnceLock::new(),
            progress,
            resumed: Condvar::new(),
            arrive,
            arrivals,
        }
    }

    /// Whether what the job reports could still start a GPU.
    pub fn may_start(&self) -> bool {
        locked(&self.progress).may_start
    }

    /// Gives the size of all the job's originals; 0 if that is unknown.
    pub fn set_expected_bytes(&self, bytes: u64) {
        if let Workload::DecodeToCuda { .. } = self.workload {
            self.devices.bytes_to_cuda.fetch_add(bytes, Relaxed);
        }
        self.update(|backlog| backlog.expected = bytes);
    }

    /// Reports data that a walk has found, and how long one core would take to encode it.
    pub fn note_found(&self, size: u64, cpu_time: Duration) {
        self.update(|backlog| backlog.add_found(size, time_saved(size, cpu_time, self.threads)));
    }

    /// Reports a loaded block, how much of the job's time one more GPU would save on it, and its time on one core.
    pub(super) fn note_block(&self, size: u64, time: Duration, cpu_time: Duration) {
        self.update(|backlog| {
            backlog.add_block(size, time);
            backlog.slowest_block = backlog.slowest_block.max(cpu_time);
        });
    }

    pub(super) fn bytes_left(&self) -> u64 {
        locked(&self.progress).backlog.bytes_left()
    }

    /// Pauses this thread during a start that should be quick. On busy cores a driver needs twice the time, which costs
    /// the job more than the pause does.
    pub(super) fn make_way(&self) {
        let progress = locked(&self.progress);
        if let Some(deadline) = progress.quiet_until {
            let time_left = deadline.saturating_duration_since(Instant::now());
            drop(self.resumed.wait_timeout_while(progress, time_left, |progress| progress.quiet_until.is_some()));
        }
    }

    /// Ends any pause, because a GPU is ready or none will come, or the job is ending.
    pub(super) fn resume(&self) {
        locked(&self.progress).quiet_until = None;
        self.resumed.notify_all();
    }

    pub(super) fn note_join(&self) {
        let mut progress = locked(&self.progress);
        progress.backlog.note_join();
        (progress.may_start, progress.has_joined) = (true, true);
    }

    fn update(&self, change: impl FnOnce(&mut Backlog)) {
        let mut progress = locked(&self.progress);
        change(&mut progress.backlog);
        if progress.may_start
            && let Some(start) = self.worthwhile_start(&progress)
        {
            progress.may_start = false;
            let has_started = self.start_next_gpu(start);
            let pauses = has_started && self.is_worth_a_pause(start, progress.backlog.expected);
            progress.quiet_until = pauses.then(|| Instant::now() + MAX_PAUSE);
        }
    }

    /// A start must be quick, and a load must be large enough to be worth it alone.
    fn is_worth_a_pause(&self, start: GpuStart, size: u64) -> bool {
        match start {
            GpuStart::ForLoads => is_worth_for_loads(size, size, self.threads) && self.has_cached_kernels(),
            _ => start == GpuStart::Cached,
        }
    }

    fn has_cached_kernels(&self) -> bool {
        *self.has_cached_kernels.get_or_init(|| self.workload.usual_programs().is_cached())
    }

    fn worthwhile_start(&self, progress: &StartProgress) -> Option<GpuStart> {
        if let Workload::DecodeToCuda { .. } = self.workload {
            let is_worth =
                is_worth_for_loads(progress.backlog.expected, self.devices.bytes_to_cuda.load(Relaxed), self.threads);
            return (is_worth && !progress.has_joined).then_some(GpuStart::ForLoads);
        }
        let programs = self.workload.usual_programs();
        let is_possible = |start: &GpuStart| match start {
            GpuStart::Further => progress.has_joined,
            _ if progress.has_joined => false,
            GpuStart::Open => self.devices.has_ready_device(programs),
            GpuStart::Cached => self.has_cached_kernels(),
            GpuStart::Uncached | GpuStart::Building | GpuStart::ForLoads => true,
        };
        let starts = [GpuStart::Further, GpuStart::Open, GpuStart::Cached, GpuStart::Uncached];
        starts.into_iter().filter(|&start| progress.backlog.is_worth(start, self.threads)).find(is_possible)
    }

    /// Starts the best GPU that has not been tried and that works. Returns whether the search has begun.
    fn start_next_gpu(&self, kind: GpuStart) -> bool {
        let (devices, options, workload) = (Arc::clone(&self.devices), self.options, self.workload);
        let (job, arrive) = (Arc::downgrade(&self.progress), self.arrive.clone());
        let next_gpu = move || {
            let (gpus, progress) = (opencl::gpus(), job.upgrade()?);
            let tried = &mut locked(&progress).tried;
            let next =
                gpus.into_iter().find(|&gpu| workload.suits(gpu) && !tried.iter().any(|&other| ptr::eq(gpu, other)))?;
            Some(*tried.push_mut(next))
        };
        let (job, threads) = (Arc::downgrade(&self.progress), self.threads);
        let may_build = move || {
            kind == GpuStart::ForLoads
                || job.upgrade().is_some_and(|progress| {
                    kind != GpuStart::Uncached || locked(&progress).backlog.is_worth(GpuStart::Building, threads)
                })
        };
        let start = move || {
            while let Some(gpu) = next_gpu() {
                let Ok(Some(open)) = devices.if_sound(gpu) else { continue };
                detached::wait_at_exit();
                // A driver that has had to fill its own cache may have taken most of the job. The GPU is then closed
                // while the job goes on, and the next job builds the kernels.
                if !may_build() {
                    devices.discard(&open);
                    break;
                }
                match open.device.build(workload.usual_programs()) {
                    Ok(()) => return drop(arrive.send(Some(open))),
                    Err(_) => devices.discard(&open),
                }
            }
            drop(arrive.send(None));
        };
        // Without a thread, or with too little device memory, the job stays on the CPU.
        check_device_memory(options, workload).is_ok() && detached::spawn(start).is_ok()
    }

    /// Starts the device that the options name. The result comes through the channel.
    pub(super) fn start_named(&self) -> Result<Receiver<Result<Arc<OpenDevice>>>> {
        let (devices, options, workload) = (Arc::clone(&self.devices), self.options, self.workload);
        let start = move || {
            devices.chosen(options.device).and_then(|open| check_device_memory(options, workload).map(|()| open))
        };
        let (sender, result) = unbounded();
        detached::wait_at_thread_end();
        detached::spawn(move || drop(sender.send(start()))).or_cannot(START_A_THREAD, "".as_ref()).map(|()| result)
    }
}

fn check_device_memory(options: EngineOptions, workload: Workload) -> Result<()> {
    let least = DeviceLimits::needed(1, workload.block_demand());
    if options.device_memory.is_some_and(|cap| cap < least) {
        Err(too_low(Setting::DeviceMemory, least))
    } else {
        Ok(())
    }
}
