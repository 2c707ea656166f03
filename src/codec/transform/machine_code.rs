//! Makes the addresses in machine code absolute, so that all references to one function or variable are equal bytes.
//! `spec/machine-code.md` defines the bytes.

use std::array::from_fn;

use crate::codec::{Corrupt, vectorised};

/// Each split is converted on its own, and an instruction that crosses its end is left alone.
pub(crate) const CODE_SPLIT_SIZE: usize = 4096;
/// The splits of a stretch share their instruction set.
pub(crate) const STRETCH_SIZE: usize = 64 << 10;
const MAX_STRETCHES: usize = (16 << 20) / STRETCH_SIZE;
/// An x86-64 displacement is converted only if it fits in this many bits. Others are seldom displacements at all.
pub(crate) const X86_ADDRESS_BITS: u32 = 30;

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
    /// Calls `visit` with the place of each 32-bit word of the split that may hold an address.
    #[inline(always)]
    pub(super) fn find_addresses(self, split: &[u8], mut visit: impl FnMut(usize)) {
        match self {
            Self::X86 => find_x86_addresses(split, visit),
            Self::Arm(phase) => {
                let words = split.get(phase.into()..).unwrap_or_default().as_chunks::<4>().0;
                for (row, words) in words.chunks(64).enumerate() {
                    let has_address = |word: &[u8; 4]| word[3] & 0xfc == 0x94 || word[3] & 0x9f == 0x90;
                    let found = words.iter().rev().fold(0, |found, word| found << 1 | u64::from(has_address(word)));
                    set_bits(found).for_each(|word| visit(usize::from(phase) + 4 * (64 * row + word)));
                }
            }
        }
    }

    /// Converts a word that `find_addresses` has found, at `position` in the block.
    #[inline(always)]
    pub(super) fn convert(self, word: u32, position: usize, conversion: Conversion) -> u32 {
        let moved = |address: u32, unit_bits: u32| {
            address.wrapping_add_signed(conversion as i32 * (position >> unit_bits) as i32)
        };
        let sign_extended = |word: u32| ((word << (32 - X86_ADDRESS_BITS)) as i32 >> (32 - X86_ADDRESS_BITS)) as u32;
        match self {
            Self::X86 if sign_extended(word) == word => sign_extended(moved(word, 0)),
            Self::X86 => word,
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

fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}

/// Finds the displacements of calls, and of moves and LEAs that are relative to the instruction pointer.
#[inline(always)]
fn find_x86_addresses(split: &[u8], mut visit: impl FnMut(usize)) {
    let mut opcodes = [0u8; CODE_SPLIT_SIZE];
    for (is_opcode, (&first, &second)) in opcodes.iter_mut().zip(split.iter().zip(&split[1..])) {
        *is_opcode = u8::from((first == 0xe8) | (first & 0xf9 == 0x89) & (second & 0xc7 == 5));
    }
    let mut end = 0;
    for (row, opcodes) in opcodes.as_chunks::<8>().0.as_chunks::<8>().0[..split.len().div_ceil(64)].iter().enumerate() {
        // The product gathers the lowest bits of eight bytes in its top byte.
        let gathered =
            from_fn(|eight| (u64::from_le_bytes(opcodes[eight]).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8);
        for opcode in set_bits(u64::from_le_bytes(gathered)).map(|bit| 64 * row + bit) {
            let place = opcode + 1 + usize::from(split[opcode] != 0xe8);
            if opcode >= end && place + 4 <= split.len() {
                end = place + 4;
                visit(place);
            }
        }
    }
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
        let mut places = [0u16; CODE_SPLIT_SIZE / 4];
        for (number, split) in block[..self.size].chunks_mut(CODE_SPLIT_SIZE).enumerate() {
            let start = number * CODE_SPLIT_SIZE;
            let Some(set) = KINDS[usize::from(self.kinds[start / STRETCH_SIZE])] else { continue };
            vectorised(
                #[inline(always)]
                || {
                    let mut count = 0;
                    set.find_addresses(split, |place| (places[count], count) = (place as u16, count + 1));
                    for place in places[..count].iter().map(|&place| usize::from(place)) {
                        let word = &mut split[place..].as_chunks_mut().0[0];
                        *word = set.convert(u32::from_le_bytes(*word), start + place, conversion).to_le_bytes();
                    }
                },
            );
        }
    }
}
