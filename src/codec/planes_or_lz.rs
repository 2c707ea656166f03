//! Judges whether an array comes out smaller in byte planes, or with lz alone. All costs are for as many bytes as
//! the sample has, in `entropy::UNIT`s.

use super::lz::{self, Search};
use super::transform::{Array, BlockSample, Mapping, PARTS, PlanesChoice, RepeatSearch};
use super::{entropy, trials};
use crate::api::Level;

/// A repeat is worth a match only if it saves this many bits of the planes.
const WORTHWHILE_REPEAT_BITS: u64 = 36;
const MAX_KEY_SIZE: usize = 64;
/// The optimal search is tried at this level, the quickest that takes matches of four bytes.
const TRIAL_LEVEL: u8 = 11;

pub(super) struct PlanesJudge<'a> {
    pub block: &'a [u8],
    pub sample: &'a BlockSample,
    pub search: Search,
    pub encoder: &'a mut lz::Encoder,
}

impl PlanesJudge<'_> {
    pub fn prefers(&mut self, planes: &PlanesChoice) -> bool {
        self.win_in_the_sample(planes) && !self.lose_to_far_repeats(planes) && !self.lose_to_short_matches(planes)
    }

    fn win_in_the_sample(&mut self, planes: &PlanesChoice) -> bool {
        if !self.sample.has_repeats() {
            return planes.cost * 100 < self.sample.plain_cost * 98;
        }
        // If even a sample has matches, the whole block has far more, so planes must win by a wide margin. It is
        // smaller if values drift, or if planes do nearly as well as a dictionary of the values would at any alignment.
        let most_percent = if planes.has_runs { 98 } else { 85 };
        match planes.cost * 100 / self.lz_cost().max(1) {
            ..60 => true,
            60..85 if planes.mapping == Mapping::Delta => true,
            percent if percent < most_percent => (0..planes.array.width).all(|padding| {
                let values = self.sample.values(Array { padding, ..planes.array });
                (values.cost + planes.cost * values.distinct / values.count) * 100 > planes.cost * 85
            }),
            _ => false,
        }
    }

    fn lose_to_far_repeats(&mut self, planes: &PlanesChoice) -> bool {
        let worthwhile_bytes =
            WORTHWHILE_REPEAT_BITS * entropy::UNIT * self.sample.bytes.len() as u64 / planes.cost.max(1);
        let key_size = (worthwhile_bytes as usize).next_multiple_of(8).max(8);
        let search = |key_size| RepeatSearch::new(self.block, planes.array, key_size);
        // Planes with runs go through lz too, which finds their repeats of eight elements or more.
        let found_in_planes = if planes.has_runs { 8 * planes.array.width } else { MAX_KEY_SIZE };
        if key_size >= found_in_planes || !search(key_size).may_find_any() {
            return false;
        }
        let of_planes = if planes.has_runs { search(found_in_planes).share() } else { 0 };
        let share = search(key_size).share().saturating_sub(of_planes);
        // A hash table forgets some of the repeats, and the fewer copies there are, the more.
        let matched = share * (3 * PARTS + share) / (4 * PARTS);
        self.lz_cost() * (PARTS - matched) + planes.cost / 4 * matched < planes.cost * PARTS
    }

    /// The optimal search also takes matches of a single element, whose worth only a trial shows.
    fn lose_to_short_matches(&mut self, planes: &PlanesChoice) -> bool {
        let Some(level) = Level::new(TRIAL_LEVEL).ok().filter(|_| self.search.is_optimal()) else { return false };
        let (coded, size) = trials::slice_sizes(self.block, Search::of(level), self.encoder);
        8 * entropy::UNIT * (coded * self.sample.bytes.len()) as u64 / (size as u64) < planes.cost
    }

    fn lz_cost(&mut self) -> u64 {
        let streams = self.encoder.encode(&self.sample.bytes, Search::of(Level::default()));
        let coded: u64 = streams.coded().iter().map(|stream| entropy::cost(stream.iter().copied())).sum();
        coded + 8 * entropy::UNIT * streams.offset_bits().len() as u64
    }
}
