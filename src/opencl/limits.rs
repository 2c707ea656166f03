//! Estimates how much device memory a batch takes.

use super::place::Place;
use super::runtime::memory::DeviceBuffer;
use super::stages::{lz_encode, symbols};

/// What decides how much device memory each of a job's blocks takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockDemand {
    pub size: usize,
    pub coder: Coder,
}

/// What a device does with a job's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coder {
    Decoder,
    /// A decoder that hands the originals to CUDA.
    CudaDecoder,
    LazyEncoder,
    OptimalEncoder,
}

impl BlockDemand {
    pub fn is_optimal(self) -> bool {
        self.coder == Coder::OptimalEncoder
    }
}

/// The device memory that a job may use, and the most block data that one batch may hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeviceLimits {
    pub bytes: u64,
    pub max_batch: usize,
}

impl DeviceLimits {
    /// Returns the most memory that a lane takes for a batch of so many blocks.
    pub fn needed(blocks: usize, demand: BlockDemand) -> u64 {
        let block_size = Place::max_size(demand.size);
        // The four large buffers hold originals, bodies, inner bytes and lz streams. The second term covers the small
        // ones.
        let of_blocks = 4 * DeviceBuffer::capacity_for(blocks * block_size) + blocks * (block_size / 8 + (64 << 10));
        // A packed body may be all exceptions, each of which has five bytes there and twelve on the device.
        let of_decoder = DeviceBuffer::capacity_for(blocks * block_size / 5 * 12);
        let of_coder = match demand.coder {
            Coder::Decoder => of_decoder,
            Coder::CudaDecoder => of_decoder + DeviceBuffer::capacity_for(blocks * block_size),
            _ => lz_encode::max_scratch(blocks, block_size, demand.is_optimal()).max(symbols::max_scratch(blocks)),
        };
        (of_blocks + of_coder) as u64
    }

    /// Returns how many lanes fit, each with a batch of so many blocks.
    pub fn batches(self, blocks: usize, demand: BlockDemand) -> usize {
        if blocks * demand.size > self.max_batch { 0 } else { (self.bytes / Self::needed(blocks, demand)) as usize }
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
