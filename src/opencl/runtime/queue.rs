//! Wraps an in-order command queue. No call leaves the driver holding a pointer to host memory. OpenCL refuses empty
//! commands, so this wrapper skips them.
#![allow(unsafe_code)]

use std::mem;
use std::sync::{Arc, Mutex};

use ocl::OclPrm;
use ocl::core::{self, ArgVal, CommandQueue, Context, DeviceId, Event};

use super::memory::DeviceBuffer;
use crate::api::Result;
use crate::opencl::DeviceContext;
use crate::sys::threads::locked;

pub(super) const NO_WAIT: Option<&Event> = None;
pub(super) const NO_EVENT: Option<&mut Event> = None;

pub(crate) struct Kernel {
    pub handle: core::Kernel,
    pub group_size: usize,
}

#[derive(Clone)]
pub(crate) struct Queue {
    pub handle: CommandQueue,
    /// The events of the kernels and copies that were enqueued since the last `finish`.
    events: Arc<Mutex<Vec<Event>>>,
}

impl Queue {
    pub fn new(context: &Context, device: DeviceId) -> Result<Self> {
        let handle = core::create_command_queue(context, device, None).or_failed("create a queue")?;
        Ok(Self { handle, events: Arc::default() })
    }

    /// `start` is an offset in elements of `T`, not in bytes.
    pub fn write<T: OclPrm>(&self, buffer: &DeviceBuffer, start: usize, data: &[T]) -> Result<()> {
        if data.is_empty() {
            return Ok(());
        }
        // SAFETY: the call blocks, so `data` outlives it; the driver checks the range.
        unsafe { core::enqueue_write_buffer(&self.handle, buffer.memory(), true, start, data, NO_WAIT, NO_EVENT) }
            .or_failed("take data")
    }

    /// `start` is an offset in elements of `T`, not in bytes.
    pub fn read<T: OclPrm>(&self, buffer: &DeviceBuffer, start: usize, data: &mut [T]) -> Result<()> {
        if data.is_empty() {
            return Ok(());
        }
        // SAFETY: the call blocks, so `data` outlives it; the driver checks the range.
        unsafe { core::enqueue_read_buffer(&self.handle, buffer.memory(), true, start, data, NO_WAIT, NO_EVENT) }
            .or_failed("return data")
    }

    pub fn read_words(&self, buffer: &DeviceBuffer, count: usize) -> Result<Vec<u32>> {
        // NVIDIA's driver stalls every other queue while a blocking read waits, but not while `finish` waits.
        self.finish()?;
        let mut words = vec![0; count];
        self.read(buffer, 0, &mut words).map(|()| words)
    }

    /// Puts `words` at the start of `buffer`, which grows if it must.
    pub fn replace(&self, buffer: &mut DeviceBuffer, words: &[u32]) -> Result<()> {
        buffer.reserve(size_of_val(words))?;
        self.write(buffer, 0, words)
    }

    pub fn copy(&self, from: &DeviceBuffer, to: &DeviceBuffer, start: usize, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        let (from, to) = (from.memory(), to.memory());
        self.enqueue("copy data", |event| {
            core::enqueue_copy_buffer::<u8, _, _, _>(&self.handle, from, to, start, start, size, NO_WAIT, event)
        })
    }

    fn enqueue(&self, action: &str, command: impl FnOnce(Option<&mut Event>) -> core::Result<()>) -> Result<()> {
        let mut event = Event::null();
        command(Some(&mut event)).or_failed(action).map(|()| locked(&self.events).push(event))
    }

    /// Runs `groups` work-groups.
    ///
    /// # Safety
    /// `buffers` followed by `numbers` match the kernel's parameters, and every range that the kernel is told to access
    /// lies inside its buffer.
    pub unsafe fn launch(
        &self,
        kernel: &Kernel,
        groups: usize,
        buffers: &[&DeviceBuffer],
        numbers: &[usize],
    ) -> Result<()> {
        if groups == 0 {
            return Ok(());
        }
        let Kernel { handle: kernel, group_size } = kernel;
        let numbers: Vec<u32> = numbers.iter().map(|&number| number as u32).collect();
        let arguments =
            buffers.iter().map(|buffer| ArgVal::mem(buffer.memory())).chain(numbers.iter().map(ArgVal::scalar));
        for (index, argument) in (0..).zip(arguments) {
            core::set_kernel_arg(kernel, index, argument).or_failed("set up a kernel")?;
        }
        let (global, local) = ([groups * group_size, 1, 1], [*group_size, 1, 1]);
        // SAFETY: the caller vouches for the arguments.
        self.enqueue("run a kernel", |event| unsafe {
            core::enqueue_kernel(&self.handle, kernel, 1, None, &global, Some(local), NO_WAIT, event)
        })
    }

    /// Waits for all commands, and reports any that failed. Call this before using anything that a kernel wrote.
    pub fn finish(&self) -> Result<()> {
        let events = mem::take(&mut *locked(&self.events));
        // `clFinish` succeeds even if the driver killed a command. Only the command's event shows the failure.
        core::finish(&self.handle)
            .and_then(|()| events.iter().try_for_each(core::wait_for_event))
            .or_failed("finish its work")
    }
}
