//! Drives the kernels that find and choose the matches of levels 1 to 9.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::lz_batch::{LzBatch, SearchFields};
use crate::api::Result;
use crate::codec::lz::Parameters;
use crate::opencl::Device;
use crate::opencl::runtime::kernel::Kernel;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::program::KernelProgram;
use crate::opencl::runtime::queue::Queue;

/// Positions are partitioned into buckets by this many bits of their hash slots.
pub(crate) const BUCKET_BITS: usize = 6;
/// The number of positions that one work-item partitions. It is half the number of buckets, because the work-item's
/// records reuse the local memory of its bucket counters, which are packed two to a word.
pub(crate) const DEALT_RUN: usize = 1 << BUCKET_BITS >> 1;
/// From this depth on, sorting the candidates costs less than following links to them.
pub(crate) const SHALLOWEST_SORTED: usize = 8;

pub(super) struct LazyKernels {
    deal: Kernel,
    link: Kernel,
    collect: Kernel,
    parse_shallow: Kernel,
    parse_deep: Kernel,
    sorted: DeviceBuffer,
    sorted_counts: DeviceBuffer,
}

impl LazyKernels {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        Ok(Self {
            deal: Kernel::new(device, KernelProgram::LzDeal, "lz_deal"),
            link: Kernel::new(device, KernelProgram::LzFind, "lz_link"),
            collect: Kernel::new(device, KernelProgram::LzDeal, "lz_collect"),
            parse_shallow: Kernel::new(device, KernelProgram::LzParse, "lz_parse_shallow"),
            parse_deep: Kernel::new(device, KernelProgram::LzParse, "lz_parse_deep"),
            sorted: device.new_buffer()?,
            sorted_counts: device.new_buffer()?,
        })
    }

    /// Fills the batch's matches and split sizes. `levels` has the parameters of each block.
    pub fn choose_matches(
        &mut self,
        queue: &Queue,
        originals: &DeviceBuffer,
        batch: &mut LzBatch,
        levels: &[Parameters],
    ) -> Result<()> {
        batch.describe(queue, |number, size| {
            let parameters @ Parameters { depth, compared_bytes, lazy_steps, .. } = levels[number];
            SearchFields { slot_bits: parameters.slot_bits(size), depth, compared_bytes, lazy_steps }
        })?;
        let count = batch.places.len();
        let deep_count = levels.iter().filter(|parameters| parameters.depth >= SHALLOWEST_SORTED).count();
        let tile_size = DEALT_RUN * self.deal.group_size()?;
        let (tiles, parsers) = (batch.tiles(tile_size, BUCKET_BITS), batch.groups_of_teams(&self.parse_shallow)?);
        if deep_count > 0 {
            self.sorted.reserve(batch.end() * 4)?;
            queue.replace(&mut self.sorted_counts, &vec![0; count])?;
        }

        let (LzBatch { blocks, links, matches, split_sizes, .. }, Self { sorted, sorted_counts, .. }) =
            (&*batch, &*self);
        // SAFETY: the batch has checked its blocks and reserved its buffers, and the rest was just reserved.
        unsafe {
            queue.launch(&self.deal, tiles, &[originals, blocks, links, matches], &[count])?;
            queue.launch(&self.link, count << BUCKET_BITS, &[blocks, matches, links, sorted_counts], &[tile_size])?;
            queue.launch(&self.collect, tiles, &[originals, blocks, links, sorted], &[count])?;
            if deep_count < count {
                let buffers = [originals, blocks, links, matches, split_sizes];
                queue.launch(&self.parse_shallow, parsers, &buffers, &[count])?;
            }
            if deep_count > 0 {
                let buffers = [originals, blocks, links, sorted, matches, split_sizes];
                queue.launch(&self.parse_deep, parsers, &buffers, &[count])?;
            }
        }
        Ok(())
    }
}
