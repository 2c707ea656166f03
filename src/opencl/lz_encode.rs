//! Drives the lz stage's encoding kernels.
#![allow(unsafe_code)]

use super::Device;
use super::lane::Place;
use super::memory::DeviceBuffer;
use super::program::Source;
use super::queue::{Kernel, Queue};
use crate::Result;
use crate::codec::lz::{MOST_SPLIT_SEQUENCES, Parameters, SPLIT_SIZE, Sizes};

const MATCH_BYTES: usize = 8;
const SIZES_BYTES: usize = 16;
const NOWHERE: u32 = u32::MAX;
/// More hash tables at once would only fall out of the device's cache.
const TABLES_PER_COMPUTE_UNIT: usize = 1;

/// A block's streams, in the lane's stream buffer.
#[derive(Clone, Copy)]
pub(super) struct BlockStreams {
    pub start: usize,
    pub sizes: Sizes,
}

impl BlockStreams {
    /// The kernels' `Places`.
    pub fn places(self, place: Place) -> [u32; 6] {
        let [a, b, c, d, e] = self.sizes.stream_places(place.original_size).map(|stream| self.start + stream.start);
        [a, b, c, d, e, place.start].map(|start| start as u32)
    }

    /// Puts the streams of each block that has any one after another, and makes room for them.
    pub fn arrange(
        blocks: impl Iterator<Item = (Place, Option<Sizes>)>,
        buffer: &mut DeviceBuffer,
    ) -> Result<Vec<Option<Self>>> {
        let mut end = 0;
        let mut next = |place: Place, sizes: Sizes| {
            let start = end;
            end += sizes.scratch_size(place.original_size);
            Self { start, sizes }
        };
        let arranged = blocks.map(|(place, sizes)| Some(next(place, sizes?))).collect();
        buffer.reserve(end).map(|()| arranged)
    }
}

pub(super) struct LzEncoder {
    most_tables: usize,
    find: Kernel,
    parse: Kernel,
    place: Kernel,
    emit: Kernel,
    blocks: DeviceBuffer,
    tables: DeviceBuffer,
    links: DeviceBuffer,
    matches: DeviceBuffer,
    split_sizes: DeviceBuffer,
    split_starts: DeviceBuffer,
    block_sizes: DeviceBuffer,
    places: DeviceBuffer,
}

impl LzEncoder {
    pub fn new(device: &Device) -> Result<Self> {
        let buffer = || DeviceBuffer::new(&device.context);
        Ok(Self {
            most_tables: TABLES_PER_COMPUTE_UNIT * device.info().compute_units.max(1) as usize,
            find: device.new_kernel(Source::LzFind, "lz_find")?,
            parse: device.new_kernel(Source::LzParse, "lz_parse")?,
            place: device.new_kernel(Source::LzEmit, "lz_place")?,
            emit: device.new_kernel(Source::LzEmit, "lz_emit")?,
            blocks: buffer()?,
            tables: buffer()?,
            links: buffer()?,
            matches: buffer()?,
            split_sizes: buffer()?,
            split_starts: buffer()?,
            block_sizes: buffer()?,
            places: buffer()?,
        })
    }

    /// For each block where lz pays, writes the streams, and the body up to its Huffman section. `blocks` is not empty.
    pub fn encode(
        &mut self,
        queue: &Queue,
        originals: &DeviceBuffer,
        blocks: &[(Place, Parameters)],
        streams: &mut DeviceBuffer,
        bodies: &DeviceBuffer,
    ) -> Result<Vec<Option<BlockStreams>>> {
        let (mut words, mut splits, mut table_size, mut end) = (Vec::new(), 0, 0, 0);
        for &(place, level) in blocks {
            let slot_bits = level.slot_bits(place.original_size) as usize;
            let block = [
                place.start,
                place.original_size,
                splits,
                slot_bits,
                level.depth,
                level.compared_bytes,
                level.lazy_steps,
            ];
            words.extend(block.map(|word| word as u32));
            splits += place.original_size.div_ceil(SPLIT_SIZE);
            (table_size, end) = (table_size.max(1 << slot_bits), end.max(place.end()));
        }
        assert!(end <= originals.capacity().min(bodies.capacity()));
        let (count, tables) = (blocks.len(), blocks.len().min(self.most_tables));
        queue.replace(&mut self.blocks, &words)?;
        self.tables.reserve(tables * table_size * 4)?;
        self.links.reserve(end * 4)?;
        self.matches.reserve(splits * MOST_SPLIT_SEQUENCES * MATCH_BYTES)?;
        self.split_sizes.reserve(splits * SIZES_BYTES)?;
        self.split_starts.reserve(splits * SIZES_BYTES)?;
        self.block_sizes.reserve(count * SIZES_BYTES)?;

        let Self { blocks: descriptors, links, matches, split_sizes, split_starts, block_sizes, .. } = &*self;
        // SAFETY: the blocks were asserted to lie in `originals`, and the rest was just reserved.
        unsafe {
            queue.launch(&self.find, tables, &[originals, descriptors, &self.tables, links], &[count, table_size])?;
            queue.launch(&self.parse, splits, &[originals, descriptors, links, matches, split_sizes], &[count])?;
            queue.launch(&self.place, count, &[descriptors, split_sizes, split_starts, block_sizes], &[])?;
        }
        let sizes = queue.read_words(block_sizes, 4 * count)?;
        let sizes = sizes.as_chunks().0.iter().map(|&words| Sizes::from_words(words));
        let paying = blocks
            .iter()
            .zip(sizes)
            .map(|(&(place, _), sizes)| (place, sizes.pays(place.original_size).then_some(sizes)));
        let arranged = BlockStreams::arrange(paying, streams)?;

        let places = arranged
            .iter()
            .zip(blocks)
            .flat_map(|(streams, block)| streams.map_or([NOWHERE; 6], |streams| streams.places(block.0)));
        queue.replace(&mut self.places, &places.collect::<Vec<_>>())?;
        let Self { blocks: descriptors, matches, split_sizes, split_starts, block_sizes, places, .. } = &*self;
        let buffers =
            [originals, descriptors, matches, split_sizes, split_starts, block_sizes, places, streams, bodies];
        // SAFETY: the streams have room for the sizes just measured, and where lz pays, the body's head fits its block.
        unsafe { queue.launch(&self.emit, splits, &buffers, &[count]) }?;
        Ok(arranged)
    }
}
