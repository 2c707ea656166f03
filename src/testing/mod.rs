//! What the unit tests share: seeded data, and checks that a test had something to test.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::api::Level;

#[path = "../../tests/common/opencl.rs"]
mod opencl;
#[path = "../../tests/common/shapes.rs"]
mod shapes;
#[path = "../../tests/common/skip.rs"]
mod skip;
pub use opencl::no_opencl;
pub use shapes::{Random, Shape, machine_code, sizes_around};
pub use skip::skip_without;

/// Counts the inputs that a decoder accepted and refused, so that a test can prove that it saw both outcomes.
#[derive(Debug, Default)]
pub struct Verdicts {
    accepted: usize,
    refused: usize,
}

impl Verdicts {
    pub fn record(&mut self, is_accepted: bool) {
        *(if is_accepted { &mut self.accepted } else { &mut self.refused }) += 1;
    }

    #[track_caller]
    pub fn assert_both_seen(&self, inputs: &str) {
        assert!(
            self.accepted > 0 && self.refused > 0,
            "the test needs accepted and refused {inputs}, but had {self:?}"
        );
    }
}

/// Configures a property test to run the same cases every time.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Default::default()
    }
}

/// Draws `count` seeded values. Unlike `proptest!`, this lets a test assert something about its cases as a whole.
pub fn cases<S: Strategy>(count: u32, strategy: S) -> impl Iterator<Item = S::Value> {
    let mut runner = TestRunner::new(seeded(count));
    (0..count).map(move |_| strategy.new_tree(&mut runner).unwrap().current())
}

/// Generates at most `max_size` bytes, made of one to three stretches of random shapes.
pub fn data(max_size: usize) -> impl Strategy<Value = Vec<u8>> {
    let stretch = (prop::sample::select(&Shape::ALL[..]), 0..=max_size / 2, any::<u64>());
    prop::collection::vec(stretch, 1..=3).prop_map(move |stretches| {
        stretches.iter().flat_map(|&(shape, size, seed)| shape.bytes(size, seed)).take(max_size).collect()
    })
}

pub fn optimal_levels() -> impl Iterator<Item = Level> {
    (10..=19).map(|level| Level::new(level).unwrap())
}

/// The levels of the lazy search.
pub fn levels() -> impl Iterator<Item = Level> {
    (1..=9).map(|level| Level::new(level).unwrap())
}

pub fn level() -> impl Strategy<Value = Level> {
    prop::sample::select(levels().collect::<Vec<_>>())
}

/// Returns endless copies of `bytes` with one byte changed, mostly near the ends, where the structure is. Empty input
/// gives no copies.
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
