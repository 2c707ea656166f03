//! Valid bodies of every coding, made by the rules of `spec/` and not by the encoder.

use super::huffman::Geometry;
use super::huffman::samples::random_section;
use super::transform::samples::random_transform;
use super::{Coding, Stages, lz, symbols, transform};
use crate::testing::{Random, Shape};

pub struct Sample {
    pub coding: Coding,
    pub original: Vec<u8>,
    pub body: Vec<u8>,
}

/// A sample of up to about `most` bytes for each `stages` that has a Huffman section, with each split log and each
/// segment log; and as many for each of the other two that can make a body shorter.
pub fn of_every_coding(most: usize, seed: u64) -> impl Iterator<Item = Sample> {
    let mut random = Random::new(seed);
    let logs = Geometry::SPLIT_LOGS.flat_map(|split| Geometry::SEGMENT_LOGS.map(move |segment| (split, segment)));
    let codings = logs.flat_map(|(split, segment)| {
        [1, 3, 5, 7, 9, 11].map(|stages| [stages, split, segment]).into_iter().chain([[4, 0, 0], [16, 0, 0]])
    });
    codings.map(move |bytes| {
        let coding = Coding::from_bytes(bytes).unwrap();
        std::iter::repeat_with(|| attempt(coding, 1 + random.below(most), &mut random)).flatten().next().unwrap()
    })
}

/// `None` if something came out longer than the spec allows.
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
