//! Describes which stages a block goes through, and with which parameters.

use super::Corrupt;
use super::huffman::Geometry;
use super::transform::TransformKind;

/// The stages after any transform. The values are bits of the `stages` field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stages {
    Stored = 0,
    Huffman = 1,
    /// The lz stage, followed by Huffman codes.
    Lz = 3,
    /// The symbols stage, which never follows a transform.
    Symbols = 16,
}

/// What a block's header says about its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Coding {
    pub transform: Option<TransformKind>,
    pub stages: Stages,
    pub geometry: Geometry,
}

impl Coding {
    pub const STORED: Self = Self { transform: None, stages: Stages::Stored, geometry: Geometry::DEFAULT };
    pub const HUFFMAN: Self = Self { transform: None, stages: Stages::Huffman, geometry: Geometry::DEFAULT };
    pub const SYMBOLS: Self = Self { stages: Stages::Symbols, ..Self::STORED };
    pub const LZ: Self = Self { transform: None, stages: Stages::Lz, geometry: Geometry::FOR_STREAMS };

    pub fn to_bytes(self) -> [u8; 3] {
        let stages = self.stages as u8 | self.transform.map_or(0, |kind| kind as u8);
        match self.stages {
            Stages::Stored | Stages::Symbols => [stages, 0, 0],
            _ => [stages, self.geometry.split_log(), self.geometry.segment_log()],
        }
    }

    pub fn from_bytes([stages, split_log, segment_log]: [u8; 3]) -> Result<Self, Corrupt> {
        if [stages, split_log, segment_log] == Self::SYMBOLS.to_bytes() {
            return Ok(Self::SYMBOLS);
        }
        let transform = match stages & !3 {
            0 => None,
            4 => Some(TransformKind::Bitpack),
            8 => Some(TransformKind::Planes),
            32 if stages != 32 => Some(TransformKind::MachineCode),
            _ => return Err(Corrupt),
        };
        let stages = match stages & 3 {
            0 if [split_log, segment_log] == [0, 0] => return Ok(Self { transform, ..Self::STORED }),
            1 => Stages::Huffman,
            3 => Stages::Lz,
            _ => return Err(Corrupt),
        };
        Ok(Self { transform, stages, geometry: Geometry::new(split_log, segment_log).ok_or(Corrupt)? })
    }
}
