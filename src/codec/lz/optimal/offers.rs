//! Finds each position's offers, which are the matches that the parser may choose from.
//!
//! A split goes through each table in three short loops: hash, look up, compare. Each loop knows its addresses well
//! ahead, so its cache misses overlap.

use std::array::from_fn;
use std::hint::select_unpredictable;

use super::parameters::{LONG_MATCH, MAX_DEPTH, MAX_OFFERS, OptimalParameters, ROLLING_FACTOR, TableRole};
use crate::codec::lz::SPLIT_SIZE;
use crate::codec::lz::choice::{Comparer, WIDTH};
use crate::codec::lz::vector::MatchVector;
use crate::sys::memory::table::HugeTable;

/// Memory is prefetched this many steps before it is needed.
const PREFETCH_DISTANCE: usize = 64;
const MAX_PAIRS: usize = SPLIT_SIZE * MAX_DEPTH;

/// A match as `length << 24 | offset`, or 0 for none.
#[derive(Clone, Copy, Default)]
pub(super) struct Offer(u32);

impl Offer {
    #[inline(always)]
    pub fn length(self) -> usize {
        (self.0 >> 24) as usize
    }

    #[inline(always)]
    pub fn offset(self) -> u32 {
        self.0 & 0xff_ffff
    }
}

/// A position's offers, from the longest and farthest to the shortest and nearest.
pub(super) type Offers = [Offer; MAX_OFFERS];
pub(super) type SplitOffers = [Offers; SPLIT_SIZE];

#[derive(Default)]
pub(super) struct OfferFinder {
    /// All the tables, one after another. A slot holds its latest entries, newest first. An entry is
    /// `position << 8 | tag`, and the tag is eight more bits of the hash.
    entries: HugeTable<u32>,
    slot_bits: u32,
    /// The hashes of the split's first 0, 1, 2 and more bytes. The hash of any string follows from two of them.
    prefixes: Vec<u32>,
    /// `slot << 8 | tag` for each position of the split.
    hashes: Vec<u32>,
    /// Each pair is a place in the split, and a candidate that is worth comparing with it.
    pairs: Vec<[u32; 2]>,
}

impl OfferFinder {
    pub fn begin_block(&mut self, parameters: OptimalParameters, block_size: usize) {
        self.slot_bits = parameters.slot_bits(block_size);
        self.entries.reset((parameters.tables().count() * parameters.depth) << self.slot_bits);
        self.hashes.resize(SPLIT_SIZE + PREFETCH_DISTANCE, 0);
        self.pairs.resize(MAX_PAIRS + PREFETCH_DISTANCE, [0; 2]);
    }

    /// Finds the offers of the split at `start`. A block's splits must come in order.
    #[rustfmt::skip]
    pub fn find(
        &mut self,
        vector: impl MatchVector,
        block: &[u8],
        parameters: OptimalParameters,
        start: usize,
        offers: &mut SplitOffers,
    ) {
        let comparer = Comparer::of_split(vector, block, start);
        let size = comparer.data.len() - start;
        offers[..size].fill(Offers::default());
        self.hash_prefixes(&block[start..], size + LONG_MATCH);
        for table @ (_, role) in parameters.tables().enumerate() {
            vector.run(#[inline(always)] || self.hash(role, size));
            let count = vector.run(#[inline(always)] || match parameters.depth {
                1 => self.look_up::<1>(vector, table, start, &offers[..size]),
                2 => self.look_up::<2>(vector, table, start, &offers[..size]),
                _ => self.look_up::<MAX_DEPTH>(vector, table, start, &offers[..size]),
            });
            let pairs = &self.pairs[..count + PREFETCH_DISTANCE];
            vector.run(#[inline(always)] || compare(comparer, role, start, pairs, offers));
        }
    }

    fn hash_prefixes(&mut self, bytes: &[u8], count: usize) {
        let mut hash = 0u32;
        self.prefixes.clear();
        self.prefixes.push(hash);
        self.prefixes.extend(bytes[..count.min(bytes.len())].iter().map(|&byte| {
            hash = hash.wrapping_add(byte.into()).wrapping_mul(ROLLING_FACTOR);
            hash
        }));
        // Strings that reach past the block's end cannot match, and nothing follows them, so any hash will do.
        self.prefixes.resize(count + 1, 0);
    }

    #[inline(always)]
    fn hash(&mut self, role: TableRole, size: usize) {
        let (power, shift) = (role.leaving_factor(), 24 - self.slot_bits);
        let ends = self.prefixes.iter().zip(&self.prefixes[role.hashed_bytes..]);
        for (hash, (before, after)) in self.hashes[..size].iter_mut().zip(ends) {
            *hash = after.wrapping_sub(before.wrapping_mul(power)) >> shift;
        }
    }

    /// Inserts the split's positions into a table, fills `pairs` with their candidates, and returns how many there are.
    #[inline(always)]
    fn look_up<const DEPTH: usize>(
        &mut self,
        vector: impl MatchVector,
        (table, role): (usize, TableRole),
        start: usize,
        offers: &[Offers],
    ) -> usize {
        let slots = &mut self.entries.as_chunks_mut::<DEPTH>().0[table << self.slot_bits..];
        let (pairs, mut count) = (&mut self.pairs[..MAX_PAIRS], 0);
        let hashes = self.hashes.iter().zip(&self.hashes[PREFETCH_DISTANCE..]);
        for (place, ((&hash, &upcoming), &[longest, ..])) in hashes.zip(offers).enumerate() {
            vector.prefetch(slots.as_ptr().wrapping_add(upcoming as usize >> 8));
            let (position, slot) = ((start + place) as u32, &mut slots[hash as usize >> 8]);
            let found = *slot;
            *slot = from_fn(|age| if age == 0 { position << 8 | hash & 255 } else { found[age - 1] });
            let asks = (role.least_offer..role.ample_offer).contains(&longest.length());
            let last_wanted = select_unpredictable(asks, position - longest.offset(), 0).saturating_sub(1);
            for entry in found {
                // A different tag turns into high bits, and position 0 wraps around, so one comparison tests it all.
                let candidate = (entry ^ hash & 255).rotate_right(8);
                pairs[count % MAX_PAIRS] = [place as u32, candidate];
                count += usize::from(candidate.wrapping_sub(1) < last_wanted);
            }
        }
        count
    }
}

/// Adds each candidate to its position's offers, if it matches the hashed bytes and is longer than those offers.
#[inline(always)]
fn compare(
    comparer: Comparer<impl MatchVector>,
    role: TableRole,
    start: usize,
    pairs: &[[u32; 2]],
    offers: &mut SplitOffers,
) {
    for (&[place, candidate], &[_, upcoming]) in pairs.iter().zip(&pairs[PREFETCH_DISTANCE..]) {
        comparer.prefetch(upcoming as usize, WIDTH);
        let (position, offers) = (start + place as usize, &mut offers[place as usize % SPLIT_SIZE]);
        let length = comparer.common(position, candidate as usize, LONG_MATCH);
        // As one number, the offers stay in registers.
        let old = offers.iter().rev().fold(0, |all, offer| all << 32 | u128::from(offer.0));
        let with_offer = old << 32 | u128::from((length as u32) << 24 | (position as u32 - candidate));
        let new = select_unpredictable(length > offers[0].length().max(role.hashed_bytes - 1), with_offer, old);
        *offers = from_fn(|rank| Offer((new >> (32 * rank)) as u32));
    }
}
