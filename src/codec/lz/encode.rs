//! Takes a block through finding, parsing and writing, a split at a time so that each stays in cache.

use super::choice::Comparer;
use super::deep::DeepFinder;
use super::parse::Finder;
use super::sequence::Match;
use super::shallow::ShallowFinder;
use super::streams::Streams;
use super::vector::{Portable, Vector};
use super::{Parameters, SPLIT_SIZE};
use crate::codec::{GivenUp, Watcher};

const WATCHED_STEP: usize = 32 * SPLIT_SIZE;

/// Working memory that is kept from one block to the next.
#[derive(Default)]
pub(crate) struct Encoder {
    one_way: Option<Box<ShallowFinder<u32>>>,
    two_way: Option<Box<ShallowFinder<u64>>>,
    deep: DeepFinder,
    output: Output,
}

#[derive(Default)]
struct Output {
    matches: Vec<Match>,
    streams: Streams,
}

impl Encoder {
    pub fn encode(&mut self, block: &[u8], parameters: Parameters) -> &Streams {
        // Only a watcher gives up.
        let _ = self.encode_watched(block, parameters, &mut |_| false);
        &self.output.streams
    }

    pub fn encode_watched(&mut self, block: &[u8], level: Parameters, watcher: Watcher) -> Result<&Streams, GivenUp> {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = crate::simd::Avx2::detect() {
            return self.encode_with(avx2, block, level, watcher);
        }
        self.encode_with(Portable, block, level, watcher)
    }

    pub(super) fn encode_with(
        &mut self,
        vector: impl Vector,
        block: &[u8],
        level: Parameters,
        watcher: Watcher,
    ) -> Result<&Streams, GivenUp> {
        match level.depth {
            1 => self.output.fill(vector, &mut **self.one_way.get_or_insert_default(), block, level, watcher),
            2 => self.output.fill(vector, &mut **self.two_way.get_or_insert_default(), block, level, watcher),
            _ => self.output.fill(vector, &mut self.deep, block, level, watcher),
        }
    }
}

impl Output {
    #[rustfmt::skip]
    fn fill(
        &mut self,
        vector: impl Vector,
        finder: &mut impl Finder,
        block: &[u8],
        parameters: Parameters,
        watcher: Watcher,
    ) -> Result<&Streams, GivenUp> {
        let Self { matches, streams } = self;
        finder.begin_block(parameters, block.len());
        streams.clear();
        for start in (0..block.len()).step_by(SPLIT_SIZE) {
            if start > 0 && start % WATCHED_STEP == 0 && watcher(start as f64 / block.len() as f64) {
                return Err(GivenUp);
            }
            let data = &block[..block.len().min(start + SPLIT_SIZE)];
            matches.clear();
            vector.run(#[inline(always)] || finder.begin_split(vector, block, start));
            vector.run(#[inline(always)] || finder.parse(Comparer { vector, data }, parameters, start, matches));
            vector.run(#[inline(always)] || streams.add_split(data, start, matches));
        }
        Ok(streams)
    }
}
