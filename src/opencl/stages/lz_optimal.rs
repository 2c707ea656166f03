//! Drives the kernels that find and choose the matches of levels 10 to 19.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::lz_batch::{BUCKET_BITS, LzBatch, SearchFields};
use crate::api::Result;
use crate::codec::lz::optimal::{
    LONG_MATCH, MAX_OFFERS, MAX_WIDE_SLOT_BITS, OptimalParameters, REGION_SPLITS, TableRole,
};
use crate::opencl::Device;
use crate::opencl::runtime::kernel::Kernel;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::program::KernelProgram;
use crate::opencl::runtime::queue::Queue;

/// The bytes that one position's offers take.
const OFFERS_BYTES: usize = 4 * MAX_OFFERS;
/// The bytes that one region's prices take.
const PRICES_BYTES: usize = 5 * 256;

pub(super) struct OptimalKernels {
    deal: Kernel,
    link: Kernel,
    collect: Kernel,
    offer: Kernel,
    price: Kernel,
    path: Kernel,
    /// One hash table for each block. The strings of each length have it in turn.
    tables: DeviceBuffer,
    offers: DeviceBuffer,
    prices: DeviceBuffer,
}

impl OptimalKernels {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        Ok(Self {
            deal: Kernel::new(device, KernelProgram::LzDealWide, "lz_deal"),
            link: Kernel::new(device, KernelProgram::LzFindWide, "lz_link_wide"),
            collect: Kernel::new(device, KernelProgram::LzDealWide, "lz_collect"),
            offer: Kernel::new(device, KernelProgram::LzPath, "lz_offer"),
            price: Kernel::new(device, KernelProgram::LzPrice, "lz_price"),
            path: Kernel::new(device, KernelProgram::LzPath, "lz_path"),
            tables: device.new_buffer()?,
            offers: device.new_buffer()?,
            prices: device.new_buffer()?,
        })
    }

    /// Fills the batch's matches and split sizes.
    pub fn choose_matches(
        &mut self,
        queue: &Queue,
        originals: &DeviceBuffer,
        batch: &mut LzBatch,
        parameters: OptimalParameters,
    ) -> Result<()> {
        parameters.tables().try_for_each(|role| self.add_offers(queue, originals, batch, parameters, role))?;
        let (count, parsers) = (batch.places.len(), batch.groups_of_teams(&self.path)?);
        self.prices.reserve((count + batch.splits / REGION_SPLITS) * PRICES_BYTES)?;
        // The links are not needed any more, so their buffer takes the steps of the paths.
        let (LzBatch { blocks, links: steps, matches, split_sizes, .. }, Self { offers, prices, .. }) =
            (&*batch, &*self);
        let mut last_stride = 0;
        for &stride in parameters.trials.iter().chain(&[1]) {
            // SAFETY: the batch has checked its blocks and reserved its buffers, and the rest was reserved above.
            unsafe {
                let buffers = [originals, blocks, matches, split_sizes, prices];
                queue.launch(&self.price, batch.splits, &buffers, &[count, last_stride])?;
                let buffers = [originals, blocks, offers, prices, steps, matches, split_sizes];
                queue.launch(&self.path, parsers, &buffers, &[count, stride])?;
            }
            last_stride = stride;
        }
        Ok(())
    }

    /// Links the positions by the strings of one length, and adds the offers that the links lead to.
    fn add_offers(
        &mut self,
        queue: &Queue,
        originals: &DeviceBuffer,
        batch: &mut LzBatch,
        parameters @ OptimalParameters { depth, .. }: OptimalParameters,
        TableRole { hashed_bytes, least_offer, ample_offer }: TableRole,
    ) -> Result<()> {
        let fields = SearchFields { depth, compared_bytes: LONG_MATCH, hashed_bytes, ..SearchFields::default() };
        batch.describe(queue, |_, size| SearchFields { slot_bits: parameters.slot_bits(size), ..fields })?;
        let (count, (tile_size, tiles)) = (batch.places.len(), batch.tiles(&self.deal)?);
        let largest = batch.places.iter().map(|place| place.original_size).max().unwrap_or(0);
        let bucket_slots = 1 << parameters.slot_bits(largest) >> BUCKET_BITS;
        self.tables.reserve((count << BUCKET_BITS) * bucket_slots * 4)?;
        self.offers.reserve(batch.end() * OFFERS_BYTES)?;

        let (LzBatch { blocks, links, matches, .. }, Self { tables, offers, .. }) = (&*batch, &*self);
        // SAFETY: the batch has checked its blocks and reserved its buffers, and the rest was just reserved. No level
        // is deep enough for `lz_collect` to use its last buffer.
        unsafe {
            queue.launch(&self.deal, tiles, &[originals, blocks, links, matches], &[count])?;
            let numbers = [tile_size, bucket_slots];
            queue.launch(&self.link, count << BUCKET_BITS, &[blocks, matches, links, tables], &numbers)?;
            queue.launch(&self.collect, tiles, &[originals, blocks, links, tables], &[count])?;
            let (teams, numbers) = (batch.groups_of_teams(&self.offer)?, [count, least_offer, ample_offer]);
            queue.launch(&self.offer, teams, &[originals, blocks, links, offers, matches], &numbers)
        }
    }
}

/// The sizes of the large buffers that this search adds to a batch's own.
pub(super) fn buffer_sizes(blocks: usize, block_size: usize) -> [usize; 2] {
    [blocks * block_size * OFFERS_BYTES, blocks * 4 * (2 * block_size).min(1 << MAX_WIDE_SLOT_BITS)]
}
