//! Sizes the batches that a device is fed with.

use crate::opencl::DeviceLimits;

/// With three lanes, one can upload while one runs kernels and one downloads.
pub(crate) const MAX_LANES: usize = 3;

/// Some kernels give each block one work-group, so a batch is counted in blocks.
const BATCH_BLOCKS: usize = 32;

const MAX_BATCH_BYTES: usize = 128 << 20;

const MAX_COPIERS: usize = 4;

const BYTES_PER_COPIER: usize = 16 << 20;

/// A copier has a spare buffer and a staging buffer, and the bodies that wait for a check take about three blocks more.
pub(crate) const BUFFERS_PER_COPIER: usize = 5;

/// How a device is fed: the number of its lanes, and of the blocks in each batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Batching {
    pub lanes: usize,
    pub blocks: usize,
    /// The threads that share each lane's transfers.
    pub copiers: usize,
}

impl Batching {
    /// Picks the largest batch that leaves memory for several lanes. Failing that, one lane tries single blocks.
    pub fn new(limits: DeviceLimits, block_size: usize, buffers: usize) -> Self {
        let with_blocks = |blocks: usize| {
            let copiers = (blocks * block_size).div_ceil(BYTES_PER_COPIER).min(MAX_COPIERS);
            let fed = buffers.saturating_sub(blocks) / (blocks + BUFFERS_PER_COPIER * copiers);
            Self { lanes: limits.batches(blocks, block_size).min(fed).min(MAX_LANES), blocks, copiers }
        };
        let sizes = (1..=BATCH_BLOCKS.min(MAX_BATCH_BYTES / block_size)).rev();
        sizes.map(with_blocks).find(|batching| batching.lanes > 1).unwrap_or(Self { lanes: 1, blocks: 1, copiers: 1 })
    }

    /// The host buffers that the device needs. Each lane has a batch, and one more batch is being gathered.
    pub fn buffers(self) -> usize {
        (self.lanes + 1) * self.blocks + self.spares()
    }

    /// The buffers that the copiers keep for themselves.
    pub fn spares(self) -> usize {
        BUFFERS_PER_COPIER * self.lanes * self.copiers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_fit_the_device_and_the_host() {
        let batching = |mib: u64, max_batch, block_mib: usize, buffers| {
            let batching = Batching::new(DeviceLimits { bytes: mib << 20, max_batch }, block_mib << 20, buffers);
            assert!(batching.buffers() <= buffers || batching.lanes == 1);
            (batching.lanes, batching.blocks)
        };
        assert_eq!(batching(4096, 1 << 30, 2, usize::MAX), (3, 32));
        assert_eq!(batching(4096, 1 << 30, 8, usize::MAX), (2, 16));
        assert_eq!(batching(600, 1 << 30, 2, usize::MAX), (2, 8));
        assert_eq!(batching(4096, 8 << 20, 2, usize::MAX), (3, 4));
        assert_eq!(batching(4096, 1 << 30, 2, 23), (2, 4));
        assert_eq!([batching(4096, 1 << 30, 2, 0), batching(1, 1, 2, usize::MAX)], [(1, 1); 2]);
    }
}
