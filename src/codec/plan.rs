//! Decides which stages to try on a block. The decision is made on the host, so both engines follow one plan.

use super::lz::{self, Search};
use super::planes_or_lz::PlanesJudge;
use super::transform::{Array, BlockSample, CodeMap, PlanesChoice, Proposal};
use super::{Coding, Stages, randomness, trials};
use crate::api::{BlockSize, Codec, Compression};

/// `Codec::Auto` bit-packs only to at most this many bits a byte. Text can look packable at 4 bits, but packing would
/// hide its matches from the lz stage.
const WORTHWHILE_PACKING: usize = 2;
/// The digits of counters and times drift, so their Huffman codes must change often.
const RECORDS_SEGMENT_SIZE: usize = 8 << 10;
const WIDTHS: [usize; 4] = [1, 2, 4, 8];

/// The stages to try on one block. An engine leaves out a stage that cannot represent the block or gains nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Plan {
    pub transform: Option<Proposal>,
    /// The stages after the transform.
    pub coding: Coding,
    pub lz: Search,
}

impl Plan {
    pub(super) fn new(compression: Compression, block: &[u8], trial_encoder: &mut lz::Encoder) -> Self {
        let search = Search::of(compression.level);
        let plain = |coding| Self { transform: None, coding, lz: search };
        let sample = match compression.codec {
            Codec::Store => return plain(Coding::STORED),
            Codec::Huffman => return plain(Coding::HUFFMAN),
            Codec::Symbols => return plain(Coding::SYMBOLS),
            Codec::Lz | Codec::MachineCode if randomness::looks_random(block) => return plain(Coding::STORED),
            Codec::Lz | Codec::MachineCode => None,
            Codec::Auto | Codec::Bitpack | Codec::Planes => BlockSample::of(block),
        };
        let lz = plain(Coding::LZ);
        let chosen = sample.and_then(|sample| match compression.codec {
            Codec::Bitpack => sample.best_packing(4, &WIDTHS).map(|(array, _)| lz.packed(array)),
            Codec::Planes => lz.in_planes(&sample, |_| true),
            _ if sample.has_columns() => {
                lz.for_array(PlanesJudge { block, sample: &sample, search, encoder: trial_encoder })
            }
            _ if sample.is_nearly_uniform() => randomness::looks_random(block).then(|| plain(Coding::STORED)),
            _ => sample.best_packing(WORTHWHILE_PACKING, &[1]).map(|(array, _)| lz.packed(array)),
        });
        chosen.unwrap_or_else(|| match converts_machine_code(compression).then(|| CodeMap::choose(block)).flatten() {
            Some(map) => Self { transform: Some(Proposal::MachineCode(map)), ..lz },
            None => lz.for_records(block, trial_encoder).unwrap_or(lz),
        })
    }

    pub fn stores(self) -> bool {
        self.transform.is_none() && self.coding.stages == Stages::Stored
    }

    fn packed(self, array: Array) -> Self {
        Self { transform: Some(Proposal::Bitpack(array)), ..self }
    }

    fn in_planes(self, sample: &BlockSample, is_cheap: impl FnOnce(&PlanesChoice) -> bool) -> Option<Self> {
        let choice = sample.best_planes().filter(|choice| is_cheap(choice))?;
        // Short planes get short segments, so that few segments mix two planes.
        let coding = if choice.has_runs { self.coding } else { Coding::HUFFMAN };
        let geometry = coding.geometry.with_segments_up_to(choice.array.count() / 4);
        // Padding would make the planes of the largest block too long for the lz stage, which matters more.
        let is_too_long = choice.has_runs && choice.array.size + choice.array.padding > lz::MAX_INPUT;
        let array = if is_too_long { Array { padding: 0, ..choice.array } } else { choice.array };
        Some(Self {
            transform: Some(Proposal::Planes(array, choice.mapping)),
            coding: Coding { geometry, ..coding },
            ..self
        })
    }

    /// Returns the plan for a block of records, if this is one. The fastest levels spend no time on finding out.
    fn for_records(self, block: &[u8], encoder: &mut lz::Encoder) -> Option<Self> {
        (self.lz.looks_ahead() && trials::has_records(block, encoder)).then_some(())?;
        let mut size_with = |search| trials::slice_sizes(block, search, encoder).0;
        let lz = if size_with(Search::for_records()) < size_with(self.lz) { Search::for_records() } else { self.lz };
        let geometry = self.coding.geometry.with_segments_up_to(RECORDS_SEGMENT_SIZE);
        Some(Self { lz, coding: Coding { geometry, ..self.coding }, ..self })
    }

    /// Chooses among the transforms for a block that looks like an array.
    fn for_array(self, mut judge: PlanesJudge) -> Option<Self> {
        let sample = judge.sample;
        match sample.best_packing(WORTHWHILE_PACKING, &WIDTHS) {
            None => self.in_planes(sample, |planes| judge.prefers(planes)),
            // Whole bytes as indexes may be a poor fit: the values are too many, or are only parts of the real ones.
            Some((array, 8)) => {
                let values = sample.values(array);
                let margin = if values.distinct > 256 { 110 } else { 95 };
                self.in_planes(sample, |planes| planes.cost * 100 < values.cost * margin).or(Some(self.packed(array)))
            }
            Some((array, _)) => Some(self.packed(array)),
        }
    }
}

/// Whether blocks may get the machine code transform, which older readers lack.
pub(crate) fn converts_machine_code(Compression { codec, level, .. }: Compression) -> bool {
    codec == Codec::MachineCode || codec == Codec::Auto && Search::of(level).is_optimal()
}

/// The size of the blocks that data is cut into.
pub(crate) fn block_size_of(compression: Compression) -> usize {
    compression.block_size.map_or(Search::of(compression.level).block_size(), BlockSize::get)
}
