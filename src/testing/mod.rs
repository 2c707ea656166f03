//! Seeded data for the unit tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::api::Level;

#[path = "../../tests/common/opencl.rs"]
mod opencl;
#[path = "../../tests/common/shapes.rs"]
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

pub fn levels() -> impl Iterator<Item = Level> {
    (1..=9).map(|level| Level::new(level).unwrap())
}

pub fn level() -> impl Strategy<Value = Level> {
    prop::sample::select(levels().collect::<Vec<_>>())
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
