//! Drives the kernels that find and choose the matches of levels 10 to 19.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::lz_batch::{LzBatch, SearchFields, TILE_BITS};
use crate::api::Result;
use crate::codec::lz::optimal::{
    LONG_MATCH, MAX_OFFERS, MIN_WIDE_SLOT_BITS, OptimalParameters, REGION_SPLITS, TableRole,
};
use crate::codec::lz::{LITERAL_FIELD, LITERAL_FIELD_BITS, SPLIT_SIZE};
use crate::opencl::Device;
use crate::opencl::runtime::kernel::Kernel;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::program::KernelProgram;
use crate::opencl::runtime::queue::Queue;

/// With so many buckets, each one's part of the largest table fits in local memory.
pub(crate) const BUCKET_BITS: usize = 9;
const _: () = assert!(BUCKET_BITS <= MIN_WIDE_SLOT_BITS as usize, "each bucket needs a slot");
const TILE_SIZE: usize = 1 << TILE_BITS;
/// The bytes that one position's offers take.
const OFFERS_BYTES: usize = 4 * MAX_OFFERS;
/// The size of the kernels' struct `StepPrices`.
const PRICES_BYTES: usize = 4 * 256 * (2 + (1 << LITERAL_FIELD_BITS)) + 8 * (LITERAL_FIELD.direct_values + 257);

pub(super) struct OptimalKernels {
    deal: Kernel,
    link: Kernel,
    collect: Kernel,
    offer: Kernel,
    price: Kernel,
    path: Kernel,
    /// For each position, the place of its record in its tile.
    places: DeviceBuffer,
    offers: DeviceBuffer,
    prices: DeviceBuffer,
}

impl OptimalKernels {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        Ok(Self {
            deal: Kernel::new(device, KernelProgram::LzDealWide, "lz_deal_wide"),
            link: Kernel::new(device, KernelProgram::LzFindWide, "lz_link"),
            collect: Kernel::new(device, KernelProgram::LzDealWide, "lz_collect_wide"),
            offer: Kernel::new(device, KernelProgram::LzOffer, "lz_offer"),
            price: Kernel::new(device, KernelProgram::LzPrice, "lz_price"),
            path: Kernel::new(device, KernelProgram::LzPath, "lz_path"),
            places: device.new_buffer()?,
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
        let fields =
            |slot_bits| SearchFields { slot_bits, depth: parameters.depth, compared_bytes: LONG_MATCH, lazy_steps: 0 };
        batch.describe(queue, |_, size| fields(parameters.slot_bits(size)))?;
        let (count, parsers) = (batch.places.len(), batch.groups_of_teams(&self.path)?);
        let buffers = [&mut self.places, &mut self.offers, &mut self.prices];
        buffers
            .into_iter()
            .zip(buffer_sizes(count, batch.splits))
            .try_for_each(|(buffer, size)| buffer.reserve(size))?;
        parameters.tables().try_for_each(|role| self.add_offers(queue, originals, batch, role))?;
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
    fn add_offers(&self, queue: &Queue, originals: &DeviceBuffer, batch: &LzBatch, role: TableRole) -> Result<()> {
        let (LzBatch { blocks, links, matches: bounds, .. }, Self { places, offers, .. }) = (batch, self);
        let TableRole { hashed_bytes, least_offer, ample_offer } = role;
        let (count, tiles) = (batch.places.len(), batch.tiles(TILE_SIZE, BUCKET_BITS));
        // SAFETY: the batch has checked its blocks, and all buffers are reserved. No level is deep enough for `lz_link`
        // to use its last buffer.
        unsafe {
            let numbers = [count, hashed_bytes, role.leaving_factor() as usize];
            queue.launch(&self.deal, tiles, &[originals, blocks, links, bounds, places], &numbers)?;
            queue.launch(&self.link, count << BUCKET_BITS, &[blocks, bounds, links, places], &[TILE_SIZE])?;
            queue.launch(&self.collect, tiles, &[blocks, places, links], &[count])?;
            let numbers = [count, hashed_bytes, least_offer, ample_offer];
            queue.launch(&self.offer, batch.splits, &[originals, blocks, links, offers], &numbers)
        }
    }
}

/// The sizes of the buffers that this search adds to a batch's own: the places, the offers and the prices.
pub(super) fn buffer_sizes(blocks: usize, splits: usize) -> [usize; 3] {
    let positions = splits * SPLIT_SIZE;
    [2 * positions, OFFERS_BYTES * positions, PRICES_BYTES * (blocks + splits / REGION_SPLITS)]
}
