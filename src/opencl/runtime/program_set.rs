//! Says which programs a block or a job needs, so that a device gets only blocks whose kernels are built.

use std::ops::{BitOr, Sub};

use super::program::KernelProgram::{self, *};
use crate::api::{Codec, Compression};
use crate::codec::lz::Search;
use crate::codec::transform::{Proposal, Transform};
use crate::codec::{Layout, Plan, Stages};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ProgramSet(u32);

impl ProgramSet {
    const PLANES_ENCODING: Self = Self::of(&[PlanesSplit, Copy]);
    const BITPACK_ENCODING: Self = Self::of(&[BitpackCensus, BitpackPack, Copy]);
    const MACHINE_CODE: Self = Self::of(&[MachineCode, Copy]);
    /// What most blocks of most archives need.
    pub const USUAL_DECODING: Self = Self::of(&[HuffmanDecode, LzReplay, LzReplayWide, Crc]);
    /// What arrays of numbers need besides.
    pub const PLANES_DECODING: Self = Self::of(&[PlanesJoin, Copy]);

    pub(super) const fn of(programs: &[KernelProgram]) -> Self {
        match programs {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u32 | Self::of(rest).0),
        }
    }

    /// Every program that codes blocks.
    pub fn all() -> Self {
        Self::of(&KernelProgram::ALL) - Self::of(&[Probe])
    }

    fn lz_encoding(search: Search) -> Self {
        Self::of(match search {
            Search::Lazy(_) => &[LzDeal, LzFind, LzParse, LzEmit, HuffmanEncode],
            Search::Optimal(_) => &[LzDealWide, LzFindWide, LzOffer, LzPrice, LzPath, LzEmitDense, HuffmanEncode],
        })
    }

    /// What most blocks need under these options.
    pub fn usual_encoding(compression: Compression) -> Self {
        let search = Search::of(compression.level);
        let lz = Self::lz_encoding(search);
        match compression.codec {
            Codec::Store => Self::default(),
            Codec::Huffman => Self::of(&[HuffmanEncode]),
            Codec::Symbols => Self::of(&[SymbolsEncode]),
            // A block that is left to the CPU at these levels would hold the job up for seconds.
            Codec::Auto if search.is_optimal() => {
                lz | Self::MACHINE_CODE | Self::PLANES_ENCODING | Self::BITPACK_ENCODING
            }
            Codec::Auto | Codec::Lz => lz,
            Codec::MachineCode => lz | Self::MACHINE_CODE,
            Codec::Planes => lz | Self::PLANES_ENCODING,
            Codec::Bitpack => lz | Self::BITPACK_ENCODING,
        }
    }

    pub fn to_encode(plan: Plan) -> Self {
        let stages = match plan.coding.stages {
            Stages::Stored => Self::default(),
            Stages::Huffman => Self::of(&[HuffmanEncode]),
            Stages::Lz => Self::lz_encoding(plan.lz),
            Stages::Symbols => Self::of(&[SymbolsEncode]),
        };
        match plan.transform {
            None => stages,
            Some(Proposal::Planes(..)) => stages | Self::PLANES_ENCODING,
            Some(Proposal::Bitpack(_)) => stages | Self::BITPACK_ENCODING,
            Some(Proposal::MachineCode(_)) => stages | Self::MACHINE_CODE,
        }
    }

    pub fn to_decode(layout: &Layout) -> Self {
        Self::USUAL_DECODING
            | match layout {
                Layout::Plain { .. } => Self::default(),
                Layout::Symbols { .. } => Self::of(&[SymbolsDecode]),
                Layout::Transformed { transform: Transform::Planes(..), .. } => Self::PLANES_DECODING,
                Layout::Transformed { transform: Transform::Bitpack(..), .. } => Self::of(&[BitpackUnpack, Copy]),
                Layout::Transformed { transform: Transform::MachineCode(_), .. } => Self::MACHINE_CODE,
            }
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether the cache on disk seems to have all the programs. They may have been built for another device.
    pub fn is_cached(self) -> bool {
        self.programs().all(KernelProgram::is_cached)
    }

    pub(super) fn programs(self) -> impl Iterator<Item = KernelProgram> {
        KernelProgram::ALL.into_iter().filter(move |&program| self.0 >> program as u32 & 1 == 1)
    }
}

impl BitOr for ProgramSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for ProgramSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
