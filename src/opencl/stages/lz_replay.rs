//! Drives the lz stage's decoding kernel.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::lz_streams::BlockStreams;
use crate::api::Result;
use crate::opencl::Device;
use crate::opencl::place::Place;
use crate::opencl::runtime::discover::DeviceInfo;
use crate::opencl::runtime::kernel::Kernel;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::program::KernelProgram;
use crate::opencl::runtime::queue::Queue;

pub(super) struct LzReplayer {
    info: &'static DeviceInfo,
    narrow: Kernel,
    wide: Kernel,
    blocks: DeviceBuffer,
}

impl LzReplayer {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let [narrow, wide] = [KernelProgram::LzReplay, KernelProgram::LzReplayWide]
            .map(|program| Kernel::new(device, program, "lz_replay"));
        Ok(Self { info: device.info(), narrow, wide, blocks: device.new_buffer()? })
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
        let kernel = if KernelProgram::replays_wide(blocks.len(), self.info) { &self.wide } else { &self.narrow };
        // SAFETY: the descriptors were asserted to lie in their buffers, and the kernel checks the rest.
        unsafe { queue.launch(kernel, blocks.len(), &[streams, bodies, &self.blocks, originals, faults], &[]) }
    }

    pub fn scratch_size(&self) -> usize {
        self.blocks.capacity()
    }
}
