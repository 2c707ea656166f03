//! One batch's worth of device memory, with its own queues. Several lanes overlap on one device.

use super::huffman::{HuffmanKernels, Section};
use super::lz_encode::{BlockStreams, LzEncoder};
use super::lz_replay::LzReplayer;
use super::memory::DeviceBuffer;
use super::queue::Queue;
use super::{Device, get_or_try};
use crate::Result;
use crate::codec::{Coding, Corrupt, Layout, Plan, Stages};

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
    pub(super) start: usize,
    pub original_size: usize,
}

impl Place {
    pub(super) fn end(self) -> usize {
        self.start + self.original_size.next_multiple_of(BLOCK_ALIGNMENT)
    }
}

pub(crate) struct Lane<'a> {
    device: &'a Device,
    transfers: Queue,
    compute: Queue,
    originals: DeviceBuffer,
    bodies: DeviceBuffer,
    /// What passes between the lz and the entropy stage.
    streams: DeviceBuffer,
    faults: DeviceBuffer,
    huffman: HuffmanKernels,
    lz_encoder: Option<LzEncoder>,
    lz_replayer: Option<LzReplayer>,
}

impl<'a> Lane<'a> {
    pub fn new(device: &'a Device) -> Result<Self> {
        Ok(Self {
            device,
            transfers: device.new_queue()?,
            compute: device.new_queue()?,
            originals: DeviceBuffer::new(&device.context)?,
            bodies: DeviceBuffer::new(&device.context)?,
            streams: DeviceBuffer::new(&device.context)?,
            faults: DeviceBuffer::new(&device.context)?,
            huffman: HuffmanKernels::new(device)?,
            lz_encoder: None,
            lz_replayer: None,
        })
    }

    /// Makes room for a new batch of non-empty blocks.
    pub fn arrange(&mut self, original_sizes: impl Iterator<Item = usize>) -> Result<Vec<Place>> {
        let mut end = 0;
        let places = original_sizes
            .map(|original_size| {
                let place = Place { start: end, original_size };
                end = place.end();
                place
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

    /// Turns uploaded originals into bodies. Gives each body's coding and size, or `None` if the block is to be stored.
    pub fn encode(&mut self, blocks: &[(Place, Plan)]) -> Result<Vec<Option<(Coding, usize)>>> {
        // A blocking write may return before the data is on the device.
        self.transfers.finish()?;
        let _turn = self.device.take_turn();
        let mut lz_streams = self.encode_lz(blocks)?.into_iter();

        // The entropy stage reads the originals of some blocks, and the streams of the others.
        let (mut of_originals, mut of_streams) = (Vec::new(), Vec::new());
        for (number, &(place, plan)) in blocks.iter().enumerate() {
            let whole_block = place.start..place.start + place.original_size;
            let (list, coding, streams, head_size) = match plan.coding.stages {
                Stages::Stored => continue,
                Stages::Huffman => (&mut of_originals, plan.coding, vec![whole_block], 0),
                Stages::Lz => match lz_streams.next().flatten() {
                    None => (&mut of_originals, Coding::HUFFMAN, vec![whole_block], 0),
                    Some(BlockStreams { start, sizes }) => {
                        let streams = sizes
                            .stream_places(place.original_size)
                            .map(|stream| start + stream.start..start + stream.end);
                        (&mut of_streams, plan.coding, streams.into(), sizes.offset_bits().end)
                    }
                },
            };
            let (start, limit) = (place.start + head_size, place.original_size - 1 - head_size);
            list.push(((number, coding, head_size), Section { streams, geometry: coding.geometry, start, limit }));
        }
        let mut results = vec![None; blocks.len()];
        for (plain, list) in [(&self.originals, of_originals), (&self.streams, of_streams)] {
            let (heads, sections): (Vec<_>, Vec<_>) = list.into_iter().unzip();
            for ((number, coding, head_size), size) in
                heads.into_iter().zip(self.huffman.encode(&self.compute, plain, &sections, &self.bodies)?)
            {
                results[number] = size.map(|size| (coding, head_size + size));
            }
        }
        self.compute.finish().map(|()| results)
    }

    /// Gives an answer for each block whose plan is lz.
    fn encode_lz(&mut self, blocks: &[(Place, Plan)]) -> Result<Vec<Option<BlockStreams>>> {
        let blocks: Vec<_> = blocks
            .iter()
            .filter(|(_, plan)| plan.coding.stages == Stages::Lz)
            .map(|&(place, plan)| (place, plan.lz))
            .collect();
        if blocks.is_empty() {
            return Ok(Vec::new());
        }
        let encoder = get_or_try(&mut self.lz_encoder, || LzEncoder::new(self.device))?;
        encoder.encode(&self.compute, &self.originals, &blocks, &mut self.streams, &self.bodies)
    }

    /// Turns uploaded bodies into originals.
    pub fn decode(&mut self, blocks: &[(Place, &Layout)]) -> Result<Vec<Result<(), Corrupt>>> {
        self.transfers.finish()?;
        let _turn = self.device.take_turn();
        let (with_lz, without): (Vec<_>, Vec<_>) = blocks.iter().copied().partition(|(_, layout)| layout.lz.is_some());
        let mut faults = [self.decode_huffman(&without)?.into_iter(), self.decode_lz(&with_lz)?.into_iter()];
        let verdict = |(_, layout): &(Place, &Layout)| match faults[usize::from(layout.lz.is_some())].next() {
            Some(0) => Ok(()),
            _ => Err(Corrupt),
        };
        Ok(blocks.iter().map(verdict).collect())
    }

    fn decode_huffman(&mut self, blocks: &[(Place, &Layout)]) -> Result<Vec<u32>> {
        if blocks.is_empty() {
            return Ok(Vec::new());
        }
        let sections = blocks.iter().map(|&(place, layout)| (place.start, place.start, layout));
        self.huffman.decode(&self.compute, &self.bodies, sections, &self.originals, &mut self.faults)?;
        self.compute.read_words(&self.faults, blocks.len())
    }

    fn decode_lz(&mut self, blocks: &[(Place, &Layout)]) -> Result<Vec<u32>> {
        if blocks.is_empty() {
            return Ok(Vec::new());
        }
        let arranged =
            BlockStreams::arrange(blocks.iter().map(|&(place, layout)| (place, layout.lz)), &mut self.streams)?;
        let placed: Vec<_> = blocks.iter().map(|block| block.0).zip(arranged.into_iter().flatten()).collect();
        let sections = placed.iter().zip(blocks).map(|((place, streams), block)| (place.start, streams.start, block.1));
        self.huffman.decode(&self.compute, &self.bodies, sections, &self.streams, &mut self.faults)?;
        let replayer = get_or_try(&mut self.lz_replayer, || LzReplayer::new(self.device))?;
        replayer.replay(&self.compute, &placed, [&self.streams, &self.bodies, &self.originals], &self.faults)?;
        self.compute.read_words(&self.faults, blocks.len())
    }

    /// The device memory that a lane which has only decoded holds besides originals and bodies.
    pub fn decoding_scratch_size(&self) -> usize {
        let lz = self.lz_replayer.as_ref().map_or(0, LzReplayer::scratch_size);
        self.streams.capacity() + self.faults.capacity() + self.huffman.scratch_size() + lz
    }
}
