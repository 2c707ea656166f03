//! Drives the symbols stage's kernels.
#![allow(unsafe_code)]

use super::Device;
use super::lane::Place;
use super::memory::DeviceBuffer;
use super::program::Source;
use super::queue::{Kernel, Queue};
use crate::Result;
use crate::codec::Coding;
use crate::codec::symbols::{PIECE_SIZE, SAMPLE_WINDOW, SAMPLE_WINDOWS, SPLIT_SIZE, SPLITS_PER_START, SymbolsLayout};

/// A pair for each byte of the sample, and every single byte and symbol.
pub(super) const MOST_CANDIDATES: usize = SAMPLE_WINDOWS * SAMPLE_WINDOW + 512;
const GROUPS_PER_COMPUTE_UNIT: usize = 4;

/// The kernel's `Grouping`: two slots for each key, a node for each key and each work-item, and two counters.
fn grouping_size(group_size: usize) -> usize {
    8 * MOST_CANDIDATES + 16 * (MOST_CANDIDATES + group_size) + 8
}

pub(super) fn most_scratch(blocks: usize) -> usize {
    const LARGEST_GROUP: usize = 256;
    DeviceBuffer::capacity_for(blocks * grouping_size(LARGEST_GROUP))
}

pub(super) struct SymbolsKernels {
    most_groups: usize,
    encode: Kernel,
    decode: Kernel,
    descriptors: DeviceBuffer,
    groupings: DeviceBuffer,
    results: DeviceBuffer,
}

impl SymbolsKernels {
    pub fn new(device: &Device) -> Result<Self> {
        let buffer = || DeviceBuffer::new(&device.context);
        Ok(Self {
            most_groups: GROUPS_PER_COMPUTE_UNIT * device.info().compute_units.max(1) as usize,
            encode: device.new_kernel(Source::SymbolsEncode, "symbols_encode")?,
            decode: device.new_kernel(Source::SymbolsDecode, "symbols_decode")?,
            descriptors: buffer()?,
            groupings: buffer()?,
            results: buffer()?,
        })
    }

    pub fn encode(
        &mut self,
        queue: &Queue,
        originals: &DeviceBuffer,
        places: &[Place],
        bodies: &DeviceBuffer,
    ) -> Result<Vec<Option<(Coding, usize)>>> {
        assert!(
            places
                .iter()
                .all(|place| place.end() <= originals.capacity() && place.body + place.room <= bodies.capacity())
        );
        assert!(places.iter().all(|place| place.body.is_multiple_of(4)));
        let words = places.iter().flat_map(|place| [place.start, place.original_size, place.body, place.room]);
        queue.replace(&mut self.descriptors, &words.map(|word| word as u32).collect::<Vec<_>>())?;
        let groups = places.len().min(self.most_groups);
        let grouping_size = grouping_size(self.encode.group_size);
        assert!(2 * PIECE_SIZE * self.encode.group_size <= grouping_size);
        self.groupings.reserve(groups * grouping_size)?;
        self.results.reserve(4 * places.len())?;
        // SAFETY: the places were asserted to lie in their buffers, and the rest was just reserved.
        unsafe {
            queue.launch(
                &self.encode,
                groups,
                &[originals, &self.descriptors, &self.groupings, bodies, &self.results],
                &[places.len()],
            )
        }?;
        let sizes = queue.read_words(&self.results, places.len())?.into_iter().map(|size| size as usize);
        Ok(sizes.zip(places).map(|(size, place)| (size <= place.room).then_some((Coding::SYMBOLS, size))).collect())
    }

    /// Says of each block whether it decoded.
    pub fn decode(
        &mut self,
        queue: &Queue,
        bodies: &DeviceBuffer,
        blocks: &[(Place, &SymbolsLayout)],
        originals: &DeviceBuffer,
    ) -> Result<Vec<bool>> {
        let mut runs = Vec::new();
        for (block, (place, layout)) in blocks.iter().enumerate() {
            assert!(place.end() <= originals.capacity() && place.body + place.room <= bodies.capacity());
            for (first_split, start) in (0..).step_by(SPLITS_PER_START).zip(&layout.starts) {
                let done = first_split * SPLIT_SIZE;
                let size = (place.original_size - done).min(SPLITS_PER_START * SPLIT_SIZE);
                runs.push(
                    [place.body, place.body + start, place.start + done, size, first_split, block]
                        .map(|word| word as u32),
                );
            }
        }
        queue.replace(&mut self.descriptors, runs.as_flattened())?;
        queue.replace(&mut self.results, &vec![0; blocks.len()])?;
        // SAFETY: the places were asserted to lie in their buffers, and a parsed body lies in its place.
        unsafe { queue.launch(&self.decode, runs.len(), &[bodies, &self.descriptors, originals, &self.results], &[]) }?;
        Ok(queue.read_words(&self.results, blocks.len())?.into_iter().map(|fault| fault == 0).collect())
    }

    pub fn scratch_size(&self) -> usize {
        self.descriptors.capacity() + self.groupings.capacity() + self.results.capacity()
    }
}
