//! An opened device: its context and the built kernels, shared by all its lanes.

use std::sync::{Arc, Mutex, MutexGuard};

use ocl::core::{self, Context, ContextProperties, Program};

use super::memory::PinnedBuffer;
use super::program::Source;
use super::queue::{Kernel, Queue};
use super::{DeviceContext, DeviceInfo, DeviceKind, discover, get_or_try};
use crate::sync::locked;
use crate::{DeviceChoice, Result};

pub(crate) struct Device {
    info: &'static DeviceInfo,
    pub(super) context: Context,
    group_limit: usize,
    programs: [Mutex<Option<Program>>; Source::COUNT],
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

    pub(super) fn open_with_group_limit(info: &'static DeviceInfo, group_limit: usize) -> Result<Arc<Self>> {
        let (platform, id) = info.handles;
        let properties = ContextProperties::new().platform(platform);
        let context = core::create_context(Some(&properties), &[id], None, None).or_failed("start")?;
        let pinning = Queue::new(&context, id)?;
        Ok(Arc::new(Self {
            info,
            context,
            group_limit,
            programs: Default::default(),
            pinning,
            idle_pinned: Mutex::default(),
            turn: Mutex::default(),
        }))
    }

    pub fn info(&self) -> &'static DeviceInfo {
        self.info
    }

    /// The most block data that one launch may take. Encoding needs up to 16 times as much memory,
    /// and 4 times as much in one buffer.
    pub fn largest_batch(&self) -> usize {
        (self.info.largest_buffer / 5).min(self.info.memory / 24).min(1 << 30) as usize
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

    pub(super) fn new_kernel(&self, source: Source, name: &str) -> Result<Kernel> {
        let group_size = source.group_size(self.info, self.group_limit);
        let mut program = locked(&self.programs[source as usize]);
        let program = get_or_try(&mut program, || source.build(&self.context, self.info, group_size))?;
        Ok(Kernel { handle: core::create_kernel(program, name).or_failed("create a kernel")?, group_size })
    }
}
