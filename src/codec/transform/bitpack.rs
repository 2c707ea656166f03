//! Bit-packing: each element becomes its index in a small dictionary.

use std::cmp::Reverse;

use super::census::ValueTable;
use super::elements::{Array, Element, SPLIT_ELEMENTS, by_width};

/// The allowed index sizes. No index crosses a byte, so the lz stage still finds the array's repeats.
pub(super) const INDEX_BITS: [usize; 5] = [0, 1, 2, 4, 8];
/// Exceptions are not compressed, so past this many bytes of them, wider indexes are cheaper.
const CHEAP_EXCEPTION_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Dictionary {
    pub bits: usize,
    /// The values that indexes stand for. The encoder puts them in ascending order.
    pub values: Vec<u64>,
    /// The number and the value of each element that is not in `values`, in order.
    pub exceptions: Vec<(u32, u64)>,
}

impl Dictionary {
    /// Chooses the commonest values of a census, and adds a placeholder for each exception that `pack` will find.
    /// Returns `None` if packing would not shrink the array.
    pub fn choose(array: Array, mut counts: Vec<(u64, u32)>) -> Option<Self> {
        counts.sort_unstable_by_key(|&(value, count)| (Reverse(count), value));
        let exception_count =
            |bits: usize| counts.iter().skip(1 << bits).map(|&(_, count)| count as usize).sum::<usize>();
        let allowance = |bits| (array.size / 16).min(if bits < 8 { CHEAP_EXCEPTION_BYTES } else { usize::MAX });
        let fits =
            |&bits: &usize| bits < 8 * array.width && exception_count(bits) * (4 + array.width) <= allowance(bits);
        let bits = INDEX_BITS.into_iter().find(fits)?;
        let mut values: Vec<u64> = counts.iter().take(1 << bits).map(|&(value, _)| value).collect();
        values.sort_unstable();
        let dictionary = Self { bits, values, exceptions: vec![(0, 0); exception_count(bits)] };
        (dictionary.head_size(array) + array.eights() * bits < array.size).then_some(dictionary)
    }

    pub(super) fn head_size(&self, array: Array) -> usize {
        (8 + self.values.len() * array.width + self.exceptions.len() * (4 + array.width)).next_multiple_of(4)
    }

    pub(super) fn is_valid(&self, array: Array) -> bool {
        let in_order = self.exceptions.is_sorted_by(|a, b| a.0 < b.0);
        let in_array = self.exceptions.last().is_none_or(|last| (last.0 as usize) < array.count());
        INDEX_BITS.contains(&self.bits) && self.values.len() <= 1 << self.bits && in_order && in_array
    }
}

/// Packs the block and fills in the dictionary's exceptions. An exception is packed as index 0.
pub(super) fn pack(array: Array, dictionary: &mut Dictionary, block: &[u8], packed: &mut [u8]) {
    by_width!(array, pack_as(array, dictionary, block, packed));
}

pub(super) fn unpack(array: Array, dictionary: &Dictionary, packed: &[u8], block: &mut [u8]) {
    by_width!(array, unpack_as(array, dictionary, packed, block));
    for &(number, value) in &dictionary.exceptions {
        let (bytes, lead) = array.bytes_of(&(number as usize..number as usize + 1));
        block[bytes.clone()].copy_from_slice(&value.to_le_bytes()[lead..][..bytes.len()]);
    }
}

#[inline(always)]
fn pack_as<E: Element>(array: Array, dictionary: &mut Dictionary, block: &[u8], packed: &mut [u8]) {
    let Dictionary { bits, values, exceptions } = dictionary;
    let mut table = ValueTable::new(256);
    values.iter().zip(1..).for_each(|(&value, number)| *table.number(value) = number);
    let has_exceptions = !exceptions.is_empty();
    exceptions.clear();
    let (mut indexes, mut edge) = (vec![0u8; SPLIT_ELEMENTS], Vec::new());
    for split in array.splits() {
        let elements = split.start..split.end.min(array.count());
        let bytes = array.read(block, &elements, &mut edge);
        indexes.fill(0);
        if values.len() <= 4 && !has_exceptions {
            for &bound in &values[1..] {
                indexes
                    .iter_mut()
                    .zip(E::all_in(bytes))
                    .for_each(|(index, value)| *index += u8::from(value >= E::truncated(bound)));
            }
        } else {
            for ((index, value), number) in indexes.iter_mut().zip(E::all_in(bytes)).zip(elements) {
                match table.number(value.into()).checked_sub(1) {
                    Some(found) => *index = found as u8,
                    None => exceptions.push((number as u32, value.into())),
                }
            }
        }
        let packed = packed[split.start / 8 * *bits..split.end / 8 * *bits].iter_mut();
        // A multiplication moves each byte's few bits next to each other in the top byte.
        match *bits {
            1 => packed
                .zip(u64::all_in(&indexes))
                .for_each(|(byte, eight)| *byte = (eight.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8),
            2 => packed
                .zip(u32::all_in(&indexes))
                .for_each(|(byte, four)| *byte = (four.wrapping_mul(0x0104_1040) >> 24) as u8),
            4 => packed.zip(u16::all_in(&indexes)).for_each(|(byte, two)| *byte = (two | two >> 4) as u8),
            _ => packed.zip(&indexes).for_each(|(byte, &index)| *byte = index),
        }
    }
}

#[inline(always)]
fn unpack_as<E: Element>(array: Array, dictionary: &Dictionary, packed: &[u8], block: &mut [u8]) {
    match dictionary.bits {
        0 | 1 => expand::<E, 8>(array, dictionary, packed, block),
        2 => expand::<E, 4>(array, dictionary, packed, block),
        4 => expand::<E, 2>(array, dictionary, packed, block),
        _ => expand::<E, 1>(array, dictionary, packed, block),
    }
}

/// Looks up all `PER_BYTE` elements of a byte at once.
#[inline(always)]
fn expand<E: Element, const PER_BYTE: usize>(array: Array, dictionary: &Dictionary, packed: &[u8], block: &mut [u8]) {
    let (bits, size) = (dictionary.bits, PER_BYTE * E::WIDTH);
    let value = |index: usize| E::truncated(dictionary.values.get(index & ((1 << bits) - 1)).copied().unwrap_or(0));
    let mut expansions = vec![0; 256 * size];
    E::fill(&mut expansions, (0..256 * PER_BYTE).map(|at| value((at / PER_BYTE) >> (at % PER_BYTE * bits))));
    for split in array.splits() {
        let packed = if bits == 0 { &[0; SPLIT_ELEMENTS / 8] } else { &packed[split.start / PER_BYTE..] };
        array.write(
            block,
            &split,
            #[inline(always)]
            |bytes| {
                for (bytes, &byte) in bytes.chunks_exact_mut(size).zip(packed) {
                    bytes.copy_from_slice(&expansions[usize::from(byte) * size..][..size]);
                }
            },
        );
    }
}
