//! Parses a split as a shortest path, whose nodes are the places between its bytes and whose steps are literals and
//! matches.

use std::array::from_fn;
use std::hint::select_unpredictable;

use super::offers::{Offers, SplitOffers};
use super::parameters::{LONG_MATCH, MAX_OFFERS};
use super::prices::{LITERAL_FIELDS, MAX_PRICE, Prices};
use crate::codec::lz::SPLIT_SIZE;
use crate::codec::lz::choice::{Comparer, WIDTH};
use crate::codec::lz::sequence::{LITERAL_FIELD, MIN_MATCH, Match, REPEAT, encode_offset};
use crate::codec::lz::vector::MatchVector;

/// An arrival at a node is `cost << COST_SHIFT | way << 8 | length`, so that the best is the least.
pub(crate) const COST_SHIFT: u32 = 11;
/// The ways to arrive are a literal, a match at the last offset, and then each offer.
const BY_LITERAL: usize = 0;
const BY_REPEAT: usize = 1;
const BY_OFFER: usize = 2;
/// Arrivals saturate here. This reads as an arrival by a literal, and does not overflow when a price is added.
pub(crate) const UNREACHED: u32 = 0xf000_0000;
/// A path starts with this cost, since the price of a run may fall as the run grows.
const START: u32 = MAX_PRICE << COST_SHIFT;
/// This many nodes are updated at once.
const LANES: usize = 8;
/// No step reaches this far, apart from a match that is taken at once.
const REACH: usize = 256;
const PREFETCH_DISTANCE: usize = 8;
/// The price of a run stays the same from this length on.
const LONG_RUN: usize = LITERAL_FIELD.direct_values + 256;

/// A region's prices, as the parts that arrivals are added up from.
pub(super) struct StepPrices {
    literals: [u32; 256],
    /// By how much one more literal changes the price of a run of each length. It wraps around if the price falls.
    runs: [u32; LONG_RUN + 1],
    offsets: [u32; 256],
    /// For each literal field, the price of each length, and that length. `LANES` entries come before length 0. Those,
    /// and the lengths that are too short, have a length that no match reaches.
    lengths: [[u32; LANES + REACH]; LITERAL_FIELDS],
}

impl StepPrices {
    pub fn new(prices: &Prices) -> Self {
        let of_length = |field, entry: usize| match entry.checked_sub(LANES) {
            Some(length @ MIN_MATCH..) => prices.of_length(field, length) << COST_SHIFT | length as u32,
            _ => 255,
        };
        Self {
            literals: prices.literals.map(|price| price << COST_SHIFT),
            runs: from_fn(|run| prices.of_run(run + 1).wrapping_sub(prices.of_run(run)) << COST_SHIFT),
            offsets: from_fn(|code| prices.of_offset(code) << COST_SHIFT),
            lengths: from_fn(|field| from_fn(|entry| of_length(field, entry))),
        }
    }
}

/// The last step of the best path to a node: a match of some `length`, or the last literal of a `run`.
#[derive(Clone, Copy, Default)]
struct PathStep {
    length: u16,
    run: u16,
    /// The offset of the path's last match.
    offset: u32,
}

#[repr(C, align(32))]
pub(super) struct PathFinder {
    arrivals: [u32; SPLIT_SIZE + REACH],
    steps: [PathStep; SPLIT_SIZE + 1],
}

impl Default for PathFinder {
    fn default() -> Self {
        Self { arrivals: [0; _], steps: [PathStep::default(); _] }
    }
}

