//! Turns how often each symbol occurs into what it costs. Prices are integers, so both engines choose alike.

use std::array::from_fn;

use crate::codec::huffman::MAX_CODE_BITS;
use crate::codec::lz::sequence::{LITERAL_FIELD, LITERAL_FIELD_BITS, MATCH_FIELD, MIN_MATCH, REPEAT, raw_bit_count};

/// The price of one bit.
pub(crate) const BIT: u32 = 16;
pub(super) const MAX_PRICE: u32 = MAX_CODE_BITS as u32 * BIT;
/// Before any trial, each token, extension and offset code is taken to cost this much.
pub(crate) const FIRST_PRICE: u32 = 5 * BIT;
/// A byte that extends a run of literals costs this much. Its real price would tie each parse to the run lengths that
/// the previous trial chose.
pub(crate) const RUN_EXTENSION_PRICE: u32 = 3 * BIT;
/// Each match costs this much extra. Fewer matches decode faster, and the streams come out no larger.
pub(crate) const MATCH_PENALTY: u32 = 12;
/// Where an offset lasts for more than four matches, what a better one saves comes back at each of them, and a path
/// cannot see that. A new offset is then made cheaper, down to the least weight.
pub(crate) const FULL_WEIGHT: u32 = 16;
pub(crate) const LEAST_WEIGHT: u32 = 5;
pub(super) const LITERAL_FIELDS: usize = 1 << LITERAL_FIELD_BITS;

/// The price of each symbol of the streams that a parse decides.
pub(super) struct Prices {
    pub literals: [u32; 256],
    tokens: [u32; 256],
    extensions: [u32; 256],
    offset_codes: [u32; 256],
    /// The share of a token's price that is due to its literal field.
    literal_fields: [u32; LITERAL_FIELDS],
    /// How much of its price a new offset has to pay, out of `FULL_WEIGHT`.
    offset_weight: u32,
}

impl Prices {
    /// The prices for a region's first trial, from the counts of its bytes.
    pub fn first(bytes: &[u32; 256]) -> Self {
        let [tokens, extensions, offset_codes] = [[FIRST_PRICE; 256]; 3];
        Self {
            literals: prices_of(bytes),
            tokens,
            extensions,
            offset_codes,
            literal_fields: [0; _],
            offset_weight: FULL_WEIGHT,
        }
    }

    /// The prices that follow from the counts of literals, tokens, extensions and offset codes.
    pub fn of(counts: [[u32; 256]; 4]) -> Self {
        let [literals, tokens, extensions, offset_codes] = counts.each_ref().map(prices_of);
        let fields = from_fn(|field| counts[1][field..].iter().step_by(LITERAL_FIELDS).sum());
        let matches: u32 = counts[3].iter().sum();
        let offset_weight =
            (4 * FULL_WEIGHT * (matches - counts[3][0] + 1) / (matches + 1)).clamp(LEAST_WEIGHT, FULL_WEIGHT);
        Self { literals, tokens, extensions, offset_codes, literal_fields: prices_of(&fields), offset_weight }
    }

    /// What a run of literals will add to the next sequence. A path pays this as the run grows, so that paths which end
    /// in a literal and in a match compare fairly.
    pub fn of_run(&self, run: usize) -> u32 {
        let (field, _, extension_size) = LITERAL_FIELD.encode(run as u32);
        self.literal_fields[field as usize] + extension_size * RUN_EXTENSION_PRICE
    }

    /// The rest of the token of a match that is shorter than 256 bytes, its extension, and the empty run after it.
    pub fn of_length(&self, literal_field: usize, length: usize) -> u32 {
        let (field, extension, extension_size) = MATCH_FIELD.encode((length - MIN_MATCH) as u32);
        let token = self.tokens[literal_field | (field as usize) << LITERAL_FIELD_BITS];
        let extension = extension_size * self.extensions[extension as usize];
        token - self.literal_fields[literal_field] + extension + MATCH_PENALTY + self.of_run(0)
    }

    /// An offset code, and its raw bits.
    pub fn of_offset(&self, code: usize) -> u32 {
        let weight = if code == REPEAT.into() { FULL_WEIGHT } else { self.offset_weight };
        (self.offset_codes[code] + raw_bit_count(code as u32) * BIT) * weight / FULL_WEIGHT
    }
}

/// A symbol costs its information, within the lengths that a Huffman code allows. Each counts a quarter more than it
/// occurred, so that an unseen one has a price.
fn prices_of<const SYMBOLS: usize>(counts: &[u32; SYMBOLS]) -> [u32; SYMBOLS] {
    let all = logarithm(4 * counts.iter().sum::<u32>() + 256);
    counts.map(|count| (all - logarithm(4 * count + 1)).clamp(BIT, MAX_PRICE))
}

/// Returns `BIT * log2(number)`, rounded down. Each squaring of the mantissa yields a bit.
fn logarithm(number: u32) -> u32 {
    let (mut logarithm, mut mantissa) = (number.ilog2(), number << number.leading_zeros() >> 16);
    for _ in 0..BIT.ilog2() {
        mantissa = (mantissa * mantissa) >> 15;
        let bit = mantissa >> 16;
        (logarithm, mantissa) = (2 * logarithm + bit, mantissa >> bit);
    }
    logarithm
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logarithms_are_close_and_never_fall() {
        for number in (1..70_000).chain((70_000..1 << 22).step_by(997)) {
            let exact = f64::from(BIT) * f64::from(number).log2();
            assert!((0.0..1.01).contains(&(exact - f64::from(logarithm(number)))), "{number}");
            assert!(logarithm(number) <= logarithm(number + 1), "{number}");
        }
    }

    #[test]
    fn a_symbol_costs_its_information_within_the_limits_of_a_code() {
        let prices = prices_of(&[3 << 16, 1 << 15, 1 << 15, 0]);
        assert_eq!(prices, [BIT, 3 * BIT, 3 * BIT, MAX_PRICE]);
    }
}
