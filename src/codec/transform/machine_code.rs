//! Makes the addresses in machine code absolute, so that all references to one function or variable are equal bytes.
//! `spec/machine-code.md` defines the bytes.

use std::array::from_fn;
use std::hint::select_unpredictable;

use crate::codec::{Corrupt, vectorised};
use crate::sys::simd::top_bits;

/// Each split is converted on its own, and an instruction that crosses its end is left alone.
pub(crate) const CODE_SPLIT_SIZE: usize = 4096;
/// The splits of a stretch share their instruction set.
pub(crate) const STRETCH_SIZE: usize = 64 << 10;
const MAX_STRETCHES: usize = (16 << 20) / STRETCH_SIZE;
/// An x86-64 displacement is converted only if it fits in this many bits. Others are seldom displacements at all.
pub(crate) const X86_ADDRESS_BITS: u32 = 30;
const LISTED_AT_ONCE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InstructionSet {
    X86,
    /// Aarch64, whose instructions start this many bytes after a multiple of 4.
    Arm(u8),
}

/// Whether addresses are made absolute, or relative again.
#[derive(Clone, Copy)]
pub(crate) enum Conversion {
    Absolute = 1,
    Relative = -1,
}

impl InstructionSet {
    /// Returns the place of each 32-bit word of the split that may hold an address.
    #[inline(always)]
    pub(super) fn find_addresses<'a>(self, split: &[u8], scratch: &'a mut AddressScratch) -> &'a [u16] {
        let AddressScratch { marks, places } = scratch;
        let count = match self {
            Self::X86 => {
                for (mark, (&first, &second)) in marks.iter_mut().zip(split.iter().zip(&split[1..])) {
                    *mark = u8::from((first == 0xe8) | (first & 0xf9 == 0x89) & (second & 0xc7 == 5)).wrapping_neg();
                }
                let count = list_marked(marks, split.len() - 1, places);
                keep_x86_addresses(split, &mut places[..count])
            }
            Self::Arm(phase) => {
                let words = split.get(phase.into()..).unwrap_or_default().as_chunks().0;
                for (mark, word) in marks.iter_mut().zip(words.iter().map(|&word| u32::from_le_bytes(word))) {
                    *mark = u8::from((word >> 26 == 0x25) | (word >> 24 & 0x9f == 0x90)).wrapping_neg();
                }
                let count = list_marked(marks, words.len(), places);
                places[..count].iter_mut().for_each(|place| *place = 4 * *place + u16::from(phase));
                count
            }
        };
        &places[..count]
    }

    /// Converts a word that `find_addresses` has found, at `position` in the block.
    #[inline(always)]
    pub(super) fn convert(self, word: u32, position: usize, conversion: Conversion) -> u32 {
        let moved = |address: u32, unit_bits: u32| {
            address.wrapping_add_signed(conversion as i32 * (position >> unit_bits) as i32)
        };
        let sign_extended = |word: u32| ((word << (32 - X86_ADDRESS_BITS)) as i32 >> (32 - X86_ADDRESS_BITS)) as u32;
        match self {
            Self::X86 => select_unpredictable(sign_extended(word) == word, sign_extended(moved(word, 0)), word),
            // BL counts instructions.
            Self::Arm(_) if word >> 26 == 0x25 => word & 0xfc00_0000 | moved(word, 2) & 0x03ff_ffff,
            // ADRP counts pages, and keeps the two lowest bits of that number apart.
            Self::Arm(_) => {
                let pages = moved(word >> 29 & 3 | word >> 3 & 0x1f_fffc, 12);
                word & 0x9f00_001f | (pages & 3) << 29 | (pages & 0x1f_fffc) << 3
            }
        }
    }
}

/// Working memory for finding one split's addresses.
pub(super) struct AddressScratch {
    marks: [u8; CODE_SPLIT_SIZE],
    places: [u16; CODE_SPLIT_SIZE + LISTED_AT_ONCE],
}

impl AddressScratch {
    pub fn new() -> Self {
        Self { marks: [0; _], places: [0; _] }
    }
}

