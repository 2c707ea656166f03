//! The native engine: codes one block at a time on the calling thread.

use super::{Coding, Corrupt, Layout, SLACK, Stages, huffman};

/// One thread's working memory.
#[derive(Default)]
pub(crate) struct CpuEngine {
    huffman: huffman::Decoder,
}

impl CpuEngine {
    /// Writes the body and returns its size, or `None` if the block is to be stored.
    /// `body` holds at least `original.len() + SLACK` bytes.
    pub fn encode(&mut self, coding: Coding, original: &[u8], body: &mut [u8]) -> Option<usize> {
        let body = &mut body[..original.len() + SLACK];
        let largest_useful = original.len().checked_sub(1)?;
        match coding.stages {
            Stages::Stored => None,
            Stages::Huffman => huffman::encode(&[original], coding.geometry, body, largest_useful),
        }
    }

    /// `original` holds at least `layout.original_size + SLACK` bytes.
    pub fn decode(&mut self, layout: &Layout, body: &[u8], original: &mut [u8]) -> Result<(), Corrupt> {
        self.huffman.decode(body, &layout.segments, layout.coding.geometry, original)
    }
}
