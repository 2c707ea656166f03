//! The one rule for when a GPU joins a job under `auto`: when it would save more time on the coding that is left than
//! its start costs.
//!
//! The rule reads no clock. It takes a block's time on the CPU from its stages, for a core of a recent server. A slower
//! machine also starts its driver more slowly, so the comparison holds there too.

use std::time::Duration;

use crate::codec::lz::Search;
use crate::codec::transform::{Proposal, Transform};
use crate::codec::{Plan, Stages};
use crate::engine::slot::{Request, Slot};

/// The blocks so far stand for at most this many times their size, since a job's first blocks may be untypical.
const MAX_EXTRAPOLATION: u64 = 32;
/// Sampled data weighs this many times less than loaded blocks. A sample misses repeats that lie far apart, so it may
/// look random where its block is slow to code.
const SAMPLE_DISCOUNT: u32 = 8;
/// Even a GPU that coded in no time would get through only this many bytes a second, which is what a bus carries.
const BUS_SPEED: f64 = 50e9;
/// The CPU is done with a smaller load before a GPU has filled its lanes.
const MIN_LOAD: u64 = 64 << 20;
/// A core decodes and uploads this much in about the time that a GPU takes to start.
const LOAD_PER_THREAD: u64 = 128 << 20;

/// What it would take to get one more GPU to work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GpuStart {
    /// The engine has one open from an earlier job.
    Open,
    /// A driver must be loaded, and the kernels are in the cache.
    Cached,
    /// The kernels must be built too.
    Uncached,
    /// The driver of an uncached start is ready, and the builds are next.
    Building,
    /// A GPU is working already, but blocks queue for it.
    Further,
    /// The GPU is that of a load into CUDA's memory. It is kept for later loads, even if it comes too late for this one.
    ForLoads,
}

impl GpuStart {
    /// The time that a GPU must save for this start to be worthwhile.
    fn break_even(self, threads: usize) -> Duration {
        let milliseconds = match self {
            Self::Open => 20,
            // Starting takes 0.2 s, during which the CPU goes on, and the process then takes 0.1 s longer to exit.
            Self::Cached => 270,
            // A shorter job would end before the first kernel is built, and the compiler takes a core for 3 s.
            Self::Uncached => 1000 + 3000 / threads as u64,
            Self::Building => 500 + 1500 / threads as u64,
            // A further GPU at most halves that time.
            Self::Further => 1000,
            Self::ForLoads => 0,
        };
        Duration::from_millis(milliseconds)
    }
}

/// What is known of the coding that a job still has to do.
#[derive(Default)]
pub(super) struct Backlog {
    /// The size of all the job's originals; 0 if that is unknown.
    pub expected: u64,
    /// The longest time that one core takes for a block. A job with fewer blocks than cores still lasts that long.
    pub slowest_block: Duration,
    loaded: u64,
    /// The bytes of the blocks and samples since a GPU last joined, and the time that one more would save on them.
    seen: u64,
    seen_time: Duration,
}

impl Backlog {
    /// Counts a block whose original has `size` bytes. Its `time` is zero if a GPU has room for it.
    pub fn add_block(&mut self, size: u64, time: Duration) {
        self.loaded += size;
        self.add_seen(size, time);
    }

    /// Counts data that has been found and sampled, but not loaded.
    pub fn add_found(&mut self, size: u64, time: Duration) {
        self.expected = self.expected.saturating_add(size);
        self.add_seen(size / u64::from(SAMPLE_DISCOUNT), time / SAMPLE_DISCOUNT);
    }

    fn add_seen(&mut self, size: u64, time: Duration) {
        (self.seen, self.seen_time) = (self.seen.saturating_add(size), self.seen_time.saturating_add(time));
    }

    /// Forgets the blocks so far, which say nothing of the job's speed with the new GPU.
    pub fn note_join(&mut self) {
        (self.seen, self.seen_time) = (0, Duration::ZERO);
    }

    /// How many bytes the job has yet to load. One of unknown size is taken to be half done.
    pub fn bytes_left(&self) -> u64 {
        self.expected.checked_sub(self.loaded).unwrap_or(self.seen)
    }

