//! Validates a body's directory into flat descriptors, once, for both engines.

use super::huffman::{self, Segment};
use super::{Coding, Corrupt, Stages};

/// Where the parts of a coded body lie. Every range is inside the body.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub coding: Coding,
    pub original_size: usize,
    pub segments: Vec<Segment>,
}

impl Layout {
    /// Returns `None` for a stored block, whose body is the original.
    pub fn parse(coding: Coding, original_size: usize, body: &[u8]) -> Result<Option<Self>, Corrupt> {
        match coding.stages {
            Stages::Stored if body.len() == original_size => Ok(None),
            Stages::Huffman if body.len() < original_size => {
                let whole_block = 0..original_size;
                let segments = huffman::read_directory(body, 0, &[whole_block], coding.geometry)?;
                Ok(Some(Self { coding, original_size, segments }))
            }
            _ => Err(Corrupt),
        }
    }
}
