//! Allocates device memory.
#![allow(unsafe_code)]

use ocl::core::{self, Context, Mem, MemFlags};

use crate::api::Result;
use crate::codec::SLACK;
use crate::opencl::DeviceContext;

const MAX_DOUBLED: usize = 128 << 20;
/// A capacity exceeds its round size by `1 / HEADROOM_DIVISOR`, so that a little padding on a round batch does not
/// double the buffer.
const HEADROOM_DIVISOR: usize = 256;

fn allocate(context: &Context, size: usize) -> Result<Mem> {
    // SAFETY: no host pointer is given.
    unsafe { core::create_buffer::<_, u8>(context, MemFlags::READ_WRITE, size, None) }.or_failed("allocate memory")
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
        let (memory, largest) = (allocate(context, SLACK)?, largest.try_into().unwrap_or(usize::MAX));
        Ok(Self { context: context.clone(), memory, capacity: 0, largest })
    }

    /// Wraps memory that another interface has allocated, and that must therefore not be made to grow.
    pub(super) fn imported(context: &Context, memory: Mem, size: usize) -> Self {
        Self { context: context.clone(), memory, capacity: size - SLACK, largest: size }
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
            (self.memory, self.capacity) = (allocate(&self.context, SLACK)?, 0);
            self.memory = allocate(&self.context, capacity + SLACK)?;
            self.capacity = capacity;
        }
        Ok(())
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn memory(&self) -> &Mem {
        &self.memory
    }
}
