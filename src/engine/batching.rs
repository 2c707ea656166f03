//! Sizes the batches that a device is fed with.

use crate::opencl::{BlockDemand, DeviceLimits};

/// With three lanes, one can upload while one runs kernels and one downloads.
pub(super) const MAX_LANES: usize = 3;

/// Some kernels give each block one work-group, so a batch is counted in blocks.
const BATCH_BLOCKS: usize = 32;

const MAX_BATCH_BYTES: usize = 128 << 20;

/// How a device is fed: the number of its lanes, and of the blocks in each batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Batching {
    pub lanes: usize,
    pub blocks: usize,
}

impl Batching {
    /// Picks the largest batch that leaves memory for several lanes. Failing that, one lane tries single blocks.
    pub fn new(limits: DeviceLimits, demand: BlockDemand, buffers: usize) -> Self {
        let with_blocks = |blocks: usize| {
            let fed = buffers.saturating_sub(blocks) / (blocks + blocks.div_ceil(2));
            Self { lanes: limits.batches(blocks, demand).min(fed).min(MAX_LANES), blocks }
        };
        let sizes = (1..=BATCH_BLOCKS.min(MAX_BATCH_BYTES / demand.size)).rev();
        sizes.map(with_blocks).find(|batching| batching.lanes > 1).unwrap_or(Self { lanes: 1, blocks: 1 })
    }

    /// The host buffers for the device's tasks. Each lane has a batch, and one more batch is being gathered.
    pub fn task_buffers(self) -> usize {
        (self.lanes + 1) * self.blocks
    }

    /// The host buffers that results are downloaded to. They are needed only briefly, so the lanes share them.
    pub fn spare_buffers(self) -> usize {
        self.lanes * self.blocks.div_ceil(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::opencl::Coder;

    #[test]
    fn batches_fit_the_device_and_the_host() {
        let batching = |mib: u64, max_batch, block_mib: usize, buffers| {
            let coder = if block_mib == 16 { Coder::OptimalEncoder } else { Coder::LazyEncoder };
            let demand = BlockDemand { size: block_mib << 20, coder };
            let batching = Batching::new(DeviceLimits { bytes: mib << 20, max_batch }, demand, buffers);
            assert!(batching.task_buffers() + batching.spare_buffers() <= buffers || batching.lanes == 1);
            (batching.lanes, batching.blocks)
        };
        assert_eq!(batching(4096, 1 << 30, 2, usize::MAX), (3, 32));
        assert_eq!(batching(4096, 1 << 30, 8, usize::MAX), (2, 16));
        assert_eq!(batching(4096, 1 << 30, 16, usize::MAX), (2, 4));
        assert_eq!(batching(600, 1 << 30, 2, usize::MAX), (2, 8));
        assert_eq!(batching(4096, 8 << 20, 2, usize::MAX), (3, 4));
        assert_eq!(batching(4096, 1 << 30, 2, 16), (2, 4));
        assert_eq!([batching(4096, 1 << 30, 2, 0), batching(1, 1, 2, usize::MAX)], [(1, 1); 2]);
    }

    #[test]
    fn decoding_gets_full_batches_of_the_largest_blocks() {
        let limits = DeviceLimits { bytes: 4 << 30, max_batch: 1 << 30 };
        let demand = BlockDemand { size: 16 << 20, coder: Coder::Decoder };
        assert_eq!(Batching::new(limits, demand, usize::MAX), Batching { lanes: 3, blocks: 8 });
    }
}
