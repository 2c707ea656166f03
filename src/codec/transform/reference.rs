//! Implements the transforms an element at a time, as `spec/` states them. The fast code is tested against
//! this module.

use super::{Array, CODE_SPLIT_SIZE, CodeMap, Mapping, SPLIT_ELEMENTS, STRETCH_SIZE, Transform};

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
    let array @ Array { width, padding, size } = match transform {
        Transform::Planes(array, _) | Transform::Bitpack(array, _) => *array,
        Transform::MachineCode(map) => return with_relative_addresses(map, inner),
    };
    let count = array.eights() * 8;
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
            Transform::MachineCode(_) => unreachable!("machine code is no array"),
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

fn with_relative_addresses(map: &CodeMap, inner: &[u8]) -> Vec<u8> {
    let mut bytes = inner.to_vec();
    for (split, start) in bytes.chunks_mut(CODE_SPLIT_SIZE).zip((0..).step_by(CODE_SPLIT_SIZE)) {
        let kind = usize::from(map.kinds()[start / STRETCH_SIZE]);
        let mut at = kind.saturating_sub(2);
        while kind != 0 && at < split.len() {
            let place = match split[at..] {
                [_, _, _, _, ..] if kind >= 2 => at,
                [0xe8, _, _, _, _, ..] => at + 1,
                [0x89 | 0x8b | 0x8d | 0x8f, operand, _, _, _, _, ..] if operand & 0xc7 == 5 => at + 2,
                _ => {
                    at += 1;
                    continue;
                }
            };
            let (word, position) =
                (i64::from(i32::from_le_bytes(split[place..][..4].try_into().unwrap())), (start + place) as i64);
            let word = match (kind, word >> 24 & 0xff) {
                (1, 0..0x20 | 0xe0..) => (word - position + (1 << 29)).rem_euclid(1 << 30) - (1 << 29),
                (2.., 0x94..=0x97) => 0x9400_0000 + (word - position / 4).rem_euclid(1 << 26),
                (2.., 0x90 | 0xb0 | 0xd0 | 0xf0) => {
                    let pages = ((word >> 29 & 3) + 4 * (word >> 5 & 0x7_ffff) - position / 4096).rem_euclid(1 << 21);
                    0x9000_0000 + ((pages % 4) << 29) + ((pages / 4) << 5) + (word & 31)
                }
                _ => word,
            };
            split[place..][..4].copy_from_slice(&(word as u32).to_le_bytes());
            at = place + 4;
        }
    }
    bytes
}
