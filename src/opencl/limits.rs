//! Estimates how much device memory a batch takes.

use super::place::Place;
use super::runtime::memory::DeviceBuffer;
use super::stages::{lz_encode, symbols};

/// The device memory that a job may use, and the most block data that one batch may hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeviceLimits {
    pub bytes: u64,
    pub max_batch: usize,
}

impl DeviceLimits {
    /// Returns the most memory that a lane takes for a batch of `blocks` blocks of `block_size` bytes.
    pub fn needed(blocks: usize, block_size: usize) -> u64 {
        let block_size = Place::max_size(block_size);
        // The four large buffers hold originals, bodies, inner bytes and lz streams. The second term covers the small
        // ones.
        let of_blocks = 4 * DeviceBuffer::capacity_for(blocks * block_size) + blocks * (block_size / 8 + (64 << 10));
        (of_blocks + lz_encode::max_scratch(blocks, block_size).max(symbols::max_scratch(blocks))) as u64
    }

    /// Returns how many lanes fit, each with a batch of `blocks` blocks of `block_size` bytes.
    pub fn batches(self, blocks: usize, block_size: usize) -> usize {
        if blocks * block_size > self.max_batch { 0 } else { (self.bytes / Self::needed(blocks, block_size)) as usize }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::transform::{Array, Mapping, Transform};

    #[test]
    fn padded_planes_are_reckoned_with_and_double_no_buffer() {
        for (blocks, block_size) in [(1, 2 << 20), (32, 2 << 20), (16, 8 << 20), (32, 64 << 10)] {
            let planes = Transform::Planes(Array::new(8, 7, block_size).unwrap(), Mapping::Plain);
            assert!(planes.inner_size() > block_size && planes.inner_size() <= Place::max_size(block_size));
            for factor in [1, 4] {
                let [round, padded] = [block_size, Place::max_size(block_size)].map(|size| factor * blocks * size);
                assert!((padded..round + round / 100).contains(&DeviceBuffer::capacity_for(padded)));
            }
        }
    }
}
