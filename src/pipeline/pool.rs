//! Hands out the block buffers, whose number bounds a job's memory and all its queues.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::JobResources;
use crate::api::{Control, Error, Result};
use crate::codec::SLACK;
use crate::engine::slot::Slot;
use crate::sys::memory::buffer::Buffer;
use crate::sys::threads::locked;

/// One job's buffers. Closing the pool stops the job.
pub(super) struct BufferPool {
    pub buffer_size: usize,
    shared: Arc<SharedPool>,
    closed: AtomicBool,
    control: Control,
}

struct SharedPool {
    state: Mutex<PoolState>,
    changed: Condvar,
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
        locked(&self.shared.state).free.push(mem::take(&mut self.slot.buffer));
        self.shared.changed.notify_one();
    }
}

/// Buffers are made on first need, and the one used last is used next, while it is still in cache.
#[derive(Default)]
struct PoolState {
    free: Vec<Buffer>,
    made: usize,
    limit: usize,
    /// How many tasks the collector is done with.
    collected: u64,
}

impl BufferPool {
    pub fn new(resources: &JobResources) -> Self {
        Self {
            buffer_size: resources.workload.block_size() + SLACK,
            shared: Arc::new(SharedPool {
                state: Mutex::new(PoolState { limit: resources.buffers_for_threads(), ..PoolState::default() }),
                changed: Condvar::new(),
            }),
            closed: false.into(),
            control: resources.control.clone(),
        }
    }

    fn state(&self) -> MutexGuard<'_, PoolState> {
        locked(&self.shared.state)
    }

    pub fn add_buffers(&self, buffers: usize) {
        self.state().limit += buffers;
        self.shared.changed.notify_one();
    }

    pub fn take(&self) -> Result<Buffer> {
        let is_empty = |state: &mut PoolState| state.free.is_empty() && state.made == state.limit && !self.is_closed();
        let mut state = self.shared.changed.wait_while(self.state(), is_empty).unwrap_or_else(PoisonError::into_inner);
        if self.is_closed() {
            return Err(Error::Cancelled);
        }
        Ok(state.free.pop().unwrap_or_else(|| {
            state.made += 1;
            drop(state);
            Buffer::new(self.buffer_size)
        }))
    }

    /// Counts the next task as collected, and takes back its buffer.
    pub fn collect(&self, buffer: Buffer) {
        let mut state = self.state();
        state.collected += 1;
        if !buffer.is_empty() {
            state.free.push(buffer);
        }
        self.shared.changed.notify_one();
    }

    /// Whether the sink may be given another buffer. It may keep one until more blocks come, so it gets at most half.
    pub fn may_share(&self) -> bool {
        Arc::strong_count(&self.shared) <= self.state().limit / 2
    }

    pub fn share(&self, slot: Slot) -> SharedSlot {
        SharedSlot { slot, shared: Arc::clone(&self.shared) }
    }

    pub fn wait_until_collected(&self, tasks: u64) -> Result<()> {
        let is_early = |state: &mut PoolState| state.collected < tasks && !self.is_closed();
        drop(self.shared.changed.wait_while(self.state(), is_early));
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
