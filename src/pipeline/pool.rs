//! The block buffers, whose number bounds a job's memory and all its queues.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::Engines;
use crate::api::{Control, Error, Result};
use crate::codec::SLACK;
use crate::engine::slot::Slot;
use crate::sys::memory::buffer::Buffer;
use crate::sys::threads::locked;

pub(super) struct Pool {
    pub buffer_size: usize,
    shelf: Arc<Shelf>,
    closed: AtomicBool,
    control: Control,
}

struct Shelf {
    stock: Mutex<Stock>,
    changed: Condvar,
}

/// A collected block that is still in use. Dropping it frees its buffer.
pub(super) struct Lent {
    slot: Slot,
    shelf: Arc<Shelf>,
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        self.slot.bytes()
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        locked(&self.shelf.stock).free.push(mem::take(&mut self.slot.buffer));
        self.shelf.changed.notify_one();
    }
}

/// Buffers are made on first need, and the one used last is used next, while it is still in cache.
#[derive(Default)]
struct Stock {
    free: Vec<Buffer>,
    made: usize,
    limit: usize,
    /// How many jobs the collector is done with.
    collected: u64,
}

impl Pool {
    pub fn new(engines: &Engines) -> Self {
        Self {
            buffer_size: engines.workload.block_size() + SLACK,
            shelf: Arc::new(Shelf {
                stock: Mutex::new(Stock { limit: engines.buffers_for_threads(), ..Stock::default() }),
                changed: Condvar::new(),
            }),
            closed: false.into(),
            control: engines.control.clone(),
        }
    }

    fn stock(&self) -> MutexGuard<'_, Stock> {
        locked(&self.shelf.stock)
    }

    pub fn widen(&self, buffers: usize) {
        self.stock().limit += buffers;
        self.shelf.changed.notify_one();
    }

    pub fn take(&self) -> Result<Buffer> {
        let is_empty = |stock: &mut Stock| stock.free.is_empty() && stock.made == stock.limit && !self.is_closed();
        let mut stock = self.shelf.changed.wait_while(self.stock(), is_empty).unwrap_or_else(PoisonError::into_inner);
        if self.is_closed() {
            return Err(Error::Cancelled);
        }
        Ok(stock.free.pop().unwrap_or_else(|| {
            stock.made += 1;
            drop(stock);
            Buffer::new(self.buffer_size)
        }))
    }

    /// Takes back the buffer of the next job in order.
    pub fn collect(&self, buffer: Buffer) {
        let mut stock = self.stock();
        stock.collected += 1;
        if !buffer.is_empty() {
            stock.free.push(buffer);
        }
        self.shelf.changed.notify_one();
    }

    /// A borrower may wait for later blocks, so half of the buffers are never lent.
    pub fn may_lend(&self) -> bool {
        Arc::strong_count(&self.shelf) <= self.stock().limit / 2
    }

    pub fn lend(&self, slot: Slot) -> Lent {
        Lent { slot, shelf: Arc::clone(&self.shelf) }
    }

    pub fn wait_until_collected(&self, jobs: u64) -> Result<()> {
        let is_early = |stock: &mut Stock| stock.collected < jobs && !self.is_closed();
        drop(self.shelf.changed.wait_while(self.stock(), is_early));
        if self.is_closed() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Ends the job: the producer gets no more buffers, and workers drop what is queued.
    pub fn close(&self) {
        let _stock = self.stock();
        self.closed.store(true, Ordering::Relaxed);
        self.shelf.changed.notify_all();
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed) || self.control.is_cancelled()
    }
}
