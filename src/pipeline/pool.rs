//! Hands out the block buffers, whose number bounds a job's memory and all its queues.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::JobResources;
use crate::api::{Control, Error, Result};
use crate::codec::SLACK;
use crate::engine::open_device::OpenDevice;
use crate::engine::slot::Slot;
use crate::sys::memory::buffer::Buffer;
use crate::sys::thread_pool::ThreadPool;
use crate::sys::threads::locked;

/// A pool that runs out of pinned buffers doubles them, but adds at least this much memory.
const MIN_GROWTH: usize = 16 << 20;

/// One job's buffers. Closing the pool stops the job.
pub(super) struct BufferPool {
    buffer_size: usize,
    shared: Arc<SharedPool>,
    closed: AtomicBool,
    control: Control,
    threads: Arc<ThreadPool>,
    /// This lock is held while buffers are made.
    growing: Mutex<()>,
}

struct SharedPool {
    state: Mutex<PoolState>,
    changed: Condvar,
}

/// Buffers are made on first need, and the one used last is used next, while it is still in cache.
#[derive(Default)]
struct PoolState {
    free: Vec<Buffer>,
    made: usize,
    tasks: BufferQuota,
    spares: BufferQuota,
    /// How many of the tasks' buffers the sink holds.
    in_sink: usize,
    /// The device that pins the new buffers. Once there is one, older buffers are freed as they come back.
    pinned_for: Option<Arc<OpenDevice>>,
    /// How many tasks the collector is done with.
    collected: u64,
}

#[derive(Default)]
struct BufferQuota {
    taken: usize,
    limit: usize,
}

impl SharedPool {
    /// Takes a buffer back, unless it is empty. `count` does the bookkeeping.
    fn put(&self, buffer: Buffer, count: impl FnOnce(&mut PoolState)) {
        let mut state = locked(&self.state);
        count(&mut state);
        match buffer {
            _ if buffer.is_empty() => {}
            Buffer::Small(_) | Buffer::Aligned(..) if state.pinned_for.is_some() => state.made -= 1,
            _ => state.free.push(buffer),
        }
        self.changed.notify_all();
    }
}

/// A collected block that the sink still holds. Dropping it returns its buffer to the pool.
pub(super) struct SharedSlot {
    slot: Slot,
    shared: Arc<SharedPool>,
}

impl AsRef<[u8]> for SharedSlot {
    fn as_ref(&self) -> &[u8] {
        self.slot.bytes()
    }
}

impl Drop for SharedSlot {
    fn drop(&mut self) {
        self.shared.put(mem::take(&mut self.slot.buffer), |state| {
            state.tasks.taken -= 1;
            state.in_sink -= 1;
        });
    }
}

/// A buffer that a device's result is downloaded to, so that neither a failed transfer nor a wrong result spoils a
/// block. Dropping it returns the buffer, or the one that it was swapped for, to the pool.
pub(super) struct Spare {
    pub buffer: Buffer,
    shared: Arc<SharedPool>,
}

impl Drop for Spare {
    fn drop(&mut self) {
        self.shared.put(mem::take(&mut self.buffer), |state| state.spares.taken -= 1);
    }
}

