//! Drives the lz stage's encoding kernels: a search chooses the matches, and `lz_emit` writes them into streams.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::lz_batch::{LzBatch, MATCH_BYTES, SIZES_BYTES};
use super::lz_lazy::LazyKernels;
use super::lz_optimal::{self, OptimalKernels};
use super::lz_streams::BlockStreams;
use crate::api::Result;
use crate::codec::lz::{MAX_SPLIT_SEQUENCES, SPLIT_SIZE, Search, Sizes};
use crate::opencl::Device;
use crate::opencl::place::Place;
use crate::opencl::runtime::kernel::Kernel;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::program::KernelProgram;
use crate::opencl::runtime::queue::Queue;

const NOWHERE: u32 = u32::MAX;

pub(super) struct LzEncoder {
    batch: LzBatch,
    lazy: LazyKernels,
    optimal: OptimalKernels,
    /// The kernels `lz_place` and `lz_emit`: for the lazy search, and for the optimal one.
    writers: [[Kernel; 2]; 2],
    split_starts: DeviceBuffer,
    block_sizes: DeviceBuffer,
    places: DeviceBuffer,
}

impl LzEncoder {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        Ok(Self {
            batch: LzBatch::new(device)?,
            lazy: LazyKernels::new(device)?,
            optimal: OptimalKernels::new(device)?,
            writers: [KernelProgram::LzEmit, KernelProgram::LzEmitDense]
                .map(|program| ["lz_place", "lz_emit"].map(|name| Kernel::new(device, program, name))),
            split_starts: device.new_buffer()?,
            block_sizes: device.new_buffer()?,
            places: device.new_buffer()?,
        })
    }

    /// For each block where lz is worthwhile, writes the streams, and the body up to its Huffman section. `blocks` must
    /// not be empty, and if one has an optimal search, all have that one.
    pub fn encode(
        &mut self,
        queue: &Queue,
        originals: &DeviceBuffer,
        blocks: &[(Place, Search)],
        streams: &mut DeviceBuffer,
        bodies: &DeviceBuffer,
    ) -> Result<Vec<Option<BlockStreams>>> {
        self.choose_matches(queue, originals, blocks)?;
        let count = blocks.len();
        assert!(blocks.iter().all(|(place, _)| place.body + place.max_body_size <= bodies.capacity()));
        let sizes = queue.read_words(&self.block_sizes, 4 * count)?;
        let sizes = sizes.as_chunks().0.iter().map(|&words| Sizes::from_words(words));
        let worthwhile = blocks
            .iter()
            .zip(sizes)
            .map(|(&(place, _), sizes)| (place, sizes.is_worthwhile(place.original_size).then_some(sizes)));
        let arranged = BlockStreams::arrange(worthwhile, streams)?;

        let places = arranged
            .iter()
            .zip(blocks)
            .flat_map(|(streams, block)| streams.map_or([NOWHERE; 6], |streams| streams.places(block.0)));
        queue.replace(&mut self.places, &places.collect::<Vec<_>>())?;
        let (
            LzBatch { blocks: descriptors, matches, split_sizes, splits, .. },
            Self { split_starts, block_sizes, places, .. },
        ) = (&self.batch, &*self);
        let buffers =
            [originals, descriptors, matches, split_sizes, split_starts, block_sizes, places, streams, bodies];
        let [_, emit] = &self.writers[usize::from(blocks[0].1.is_optimal())];
        // SAFETY: `streams` was reserved for the sizes just measured, and where lz is worthwhile, the body's head fits
        // in `max_body_size`.
        unsafe { queue.launch(emit, *splits, &buffers, &[count]) }?;
        Ok(arranged)
    }

    /// Finds and chooses the matches, and measures the streams that they need.
    fn choose_matches(&mut self, queue: &Queue, originals: &DeviceBuffer, blocks: &[(Place, Search)]) -> Result<()> {
        let batch = &mut self.batch;
        batch.begin(blocks.iter().map(|block| block.0), originals)?;
        if let Search::Optimal(parameters) = blocks[0].1 {
            assert!(blocks.iter().all(|block| block.1 == blocks[0].1));
            self.optimal.choose_matches(queue, originals, batch, parameters)?;
        } else {
            let levels = Vec::from_iter(blocks.iter().filter_map(|block| block.1.lazy()));
            self.lazy.choose_matches(queue, originals, batch, &levels)?;
        }
        self.split_starts.reserve(batch.splits * SIZES_BYTES)?;
        self.block_sizes.reserve(blocks.len() * SIZES_BYTES)?;
        let buffers = [&batch.blocks, &batch.split_sizes, &self.split_starts, &self.block_sizes];
        let [place, _] = &self.writers[usize::from(blocks[0].1.is_optimal())];
        // SAFETY: each buffer has a record for each block or for each split.
        unsafe { queue.launch(place, blocks.len(), &buffers, &[]) }
    }
}

/// Returns the most memory that an encoder's large buffers take for `blocks` blocks of `block_size` bytes.
pub(crate) fn max_scratch(blocks: usize, block_size: usize, is_optimal: bool) -> usize {
    let links = 4 * blocks * block_size;
    let splits = blocks * block_size.div_ceil(SPLIT_SIZE);
    let matches = splits * MAX_SPLIT_SEQUENCES * MATCH_BYTES;
    // The lazy search's sorted list is as large as the links.
    let of_search = if is_optimal { &lz_optimal::buffer_sizes(blocks, splits)[..] } else { &[links] };
    [links, matches].iter().chain(of_search).map(|&size| DeviceBuffer::capacity_for(size)).sum()
}
