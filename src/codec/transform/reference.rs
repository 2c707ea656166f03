//! Implements the transforms an element at a time, as `spec/transforms.md` states them. The fast code is tested against
//! this module.

use super::{Array, Mapping, SPLIT_ELEMENTS, Transform};

/// Returns the array's elements, padded with zeros to a multiple of eight.
pub fn elements(array: Array, block: &[u8]) -> Vec<u64> {
    let mut padded = [&vec![0; array.padding], block].concat();
    padded.resize(array.eights() * 8 * array.width, 0);
    padded
        .chunks(array.width)
        .map(|bytes| bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
        .collect()
}

pub fn undo(transform: &Transform, inner: &[u8]) -> Vec<u8> {
    let Array { width, padding, size } = transform.array();
    let count = transform.array().eights() * 8;
    let mut values: Vec<u64> = Vec::new();
    for number in 0..count {
        values.push(match transform {
            Transform::Planes(_, mapping) => {
                let stored: u64 = (0..width).map(|plane| u64::from(inner[plane * count + number]) << (8 * plane)).sum();
                let previous = if number.is_multiple_of(SPLIT_ELEMENTS) { 0 } else { values[number - 1] };
                match mapping {
                    Mapping::Plain => stored,
                    Mapping::Rotated => stored / 2 + ((stored % 2) << (8 * width - 1)),
                    Mapping::Delta if stored.is_multiple_of(2) => previous.wrapping_add(stored / 2),
                    Mapping::Delta => previous.wrapping_sub(stored / 2 + 1),
                }
            }
            Transform::Bitpack(_, dictionary) => {
                let bit = |at: usize| usize::from(inner[at / 8] >> (at % 8) & 1);
                let index: usize =
                    (0..dictionary.bits).map(|place| bit(number * dictionary.bits + place) << place).sum();
                match dictionary.exceptions.binary_search_by_key(&number, |exception| exception.0 as usize) {
                    Ok(found) => dictionary.exceptions[found].1,
                    Err(_) => dictionary.values.get(index).copied().unwrap_or(0),
                }
            }
        });
    }
    values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width)).skip(padding).take(size).collect()
}
