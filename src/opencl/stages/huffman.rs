//! Drives the entropy stage's kernels. All the segments of a batch go through each launch.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use crate::api::Result;
use crate::codec::InnerLayout;
use crate::codec::huffman::{Geometry, STREAM_ALIGNMENT};
use crate::opencl::Device;
use crate::opencl::runtime::kernel::Kernel;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::program::KernelProgram;
use crate::opencl::runtime::queue::Queue;

/// One block's streams, and where their directory and segments go.
pub(super) struct HuffmanSection {
    pub streams: Vec<Range<usize>>,
    pub geometry: Geometry,
    pub start: usize,
    pub limit: usize,
}

pub(super) struct HuffmanKernels {
    histogram: Kernel,
    code: Kernel,
    place: Kernel,
    pack: Kernel,
    decode: Kernel,
    segments: DeviceBuffer,
    sections: DeviceBuffer,
    histograms: DeviceBuffer,
    lengths: DeviceBuffer,
    sizes: DeviceBuffer,
    places: DeviceBuffer,
    /// The size of each block's section, as one word.
    results: DeviceBuffer,
}

impl HuffmanKernels {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let buffer = || device.new_buffer();
        Ok(Self {
            histogram: Kernel::new(device, KernelProgram::HuffmanEncode, "huffman_histogram"),
            code: Kernel::new(device, KernelProgram::HuffmanEncode, "huffman_code"),
            place: Kernel::new(device, KernelProgram::HuffmanEncode, "huffman_place"),
            pack: Kernel::new(device, KernelProgram::HuffmanEncode, "huffman_pack"),
            decode: Kernel::new(device, KernelProgram::HuffmanDecode, "huffman_decode"),
            segments: buffer()?,
            sections: buffer()?,
            histograms: buffer()?,
            lengths: buffer()?,
            sizes: buffer()?,
            places: buffer()?,
            results: buffer()?,
        })
    }

    /// Encodes the sections and returns their sizes. A section that exceeds its limit is not written, and gets `None`.
    pub fn encode(
        &mut self,
        queue: &Queue,
        plain: &DeviceBuffer,
        sections: &[HuffmanSection],
        coded: &DeviceBuffer,
    ) -> Result<Vec<Option<usize>>> {
        let (mut segment_words, mut section_words) = (Vec::new(), Vec::new());
        for section in sections {
            assert!(section.start + section.limit <= coded.capacity());
            let first = segment_words.len();
            for segment in section.streams.iter().flat_map(|stream| section.geometry.cut(stream.clone())) {
                assert!(segment.start % STREAM_ALIGNMENT == 0 && segment.end <= plain.capacity());
                segment_words.push([segment.start as u32, segment.len() as u32, section.geometry.split_log().into()]);
            }
            section_words
                .push([first, segment_words.len() - first, section.start, section.limit].map(|word| word as u32));
        }
        let count = segment_words.len();
        queue.replace(&mut self.segments, segment_words.as_flattened())?;
        queue.replace(&mut self.sections, section_words.as_flattened())?;
        self.histograms.reserve(count * 256 * 4)?;
        self.lengths.reserve(count * 256)?;
        self.sizes.reserve(count * 4)?;
        self.places.reserve(count * 4)?;
        self.results.reserve(sections.len() * 4)?;

        let Self { segments, histograms, lengths, sizes, places, results, .. } = &*self;
        // SAFETY: the descriptors were asserted to lie in `plain` and `coded`, and the rest was just reserved.
        unsafe {
            queue.launch(&self.histogram, count, &[plain, segments, histograms], &[])?;
            queue.launch(&self.code, count, &[segments, histograms, lengths, sizes], &[])?;
            queue.launch(&self.place, sections.len(), &[&self.sections, sizes, places, results, coded], &[])?;
            queue.launch(&self.pack, count, &[plain, segments, lengths, sizes, places, coded], &[])?;
        }
        let sizes = queue.read_words(results, sections.len())?;
        Ok(sizes
            .into_iter()
            .zip(sections)
            .map(|(size, section)| Some(size as usize).filter(|&size| size <= section.limit))
            .collect())
    }

    /// Decodes the blocks' segments. Each of `blocks` is the start of a body in `coded`, the start of its streams in
    /// `plain`, and its layout. `faults` gets a word for each block, which is 0 if the block decodes.
    pub fn decode<'a>(
        &mut self,
        queue: &Queue,
        coded: &DeviceBuffer,
        blocks: impl ExactSizeIterator<Item = (usize, usize, &'a InnerLayout)>,
        plain: &DeviceBuffer,
        faults: &mut DeviceBuffer,
    ) -> Result<()> {
        queue.replace(faults, &vec![0; blocks.len()])?;
        let mut segment_words = Vec::new();
        for (block, (body_start, streams_start, layout)) in blocks.enumerate() {
            let split_log = layout.geometry.split_log().into();
            for segment in &layout.segments {
                let (from, to) = (body_start + segment.coded.start, streams_start + segment.plain.start);
                let (coded_size, plain_size) = (segment.coded.len(), segment.plain.len());
                assert!(
                    from + coded_size <= coded.capacity()
                        && to + plain_size <= plain.capacity()
                        && to % STREAM_ALIGNMENT == 0
                );
                segment_words.push([from, coded_size, to, plain_size, split_log, block].map(|word| word as u32));
            }
        }
        queue.replace(&mut self.segments, segment_words.as_flattened())?;
        // SAFETY: the descriptors were asserted to lie in `coded` and `plain`, and the kernel checks the rest.
        unsafe { queue.launch(&self.decode, segment_words.len(), &[coded, &self.segments, plain, faults], &[]) }
    }

    pub fn scratch_size(&self) -> usize {
        [&self.segments, &self.sections, &self.histograms, &self.lengths, &self.sizes, &self.places, &self.results]
            .map(DeviceBuffer::capacity)
            .iter()
            .sum()
    }
}