impl BufferPool {
    pub fn new(resources: &JobResources) -> Self {
        let tasks = BufferQuota { taken: 0, limit: resources.buffers_for_threads() };
        let state = Mutex::new(PoolState { tasks, ..PoolState::default() });
        Self {
            buffer_size: resources.workload.block_size() + SLACK,
            shared: Arc::new(SharedPool { state, changed: Condvar::new() }),
            closed: false.into(),
            control: resources.control.clone(),
            threads: Arc::clone(&resources.engine.threads),
            growing: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, PoolState> {
        locked(&self.shared.state)
    }

    fn wait_while(&self, condition: impl FnMut(&mut PoolState) -> bool) -> MutexGuard<'_, PoolState> {
        self.shared.changed.wait_while(self.state(), condition).unwrap_or_else(PoisonError::into_inner)
    }

    /// Allows further buffers for a device that joins, and pins them if it is the first that is given as `pin_for`.
    /// Pinning stalls the device, so as much as `bytes_left` may need is pinned now, while the job goes on with the
    /// buffers that it has.
    pub fn add_device(&self, pin_for: Option<&Arc<OpenDevice>>, (for_tasks, spares): (usize, usize), bytes_left: u64) {
        let (_growing, mut state) = (locked(&self.growing), self.state());
        let first = pin_for.filter(|_| state.pinned_for.is_none());
        let most = state.tasks.limit + state.spares.limit + for_tasks + spares - state.made;
        drop(state);
        let wanted = (bytes_left / self.buffer_size as u64).try_into().unwrap_or(most);
        let pinned = first
            .filter(|_| wanted > 0)
            .map(|device| device.pinned_buffers(self.buffer_size, (wanted, most), &self.threads));

        state = self.state();
        state.tasks.limit += for_tasks;
        state.spares.limit += spares;
        let pinned = pinned.unwrap_or_default();
        state.made += pinned.len();
        let unpinned = if first.is_some() { mem::replace(&mut state.free, pinned) } else { Vec::new() };
        state.made -= unpinned.len();
        state.pinned_for = state.pinned_for.take().or(first.cloned());
        self.shared.changed.notify_all();
        drop(state);
    }

    /// Waits for a buffer for a task.
    pub fn take(&self) -> Result<Buffer> {
        let mut state = self.wait_while(|state| state.tasks.taken == state.tasks.limit && !self.is_closed());
        if self.is_closed() {
            return Err(Error::Cancelled);
        }
        state.tasks.taken += 1;
        Ok(self.pop_or_make(state))
    }

    /// Takes a spare buffer. With `waits`, there always is one in the end, because workers wait for no lane.
    pub fn take_spare(&self, waits: bool) -> Option<Spare> {
        let mut state = self.wait_while(|state| waits && state.spares.taken == state.spares.limit);
        if state.spares.taken == state.spares.limit {
            return None;
        }
        state.spares.taken += 1;
        Some(Spare { buffer: self.pop_or_make(state), shared: Arc::clone(&self.shared) })
    }

    /// The caller has counted the buffer against a quota, so either one is free or the limits allow a new one.
    fn pop_or_make(&self, mut state: MutexGuard<PoolState>) -> Buffer {
        if let Some(buffer) = state.free.pop() {
            return buffer;
        }
        drop(state);
        let (_growing, mut state) = (locked(&self.growing), self.state());
        if let Some(buffer) = state.free.pop() {
            return buffer;
        }
        let wanted = state.made.max(MIN_GROWTH / self.buffer_size);
        let (most, device) = (state.tasks.limit + state.spares.limit - state.made, state.pinned_for.clone());
        drop(state);
        let mut buffers = match device {
            Some(device) => device.pinned_buffers(self.buffer_size, (wanted, most), &self.threads),
            None => vec![Buffer::new(self.buffer_size)],
        };
        let mut state = self.state();
        state.made += buffers.len();
        state.free.append(&mut buffers);
        state.free.pop().expect("at least one buffer was made")
    }

    /// Counts the next task as collected, and takes back its buffer.
    pub fn collect(&self, buffer: Buffer) {
        let had_buffer = !buffer.is_empty();
        self.shared.put(buffer, |state| {
            state.collected += 1;
            state.tasks.taken -= usize::from(had_buffer);
        });
    }

    /// Takes the slot for the sink, unless the sink has half of the buffers. It may keep them until more blocks come.
    pub fn share(&self, slot: &mut Slot) -> Option<SharedSlot> {
        let mut state = self.state();
        if slot.buffer.is_empty() || state.in_sink >= state.tasks.limit / 2 {
            return None;
        }
        state.in_sink += 1;
        Some(SharedSlot { slot: mem::replace(slot, Slot::empty()), shared: Arc::clone(&self.shared) })
    }

    pub fn wait_until_collected(&self, tasks: u64) -> Result<()> {
        drop(self.wait_while(|state| state.collected < tasks && !self.is_closed()));
        if self.is_closed() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Ends the job: the producer gets no more buffers, and workers drop what is queued.
    pub fn close(&self) {
        let _state = self.state();
        self.closed.store(true, Ordering::Relaxed);
        self.shared.changed.notify_all();
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed) || self.control.is_cancelled()
    }
}
