//! Generates valid Huffman sections that the encoder would never write.

use super::code::Code;
use super::encode::histogram;
use super::{Geometry, reference};
use crate::testing::Random;

/// Gives each segment a random one of the forms that are valid for it. A segment's code is seldom optimal, and may have
/// unused code words.
pub fn random_section(streams: &[&[u8]], geometry: Geometry, random: &mut Random) -> Vec<u8> {
    reference::encode_each(streams, geometry, |segment| {
        let counts = histogram(segment);
        if counts.contains(&(segment.len() as u32)) && random.below(2) == 0 {
            return vec![segment[0]];
        }
        let rarity = 1 << random.below(9);
        let weights = counts.map(|count| (count << random.below(3)) + u32::from(random.below(rarity) == 0));
        Code::optimal(&weights)
            .map(|code| reference::encode_with_lengths(segment, &code.lengths, geometry))
            .filter(|coded| coded.len() < segment.len() && random.below(8) != 0)
            .unwrap_or_else(|| segment.to_vec())
    })
}
