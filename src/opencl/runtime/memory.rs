//! Allocates device memory, and pinned host memory that the device reaches at full speed.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};

use ocl::core::{self, Context, MapFlags, Mem, MemFlags, MemMap};

use super::queue::{NO_EVENT, NO_WAIT, Queue};
use crate::api::Result;
use crate::codec::SLACK;
use crate::opencl::DeviceContext;

const MAX_DOUBLED: usize = 128 << 20;
/// A capacity exceeds its round size by `1 / HEADROOM_DIVISOR`, so that a little padding on a round batch does not
/// double the buffer.
const HEADROOM_DIVISOR: usize = 256;

fn allocate(context: &Context, flags: MemFlags, size: usize) -> Result<Mem> {
    // SAFETY: no host pointer is given.
    unsafe { core::create_buffer::<_, u8>(context, flags, size, None) }.or_failed("allocate memory")
}

/// Device memory that grows on demand, and always has `SLACK` spare bytes.
pub(crate) struct DeviceBuffer {
    context: Context,
    memory: Mem,
    capacity: usize,
    /// The size of the largest buffer that the device can allocate.
    largest: usize,
}

impl DeviceBuffer {
    pub fn new(context: &Context, largest: u64) -> Result<Self> {
        let (memory, largest) =
            (allocate(context, MemFlags::READ_WRITE, SLACK)?, largest.try_into().unwrap_or(usize::MAX));
        Ok(Self { context: context.clone(), memory, capacity: 0, largest })
    }

    /// Returns the capacity to allocate for `size` bytes. Batches vary, and replacing a buffer stalls every lane, so
    /// sizes up to `MAX_DOUBLED` are rounded up to a power of two.
    pub fn capacity_for(size: usize) -> usize {
        let size = size - size / (HEADROOM_DIVISOR + 1);
        let power = size.next_power_of_two();
        let rounded = if power <= MAX_DOUBLED { power } else { size.next_multiple_of(power / 8) };
        rounded + rounded / HEADROOM_DIVISOR
    }

    /// Makes the buffer hold at least `size` bytes. A buffer that grows loses its content.
    pub fn reserve(&mut self, size: usize) -> Result<()> {
        if size > self.capacity {
            let capacity = Self::capacity_for(size).min(self.largest.saturating_sub(SLACK)).max(size);
            // The old memory is freed first, so that the old and the new are never allocated together.
            (self.memory, self.capacity) = (allocate(&self.context, MemFlags::READ_WRITE, SLACK)?, 0);
            self.memory = allocate(&self.context, MemFlags::READ_WRITE, capacity + SLACK)?;
            self.capacity = capacity;
        }
        Ok(())
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn memory(&self) -> &Mem {
        &self.memory
    }
}

/// Page-locked host memory. It stays mapped, and serves only as the host end of transfers.
pub(crate) struct PinnedBuffer {
    queue: Queue,
    memory: Mem,
    mapping: MemMap<u8>,
    size: usize,
}

impl PinnedBuffer {
    pub fn new(context: &Context, queue: &Queue, size: usize) -> Result<Self> {
        let memory = allocate(context, MemFlags::READ_WRITE | MemFlags::ALLOC_HOST_PTR, size)?;
        let access = MapFlags::READ | MapFlags::WRITE;
        // SAFETY: the call blocks, and the mapping is used only until `drop` ends it.
        let mapped = unsafe {
            core::enqueue_map_buffer::<u8, _, _, _>(&queue.handle, &memory, true, access, 0, size, NO_WAIT, NO_EVENT)
        };
        let mut mapping = mapped.or_failed("pin host memory")?;
        // SAFETY: the mapping has `size` bytes, which must be initialised before a slice names them.
        unsafe { mapping.as_mut_ptr().write_bytes(0, size) };
        Ok(Self { queue: queue.clone(), memory, mapping, size })
    }
}

impl Deref for PinnedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the mapping has `size` initialised bytes, and the borrow of `self` guards them.
        unsafe { self.mapping.as_slice(self.size) }
    }
}

impl DerefMut for PinnedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { self.mapping.as_slice_mut(self.size) }
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        // Unmapping fails only on a failed device, whose memory is freed with its context.
        let _ = core::enqueue_unmap_mem_object(&self.queue.handle, &self.memory, &self.mapping, NO_WAIT, NO_EVENT);
        let _ = self.queue.finish();
    }
}
