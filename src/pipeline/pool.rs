//! The block buffers. Their kind decides who codes a block: pinned ones go to the device.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::{Engines, lanes};
use crate::codec::SLACK;
use crate::opencl::{Device, PinnedBuffer};
use crate::sync::locked;
use crate::{Control, Error, Result};

pub(super) enum Buffer {
    Heap(Vec<u8>),
    Pinned(PinnedBuffer),
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Pinned(bytes) => bytes,
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Pinned(bytes) => bytes,
        }
    }
}

pub(super) struct Pool {
    block_size: usize,
    threads: usize,
    stock: Mutex<Stock>,
    changed: Condvar,
    closed: AtomicBool,
    control: Control,
}

/// Buffers are made on first need, and the one used last is used next, while it is still in cache.
#[derive(Default)]
struct Stock {
    heap: Vec<Buffer>,
    heap_to_make: usize,
    pinned: Vec<Buffer>,
    pinned_to_make: usize,
    device: Option<Arc<Device>>,
    has_made_any: bool,
    /// How many jobs the collector is done with.
    collected: u64,
}

impl Pool {
    pub fn new(engines: &Engines, block_size: usize) -> Self {
        let heap_to_make = if engines.cpu_may_code() { 3 * engines.threads + 4 } else { 0 };
        let stock = Mutex::new(Stock { heap_to_make, ..Stock::default() });
        let (threads, control) = (engines.threads, engines.control.clone());
        let pool = Self { block_size, threads, stock, changed: Condvar::new(), closed: false.into(), control };
        if let Some(device) = engines.device.get() {
            pool.add_device(device);
        }
        pool
    }

    pub fn block_size(&self) -> usize {
        self.block_size
    }

    pub fn buffer_size(&self) -> usize {
        self.block_size + SLACK
    }

    fn stock(&self) -> MutexGuard<'_, Stock> {
        locked(&self.stock)
    }

    pub fn add_device(&self, device: &Arc<Device>) {
        let mut stock = self.stock();
        stock.pinned_to_make = lanes::blocks_in_flight(device, self.block_size) + 2 * self.threads;
        stock.device = Some(Arc::clone(device));
        self.changed.notify_all();
    }

    pub fn take(&self) -> Result<Buffer> {
        let mut stock = self.stock();
        while !self.is_closed() {
            if let Some(buffer) = stock.pinned.pop() {
                return Ok(buffer);
            }
            if let Some(device) = stock.device.clone().filter(|_| stock.pinned_to_make > 0) {
                drop(stock);
                let pinned = device.pin(self.buffer_size());
                stock = self.stock();
                match pinned {
                    Ok(buffer) => {
                        (stock.pinned_to_make, stock.has_made_any) = (stock.pinned_to_make - 1, true);
                        return Ok(Buffer::Pinned(buffer));
                    }
                    Err(_) if stock.has_made_any || stock.heap_to_make > 0 => stock.pinned_to_make = 0,
                    Err(error) => return Err(error),
                }
            } else if let Some(buffer) = stock.heap.pop() {
                return Ok(buffer);
            } else if stock.heap_to_make > 0 {
                (stock.heap_to_make, stock.has_made_any) = (stock.heap_to_make - 1, true);
                return Ok(Buffer::Heap(vec![0; self.buffer_size()]));
            } else {
                stock = self.changed.wait(stock).unwrap_or_else(PoisonError::into_inner);
            }
        }
        Err(Error::Cancelled)
    }

    /// Takes back the buffer of the next job in order.
    pub fn collect(&self, buffer: Buffer) {
        let mut stock = self.stock();
        stock.collected += 1;
        match buffer {
            Buffer::Heap(bytes) if bytes.is_empty() => {}
            Buffer::Heap(_) => stock.heap.push(buffer),
            Buffer::Pinned(_) => stock.pinned.push(buffer),
        }
        self.changed.notify_one();
    }

    pub fn wait_until_collected(&self, jobs: u64) -> Result<()> {
        let is_early = |stock: &mut Stock| stock.collected < jobs && !self.is_closed();
        drop(self.changed.wait_while(self.stock(), is_early));
        if self.is_closed() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Ends the job: the producer gets no more buffers, and workers drop what is queued.
    pub fn close(&self) {
        let _stock = self.stock();
        self.closed.store(true, Ordering::Relaxed);
        self.changed.notify_all();
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed) || self.control.is_cancelled()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let stock = std::mem::take(&mut *self.stock());
        for buffer in stock.pinned {
            if let (Buffer::Pinned(buffer), Some(device)) = (buffer, &stock.device) {
                device.keep(buffer);
            }
        }
    }
}
