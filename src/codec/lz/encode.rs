//! Finds, chooses and writes a block's matches, a few splits at a time so that the data stays in cache.

use super::deep::DeepFinder;
use super::optimal::OptimalEncoder;
use super::parse::{Finder, Matches, SPAN_SIZE};
use super::shallow::ShallowFinder;
use super::streams::Streams;
use super::vector::{MatchVector, Portable};
use super::{Parameters, SPLIT_SIZE, Search};
use crate::codec::{GivenUp, Watcher};

const WATCH_INTERVAL: usize = 16 * SPAN_SIZE;

/// Working memory that is kept from one block to the next.
#[derive(Default)]
pub(crate) struct Encoder {
    one_way: Option<ShallowFinder<u32>>,
    two_way: Option<ShallowFinder<u64>>,
    deep: DeepFinder,
    optimal: OptimalEncoder,
    output: StreamOutput,
}

#[derive(Default)]
struct StreamOutput {
    matches: Matches,
    streams: Streams,
}

impl Encoder {
    pub fn encode(&mut self, block: &[u8], search: Search) -> &Streams {
        // Encoding fails only if the watcher cancels it, and this watcher never does.
        let _ = self.encode_watched(block, search, &mut |_| false);
        &self.output.streams
    }

    pub fn encode_watched(&mut self, block: &[u8], search: Search, watcher: Watcher) -> Result<&Streams, GivenUp> {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = crate::sys::simd::Avx2::detect() {
            return self.encode_with(avx2, block, search, watcher);
        }
        #[cfg(target_arch = "aarch64")]
        if let Some(neon) = crate::sys::simd::Neon::detect() {
            return self.encode_with(neon, block, search, watcher);
        }
        self.encode_with(Portable, block, search, watcher)
    }

    pub(super) fn encode_with(
        &mut self,
        vector: impl MatchVector,
        block: &[u8],
        search: Search,
        watcher: Watcher,
    ) -> Result<&Streams, GivenUp> {
        let streams = &mut self.output.streams;
        streams.clear();
        let parameters = match search {
            Search::Lazy(parameters) => parameters,
            Search::Optimal(parameters) => {
                self.optimal.encode(vector, block, parameters, streams, watcher)?;
                return Ok(&self.output.streams);
            }
        };
        match parameters.depth {
            1 => self.output.fill(vector, self.one_way.get_or_insert_default(), block, parameters, watcher),
            2 => self.output.fill(vector, self.two_way.get_or_insert_default(), block, parameters, watcher),
            _ => self.output.fill(vector, &mut self.deep, block, parameters, watcher),
        }
    }
}

impl StreamOutput {
    #[rustfmt::skip]
    fn fill(
        &mut self,
        vector: impl MatchVector,
        finder: &mut impl Finder,
        block: &[u8],
        parameters: Parameters,
        watcher: Watcher,
    ) -> Result<&Streams, GivenUp> {
        let Self { matches, streams } = self;
        finder.begin_block(parameters, block.len());
        for start in (0..block.len()).step_by(SPAN_SIZE) {
            if start > 0 && start % WATCH_INTERVAL == 0 && watcher(start as f64 / block.len() as f64) {
                return Err(GivenUp);
            }
            matches.iter_mut().for_each(Vec::clear);
            finder.parse(vector, block, parameters, start, matches);
            for (start, matches) in (start..block.len()).step_by(SPLIT_SIZE).zip(&*matches) {
                let data = &block[..block.len().min(start + SPLIT_SIZE)];
                vector.run(#[inline(always)] || streams.add_split(data, start, matches));
            }
        }
        Ok(streams)
    }
}
