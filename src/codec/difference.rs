//! Turns an array into its element-wise difference from an earlier one, and back. The difference is zigzag-coded, so
//! a small change of either sign has zeros in its high bytes. The usual stages then code it, on either engine.

use super::lz::{self, Search};
use super::transform::{Array, BlockSample, Element, by_width};
use super::{entropy, trials};
use crate::api::Level;

const WINDOW: usize = 128;
const MIN_SAMPLE: usize = 2 << 10;
const MAX_SAMPLE: usize = 4 << 10;
/// A difference must cost at most this share of the array itself, in percent, since each one slows reading.
const WORTHWHILE_PERCENT: u64 = 92;
/// The share for data with matches, of which a sample shows only a few.
const PERCENT_BESIDE_MATCHES: u64 = 50;

/// How bytes fall into elements: the first whole one starts after `lead` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Elements {
    pub width: usize,
    pub lead: usize,
}

impl Elements {
    pub fn all() -> impl Iterator<Item = Self> {
        [1, 2, 4, 8].into_iter().flat_map(|width| (0..width).map(move |lead| Self { width, lead }))
    }

    /// The whole elements among `size` bytes.
    pub fn within(self, size: usize) -> std::ops::Range<usize> {
        let start = self.lead.min(size);
        start..size - (size - start) % self.width
    }
}

/// Replaces each element of `new` by its difference from that of `old`. Both hold the same number of whole elements.
pub(crate) fn subtract(width: usize, new: &mut [u8], old: &[u8]) {
    by_width!(Array { width, padding: 0, size: new.len() }, subtract_as(new, old));
}

/// Undoes `subtract`, given the old elements in `values`.
pub(crate) fn add(width: usize, values: &mut [u8], difference: &[u8]) {
    by_width!(Array { width, padding: 0, size: values.len() }, add_as(values, difference));
}

#[inline(always)]
fn subtract_as<E: Element>(new: &mut [u8], old: &[u8]) {
    E::update(new, old, |new, old| new.minus(old).folded());
}

#[inline(always)]
fn add_as<E: Element>(values: &mut [u8], difference: &[u8]) {
    E::update(values, difference, |value, difference| value.plus(difference.unfolded()));
}

/// Finds out from a sample which of `choices` makes `new` the smallest difference from `old`, and whether that is worth
/// it. Returns the choice, and its size as a share of the sample's, in thousandths.
pub(super) fn choose(
    (new, old): (&[u8], &[u8]),
    choices: impl Iterator<Item = Elements>,
    encoder: &mut lz::Encoder,
) -> Option<(Elements, u64)> {
    let (new, old) = (sample_of(new)?, sample_of(old)?);
    let costs = choices.map(|elements| (elements, cost_of_difference(elements, &new, &old)));
    // Wider elements must win by more than sampling noise.
    let (elements, cost) = costs.reduce(|best, next| if next.1 * 100 < best.1 * 99 { next } else { best })?;
    let sample = BlockSample::of(&new)?;
    let in_planes = sample.best_planes().map_or(u64::MAX, |planes| planes.cost).min(sample.plain_cost);
    let beats_matches = |encoder| {
        let (coded, size) = trials::slice_sizes(&new, Search::of(Level::default()), encoder);
        cost * 100 * size as u64 <= 8 * entropy::UNIT * (coded * new.len()) as u64 * PERCENT_BESIDE_MATCHES
    };
    (cost * 100 <= in_planes * WORTHWHILE_PERCENT && (!sample.has_repeats() || beats_matches(encoder)))
        .then(|| (elements, cost * 1000 / (8 * entropy::UNIT * new.len() as u64)))
}

/// Windows from all over `bytes`, each starting at a multiple of 8.
fn sample_of(bytes: &[u8]) -> Option<Vec<u8>> {
    let windows = (bytes.len() / 4).clamp(MIN_SAMPLE, MAX_SAMPLE) / WINDOW;
    let stride = Some(bytes.len() / windows / 8 * 8).filter(|&stride| stride >= WINDOW)?;
    Some(bytes.chunks(stride).take(windows).flat_map(|part| &part[..WINDOW]).copied().collect())
}

fn cost_of_difference(elements: Elements, new: &[u8], old: &[u8]) -> u64 {
    let whole = elements.within(new.len());
    let mut difference = new[whole.clone()].to_vec();
    subtract(elements.width, &mut difference, &old[whole]);
    let plane = |number: usize| difference[number..].iter().step_by(elements.width).copied();
    (0..elements.width).map(|number| entropy::cost(plane(number))).sum()
}
