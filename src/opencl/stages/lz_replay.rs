//! Drives the lz stage's decoding kernel.
#![allow(unsafe_code)]

use super::lz_streams::BlockStreams;
use crate::api::Result;
use crate::opencl::place::Place;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::program::KernelProgram;
use crate::opencl::runtime::queue::{Kernel, Queue};
use crate::opencl::{Device, get_or_try};

pub(super) struct LzReplayer<'a> {
    device: &'a Device,
    narrow: Option<Kernel>,
    wide: Option<Kernel>,
    blocks: DeviceBuffer,
}

impl<'a> LzReplayer<'a> {
    pub fn new(device: &'a Device) -> Result<Self> {
        Ok(Self { device, narrow: None, wide: None, blocks: device.new_buffer()? })
    }

    /// Rebuilds the blocks from their streams. `faults` has a word for each block. A block whose word is already
    /// nonzero is skipped, and a block with invalid sequences has its word set.
    pub fn replay(
        &mut self,
        queue: &Queue,
        blocks: &[(Place, BlockStreams)],
        [streams, bodies, originals]: [&DeviceBuffer; 3],
        faults: &DeviceBuffer,
    ) -> Result<()> {
        let mut words = Vec::new();
        for &(place, block_streams) in blocks {
            assert!(
                place.end() <= originals.capacity()
                    && place.body + block_streams.sizes.offset_bits().end <= bodies.capacity()
            );
            assert!(block_streams.start + block_streams.sizes.scratch_size(place.original_size) <= streams.capacity());
            words.extend([place.start as u32, place.original_size as u32]);
            words.extend(block_streams.places(place));
            words.extend(block_streams.sizes.to_words());
        }
        assert!(blocks.len() * 4 <= faults.capacity());
        queue.replace(&mut self.blocks, &words)?;
        let source = KernelProgram::to_replay(blocks.len(), self.device.info());
        let kernel = if matches!(source, KernelProgram::LzReplayWide) { &mut self.wide } else { &mut self.narrow };
        let kernel = get_or_try(kernel, || self.device.new_kernel(source, "lz_replay"))?;
        // SAFETY: the descriptors were asserted to lie in their buffers, and the kernel checks the rest.
        unsafe { queue.launch(kernel, blocks.len(), &[streams, bodies, &self.blocks, originals, faults], &[]) }
    }

    pub fn scratch_size(&self) -> usize {
        self.blocks.capacity()
    }
}
