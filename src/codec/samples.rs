//! Generates valid bodies of every coding, by the rules of `spec/` and without the encoder.

use proptest::prelude::*;

use super::huffman::Geometry;
use super::huffman::samples::random_section;
use super::transform::samples::random_transform;
use super::transform::{self, Array, Mapping, Proposal, SPLIT_ELEMENTS};
use super::{Coding, Stages, lz, symbols};
use crate::testing::{Random, Shape};

pub struct Sample {
    pub coding: Coding,
    pub original: Vec<u8>,
    pub body: Vec<u8>,
}

/// Returns samples of up to about `max_size` bytes. Each `stages` value with a Huffman section gets one for every
/// geometry. Bit-packing alone and symbols, the other two codings that can shorten a block, get as many.
pub fn of_every_coding(max_size: usize, seed: u64) -> impl Iterator<Item = Sample> {
    let mut random = Random::new(seed);
    let logs = Geometry::SPLIT_LOGS.flat_map(|split| Geometry::SEGMENT_LOGS.map(move |segment| (split, segment)));
    let codings = logs.flat_map(|(split, segment)| {
        [1, 3, 5, 7, 9, 11, 33, 35].map(|stages| [stages, split, segment]).into_iter().chain([[4, 0, 0], [16, 0, 0]])
    });
    codings.map(move |bytes| {
        let coding = Coding::from_bytes(bytes).unwrap();
        std::iter::repeat_with(|| attempt(coding, 1 + random.below(max_size), &mut random)).flatten().next().unwrap()
    })
}

/// Makes one random sample, or returns `None` if a part of it came out longer than the spec allows.
fn attempt(coding: Coding, size: usize, random: &mut Random) -> Option<Sample> {
    let transform = coding.transform.map(|kind| random_transform(kind, size, random));
    let inner_size = transform.as_ref().map_or(size, transform::Transform::inner_size);
    let (inner, coded) = match coding.stages {
        Stages::Stored => {
            let inner = Shape::Random.bytes(inner_size, random.word());
            (inner.clone(), inner)
        }
        Stages::Huffman => {
            let inner = Shape::ALL[random.below(Shape::ALL.len())].bytes(inner_size, random.word());
            let section = random_section(&[&inner], coding.geometry, random);
            (inner, section)
        }
        Stages::Lz => {
            let (inner, parts) = lz::samples::random_block(inner_size, random.word());
            (parts.streams.iter().map(Vec::len).sum::<usize>() <= inner_size).then_some(())?;
            (inner, parts.to_body_with(|streams| random_section(streams, coding.geometry, random)))
        }
        Stages::Symbols => symbols::samples::random_block(inner_size, random),
    };
    (coding.stages == Stages::Stored || coded.len() < inner_size).then_some(())?;
    let (original, body) = match transform {
        Some(transform) => (transform::reference::undo(&transform, &inner), [transform.to_head(), coded].concat()),
        None => (inner, coded),
    };
    (body.len() < size).then_some(Sample { coding, original, body })
}

pub fn geometry() -> impl Strategy<Value = Geometry> {
    (Geometry::SPLIT_LOGS, Geometry::SEGMENT_LOGS).prop_map(|(split, segment)| Geometry::new(split, segment).unwrap())
}

/// Generates a transform to try, and a block of numbers that are drawn from few or many values, with outliers.
pub fn proposal_and_block(max_size: usize) -> impl Strategy<Value = (Proposal, Vec<u8>)> {
    (0..4usize, 0..5usize, any::<u64>()).prop_map(move |(width_log, form, seed)| {
        let (mut random, width) = (Random::new(seed), 1 << width_log);
        let near_a_split = (1 + random.below(2)) * SPLIT_ELEMENTS * width + random.below(19) - 9;
        let size = [1024 + random.below(max_size - 1024), near_a_split.min(max_size)][random.below(2)];
        let array = Array::new(width, random.below(width) * random.below(2), size).unwrap();
        let distinct = [1, 2, 3, 4, 5, 16, 17, 256, 260, 1020, 1 << 30][random.below(11)];
        let (rarity, step) = (1 << (7 + random.below(14)), [0, 0, 1][random.below(3)]);
        let mut value = |number: usize| {
            let pick = if random.below(rarity) == 0 { random.word() } else { random.below(distinct) as u64 };
            Random::new(pick ^ seed).word() >> (56 * step) ^ (number * step) as u64
        };
        let block =
            (0..).flat_map(|number| value(number).to_le_bytes().into_iter().take(width)).skip(array.padding).take(size);
        let mapping = Mapping::ALL.get(form).filter(|_| width > 1);
        (mapping.map_or(Proposal::Bitpack(array), |&mapping| Proposal::Planes(array, mapping)), block.collect())
    })
}
