//! One batch's worth of device memory, with its own queues. Several lanes overlap on one device.

use super::Device;
use super::huffman::{HuffmanKernels, Section};
use super::memory::DeviceBuffer;
use super::queue::Queue;
use crate::Result;
use crate::codec::{Coding, Corrupt, Layout, Stages};

/// Blocks start at multiples of this, for the kernels' vector loads and stores.
const BLOCK_ALIGNMENT: usize = 256;

/// A lane holds each block in two forms, at the same place in two buffers.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Original,
    Body,
}

/// A block's room in a lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    start: usize,
    pub original_size: usize,
}

pub(crate) struct Lane<'a> {
    device: &'a Device,
    transfers: Queue,
    compute: Queue,
    originals: DeviceBuffer,
    bodies: DeviceBuffer,
    huffman: HuffmanKernels,
}

impl<'a> Lane<'a> {
    pub fn new(device: &'a Device) -> Result<Self> {
        Ok(Self {
            device,
            transfers: device.new_queue()?,
            compute: device.new_queue()?,
            originals: DeviceBuffer::new(&device.context)?,
            bodies: DeviceBuffer::new(&device.context)?,
            huffman: HuffmanKernels::new(device)?,
        })
    }

    /// Makes room for a new batch of non-empty blocks.
    pub fn arrange(&mut self, original_sizes: impl Iterator<Item = usize>) -> Result<Vec<Place>> {
        let mut end = 0;
        let places = original_sizes
            .map(|original_size| {
                let start = end;
                end += original_size.next_multiple_of(BLOCK_ALIGNMENT);
                Place { start, original_size }
            })
            .collect();
        self.originals.reserve(end)?;
        self.bodies.reserve(end)?;
        Ok(places)
    }

    fn buffer(&self, side: Side) -> &DeviceBuffer {
        match side {
            Side::Original => &self.originals,
            Side::Body => &self.bodies,
        }
    }

    pub fn upload(&self, side: Side, place: Place, bytes: &[u8]) -> Result<()> {
        self.transfers.write(self.buffer(side), place.start, bytes)
    }

    pub fn download(&self, side: Side, place: Place, bytes: &mut [u8]) -> Result<()> {
        self.transfers.read(self.buffer(side), place.start, bytes)
    }

    /// Fills one side of stored blocks from the other.
    pub fn copy_stored(&self, to: Side, places: impl Iterator<Item = Place>) -> Result<()> {
        let from = match to {
            Side::Original => &self.bodies,
            Side::Body => &self.originals,
        };
        for place in places {
            self.compute.copy(from, self.buffer(to), place.start, place.original_size)?;
        }
        self.compute.finish()
    }

    /// Turns uploaded originals into bodies. Gives each body's size, or `None` if the block is to be stored.
    pub fn encode(&mut self, blocks: &[(Place, Coding)]) -> Result<Vec<Option<usize>>> {
        // A blocking write may return before the data is on the device.
        self.transfers.finish()?;
        let _turn = self.device.take_turn();
        let is_coded = |coding: &Coding| coding.stages != Stages::Stored;
        let sections: Vec<Section> = blocks
            .iter()
            .filter(|(_, coding)| is_coded(coding))
            .map(|(place, coding)| Section {
                streams: std::iter::once(place.start..place.start + place.original_size).collect(),
                geometry: coding.geometry,
                start: place.start,
                limit: place.original_size - 1,
            })
            .collect();
        let mut sizes = self.huffman.encode(&self.compute, &self.originals, &sections, &self.bodies)?.into_iter();
        Ok(blocks.iter().map(|(_, coding)| if is_coded(coding) { sizes.next().flatten() } else { None }).collect())
    }

    /// Turns uploaded bodies into originals.
    pub fn decode(&mut self, blocks: &[(Place, &Layout)]) -> Result<Vec<Result<(), Corrupt>>> {
        self.transfers.finish()?;
        let _turn = self.device.take_turn();
        let sections = blocks.iter().map(|&(place, layout)| (place.start, place.start, layout));
        let faults = self.huffman.decode(&self.compute, &self.bodies, sections, &self.originals)?;
        Ok(faults.into_iter().map(|fault| if fault == 0 { Ok(()) } else { Err(Corrupt) }).collect())
    }
}