impl PathFinder {
    /// Replaces `matches` with those of the cheapest path through the split from `start`.
    #[inline(always)]
    pub fn parse(
        &mut self,
        comparer: Comparer<impl MatchVector>,
        prices: &StepPrices,
        (start, offers): (usize, &SplitOffers),
        matches: &mut Vec<Match>,
    ) {
        let size = comparer.data.len() - start;
        self.arrivals[..size + REACH].fill(UNREACHED);
        let (mut node, mut cost, mut step) = (0, START, PathStep { offset: 1, ..PathStep::default() });
        self.steps[0] = step;
        while node < size {
            let (position, here) = (start + node, offers[node % SPLIT_SIZE]);
            // The path will soon compare bytes at the offset of a match that it is about to meet.
            let upcoming = offers[(node + PREFETCH_DISTANCE) % SPLIT_SIZE][0].offset() as usize;
            comparer.prefetch((position + PREFETCH_DISTANCE).saturating_sub(upcoming), 2 * WIDTH);
            let source = position.checked_sub(step.offset as usize);
            let repeated = source.map_or(0, |source| comparer.common(position, source, LONG_MATCH));
            if repeated.max(here[0].length()) == LONG_MATCH {
                let offset = if repeated == LONG_MATCH { step.offset } else { here[0].offset() };
                let length = comparer.common(position, position - offset as usize, SPLIT_SIZE);
                (node, cost, step) = (node + length, START, PathStep { length: length as u16, run: 0, offset });
            } else {
                self.step_by_matches(prices, (node, cost, step.run), repeated, here);
                let by_literal = (cost + prices.literals[usize::from(comparer.data[position])])
                    .wrapping_add(prices.runs[usize::from(step.run).min(LONG_RUN)]);
                node += 1;
                let arrival = self.arrivals[node].min(by_literal);
                (cost, step) = (arrival >> COST_SHIFT << COST_SHIFT, self.last_step(node, arrival, step.run, offers));
            }
            self.steps[node] = step;
        }
        self.trace_back(start, size, matches);
    }

    /// Updates each node that a match from `node` reaches. `repeated` is the length at the last offset.
    #[inline(always)]
    fn step_by_matches(
        &mut self,
        prices: &StepPrices,
        (node, cost, run): (usize, u32, u16),
        repeated: usize,
        offers: Offers,
    ) {
        let longest = repeated.max(offers[0].length());
        if longest < MIN_MATCH {
            return;
        }
        let ways: [_; 1 + MAX_OFFERS] = from_fn(|number| {
            let (length, code) = match number.checked_sub(1) {
                None => (repeated, REPEAT),
                Some(rank) => (offers[rank].length(), encode_offset(offers[rank].offset()).0),
            };
            (length as i32, cost + prices.offsets[usize::from(code)] + (((BY_REPEAT + number) as u32) << 8))
        });
        // Aligned groups let the processor forward one step's stores to the next step's loads.
        let first = (node + MIN_MATCH) / LANES;
        let groups = &mut self.arrivals.as_chunks_mut::<LANES>().0[first..(node + longest) / LANES + 1];
        let lengths = &prices.lengths[LITERAL_FIELD.encode(run.into()).0 as usize % LITERAL_FIELDS];
        for (arrivals, lengths) in groups.iter_mut().zip(lengths[LANES + first * LANES - node..].as_chunks::<LANES>().0)
        {
            let mut best = [UNREACHED; LANES];
            for (reach, arrival) in ways {
                let ones_if_beyond = |lane: usize| -i32::from((lengths[lane] & 255) as i32 > reach) as u32;
                best = from_fn(|lane| best[lane].min(arrival | ones_if_beyond(lane)));
            }
            *arrivals = from_fn(|lane| arrivals[lane].min(best[lane] + lengths[lane]));
        }
    }

    /// Unpacks the best arrival at `node`. `run` is that of the node before it.
    #[inline(always)]
    fn last_step(&self, node: usize, arrival: u32, run: u16, offers: &SplitOffers) -> PathStep {
        let (way, length) = ((arrival % (1 << COST_SHIFT)) as usize >> 8, arrival as u8);
        let source = (node - usize::from(length).max(1)) % SPLIT_SIZE;
        let offered = offers[source][way.wrapping_sub(BY_OFFER) % MAX_OFFERS].offset();
        PathStep {
            length: length.into(),
            run: select_unpredictable(way == BY_LITERAL, run + 1, 0),
            offset: select_unpredictable(way < BY_OFFER, self.steps[source].offset, offered),
        }
    }

    fn trace_back(&self, start: usize, mut node: usize, matches: &mut Vec<Match>) {
        matches.clear();
        node -= usize::from(self.steps[node].run);
        while node > 0 {
            let PathStep { length, offset, .. } = self.steps[node];
            let first = node - usize::from(length);
            matches.push(Match { start: (start + first) as u32, end: (start + node) as u32, offset });
            node = first - usize::from(self.steps[first].run);
        }
        matches.reverse();
    }
}
