//! Finds the stretches of a block that absolute addresses would make smaller.
//!
//! It goes by the addresses alone: in linked code, many lead to the same few places.

use std::mem;

use super::machine_code::{AddressScratch, CODE_SPLIT_SIZE, CodeMap, Conversion, InstructionSet, STRETCH_SIZE};
use crate::codec::vectorised;

/// A stretch is converted only if that makes this many more of its addresses repeat.
const LEAST_GAIN: i32 = 16;
const MAX_SLOT_BITS: u32 = 15;
/// One pair of addresses in so many is remembered, so that the table covers a whole block.
const PAIR_SAMPLING: u32 = 16;

/// Judges a block's stretches as code of one family.
struct Judge {
    scratch: AddressScratch,
    slot_bits: u32,
    /// Hash tables of recent addresses.
    absolute: Vec<u32>,
    relative: Vec<u32>,
    /// A hash table of pairs of relative addresses. The low byte of an entry is the stretch that the pair was in.
    pairs: Vec<u32>,
    /// For each stretch so far, how many more addresses repeat if it is converted.
    gains: Vec<(i32, InstructionSet)>,
}

fn mixed(word: u32) -> u32 {
    word.wrapping_mul(0x9e37_79b1)
}

impl Judge {
    fn new(block_size: usize) -> Self {
        let slot_bits = (block_size / 8).max(2).ilog2().min(MAX_SLOT_BITS);
        let [absolute, relative, pairs] = [(); 3].map(|()| vec![0; 1 << slot_bits]);
        Self { scratch: AddressScratch::new(), slot_bits, absolute, relative, pairs, gains: Vec::new() }
    }

    #[inline(always)]
    fn add_stretch(&mut self, set: InstructionSet, stretch: &[u8]) {
        let (number, shift, mut gain, mut previous) = (self.gains.len(), 32 - self.slot_bits, 0, 0);
        self.gains.push((0, set));
        let exchange = |table: &mut [u32], hash: u32, entry| mem::replace(&mut table[(hash >> shift) as usize], entry);
        for (split, start) in stretch.chunks(CODE_SPLIT_SIZE).zip((number * STRETCH_SIZE..).step_by(CODE_SPLIT_SIZE)) {
            for place in set.find_addresses(split, &mut self.scratch).iter().map(|&place| usize::from(place)) {
                let relative = u32::from_le_bytes(split[place..].as_chunks().0[0]);
                let absolute = set.convert(relative, start + place, Conversion::Absolute);
                gain += i32::from(exchange(&mut self.absolute, mixed(absolute), absolute) == absolute);
                gain -= i32::from(exchange(&mut self.relative, mixed(relative), relative) == relative);
                // A pair repeats where code was copied. Converting either copy would cut the long matches between them.
                // The first copy pays more, since its relative addresses have not counted against it.
                let pair = mixed(mixed(mem::replace(&mut previous, relative)).rotate_left(16) ^ relative);
                if absolute != relative && (pair >> 12).is_multiple_of(PAIR_SAMPLING) {
                    let earlier = exchange(&mut self.pairs, pair, pair << 8 | number as u32);
                    let copied = (PAIR_SAMPLING * u32::from(earlier >> 8 == pair << 8 >> 8)) as i32;
                    self.gains[earlier as usize % 256].0 -= copied + copied / 4;
                    gain -= copied / 2;
                }
            }
        }
        self.gains[number].0 += gain;
    }
}

/// The alignment at which the stretch has most words that look like aarch64's calls.
#[inline(always)]
fn arm_phase(stretch: &[u8]) -> u8 {
    let mut calls = [0u16; 32];
    for row in stretch.as_chunks::<32>().0 {
        calls = std::array::from_fn(|column| calls[column] + u16::from(row[column] & 0xfc == 0x94));
    }
    (0..4).max_by_key(|phase| calls[(usize::from(*phase) + 3) % 4..].iter().step_by(4).sum::<u16>()).unwrap_or(0)
}

impl CodeMap {
    /// Returns `None` unless the block has machine code that gains from the conversion.
    #[rustfmt::skip]
    pub fn choose(block: &[u8]) -> Option<Self> {
        let (mut x86, mut arm) = (Judge::new(block.len()), Judge::new(block.len()));
        for stretch in block.chunks(STRETCH_SIZE) {
            vectorised(#[inline(always)] || x86.add_stretch(InstructionSet::X86, stretch));
            vectorised(#[inline(always)] || arm.add_stretch(InstructionSet::Arm(arm_phase(stretch)), stretch));
        }
        let better = x86.gains.into_iter().zip(arm.gains).map(|(x86, arm)| if x86.0 >= arm.0 { x86 } else { arm });
        let map = Self::new(block.len(), better.map(|(gain, set)| (gain >= LEAST_GAIN).then_some(set)));
        map.kinds().iter().any(|&kind| kind != 0).then_some(map)
    }
}
