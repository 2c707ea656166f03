//! Runs the lz and entropy stages on a batch, in both directions. Their input, the inner bytes, is a transform's
//! output, or the original where there is no transform.

use std::sync::Arc;

use super::huffman::{HuffmanKernels, HuffmanSection};
use super::lz_encode::LzEncoder;
use super::lz_replay::LzReplayer;
use super::lz_streams::BlockStreams;
use crate::api::Result;
use crate::codec::{Coding, InnerLayout, Plan, Stages, lz};
use crate::opencl::place::Place;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::queue::Queue;
use crate::opencl::{Device, EncodedBody};

pub(crate) struct InnerCoder {
    /// The streams that pass between the lz and the entropy stage.
    streams: DeviceBuffer,
    faults: DeviceBuffer,
    huffman: HuffmanKernels,
    lz_encoder: LzEncoder,
    lz_replayer: LzReplayer,
}

impl InnerCoder {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let (streams, faults) = (device.new_buffer()?, device.new_buffer()?);
        Ok(Self {
            streams,
            faults,
            huffman: HuffmanKernels::new(device)?,
            lz_encoder: LzEncoder::new(device)?,
            lz_replayer: LzReplayer::new(device)?,
        })
    }

    pub fn encode(
        &mut self,
        queue: &Queue,
        plain: &DeviceBuffer,
        blocks: &[(Place, Plan)],
        bodies: &DeviceBuffer,
    ) -> Result<Vec<EncodedBody>> {
        let (optimal, lazy): (Vec<_>, Vec<_>) = blocks.iter().partition(|(_, plan)| plan.lz.is_optimal());
        let mut of_lazy = self.encode_alike(queue, plain, &lazy, bodies)?.into_iter();
        let mut of_optimal = self.encode_alike(queue, plain, &optimal, bodies)?.into_iter();
        let next = |(_, plan): &(Place, Plan)| if plan.lz.is_optimal() { of_optimal.next() } else { of_lazy.next() };
        Ok(blocks.iter().filter_map(next).collect())
    }

    /// Encodes blocks that all have a lazy search, or all the same optimal one.
    fn encode_alike(
        &mut self,
        queue: &Queue,
        plain: &DeviceBuffer,
        blocks: &[(Place, Plan)],
        bodies: &DeviceBuffer,
    ) -> Result<Vec<EncodedBody>> {
        let tries_lz = |(place, plan): &(Place, Plan)| {
            plan.coding.stages == Stages::Lz && (1..=lz::MAX_INPUT).contains(&place.original_size)
        };
        let lz_blocks: Vec<_> =
            blocks.iter().filter(|block| tries_lz(block)).map(|&(place, plan)| (place, plan.lz)).collect();
        let mut lz_streams = Vec::new().into_iter();
        if !lz_blocks.is_empty() {
            lz_streams = self.lz_encoder.encode(queue, plain, &lz_blocks, &mut self.streams, bodies)?.into_iter();
        }

        // The entropy stage reads the plain bytes of some blocks, and the streams of the others.
        let (mut of_plain, mut of_streams) = (Vec::new(), Vec::new());
        for (number, block @ &(place, plan)) in blocks.iter().enumerate().filter(|(_, block)| block.0.original_size > 0)
        {
            let whole = place.start..place.start + place.original_size;
            let (list, coding, streams, head_size) =
                match (plan.coding.stages, tries_lz(block).then(|| lz_streams.next()?).flatten()) {
                    (Stages::Stored | Stages::Symbols, _) => continue,
                    (Stages::Huffman, _) => (&mut of_plain, plan.coding, vec![whole], 0),
                    (Stages::Lz, None) => (&mut of_plain, Coding::HUFFMAN, vec![whole], 0),
                    (Stages::Lz, Some(BlockStreams { start, sizes })) => {
                        let streams = sizes
                            .stream_places(place.original_size)
                            .map(|stream| start + stream.start..start + stream.end);
                        (&mut of_streams, plan.coding, streams.into(), sizes.offset_bits().end)
                    }
                };
            let (start, limit) = (place.body + head_size, place.max_body_size.min(place.original_size - 1) - head_size);
            list.push((
                (number, coding, head_size),
                HuffmanSection { streams, geometry: coding.geometry, start, limit },
            ));
        }
        let mut results = vec![None; blocks.len()];
        for (source, list) in [(plain, of_plain), (&self.streams, of_streams)] {
            let (heads, sections): (Vec<_>, Vec<_>) = list.into_iter().unzip();
            for ((number, coding, head_size), size) in
                heads.into_iter().zip(self.huffman.encode(queue, source, &sections, bodies)?)
            {
                results[number] = size.map(|size| (coding, head_size + size));
            }
        }
        Ok(results)
    }

    /// Decodes the blocks into `plain`, and returns whether each was valid.
    pub fn decode(
        &mut self,
        queue: &Queue,
        bodies: &DeviceBuffer,
        blocks: &[(Place, &InnerLayout)],
        plain: &DeviceBuffer,
    ) -> Result<Vec<bool>> {
        let (with_lz, without): (Vec<_>, Vec<_>) = blocks.iter().copied().partition(|(_, layout)| layout.lz.is_some());
        let sections = without.iter().map(|&(place, layout)| (place.body, place.start, layout));
        self.huffman.decode(queue, bodies, sections, plain, &mut self.faults)?;
        let faults_without = queue.read_words(&self.faults, without.len())?;

        if !with_lz.is_empty() {
            let arranged =
                BlockStreams::arrange(with_lz.iter().map(|&(place, layout)| (place, layout.lz)), &mut self.streams)?;
            let placed: Vec<_> = with_lz.iter().map(|block| block.0).zip(arranged.into_iter().flatten()).collect();
            let sections =
                placed.iter().zip(&with_lz).map(|((place, streams), block)| (place.body, streams.start, block.1));
            self.huffman.decode(queue, bodies, sections, &self.streams, &mut self.faults)?;
            self.lz_replayer.replay(queue, &placed, [&self.streams, bodies, plain], &self.faults)?;
        }
        let mut faults = [faults_without.into_iter(), queue.read_words(&self.faults, with_lz.len())?.into_iter()];
        Ok(blocks.iter().map(|(_, layout)| faults[usize::from(layout.lz.is_some())].next() == Some(0)).collect())
    }

    /// The device memory that this coder holds, not counting the lz encoder's.
    pub fn scratch_size(&self) -> usize {
        self.streams.capacity() + self.faults.capacity() + self.huffman.scratch_size() + self.lz_replayer.scratch_size()
    }
}
