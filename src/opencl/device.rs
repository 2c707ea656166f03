//! An opened device: its context and the built kernels, shared by all its lanes.

use std::ffi::CString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ocl::core::{self, Context, ContextProperties, Kernel, Program};

use super::memory::PinnedBuffer;
use super::queue::Queue;
use super::{DeviceContext, DeviceInfo, DeviceKind, discover};
use crate::codec::huffman;
use crate::{DeviceChoice, Error, Result};

const SOURCES: [&str; 4] = [
    include_str!("../../kernels/group.cl"),
    include_str!("../../kernels/huffman_code.cl"),
    include_str!("../../kernels/huffman_encode.cl"),
    include_str!("../../kernels/huffman_decode.cl"),
];

/// One work-item for each split of a default segment.
const PREFERRED_GROUP: usize = 128;

pub(crate) struct Device {
    info: &'static DeviceInfo,
    pub(super) context: Context,
    pub(super) group_size: usize,
    program: Program,
    /// Maps and unmaps pinned buffers.
    pinning: Queue,
    /// Pinning is slow, so buffers are kept from one job to the next.
    idle_pinned: Mutex<Vec<PinnedBuffer>>,
    turn: Mutex<()>,
}

impl Device {
    pub fn open(choice: DeviceChoice) -> Result<Arc<Self>> {
        Self::open_with_group_limit(discover::choose(choice)?, usize::MAX)
    }

    pub(super) fn open_with_group_limit(info: &'static DeviceInfo, limit: usize) -> Result<Arc<Self>> {
        let (platform, id) = info.handles;
        let properties = ContextProperties::new().platform(platform);
        let context = core::create_context(Some(&properties), &[id], None, None).or_failed("start")?;
        let group_size = 1 << PREFERRED_GROUP.min(limit).min(info.largest_group).max(1).ilog2();
        let program = build(&context, info, group_size)?;
        let pinning = Queue::new(&context, id)?;
        Ok(Arc::new(Self {
            info,
            context,
            group_size,
            program,
            pinning,
            idle_pinned: Mutex::default(),
            turn: Mutex::default(),
        }))
    }

    pub fn info(&self) -> &'static DeviceInfo {
        self.info
    }

    /// The most block data that one launch may take, with room left for its other buffers.
    pub fn largest_batch(&self) -> usize {
        (self.info.largest_buffer / 2).min(self.info.memory / 8).min(1 << 30) as usize
    }

    pub fn pin(&self, size: usize) -> Result<PinnedBuffer> {
        let idle = locked(&self.idle_pinned).pop().filter(|buffer| buffer.len() == size);
        idle.map_or_else(|| PinnedBuffer::new(&self.context, &self.pinning, size), Ok)
    }

    pub fn keep(&self, buffer: PinnedBuffer) {
        locked(&self.idle_pinned).push(buffer);
    }

    /// On a CPU device, lanes run their kernels in turn. Overlap gains nothing there, and PoCL can
    /// abort when two queues run one kernel at once.
    pub(super) fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        (self.info.kind == DeviceKind::Cpu).then(|| locked(&self.turn))
    }

    pub(super) fn new_queue(&self) -> Result<Queue> {
        Queue::new(&self.context, self.info.handles.1)
    }

    pub(super) fn new_kernel(&self, name: &str) -> Result<Kernel> {
        core::create_kernel(&self.program, name).or_failed("create a kernel")
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn build(context: &Context, info: &DeviceInfo, group_size: usize) -> Result<Program> {
    let constants = [
        ("GROUP", group_size),
        ("MAX_CODE_BITS", huffman::MAX_CODE_BITS),
        ("DIRECTORY_ENTRY", huffman::DIRECTORY_ENTRY),
        ("RAW_MARGIN_LOG", huffman::RAW_MARGIN_LOG),
    ];
    // Without -w, some drivers print their compiler's remarks on standard error.
    let mut options = String::from("-cl-std=CL1.2 -w");
    options.extend(constants.map(|(name, value)| format!(" -D{name}={value}u")));
    if info.is_nvidia_driver {
        options += " -DNVIDIA";
    }
    let c_string = |text: String| CString::new(text).map_err(|error| Error::Device(error.to_string()));
    let program =
        core::create_program_with_source(context, &[c_string(SOURCES.concat())?]).or_failed("load the kernels")?;
    core::build_program(&program, Some(&[info.handles.1]), &c_string(options)?, None, None)
        .or_failed("build the kernels")?;
    Ok(program)
}
