//! Decides what to try on a block. This runs on the host, so both engines follow one plan.

use super::lz::Parameters;
use super::{Coding, Stages, randomness};
use crate::options::{Codec, Compression};

/// An engine falls back from lz to Huffman codes alone, and from those to storing, where a stage gains nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Plan {
    pub coding: Coding,
    pub lz: Parameters,
}

impl Plan {
    pub fn new(compression: Compression, block: &[u8]) -> Self {
        let coding = match compression.codec {
            Codec::Store => Coding::STORED,
            Codec::Huffman => Coding::HUFFMAN,
            Codec::Auto | Codec::Lz if randomness::looks_random(block) => Coding::STORED,
            Codec::Auto | Codec::Lz => Coding::LZ,
        };
        Self { coding, lz: Parameters::of(compression.level) }
    }

    pub fn stores(self) -> bool {
        self.coding.stages == Stages::Stored
    }
}
