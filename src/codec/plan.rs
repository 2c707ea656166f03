//! Decides which stages to try on a block. The decision is made on the host, so both engines follow one plan.

use super::lz::{self, Search};
use super::transform::{BlockSample, CodeMap, Mapping, PlanesChoice, Proposal};
use super::{Coding, Stages, entropy, randomness};
use crate::api::{BlockSize, Codec, Compression, Level};

/// `Codec::Auto` bit-packs only to at most this many bits a byte. Text can look packable at 4 bits, but packing would
/// hide its matches from the lz stage.
const WORTHWHILE_PACKING: usize = 2;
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
        let lz = plain(lz_coding(search));
        let chosen = sample.and_then(|sample| match compression.codec {
            Codec::Bitpack => lz.packed(&sample, 4, &WIDTHS),
            Codec::Planes => lz.in_planes(&sample, |_| true),
            _ if sample.has_columns() => lz
                .packed(&sample, WORTHWHILE_PACKING, &WIDTHS)
                .or_else(|| lz.in_planes_if_better(&sample, trial_encoder)),
            _ if sample.is_nearly_uniform() => randomness::looks_random(block).then(|| plain(Coding::STORED)),
            _ => lz.packed(&sample, WORTHWHILE_PACKING, &[1]),
        });
        let code = || Some(block).filter(|_| converts_machine_code(compression)).and_then(CodeMap::choose);
        chosen.unwrap_or_else(|| Self { transform: code().map(Proposal::MachineCode), ..lz })
    }

    pub fn stores(self) -> bool {
        self.transform.is_none() && self.coding.stages == Stages::Stored
    }

    fn packed(self, sample: &BlockSample, max_bits: usize, widths: &[usize]) -> Option<Self> {
        Some(Self { transform: Some(Proposal::Bitpack(sample.best_packing(max_bits, widths)?)), ..self })
    }

    fn in_planes(self, sample: &BlockSample, is_cheap: impl FnOnce(&PlanesChoice) -> bool) -> Option<Self> {
        let choice = sample.best_planes().filter(|choice| is_cheap(choice))?;
        // Short planes get short segments, so that few segments mix two planes.
        let coding = if choice.has_runs { self.coding } else { Coding::HUFFMAN };
        let geometry = coding.geometry.with_segments_up_to(choice.array.count() / 4);
        Some(Self {
            transform: Some(Proposal::Planes(choice.array, choice.mapping)),
            coding: Coding { geometry, ..coding },
            ..self
        })
    }

    fn in_planes_if_better(self, sample: &BlockSample, trial_encoder: &mut lz::Encoder) -> Option<Self> {
        self.in_planes(sample, |choice| {
            if !sample.has_repeats() {
                return choice.cost * 100 < sample.plain_cost * 98;
            }
            let streams = trial_encoder.encode(&sample.bytes, Search::of(Level::default()));
            let coded: u64 = streams.coded().iter().map(|stream| entropy::cost(stream.iter().copied())).sum();
            let lz_cost = coded + 8 * entropy::UNIT * streams.offset_bits().len() as u64;
            // If even a sample has matches, the whole block has far more, so planes must win by a wide margin. The
            // margin is smaller for deltas, because drifting values repeat less.
            choice.cost * 100 < lz_cost * if choice.mapping == Mapping::Delta { 85 } else { 60 }
        })
    }
}

/// The higher levels spend more time on Huffman tables too. Their shorter segments save up to 1% of a binary.
fn lz_coding(search: Search) -> Coding {
    let segment_size = Coding::LZ.geometry.segment_size() >> u32::from(search.is_optimal());
    Coding { geometry: Coding::LZ.geometry.with_segments_up_to(segment_size), ..Coding::LZ }
}

/// Whether blocks may get the machine code transform, which older readers lack.
pub(crate) fn converts_machine_code(Compression { codec, level, .. }: Compression) -> bool {
    codec == Codec::MachineCode || codec == Codec::Auto && Search::of(level).is_optimal()
}

/// The size of the blocks that data is cut into.
pub(crate) fn block_size_of(compression: Compression) -> usize {
    compression.block_size.map_or(Search::of(compression.level).block_size(), BlockSize::get)
}
