//! How much device memory a batch takes.

use super::memory::DeviceBuffer;
use super::{lz_encode, symbols};

/// What a job may take of a device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub bytes: u64,
    pub largest_batch: usize,
}

impl Room {
    /// The most that a lane takes for such a batch.
    pub fn needed(blocks: usize, block_size: usize) -> u64 {
        // Originals, bodies, transformed bytes and streams; and all that is small.
        let of_blocks = 4 * DeviceBuffer::capacity_for(blocks * block_size) + blocks * (block_size / 8 + (64 << 10));
        (of_blocks + lz_encode::most_scratch(blocks, block_size).max(symbols::most_scratch(blocks))) as u64
    }

    /// How many lanes fit, each with such a batch.
    pub fn batches(self, blocks: usize, block_size: usize) -> usize {
        if blocks * block_size > self.largest_batch {
            0
        } else {
            (self.bytes / Self::needed(blocks, block_size)) as usize
        }
    }
}
