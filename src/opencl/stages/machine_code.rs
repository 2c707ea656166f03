//! Drives the kernel that converts the addresses in machine code.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::transform::Transformed;
use crate::api::Result;
use crate::codec::transform::{CODE_SPLIT_SIZE, Conversion, STRETCH_SIZE, Transform};
use crate::opencl::Device;
use crate::opencl::runtime::kernel::Kernel;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::program::KernelProgram;
use crate::opencl::runtime::queue::Queue;

pub(super) struct CodeConverter {
    kernel: Kernel,
    stretches: DeviceBuffer,
}

impl CodeConverter {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let kernel = Kernel::new(device, KernelProgram::MachineCode, "convert_code");
        Ok(Self { kernel, stretches: device.new_buffer()? })
    }

    /// Converts those of the blocks that have machine code: their originals to inner bytes, or back.
    pub fn convert(
        &mut self,
        queue: &Queue,
        blocks: &[Transformed],
        [from, to]: [&DeviceBuffer; 2],
        conversion: Conversion,
    ) -> Result<()> {
        let mut stretches = Vec::new();
        for block in blocks {
            let Transform::MachineCode(map) = block.transform else { continue };
            let (source, target) = match conversion {
                Conversion::Absolute => (block.original, block.inner),
                Conversion::Relative => (block.inner, block.original),
            };
            assert!([source, target].iter().all(|place| place.original_size == map.size));
            assert!(source.end() <= from.capacity() && target.end() <= to.capacity());
            stretches.extend((0..).step_by(STRETCH_SIZE).zip(map.kinds()).map(|(start, &kind)| {
                let size = (map.size - start).min(STRETCH_SIZE);
                [source.start + start, target.start + start, start, size, kind.into()].map(|word| word as u32)
            }));
        }
        queue.replace(&mut self.stretches, stretches.as_flattened())?;
        let groups = stretches.len() * (STRETCH_SIZE / CODE_SPLIT_SIZE);
        // SAFETY: the blocks were asserted to lie in their buffers.
        unsafe { queue.launch(&self.kernel, groups, &[from, &self.stretches, to], &[conversion as u32 as usize]) }
    }
}