    pub fn is_worth(&self, start: GpuStart, threads: usize) -> bool {
        let share = self.bytes_left().min(self.seen.saturating_mul(MAX_EXTRAPOLATION)) as f64 / self.seen.max(1) as f64;
        let least = if start == GpuStart::Further { Duration::ZERO } else { self.slowest_block };
        (self.seen_time.as_secs_f64() * share).max(least.as_secs_f64()) > start.break_even(threads).as_secs_f64()
    }
}

/// Whether a load of `size` bytes into CUDA's memory starts its GPU. Programs load again and again, so the start is
/// weighed against `in_all`, the size of all the engine's loads with this one.
pub(super) fn is_worth_for_loads(size: u64, in_all: u64, threads: usize) -> bool {
    size >= MIN_LOAD && in_all >= LOAD_PER_THREAD * threads as u64
}

/// About how much sooner a first GPU is done with `size` bytes than `threads` cores, if one core takes `cpu_time`.
pub(super) fn time_saved(size: u64, cpu_time: Duration, threads: usize) -> Duration {
    (cpu_time / threads as u32).saturating_sub(Duration::from_secs_f64(size as f64 / BUS_SPEED))
}

/// About how long one core takes to encode `size` bytes by this plan.
pub(crate) fn encoding_time(plan: Plan, size: u64) -> Duration {
    let nanoseconds_a_byte = match (plan.transform, plan.coding.stages) {
        // Packing leaves a sixteenth or so for the lz stage.
        (Some(Proposal::Bitpack(_)), _) if plan.lz.is_optimal() => search_nanoseconds(plan.lz) / 16.0,
        (Some(Proposal::Bitpack(_)), _) => 0.3,
        (_, Stages::Stored) => 0.0,
        (_, Stages::Huffman) => 0.7,
        (_, Stages::Symbols) => 7.0,
        (_, Stages::Lz) => search_nanoseconds(plan.lz),
    };
    Duration::from_secs_f64(size as f64 * nanoseconds_a_byte / 1e9)
}

/// About how long one core takes for each byte that goes through the lz stage.
fn search_nanoseconds(search: Search) -> f64 {
    match search {
        Search::Lazy(parameters) => 2.5 + 0.75 * parameters.depth as f64,
        Search::Optimal(parameters) => {
            35.0 + parameters.tables().count() as f64 * (7.0 + 3.3 * parameters.depth as f64)
        }
    }
}

/// About how long one core takes to carry out the slot's request.
pub(super) fn cpu_time(slot: &Slot) -> Duration {
    let size = slot.original_size() as u64;
    match slot.request() {
        None => Duration::ZERO,
        Some(Request::Encode(plan)) => encoding_time(*plan, size),
        Some(Request::Decode { layout, .. }) => {
            decoding_time(matches!(layout.transform(), Some(Transform::Bitpack(..))), size)
        }
    }
}

