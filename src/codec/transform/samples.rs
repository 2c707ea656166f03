//! Generates valid transform heads that the encoder would never write.

use super::bitpack::INDEX_BITS;
use super::{Array, Dictionary, Mapping, Transform, TransformKind};
use crate::testing::Random;

/// Returns a random transform. Its dictionary is unsorted and may have fewer values than indexes, and the first and the
/// last element are often exceptions.
pub fn random_transform(kind: TransformKind, size: usize, random: &mut Random) -> Transform {
    let width = if kind == TransformKind::Planes { 2 << random.below(3) } else { 1 << random.below(4) };
    let array = Array { width, padding: random.below(width), size };
    if kind == TransformKind::Planes {
        return Transform::Planes(array, Mapping::ALL[random.below(Mapping::ALL.len())]);
    }
    let (bits, rarity, last) = (INDEX_BITS[random.below(INDEX_BITS.len())], 32 << random.below(10), array.count() - 1);
    let value = |random: &mut Random| random.word() >> (64 - 8 * width);
    let values = (0..=random.below(1 << bits)).map(|_| value(random)).collect();
    let exceptions = (0..=last).filter_map(|number| {
        let rarity = if number == 0 || number == last { 2 } else { rarity };
        (random.below(rarity) == 0).then(|| (number as u32, value(random)))
    });
    Transform::Bitpack(array, Dictionary { bits, values, exceptions: exceptions.collect() })
}
