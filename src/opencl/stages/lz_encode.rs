//! Drives the lz stage's encoding kernels.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::lz_streams::BlockStreams;
use crate::api::Result;
use crate::codec::lz::{MAX_SPLIT_SEQUENCES, Parameters, SPLIT_SIZE, Sizes};
use crate::opencl::Device;
use crate::opencl::place::Place;
use crate::opencl::runtime::kernel::Kernel;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::program::KernelProgram;
use crate::opencl::runtime::queue::Queue;

/// The sizes in bytes of the kernels' structs `Match` and `Sizes`.
const MATCH_BYTES: usize = 8;
const SIZES_BYTES: usize = 16;
/// The parsing kernels give each split to a team of at most this many work-items.
const MAX_TEAM: usize = 32;
const NOWHERE: u32 = u32::MAX;
/// From this depth on, sorting the candidates costs less than following links to them.
pub(crate) const SHALLOWEST_SORTED: usize = 8;
/// Positions are partitioned into buckets by this many bits of their hash slots.
pub(crate) const BUCKET_BITS: usize = 6;
/// The number of positions that one work-item partitions. It is half the number of buckets, because the work-item's
/// records reuse the local memory of its bucket counters, which are packed two to a word.
pub(crate) const DEALT_RUN: usize = 1 << BUCKET_BITS >> 1;

pub(super) struct LzEncoder {
    deal: Kernel,
    link: Kernel,
    collect: Kernel,
    parse_shallow: Kernel,
    parse_deep: Kernel,
    place: Kernel,
    emit: Kernel,
    blocks: DeviceBuffer,
    links: DeviceBuffer,
    sorted: DeviceBuffer,
    sorted_counts: DeviceBuffer,
    /// The chosen matches. Until the parsers run, this buffer holds the bounds of each tile's buckets instead.
    matches: DeviceBuffer,
    split_sizes: DeviceBuffer,
    split_starts: DeviceBuffer,
    block_sizes: DeviceBuffer,
    places: DeviceBuffer,
}

impl LzEncoder {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let buffer = || device.new_buffer();
        Ok(Self {
            deal: Kernel::new(device, KernelProgram::LzDeal, "lz_deal"),
            link: Kernel::new(device, KernelProgram::LzFind, "lz_link"),
            collect: Kernel::new(device, KernelProgram::LzDeal, "lz_collect"),
            parse_shallow: Kernel::new(device, KernelProgram::LzParse, "lz_parse_shallow"),
            parse_deep: Kernel::new(device, KernelProgram::LzParse, "lz_parse_deep"),
            place: Kernel::new(device, KernelProgram::LzEmit, "lz_place"),
            emit: Kernel::new(device, KernelProgram::LzEmit, "lz_emit"),
            blocks: buffer()?,
            links: buffer()?,
            sorted: buffer()?,
            sorted_counts: buffer()?,
            matches: buffer()?,
            split_sizes: buffer()?,
            split_starts: buffer()?,
            block_sizes: buffer()?,
            places: buffer()?,
        })
    }

    /// For each block where lz is worthwhile, writes the streams, and the body up to its Huffman section. `blocks` must
    /// not be empty.
    pub fn encode(
        &mut self,
        queue: &Queue,
        originals: &DeviceBuffer,
        blocks: &[(Place, Parameters)],
        streams: &mut DeviceBuffer,
        bodies: &DeviceBuffer,
    ) -> Result<Vec<Option<BlockStreams>>> {
        let splits = self.choose_matches(queue, originals, blocks)?;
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
        let Self { blocks: descriptors, matches, split_sizes, split_starts, block_sizes, places, .. } = &*self;
        let buffers =
            [originals, descriptors, matches, split_sizes, split_starts, block_sizes, places, streams, bodies];
        // SAFETY: `streams` was reserved for the sizes just measured, and where lz is worthwhile, the body's head fits
        // in `max_body_size`.
        unsafe { queue.launch(&self.emit, splits, &buffers, &[count]) }?;
        Ok(arranged)
    }

    /// Finds and chooses the matches, and measures the streams that they need. Returns the number of splits.
    fn choose_matches(
        &mut self,
        queue: &Queue,
        originals: &DeviceBuffer,
        blocks: &[(Place, Parameters)],
    ) -> Result<usize> {
        let (mut words, mut splits, mut end) = (Vec::new(), 0, 0);
        for &(place, parameters) in blocks {
            let slot_bits = parameters.slot_bits(place.original_size) as usize;
            words.extend([place.start, place.original_size, splits].map(|word| word as u32));
            words.extend(
                [slot_bits, parameters.depth, parameters.compared_bytes, parameters.lazy_steps].map(|word| word as u32),
            );
            splits += place.original_size.div_ceil(SPLIT_SIZE);
            end = end.max(place.end());
        }
        assert!(end <= originals.capacity());
        let count = blocks.len();
        let deep_count = blocks.iter().filter(|(_, parameters)| parameters.depth >= SHALLOWEST_SORTED).count();
        let tile_size = DEALT_RUN * self.deal.group_size()?;
        let tiles = splits * (SPLIT_SIZE / tile_size);
        let parsers = splits.div_ceil(self.parse_shallow.group_size()?.div_ceil(MAX_TEAM));
        queue.replace(&mut self.blocks, &words)?;
        self.links.reserve(end * 4)?;
        if deep_count > 0 {
            self.sorted.reserve(end * 4)?;
            queue.replace(&mut self.sorted_counts, &vec![0; count])?;
        }
        self.matches.reserve(splits * MAX_SPLIT_SEQUENCES * MATCH_BYTES)?;
        assert!(tiles * ((1 << BUCKET_BITS) + 1) * 2 <= self.matches.capacity());
        self.split_sizes.reserve(splits * SIZES_BYTES)?;
        self.split_starts.reserve(splits * SIZES_BYTES)?;
        self.block_sizes.reserve(count * SIZES_BYTES)?;

        let Self { blocks, links, sorted, matches, split_sizes, .. } = &*self;
        // SAFETY: the blocks were asserted to lie in `originals`, and the rest was just reserved.
        unsafe {
            queue.launch(&self.deal, tiles, &[originals, blocks, links, matches], &[count])?;
            queue.launch(
                &self.link,
                count << BUCKET_BITS,
                &[blocks, matches, links, &self.sorted_counts],
                &[tile_size],
            )?;
            queue.launch(&self.collect, tiles, &[originals, blocks, links, sorted], &[count])?;
            if deep_count < count {
                queue.launch(
                    &self.parse_shallow,
                    parsers,
                    &[originals, blocks, links, matches, split_sizes],
                    &[count],
                )?;
            }
            if deep_count > 0 {
                queue.launch(
                    &self.parse_deep,
                    parsers,
                    &[originals, blocks, links, sorted, matches, split_sizes],
                    &[count],
                )?;
            }
            queue.launch(&self.place, count, &[blocks, split_sizes, &self.split_starts, &self.block_sizes], &[])?;
        }
        Ok(splits)
    }
}

/// Returns the most memory that an encoder's large buffers take for `blocks` blocks of `block_size` bytes.
pub(crate) fn max_scratch(blocks: usize, block_size: usize) -> usize {
    let links = 4 * blocks * block_size;
    let matches = blocks * block_size.div_ceil(SPLIT_SIZE) * MAX_SPLIT_SEQUENCES * MATCH_BYTES;
    [links, links, matches].map(DeviceBuffer::capacity_for).iter().sum()
}