fn decoding_time(is_packed: bool, size: u64) -> Duration {
    Duration::from_nanos(if is_packed { size / 10 } else { size / 2 })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Compression, Level};
    use crate::codec::CpuEngine;
    use crate::testing::Shape;

    const MB: u64 = 1_000_000;

    fn plan(shape: Shape, level: u8) -> Plan {
        let compression = Compression { level: Level::new(level).unwrap(), ..Compression::default() };
        CpuEngine::default().plan(compression, &shape.bytes(1 << 18, 1))
    }

    /// After how many megabytes a GPU joins a job of `size` megabytes, if it ever does.
    fn joins_at(time_a_mb: Duration, (size, is_known): (u64, bool), threads: usize, start: GpuStart) -> Option<u64> {
        let mut backlog = Backlog { expected: if is_known { size * MB } else { 0 }, ..Backlog::default() };
        (1..=size).find(|_| {
            backlog.add_block(MB, time_saved(MB, time_a_mb, threads));
            backlog.is_worth(start, threads)
        })
    }

    #[test]
    fn a_gpu_joins_early_if_enough_coding_is_left_and_otherwise_never() {
        let (text, dense, random) = (plan(Shape::Text, 3), plan(Shape::Text, 9), plan(Shape::Random, 9));
        for (plan, size, threads, start, expected) in [
            (text, 1000, 16, GpuStart::Cached, None),
            (text, 2000, 16, GpuStart::Cached, Some(37)),
            (text, 1000, 2, GpuStart::Cached, Some(5)),
            (dense, 1000, 16, GpuStart::Cached, Some(6)),
            (random, 100_000, 1, GpuStart::Open, None),
            (text, 100, 16, GpuStart::Open, Some(3)),
            (text, 2000, 16, GpuStart::Uncached, None),
            (text, 7000, 16, GpuStart::Uncached, Some(162)),
            (text, 2000, 16, GpuStart::Building, None),
            (text, 3000, 16, GpuStart::Building, Some(81)),
        ] {
            assert_eq!(
                joins_at(encoding_time(plan, MB), (size, true), threads, start),
                expected,
                "{size} MB, {threads} threads, {start:?}"
            );
        }
    }

    #[test]
    fn many_cores_decode_about_as_fast_as_a_bus_carries_so_a_gpu_joins_them_late_or_never() {
        let joins = |(size, threads)| joins_at(decoding_time(false, MB), (size, true), threads, GpuStart::Cached);
        let jobs = [(2000, 2), (16_000, 16), (30_000, 16), (1_000_000, 32)];
        assert_eq!(jobs.map(|job| joins(job).is_some()), [true, false, true, false]);
    }

    #[test]
    fn a_gpu_joins_for_a_single_block_that_is_slow_enough() {
        let joins = |(level, size)| {
            let slowest_block = encoding_time(plan(Shape::Text, level), size * MB);
            let backlog = Backlog { expected: size * MB, loaded: size * MB, slowest_block, ..Backlog::default() };
            [GpuStart::Cached, GpuStart::Uncached, GpuStart::Further].map(|start| backlog.is_worth(start, 16))
        };
        let expected = [[false; 3], [false; 3], [true, false, false], [true, true, false]];
        assert_eq!([(9, 8), (12, 2), (19, 2), (19, 16)].map(joins), expected);
    }

    #[test]
    fn a_job_of_unknown_size_must_first_do_as_much_as_would_pay() {
        assert_eq!(joins_at(encoding_time(plan(Shape::Text, 3), MB), (100_000, false), 3, GpuStart::Cached), Some(206));
    }

    #[test]
    fn what_a_walk_finds_counts_before_anything_is_loaded() {
        let mut backlog = Backlog::default();
        let verdicts = [Shape::Random, Shape::Text].map(|shape| {
            backlog.add_found(2000 * MB, encoding_time(plan(shape, 3), 2000 * MB) / 16);
            backlog.is_worth(GpuStart::Cached, 16)
        });
        assert_eq!(verdicts, [false, true]);
    }

    #[test]
    fn blocks_correct_samples_that_looked_too_quick_but_a_short_start_does_not() {
        let time = |size| encoding_time(plan(Shape::Text, 3), size) / 16;
        let joins_at = |sampled_as_text: u64, loaded_as_text: u64| {
            let mut backlog = Backlog::default();
            backlog.add_found(3000 * MB, time(sampled_as_text * MB));
            (1..=3000).find(|&loaded| {
                backlog.add_block(MB, if loaded <= loaded_as_text { time(MB) } else { Duration::ZERO });
                backlog.is_worth(GpuStart::Cached, 16)
            })
        };
        assert_eq!([joins_at(750, 3000), joins_at(0, 3000), joins_at(0, 200)], [Some(71), Some(242), None]);
    }

    #[test]
    fn a_further_gpu_joins_only_for_blocks_that_the_first_leaves_waiting() {
        let mut backlog = Backlog { expected: 100_000 * MB, ..Backlog::default() };
        backlog.add_block(1000 * MB, Duration::from_secs(4));
        backlog.note_join();
        let verdicts = [0, 4].map(|seconds| {
            backlog.add_block(1000 * MB, Duration::from_secs(seconds));
            backlog.is_worth(GpuStart::Further, 16)
        });
        assert_eq!(verdicts, [false, true]);
    }
}
