//! Generates valid transform heads that the encoder would never write.

use super::bitpack::INDEX_BITS;
use super::machine_code::{InstructionSet, KINDS};
use super::{Array, CodeMap, Dictionary, Mapping, STRETCH_SIZE, Transform, TransformKind};
use crate::testing::Random;

/// Returns a random transform. Its dictionary is unsorted and may have fewer values than indexes, and the first and the
/// last element are often exceptions.
pub fn random_transform(kind: TransformKind, size: usize, random: &mut Random) -> Transform {
    if kind == TransformKind::MachineCode {
        return Transform::MachineCode(random_map(size, random));
    }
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

/// Returns a map with every kind of stretch, of which x86-64 is the commonest.
pub fn random_map(size: usize, random: &mut Random) -> CodeMap {
    let mut kind = || KINDS.get(random.below(KINDS.len() + 3)).copied().unwrap_or(Some(InstructionSet::X86));
    CodeMap::new(size, (0..size).step_by(STRETCH_SIZE).map(|_| kind()))
}
