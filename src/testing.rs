//! Seeded data for the unit tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Level;
use crate::codec::huffman::Geometry;
use crate::codec::transform::{Array, Mapping, Proposal, SPLIT_ELEMENTS};

#[path = "../tests/common/opencl.rs"]
mod opencl;
#[path = "../tests/common/shapes.rs"]
mod shapes;
pub use opencl::no_opencl;
pub use shapes::{Random, Shape, sizes_around};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Default::default()
    }
}

/// One to three stretches of different shapes.
pub fn data(most: usize) -> impl Strategy<Value = Vec<u8>> {
    let stretch = (prop::sample::select(&Shape::ALL[..]), 0..=most / 2, any::<u64>());
    prop::collection::vec(stretch, 1..=3).prop_map(move |stretches| {
        stretches.iter().flat_map(|&(shape, size, seed)| shape.bytes(size, seed)).take(most).collect()
    })
}

pub fn geometry() -> impl Strategy<Value = Geometry> {
    (Geometry::SPLIT_LOGS, Geometry::SEGMENT_LOGS).prop_map(|(split, segment)| Geometry::new(split, segment).unwrap())
}

pub fn levels() -> impl Iterator<Item = Level> {
    (1..=9).map(|level| Level::new(level).unwrap())
}

pub fn level() -> impl Strategy<Value = Level> {
    prop::sample::select(levels().collect::<Vec<_>>())
}

/// A block of numbers drawn from few or many values, with strays, and a transform of any form to try on it.
pub fn proposal_and_block(most: usize) -> impl Strategy<Value = (Proposal, Vec<u8>)> {
    (0..4usize, 0..5usize, any::<u64>()).prop_map(move |(width_log, form, seed)| {
        let (mut random, width) = (Random::new(seed), 1 << width_log);
        let near_a_split = (1 + random.below(2)) * SPLIT_ELEMENTS * width + random.below(19) - 9;
        let size = [1024 + random.below(most - 1024), near_a_split.min(most)][random.below(2)];
        let array = Array::new(width, random.below(width) * random.below(2), size).unwrap();
        let distinct = [1, 2, 3, 4, 5, 16, 17, 256, 260, 1020, 1 << 30][random.below(11)];
        let (rarity, step) = (1 << (7 + random.below(14)), [0, 0, 1][random.below(3)]);
        let mut value = |number: usize| {
            let pick = if random.below(rarity) == 0 { random.word() } else { random.below(distinct) as u64 };
            Random::new(pick ^ seed).word() >> (56 * step) ^ (number * step) as u64
        };
        let block =
            (0..).flat_map(|number| value(number).to_le_bytes().into_iter().take(width)).skip(array.padding).take(size);
        let mapping = Mapping::ALL.get(form).filter(|_| width > 1);
        (mapping.map_or(Proposal::Bitpack(array), |&mapping| Proposal::Planes(array, mapping)), block.collect())
    })
}

/// Copies of `bytes` with one byte changed, mostly near the ends, where the structure is.
pub fn mutations(bytes: &[u8], seed: u64) -> impl Iterator<Item = Vec<u8>> {
    let mut random = Random::new(seed);
    std::iter::from_fn(move || {
        let last = bytes.len().checked_sub(1)?;
        let place = match random.below(8) {
            0 => last,
            1..=3 => random.below(bytes.len()),
            _ => random.below(bytes.len().min(200)),
        };
        let mut changed = bytes.to_vec();
        changed[place] ^= if random.below(2) == 0 { 1 << random.below(8) } else { 1 + random.below(255) as u8 };
        Some(changed)
    })
}
