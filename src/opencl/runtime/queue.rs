//! Wraps an in-order command queue. No call leaves the driver holding a pointer to its caller's memory. OpenCL refuses
//! empty commands, so this wrapper skips them.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::thread;
use std::time::{Duration, Instant};

use ocl::OclPrm;
use ocl::core::{self, ArgVal, CommandExecutionStatus, CommandQueue, Context, DeviceId, Event};

use super::kernel::{CreatedKernel, Kernel};
use super::memory::DeviceBuffer;
use crate::api::Result;
use crate::opencl::DeviceContext;

pub(super) const NO_WAIT: Option<&Event> = None;
pub(super) const NO_EVENT: Option<&mut Event> = None;

/// A wait that sleeps first spins for this long, and then looks at its command this often.
const BRIEF_WAIT: Duration = Duration::from_micros(25);

pub(crate) struct Queue {
    pub handle: CommandQueue,
    /// Whether a wait sleeps. NVIDIA's driver would spin, which ends the wait a little sooner but takes a core.
    pub sleeps: bool,
    /// The events of the commands that were enqueued since the last `finish`.
    events: RefCell<Vec<Event>>,
    /// The words that those commands upload.
    outgoing: RefCell<Vec<Vec<u32>>>,
}

impl Queue {
    pub fn new(context: &Context, device: DeviceId) -> Result<Self> {
        let handle = core::create_command_queue(context, device, None).or_failed("create a queue")?;
        Ok(Self { handle, sleeps: false, events: RefCell::default(), outgoing: RefCell::default() })
    }

    /// Uploads each part to its offset in its buffer. The transfers follow each other with no wait between them.
    pub fn write(&self, parts: &[(&DeviceBuffer, usize, &[u8])]) -> Result<()> {
        // SAFETY: `finish` follows, even after a failure.
        let started =
            parts.iter().try_for_each(|&(buffer, start, bytes)| unsafe { self.start_write(buffer, start, bytes) });
        started.and(self.finish())
    }

    /// Fills each part from its offset in its buffer. An offset counts elements of `T`.
    pub fn read<T: OclPrm>(&self, parts: &mut [(&DeviceBuffer, usize, &mut [T])]) -> Result<()> {
        let started = parts.iter_mut().filter(|part| !part.2.is_empty()).try_for_each(|(buffer, start, data)| {
            // SAFETY: `finish` always follows, so `data` outlives the command. The driver checks the range.
            self.enqueue("return data", |event| unsafe {
                core::enqueue_read_buffer(&self.handle, buffer.memory(), false, *start, data, NO_WAIT, event)
            })
        });
        started.and(self.finish())
    }

    /// # Safety
    /// `data` stays in place until `finish` has returned.
    unsafe fn start_write<T: OclPrm>(&self, buffer: &DeviceBuffer, start: usize, data: &[T]) -> Result<()> {
        if data.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller vouches for `data`, and the driver checks the range.
        self.enqueue("take data", |event| unsafe {
            core::enqueue_write_buffer(&self.handle, buffer.memory(), false, start, data, NO_WAIT, event)
        })
    }

    pub fn read_words(&self, buffer: &DeviceBuffer, count: usize) -> Result<Vec<u32>> {
        let mut words = vec![0; count];
        if count > 0 {
            // NVIDIA's driver stalls every other queue while a read into unpinned memory waits for a kernel.
            self.finish()?;
            self.read(&mut [(buffer, 0, &mut words)])?;
        }
        Ok(words)
    }

    /// Puts `words` at the start of `buffer`, which grows if it must. This does not wait for earlier commands.
    pub fn replace(&self, buffer: &mut DeviceBuffer, words: &[u32]) -> Result<()> {
        buffer.reserve(size_of_val(words))?;
        let mut outgoing = self.outgoing.borrow_mut();
        // SAFETY: the queue keeps the copy until `finish`, which it calls at the latest when it is dropped.
        unsafe { self.start_write(buffer, 0, outgoing.push_mut(words.to_vec())) }
    }

    /// Copies ranges between two buffers. Each copy is a source offset, a target offset and a size.
    pub fn copy(&self, from: &DeviceBuffer, copies: &[[usize; 3]], to: &DeviceBuffer) -> Result<()> {
        let (from, to) = (from.memory(), to.memory());
        // A command takes longer than a block's copy does, so adjacent ranges share one.
        for run in copies.chunk_by(|&[source, target, size], next| next[..2] == [source + size, target + size]) {
            let ([source, target, _], size) = (run[0], run.iter().map(|copy| copy[2]).sum());
            if size > 0 {
                self.enqueue("copy data", |event| {
                    core::enqueue_copy_buffer::<u8, _, _, _>(
                        &self.handle,
                        from,
                        to,
                        source,
                        target,
                        size,
                        NO_WAIT,
                        event,
                    )
                })?;
            }
        }
        Ok(())
    }

    fn enqueue(&self, action: &str, command: impl FnOnce(Option<&mut Event>) -> core::Result<()>) -> Result<()> {
        let mut event = Event::null();
        command(Some(&mut event)).or_failed(action).map(|()| self.events.borrow_mut().push(event))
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
        let CreatedKernel { handle: kernel, group_size } = kernel.created()?;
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
        let events = self.events.take();
        if let Some(last) = events.last().filter(|_| self.sleeps) {
            self.sleep_until(last);
        }
        // `clFinish` succeeds even if the driver killed a command. Only the command's event shows the failure.
        // Each event is awaited even after a failure, since a transfer that is still running would spoil its buffer.
        let finished = events.iter().map(core::wait_for_event).fold(core::finish(&self.handle), core::Result::and);
        self.outgoing.take();
        finished.or_failed("finish its work")
    }

    /// Returns early on any failure, which `finish` then meets again.
    fn sleep_until(&self, event: &Event) {
        let start = Instant::now();
        let is_submitted = core::flush(&self.handle).is_ok();
        // `ocl` gives an error for the status of a command that has failed.
        while is_submitted && core::event_status(event).is_ok_and(|status| status != CommandExecutionStatus::Complete) {
            if start.elapsed() > BRIEF_WAIT {
                thread::sleep(BRIEF_WAIT);
            }
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // A command is left over only after a failure, which has been reported.
        let _ = self.finish();
    }
}
