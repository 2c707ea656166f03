//! Validates a body's header and directory into flat descriptors, once, for both engines.

use super::huffman::{self, Segment};
use super::{Coding, Corrupt, Stages, lz};

/// Where the parts of a coded body lie. Every range is inside the body.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub coding: Coding,
    pub original_size: usize,
    /// With lz, the segments decode to its streams; without, to the original.
    pub lz: Option<lz::Sizes>,
    pub segments: Vec<Segment>,
}

impl Layout {
    /// Returns `None` for a stored block, whose body is the original.
    pub fn parse(coding: Coding, original_size: usize, body: &[u8]) -> Result<Option<Self>, Corrupt> {
        let whole_block = 0..original_size;
        let (lz, segments) = match coding.stages {
            Stages::Stored if body.len() == original_size => return Ok(None),
            Stages::Huffman if body.len() < original_size => {
                (None, huffman::read_directory(body, 0, &[whole_block], coding.geometry)?)
            }
            Stages::Lz if body.len() < original_size => {
                let sizes = lz::Sizes::read(body, original_size)?;
                let streams = sizes.stream_places(original_size);
                (Some(sizes), huffman::read_directory(body, sizes.offset_bits().end, &streams, coding.geometry)?)
            }
            _ => return Err(Corrupt),
        };
        Ok(Some(Self { coding, original_size, lz, segments }))
    }
}
