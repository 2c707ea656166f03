//! The encoder of levels 10 to 19, which chooses matches by their price in bits.
//!
//! It works a region at a time. It finds the offers of each position, sets prices by a few trial parses, and then
//! parses every split as a shortest path.

mod offers;
mod parameters;
mod path;
mod prices;
#[cfg(test)]
pub(super) mod reference;

use offers::{OfferFinder, SplitOffers};
pub(crate) use parameters::*;
pub(crate) use path::{COST_SHIFT, UNREACHED};
use path::{PathFinder, StepPrices};
use prices::Prices;
pub(crate) use prices::{BIT, FIRST_PRICE, FULL_WEIGHT, LEAST_WEIGHT, MATCH_PENALTY, RUN_EXTENSION_PRICE};

use super::SPLIT_SIZE;
use super::choice::Comparer;
use super::sequence::Match;
use super::streams::Streams;
use super::vector::MatchVector;
use crate::codec::huffman::histogram;
use crate::codec::{GivenUp, Watcher};

const REGION_SIZE: usize = REGION_SPLITS * SPLIT_SIZE;

/// Working memory that is kept from one block to the next.
#[derive(Default)]
pub(super) struct OptimalEncoder {
    finder: OfferFinder,
    parser: RegionParser,
    trial: Streams,
}

#[derive(Default)]
struct RegionParser {
    offers: Vec<SplitOffers>,
    /// This is made on first use, so the lower levels do not pay for it.
    path: Option<Box<PathFinder>>,
    matches: Vec<Match>,
}

#[derive(Clone, Copy)]
struct Region<'a> {
    /// The block, up to the end of the region.
    data: &'a [u8],
    start: usize,
}

impl Region<'_> {
    fn split_starts(self) -> impl Iterator<Item = usize> {
        (self.start..self.data.len()).step_by(SPLIT_SIZE)
    }
}

impl OptimalEncoder {
    /// Adds the block's splits to `streams`. Inlined, its large stack frame would cost every level memory.
    #[inline(never)]
    pub fn encode(
        &mut self,
        vector: impl MatchVector,
        block: &[u8],
        parameters: OptimalParameters,
        streams: &mut Streams,
        watcher: Watcher,
    ) -> Result<(), GivenUp> {
        let Self { finder, parser, trial } = self;
        finder.begin_block(parameters, block.len());
        let splits = block.len().div_ceil(SPLIT_SIZE).clamp(parser.offers.len(), REGION_SPLITS);
        parser.offers.resize(splits, [Default::default(); _]);
        for start in (0..block.len()).step_by(REGION_SIZE) {
            if start > 0 && watcher(start as f64 / block.len() as f64) {
                return Err(GivenUp);
            }
            let data = &block[..block.len().min(start + REGION_SIZE)];
            let region = Region { data, start };
            for (start, offers) in region.split_starts().zip(&mut parser.offers) {
                finder.find(vector, block, parameters, start, offers);
            }
            let mut prices = Prices::first(&histogram(&data[start..]));
            for &stride in parameters.trials {
                trial.clear();
                parser.parse(vector, region, stride, &prices, trial);
                prices = Prices::of(std::array::from_fn(|stream| histogram(trial.coded()[stream])));
            }
            parser.parse(vector, region, 1, &prices, streams);
        }
        Ok(())
    }
}

impl RegionParser {
    /// Parses one split in `stride`, and adds those splits to `streams`.
    #[rustfmt::skip]
    fn parse(
        &mut self,
        vector: impl MatchVector,
        region: Region,
        stride: usize,
        prices: &Prices,
        streams: &mut Streams,
    ) {
        let (Self { offers, path, matches }, prices) = (self, &StepPrices::new(prices));
        let path = path.get_or_insert_default();
        for split @ (start, _) in region.split_starts().zip(&*offers).step_by(stride) {
            let comparer = Comparer::of_split(vector, region.data, start);
            vector.run(#[inline(always)] || path.parse(comparer, prices, split, matches));
            vector.run(#[inline(always)] || streams.add_split(comparer.data, start, matches));
        }
    }
}
