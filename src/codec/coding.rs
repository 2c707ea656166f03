//! Which stages a block goes through, and with which parameters.

use super::Corrupt;
use super::huffman::Geometry;

/// The stages of a block. The values are those of the `stages` field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stages {
    Stored = 0,
    Huffman = 1,
    /// lz, then Huffman.
    Lz = 3,
}

/// What a block's header says about its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Coding {
    pub stages: Stages,
    pub geometry: Geometry,
}

impl Coding {
    pub const STORED: Self = Self { stages: Stages::Stored, geometry: Geometry::DEFAULT };
    pub const HUFFMAN: Self = Self { stages: Stages::Huffman, geometry: Geometry::DEFAULT };
    pub const LZ: Self = Self { stages: Stages::Lz, geometry: Geometry::FOR_STREAMS };

    pub fn to_bytes(self) -> [u8; 3] {
        match self.stages {
            Stages::Stored => [0; 3],
            stages => [stages as u8, self.geometry.split_log(), self.geometry.segment_log()],
        }
    }

    pub fn from_bytes(bytes: [u8; 3]) -> Result<Self, Corrupt> {
        let stages = match bytes {
            [0, 0, 0] => return Ok(Self::STORED),
            [1, ..] => Stages::Huffman,
            [3, ..] => Stages::Lz,
            _ => return Err(Corrupt),
        };
        Ok(Self { stages, geometry: Geometry::new(bytes[1], bytes[2]).ok_or(Corrupt)? })
    }
}
