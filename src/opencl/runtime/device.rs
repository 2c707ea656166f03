//! Opens a device, and builds its kernels when they are first needed.

use std::sync::{Arc, Mutex, MutexGuard};

use ocl::core::{self, Context, ContextProperties};

use super::memory::DeviceBuffer;
use super::probe;
use super::program::{Built, KernelProgram};
use super::queue::{Kernel, Queue};
use crate::api::{Codec, Result};
use crate::opencl::limits::DeviceLimits;
use crate::opencl::{DeviceContext, DeviceInfo, DeviceKind, get_or_try};
use crate::sys::thread_pool::ThreadPool;
use crate::sys::threads::locked;

/// The memory that a job may use on a device, unless the options set a limit.
const USUAL_BUDGET: u64 = 4 << 30;
/// Encoding needs device memory of up to this many times the data's size, and `SIZES_IN_ONE_BUFFER` times in its
/// largest buffer.
const SIZES_IN_ALL: u64 = 16;
const SIZES_IN_ONE_BUFFER: u64 = 5;
/// A batch holds at most this many bytes, because the kernels count in 32 bits.
const MAX_BATCH: u64 = 1 << 30;

/// An opened device: its context and its built kernels, shared by all its lanes.
pub(crate) struct Device {
    info: &'static DeviceInfo,
    context: Context,
    test_limit: Option<usize>,
    programs: [Mutex<Option<Arc<Built>>>; KernelProgram::COUNT],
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
        Ok(Arc::new(Self { info, context, test_limit, programs: Default::default(), turn: Mutex::default() }))
    }

    pub fn info(&self) -> &'static DeviceInfo {
        self.info
    }

    /// The most block data that one launch may take, if it has the device to itself.
    pub fn max_batch(&self) -> usize {
        (self.info.largest_buffer / SIZES_IN_ONE_BUFFER).min(self.info.memory / 3 * 2 / SIZES_IN_ALL).min(MAX_BATCH)
            as usize
    }

    /// The memory that a job may use on the device. Without a `budget`, most of it is left to other programs.
    pub fn limits(&self, budget: Option<u64>) -> DeviceLimits {
        let bytes = budget.map_or(USUAL_BUDGET.min(self.info.memory / 4), |budget| budget.min(self.info.memory));
        DeviceLimits { bytes, max_batch: self.max_batch() }
    }

    pub fn prepare_encoding(&self, codec: Codec) -> Result<()> {
        use KernelProgram::*;
        self.prepare(match codec {
            Codec::Store | Codec::Huffman => &[Huffman],
            Codec::Symbols => &[Huffman, SymbolsEncode],
            Codec::Auto | Codec::Lz => &[Huffman, LzDeal, LzFind, LzParse, LzEmit],
            Codec::Bitpack | Codec::Planes => &[Huffman, LzDeal, LzFind, LzParse, LzEmit, Transform],
        })
    }

    pub fn prepare_decoding(&self) -> Result<()> {
        self.prepare(&[KernelProgram::Huffman, KernelProgram::to_replay(1, self.info)])
    }

    fn prepare(&self, sources: &[KernelProgram]) -> Result<()> {
        ThreadPool::default()
            .map(sources.len(), sources, |(), &source| self.program(source).map(drop))
            .into_iter()
            .collect()
    }

    /// On a CPU device, lanes run their kernels in turn. Overlap gains nothing there, and PoCL can
    /// abort when two queues run one kernel at once.
    pub fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        (self.info.kind == DeviceKind::Cpu).then(|| locked(&self.turn))
    }

    pub fn new_queue(&self) -> Result<Queue> {
        Queue::new(&self.context, self.info.handles.1)
    }

    pub fn new_buffer(&self) -> Result<DeviceBuffer> {
        DeviceBuffer::new(&self.context, self.info.largest_buffer)
    }

    fn program(&self, source: KernelProgram) -> Result<Arc<Built>> {
        let build = || source.build(&self.context, self.info, self.test_limit).map(Arc::new);
        get_or_try(&mut locked(&self.programs[source as usize]), build).cloned()
    }

    pub fn new_kernel(&self, source: KernelProgram, name: &str) -> Result<Kernel> {
        let built = self.program(source)?;
        let handle = core::create_kernel(&built.program, name).or_failed("create a kernel")?;
        Ok(Kernel { handle, group_size: built.group_size })
    }
}
