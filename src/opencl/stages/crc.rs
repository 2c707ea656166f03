//! Drives the CRC-32 kernel.
#![allow(unsafe_code)]

use std::sync::Arc;

use crate::api::Result;
use crate::opencl::place::Place;
use crate::opencl::runtime::device::Device;
use crate::opencl::runtime::kernel::Kernel;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::program::KernelProgram;
use crate::opencl::runtime::queue::Queue;

/// One work-group takes this many bytes of a block, which is enough to outweigh building its table.
pub(crate) const CHUNK_SIZE: usize = 256 << 10;

pub(crate) struct CrcKernel {
    kernel: Kernel,
    blocks: DeviceBuffer,
    crcs: DeviceBuffer,
}

impl CrcKernel {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let kernel = Kernel::new(device, KernelProgram::Crc, "crc32");
        Ok(Self { kernel, blocks: device.new_buffer()?, crcs: device.new_buffer()? })
    }

    /// Returns the CRC of the original at each of the places.
    pub fn run(&mut self, queue: &Queue, originals: &DeviceBuffer, places: &[Place]) -> Result<Vec<u32>> {
        assert!(places.iter().all(|place| place.end() <= originals.capacity()));
        let words = places.iter().flat_map(|place| [place.start as u32, place.original_size as u32]);
        queue.replace(&mut self.blocks, &Vec::from_iter(words))?;
        queue.replace(&mut self.crcs, &vec![u32::MAX; places.len()])?;
        let chunks = places.iter().map(|place| place.original_size.div_ceil(CHUNK_SIZE)).max().unwrap_or(0);
        // SAFETY: the places were asserted to lie in `originals`, and the rest was just reserved.
        unsafe {
            queue.launch(&self.kernel, places.len() * chunks, &[originals, &self.blocks, &self.crcs], &[chunks])
        }?;
        queue.read_words(&self.crcs, places.len())
    }
}
