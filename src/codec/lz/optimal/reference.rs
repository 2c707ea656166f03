//! Implements the encoder of levels 10 to 19 a byte at a time, as `spec/lz.md` states it. The fast code is tested
//! against this module.

use std::collections::HashMap;

use super::prices::Prices;
use super::{LONG_MATCH, MAX_OFFERS, OptimalParameters, REGION_SIZE, ROLLING_FACTOR};
use crate::codec::huffman::histogram;
use crate::codec::lz::reference::{Parts, ReferenceSequence};
use crate::codec::lz::sequence::{LITERAL_FIELD, REPEAT, encode_offset};
use crate::codec::lz::{MIN_MATCH, SPLIT_SIZE};

/// A length and an offset.
type Offered = (usize, usize);

pub fn encode(block: &[u8], parameters: OptimalParameters) -> Parts {
    let (offers, mut parts) = (find_offers(block, parameters), Parts::default());
    for region in (0..block.len()).step_by(REGION_SIZE).map(|start| start..block.len().min(start + REGION_SIZE)) {
        let add_splits = |stride: usize, prices: &Prices, parts: &mut Parts| {
            for start in region.clone().step_by(stride * SPLIT_SIZE) {
                let data = &block[..block.len().min(start + SPLIT_SIZE)];
                let nodes = cheapest_paths(data, start, &offers, prices);
                parts.add_split(&data[start..], &sequences_of(data, start, &nodes));
            }
        };
        let mut prices = Prices::first(&histogram(&block[region.clone()]));
        for &stride in parameters.trials {
            let mut trial = Parts::default();
            add_splits(stride, &prices, &mut trial);
            prices = Prices::of(std::array::from_fn(|stream| histogram(&trial.streams[stream])));
        }
        add_splits(1, &prices, &mut parts);
    }
    parts
}

/// Counts the bytes from `position` that equal those `offset` before them, within the position's split.
fn common(data: &[u8], position: usize, offset: usize, limit: usize) -> usize {
    let end = data.len().min((position + 1).next_multiple_of(SPLIT_SIZE));
    (position..end).take(limit).take_while(|&at| at >= offset && data[at] == data[at - offset]).count()
}

/// Returns each position's offers, the longest first.
fn find_offers(block: &[u8], parameters: OptimalParameters) -> Vec<Vec<Offered>> {
    let mut offers = vec![Vec::new(); block.len()];
    for role in parameters.tables() {
        let mut slots = HashMap::<u32, Vec<usize>>::new();
        for ((position, string), offers) in block.windows(role.hashed_bytes).enumerate().zip(&mut offers) {
            let hash =
                string.iter().fold(0u32, |hash, &byte| hash.wrapping_add(byte.into()).wrapping_mul(ROLLING_FACTOR));
            let slot = slots.entry(hash >> (32 - parameters.slot_bits(block.len()))).or_default();
            let longest = |offers: &[Offered]| offers.first().copied().unwrap_or_default();
            if (role.least_offer..role.ample_offer).contains(&longest(offers).0) {
                for candidate in slot.iter().rev().take(parameters.depth).filter(|&&candidate| candidate != 0) {
                    let offset = position - candidate;
                    let length = common(block, position, offset, LONG_MATCH);
                    if length >= role.hashed_bytes && length > longest(offers).0 && offset > longest(offers).1 {
                        offers.insert(0, (length, offset));
                        offers.truncate(MAX_OFFERS);
                    }
                }
            }
            slot.push(position);
        }
    }
    offers
}

/// The best path to a place in a split. The order of the fields breaks ties.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ReferenceNode {
    cost: u32,
    /// 0 for a literal, 1 for a match at the last offset, and more for the offers.
    way: usize,
    length: usize,
    run: usize,
    offset: usize,
}

fn cheapest_paths(data: &[u8], start: usize, offers: &[Vec<Offered>], prices: &Prices) -> Vec<ReferenceNode> {
    let first = ReferenceNode { cost: prices.of_run(0), way: 0, length: 0, run: 0, offset: 1 };
    let mut nodes = vec![ReferenceNode { cost: u32::MAX, ..first }; data.len() - start + 1];
    nodes[0] = first;
    let mut place = 0;
    while start + place < data.len() {
        let (position, here) = (start + place, nodes[place]);
        let repeat = (common(data, position, here.offset, LONG_MATCH), here.offset);
        let matches = Vec::from_iter([repeat].into_iter().chain(offers[position].iter().copied()));
        if let Some(&(_, offset)) = matches.iter().find(|found| found.0 == LONG_MATCH) {
            let length = common(data, position, offset, SPLIT_SIZE);
            place += length;
            nodes[place] = ReferenceNode { length, offset, ..first };
            continue;
        }
        let literal = prices.literals[usize::from(data[position])];
        let cost = here.cost + literal + prices.of_run(here.run + 1) - prices.of_run(here.run);
        nodes[place + 1] = nodes[place + 1].min(ReferenceNode { cost, way: 0, length: 0, run: here.run + 1, ..here });
        for (way, (longest, offset)) in (1..).zip(matches) {
            let code = if way == 1 { REPEAT } else { encode_offset(offset as u32).0 };
            for length in MIN_MATCH..=longest {
                let field = LITERAL_FIELD.encode(here.run as u32).0 as usize;
                let cost = here.cost + prices.of_offset(code.into()) + prices.of_length(field, length);
                nodes[place + length] = nodes[place + length].min(ReferenceNode { cost, way, length, run: 0, offset });
            }
        }
        place += 1;
    }
    nodes
}

/// Follows the path back from the split's end, and extends its matches backwards over their literals.
fn sequences_of(data: &[u8], start: usize, nodes: &[ReferenceNode]) -> Vec<ReferenceSequence> {
    let (mut sequences, mut end) = (Vec::new(), nodes.len() - 1);
    end -= nodes[end].run;
    while end > 0 {
        let ReferenceNode { length, offset, .. } = nodes[end];
        let mut first = end - length;
        let anchor = first - nodes[first].run;
        while first > anchor && start + first > offset && data[start + first - 1] == data[start + first - 1 - offset] {
            first -= 1;
        }
        sequences.insert(0, ReferenceSequence { literals: first - anchor, length: end - first, offset });
        end = anchor;
    }
    sequences
}
