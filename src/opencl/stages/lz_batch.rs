//! Holds a batch of blocks as the lz stage's encoding kernels see it.

use std::sync::Arc;

use crate::api::Result;
use crate::codec::lz::{MAX_SPLIT_SEQUENCES, SPLIT_SIZE};
use crate::opencl::Device;
use crate::opencl::place::Place;
use crate::opencl::runtime::kernel::Kernel;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::queue::Queue;

/// The sizes in bytes of the kernels' structs `Match` and `Sizes`.
pub(super) const MATCH_BYTES: usize = 8;
pub(super) const SIZES_BYTES: usize = 16;
/// The parsing kernels give each split to a team of at most this many work-items.
const MAX_TEAM: usize = 32;
/// Positions are partitioned into buckets a tile at a time, and a place in a tile has at most this many bits.
pub(crate) const TILE_BITS: usize = 12;

/// The fields of the kernels' struct `Block` that say how it is searched.
#[derive(Clone, Copy)]
pub(super) struct SearchFields {
    pub slot_bits: u32,
    pub depth: usize,
    pub compared_bytes: usize,
    pub lazy_steps: usize,
}

/// The buffers that both searches use, and that `lz_emit` takes their result from.
pub(super) struct LzBatch {
    pub places: Vec<Place>,
    pub splits: usize,
    pub blocks: DeviceBuffer,
    /// A word for each position.
    pub links: DeviceBuffer,
    /// The chosen matches. Until the parsers run, this buffer holds the bounds of each tile's buckets instead.
    pub matches: DeviceBuffer,
    pub split_sizes: DeviceBuffer,
}

impl LzBatch {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let buffer = || device.new_buffer();
        let (blocks, links, matches, split_sizes) = (buffer()?, buffer()?, buffer()?, buffer()?);
        Ok(Self { places: Vec::new(), splits: 0, blocks, links, matches, split_sizes })
    }

    /// Makes room for the blocks, which must lie in `originals`.
    pub fn begin(&mut self, places: impl Iterator<Item = Place>, originals: &DeviceBuffer) -> Result<()> {
        self.places = places.collect();
        self.splits = self.places.iter().map(|place| place.original_size.div_ceil(SPLIT_SIZE)).sum();
        assert!(self.end() <= originals.capacity());
        self.links.reserve(self.end() * 4)?;
        self.matches.reserve(self.splits * MAX_SPLIT_SEQUENCES * MATCH_BYTES)?;
        self.split_sizes.reserve(self.splits * SIZES_BYTES)
    }

    /// The position after the last block.
    pub fn end(&self) -> usize {
        self.places.iter().map(|place| place.end()).max().unwrap_or(0)
    }

    /// Fills `blocks`. `fields` gets each block's number and size.
    pub fn describe(&mut self, queue: &Queue, fields: impl Fn(usize, usize) -> SearchFields) -> Result<()> {
        let (mut words, mut first_split) = (Vec::new(), 0);
        for (number, &Place { start, original_size: size, .. }) in self.places.iter().enumerate() {
            let SearchFields { slot_bits, depth, compared_bytes, lazy_steps } = fields(number, size);
            let block = [start, size, first_split, slot_bits as usize, depth, compared_bytes, lazy_steps];
            words.extend(block.map(|word| word as u32));
            first_split += size.div_ceil(SPLIT_SIZE);
        }
        queue.replace(&mut self.blocks, &words)
    }

    /// The number of tiles of this size.
    pub fn tiles(&self, tile_size: usize, bucket_bits: usize) -> usize {
        let tiles = self.splits * (SPLIT_SIZE / tile_size);
        assert!(tiles * ((1 << bucket_bits) + 1) * 2 <= self.matches.capacity());
        tiles
    }

    /// The number of work-groups in which `kernel` has a team for each split.
    pub fn groups_of_teams(&self, kernel: &Kernel) -> Result<usize> {
        Ok(self.splits.div_ceil(kernel.group_size()?.div_ceil(MAX_TEAM)))
    }
}
