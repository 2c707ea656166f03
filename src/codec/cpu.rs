//! The native engine: codes one block at a time on the calling thread.

use super::{Coding, Corrupt, Layout, Plan, SLACK, Stages, huffman, lz};

/// One thread's working memory.
#[derive(Default)]
pub(crate) struct CpuEngine {
    huffman: huffman::Decoder,
    lz: lz::Encoder,
    decoded_streams: Vec<u8>,
}

impl CpuEngine {
    /// Writes the body and returns its coding and size, or `None` if the block is to be stored.
    /// `body` holds at least `original.len() + SLACK` bytes.
    pub fn encode(&mut self, plan: Plan, original: &[u8], body: &mut [u8]) -> Option<(Coding, usize)> {
        let body = &mut body[..original.len() + SLACK];
        let largest_useful = original.len().checked_sub(1)?;
        let coding = match plan.coding.stages {
            Stages::Stored => return None,
            Stages::Huffman => plan.coding,
            Stages::Lz => {
                let streams = self.lz.encode(original, plan.lz);
                let sizes = streams.sizes();
                if sizes.pays(original.len()) {
                    let (head, section) = body.split_at_mut(sizes.offset_bits().end);
                    head[..lz::HEADER_SIZE].copy_from_slice(sizes.to_words().map(u32::to_le_bytes).as_flattened());
                    head[sizes.offset_bits()].copy_from_slice(streams.offset_bits());
                    let size =
                        huffman::encode(&streams.coded(), plan.coding.geometry, section, largest_useful - head.len())?;
                    return Some((plan.coding, head.len() + size));
                }
                Coding::HUFFMAN
            }
        };
        huffman::encode(&[original], coding.geometry, body, largest_useful).map(|size| (coding, size))
    }

    /// `original` holds at least `layout.original_size + SLACK` bytes.
    pub fn decode(&mut self, layout: &Layout, body: &[u8], original: &mut [u8]) -> Result<(), Corrupt> {
        let geometry = layout.coding.geometry;
        let Some(sizes) = layout.lz else { return self.huffman.decode(body, &layout.segments, geometry, original) };
        let streams = &mut self.decoded_streams;
        streams.resize(streams.len().max(sizes.scratch_size(layout.original_size) + SLACK), 0);
        self.huffman.decode(body, &layout.segments, geometry, streams)?;
        lz::replay(sizes, streams, body, &mut original[..layout.original_size + SLACK])
    }
}
