//! Drives the symbols stage's kernels.
#![allow(unsafe_code)]

use std::sync::Arc;

use crate::api::Result;
use crate::codec::Coding;
use crate::codec::symbols::{PIECE_SIZE, SAMPLE_WINDOW, SAMPLE_WINDOWS, SPLIT_SIZE, SPLITS_PER_START, SymbolsLayout};
use crate::opencl::place::Place;
use crate::opencl::runtime::kernel::Kernel;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::program::KernelProgram;
use crate::opencl::runtime::queue::Queue;
use crate::opencl::{Device, EncodedBody};

/// The most candidates in a training round: a pair for each byte of the sample, every single byte, and every symbol.
pub(crate) const MAX_CANDIDATES: usize = SAMPLE_WINDOWS * SAMPLE_WINDOW + 512;
const GROUPS_PER_COMPUTE_UNIT: usize = 4;

/// Returns the size of the kernel's struct `Grouping`: two slots for each key, a node for each key and each work-item,
/// and two counters.
fn grouping_size(group_size: usize) -> usize {
    8 * MAX_CANDIDATES + 16 * (MAX_CANDIDATES + group_size) + 8
}

pub(crate) fn max_scratch(blocks: usize) -> usize {
    const MAX_GROUP: usize = 256;
    DeviceBuffer::capacity_for(blocks * grouping_size(MAX_GROUP))
}

pub(crate) struct SymbolsEncoder {
    max_groups: usize,
    kernel: Kernel,
    descriptors: DeviceBuffer,
    groupings: DeviceBuffer,
    sizes: DeviceBuffer,
}

impl SymbolsEncoder {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let buffer = || device.new_buffer();
        Ok(Self {
            max_groups: GROUPS_PER_COMPUTE_UNIT * device.info().compute_units.max(1) as usize,
            kernel: Kernel::new(device, KernelProgram::SymbolsEncode, "symbols_encode"),
            descriptors: buffer()?,
            groupings: buffer()?,
            sizes: buffer()?,
        })
    }

    pub fn encode(
        &mut self,
        queue: &Queue,
        originals: &DeviceBuffer,
        places: &[Place],
        bodies: &DeviceBuffer,
    ) -> Result<Vec<EncodedBody>> {
        assert!(
            places
                .iter()
                .all(|place| place.end() <= originals.capacity()
                    && place.body + place.max_body_size <= bodies.capacity())
        );
        assert!(places.iter().all(|place| place.body.is_multiple_of(4)));
        let words = places.iter().flat_map(|place| [place.start, place.original_size, place.body, place.max_body_size]);
        queue.replace(&mut self.descriptors, &words.map(|word| word as u32).collect::<Vec<_>>())?;
        let groups = places.len().min(self.max_groups);
        let grouping_size = grouping_size(self.kernel.group_size()?);
        // After training, the kernel reuses this memory for each work-item's encoded piece.
        assert!(2 * PIECE_SIZE * self.kernel.group_size()? <= grouping_size);
        self.groupings.reserve(groups * grouping_size)?;
        self.sizes.reserve(4 * places.len())?;
        // SAFETY: the places were asserted to lie in their buffers, and the rest was just reserved.
        unsafe {
            queue.launch(
                &self.kernel,
                groups,
                &[originals, &self.descriptors, &self.groupings, bodies, &self.sizes],
                &[places.len()],
            )
        }?;
        let sizes = queue.read_words(&self.sizes, places.len())?.into_iter().map(|size| size as usize);
        Ok(sizes
            .zip(places)
            .map(|(size, place)| (size <= place.max_body_size).then_some((Coding::SYMBOLS, size)))
            .collect())
    }
}

pub(crate) struct SymbolsDecoder {
    kernel: Kernel,
    runs: DeviceBuffer,
    faults: DeviceBuffer,
}

impl SymbolsDecoder {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let kernel = Kernel::new(device, KernelProgram::SymbolsDecode, "symbols_decode");
        Ok(Self { kernel, runs: device.new_buffer()?, faults: device.new_buffer()? })
    }

    /// Decodes the blocks into `originals`, and returns whether each was valid.
    pub fn decode(
        &mut self,
        queue: &Queue,
        bodies: &DeviceBuffer,
        blocks: &[(Place, &SymbolsLayout)],
        originals: &DeviceBuffer,
    ) -> Result<Vec<bool>> {
        let mut runs = Vec::new();
        for (block, (place, layout)) in blocks.iter().enumerate() {
            assert!(place.end() <= originals.capacity() && place.body + place.max_body_size <= bodies.capacity());
            for (first_split, start) in (0..).step_by(SPLITS_PER_START).zip(&layout.starts) {
                let done = first_split * SPLIT_SIZE;
                let size = (place.original_size - done).min(SPLITS_PER_START * SPLIT_SIZE);
                runs.push(
                    [place.body, place.body + start, place.start + done, size, first_split, block]
                        .map(|word| word as u32),
                );
            }
        }
        queue.replace(&mut self.runs, runs.as_flattened())?;
        queue.replace(&mut self.faults, &vec![0; blocks.len()])?;
        // SAFETY: the places were asserted to lie in their buffers, and a parsed body lies in its place.
        unsafe { queue.launch(&self.kernel, runs.len(), &[bodies, &self.runs, originals, &self.faults], &[]) }?;
        Ok(queue.read_words(&self.faults, blocks.len())?.into_iter().map(|fault| fault == 0).collect())
    }

    pub fn scratch_size(&self) -> usize {
        self.runs.capacity() + self.faults.capacity()
    }
}
