//! Opens a device, and builds its kernels when they are first needed.

use std::sync::{Arc, Mutex, MutexGuard};

use ocl::core::{self, CommandQueue, Context, ContextProperties};

use super::bridge::CudaBridge;
use super::memory::DeviceBuffer;
use super::program::{Built, KernelProgram};
use super::program_set::ProgramSet;
use super::queue::Queue;
use super::{pinning, probe};
use crate::api::Result;
use crate::codec::lz::SPLIT_SIZE;
use crate::opencl::limits::{BlockDemand, DeviceLimits};
use crate::opencl::{DeviceContext, DeviceInfo, DeviceKind};
use crate::sys::cuda::context::CudaContext;
use crate::sys::memory::slab::Slab;
use crate::sys::thread_pool::ThreadPool;
use crate::sys::threads::locked;

/// The memory that a job may use on a device, unless the options set a limit.
const USUAL_BUDGET: u64 = 4 << 30;
/// Coding needs device memory of up to so many times the data's size: in all, and in its largest buffer.
const USUAL_SIZES: (u64, u64) = (16, 5);
const OPTIMAL_SIZES: (u64, u64) = (38, 17);
/// The optimal search gets at most this much data for each compute unit. Its launches then take a fraction of a second
/// on a small GPU too, where a display's watchdog would kill a longer one.
const OPTIMAL_BATCH_PER_UNIT: u64 = 2 << 20;
/// A batch holds at most this many bytes, because the kernels count in 32 bits.
const MAX_BATCH: u64 = 1 << 30;

/// An opened device: its context and its built kernels, shared by all its lanes.
pub(crate) struct Device {
    info: &'static DeviceInfo,
    context: Context,
    pinning_queue: CommandQueue,
    test_limit: Option<usize>,
    programs: [Mutex<Option<Arc<Built>>>; KernelProgram::ALL.len()],
    /// The programs that are ready. This can be read while others are being built.
    built: Mutex<ProgramSet>,
    turn: Mutex<()>,
}

impl Device {
    /// Opens the device and probes it. Returns `None` if the probe finds a defect.
    pub fn open_if_sound(info: &'static DeviceInfo) -> Result<Option<Arc<Self>>> {
        let device = Self::open_with(info, None)?;
        Ok(probe::passes(&device)?.then_some(device))
    }

    /// Opens the device without probing it. `test_limit` is passed to `KernelProgram::build`.
    pub fn open_with(info: &'static DeviceInfo, test_limit: Option<usize>) -> Result<Arc<Self>> {
        let (platform, id) = info.handles;
        let properties = ContextProperties::new().platform(platform);
        let context = core::create_context(Some(&properties), &[id], None, None).or_failed("start")?;
        let pinning_queue = core::create_command_queue(&context, id, None).or_failed("create a queue")?;
        Ok(Arc::new(Self {
            info,
            context,
            pinning_queue,
            test_limit,
            programs: Default::default(),
            built: Mutex::default(),
            turn: Mutex::default(),
        }))
    }

    pub fn info(&self) -> &'static DeviceInfo {
        self.info
    }

    /// The most block data that one launch may take, if it has the device to itself.
    pub fn max_batch(&self, demand: BlockDemand) -> usize {
        let ((in_all, in_one_buffer), in_time) = if demand.is_optimal() {
            (OPTIMAL_SIZES, (u64::from(self.info.compute_units) * OPTIMAL_BATCH_PER_UNIT).max(demand.size as u64))
        } else {
            (USUAL_SIZES, u64::MAX)
        };
        let in_memory = (self.info.largest_buffer / in_one_buffer).min(self.info.memory / 3 * 2 / in_all);
        // A block's last split takes as much scratch memory as a whole one.
        let in_memory = in_memory * demand.size as u64 / demand.size.next_multiple_of(SPLIT_SIZE) as u64;
        in_memory.min(in_time).min(MAX_BATCH) as usize
    }

    /// The memory that a job may use on the device. Without a `budget`, most of it is left to other programs.
    pub fn limits(&self, budget: Option<u64>, demand: BlockDemand) -> DeviceLimits {
        let bytes = budget.map_or(USUAL_BUDGET.min(self.info.memory / 4), |budget| budget.min(self.info.memory));
        DeviceLimits { bytes, max_batch: self.max_batch(demand) }
    }

    /// Those of the `programs` that this device would still have to build.
    pub fn lacks(&self, programs: ProgramSet) -> ProgramSet {
        // Only some devices have a use for the wide form of the replay kernel.
        let has_wide = KernelProgram::replays_wide(1, self.info);
        let unused = ProgramSet::of(if has_wide { &[] } else { &[KernelProgram::LzReplayWide] });
        programs - unused - *locked(&self.built)
    }

    /// Builds the programs side by side, or loads them from the cache.
    pub fn build(&self, programs: ProgramSet) -> Result<()> {
        let missing = Vec::from_iter(self.lacks(programs).programs());
        let build = |(): &mut (), &program: &KernelProgram| self.program(program).map(drop);
        ThreadPool::default().map(missing.len().max(1), &missing, build).into_iter().collect()
    }

    /// Whether the cache on disk has every program that has been built.
    pub fn has_cached_all(&self) -> bool {
        self.programs.iter().all(|program| locked(program).as_ref().is_none_or(|built| built.is_cached))
    }

    /// On a CPU device, lanes run their kernels in turn. Overlap gains nothing there, and PoCL can
    /// abort when two queues run one kernel at once.
    pub fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        (self.info.kind == DeviceKind::Cpu).then(|| locked(&self.turn))
    }

    /// Page-locks a slab, so that transfers from and to its buffers need no copy on the host.
    pub fn pin(&self, slab: &mut Slab) -> Result<()> {
        pinning::pin(&self.context, &self.pinning_queue, slab)
    }

    pub fn new_queue(&self) -> Result<Queue> {
        Queue::new(&self.context, self.info.handles.1)
    }

    pub fn new_buffer(&self) -> Result<DeviceBuffer> {
        DeviceBuffer::new(&self.context, self.info.largest_buffer)
    }

    pub fn new_bridge(&self, cuda: &Arc<CudaContext>, size: usize) -> Result<CudaBridge> {
        assert!(self.info.shares_memory_with(cuda.uuid));
        CudaBridge::new(self.info.handles.0, &self.context, cuda, size)
    }

    pub(super) fn program(&self, program: KernelProgram) -> Result<Arc<Built>> {
        let mut place = locked(&self.programs[program as usize]);
        if let Some(built) = &*place {
            return Ok(Arc::clone(built));
        }
        let built = place.insert(Arc::new(program.build(&self.context, self.info, self.test_limit)?));
        let mut all_built = locked(&self.built);
        *all_built = *all_built | ProgramSet::of(&[program]);
        Ok(Arc::clone(built))
    }
}