/// Lists the places of those of the first `size` marks whose bits are set, and returns their count.
#[inline(always)]
fn list_marked(marks: &mut [u8; CODE_SPLIT_SIZE], size: usize, places: &mut [u16]) -> usize {
    let (marks, mut count) = (&mut marks[..size.next_multiple_of(64)], 0);
    marks[size..].fill(0);
    for (row, first) in marks.as_chunks::<16>().0.as_chunks::<4>().0.iter().zip((0..).step_by(64)) {
        let mut bits = row.iter().rev().fold(0, |bits, &marks| bits << 16 | u64::from(top_bits(marks)));
        let end = count + bits.count_ones() as usize;
        // Writing a few places too many costs less than a branch that depends on their number.
        loop {
            for place in &mut places[count..][..LISTED_AT_ONCE] {
                (*place, bits) = (first + bits.trailing_zeros() as u16, bits & bits.wrapping_sub(1));
            }
            count = end.min(count + LISTED_AT_ONCE);
            if bits == 0 {
                break;
            }
        }
    }
    count
}

/// Replaces the places of opcodes with those of their displacements, and returns how many are left. An opcode that lies
/// in the displacement of another is dropped.
#[inline(always)]
fn keep_x86_addresses(split: &[u8], places: &mut [u16]) -> usize {
    let (mut count, mut end) = (0, 0);
    for number in 0..places.len() {
        let opcode = usize::from(places[number]);
        let place = opcode + 1 + usize::from(split[opcode] != 0xe8);
        let is_kept = (opcode >= end) & (place + 4 <= split.len());
        places[count] = place as u16;
        (count, end) = (count + usize::from(is_kept), select_unpredictable(is_kept, place + 4, end));
    }
    count
}

/// Which instruction set each stretch of a block has, if any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CodeMap {
    pub size: usize,
    /// The bytes of the head.
    kinds: [u8; MAX_STRETCHES],
}

/// What each byte of the head means.
pub(super) const KINDS: [Option<InstructionSet>; 6] = {
    use InstructionSet::{Arm, X86};
    [None, Some(X86), Some(Arm(0)), Some(Arm(1)), Some(Arm(2)), Some(Arm(3))]
};

impl CodeMap {
    /// `sets` has an item for each stretch of the `size` bytes.
    pub fn new(size: usize, mut sets: impl Iterator<Item = Option<InstructionSet>>) -> Self {
        let kind_of = |set| KINDS.iter().position(|&kind| kind == set).unwrap_or(0) as u8;
        Self { size, kinds: from_fn(|_| kind_of(sets.next().flatten())) }
    }

    /// Takes the kinds from the front of `body`.
    pub fn read(size: usize, body: &mut &[u8]) -> Result<Self, Corrupt> {
        let kinds = body.split_off(..size.div_ceil(STRETCH_SIZE)).ok_or(Corrupt)?;
        let sets = kinds.iter().map(|&kind| KINDS.get(usize::from(kind)).copied().ok_or(Corrupt));
        Ok(Self::new(size, sets.collect::<Result<Vec<_>, _>>()?.into_iter()))
    }

    /// A byte for each stretch.
    pub fn kinds(&self) -> &[u8] {
        &self.kinds[..self.size.div_ceil(STRETCH_SIZE)]
    }

    /// Converts the block in place.
    pub fn convert(&self, block: &mut [u8], conversion: Conversion) {
        let mut scratch = AddressScratch::new();
        for (number, split) in block[..self.size].chunks_mut(CODE_SPLIT_SIZE).enumerate() {
            let start = number * CODE_SPLIT_SIZE;
            let Some(set) = KINDS[usize::from(self.kinds[start / STRETCH_SIZE])] else { continue };
            vectorised(
                #[inline(always)]
                || {
                    for place in set.find_addresses(split, &mut scratch).iter().map(|&place| usize::from(place)) {
                        let word = &mut split[place..].as_chunks_mut().0[0];
                        *word = set.convert(u32::from_le_bytes(*word), start + place, conversion).to_le_bytes();
                    }
                },
            );
        }
    }
}
