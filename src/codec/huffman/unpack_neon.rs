//! Decodes many splits at once, one in each lane of a vector, by the method of `unpack_avx2.rs`.
//!
//! NEON shifts each lane by a count of its own and looks up 64 bytes at a time, so it needs neither the multiplications
//! nor the rows of 16 symbols.
#![allow(unsafe_code)]

use std::arch::aarch64::*;
use std::array::from_fn;

use bytemuck::cast;

use super::MAX_CODE_BITS;
use super::code::{Code, CodeOrder};
use crate::sys::simd::{ByteTable, Neon};

const WIDTH: usize = 16;
/// Two sets of lanes alternate, so that the loads of one set finish while the other decodes.
const LANES: usize = 2 * WIDTH;
const SYMBOLS_PER_LOAD: usize = 4;
/// One look-up tells the length of a word that has at most this many bits.
const PREFIX_BITS: usize = 6;
const _: () = assert!(SYMBOLS_PER_LOAD * MAX_CODE_BITS <= 48, "the three planes hold 48 bits");

/// Whether a segment has a whole split for every lane.
pub(super) fn suits(segment_size: usize, split_size: usize) -> bool {
    segment_size >= LANES * split_size
}

/// The next 48 bits of eight lanes, the first 16 first.
type NeonPlanes = [uint16x8_t; 3];

/// A code in the form that the vector loop needs.
pub(super) struct NeonCode {
    /// The shortest possible length of a code word, indexed by its first `PREFIX_BITS` bits.
    length_by_prefix: uint8x16x4_t,
    /// For each longer length but the last, the slot at which its words end.
    slot_ends: [uint16x8_t; MAX_CODE_BITS - PREFIX_BITS - 1],
    /// For each length, the number that turns a code word into its place in `symbols` when added to it.
    place_offsets: uint8x16_t,
    symbols: ByteTable,
}

impl NeonCode {
    pub fn new(_: Neon, code: &Code) -> Self {
        let CodeOrder { slot_ends, place_offsets, symbols, .. } = code.order();
        let lengths: [u8; 1 << PREFIX_BITS] = from_fn(|prefix| {
            let slot = prefix << (MAX_CODE_BITS - PREFIX_BITS);
            1 + slot_ends[1..=PREFIX_BITS].iter().filter(|&&end| slot >= end).count() as u8
        });
        Self {
            length_by_prefix: cast(lengths),
            slot_ends: from_fn(|index| cast([slot_ends[PREFIX_BITS + 1 + index] as u16; 8])),
            place_offsets: cast(place_offsets),
            symbols: ByteTable::new(symbols),
        }
    }

    /// Decodes `LANES` splits into the equal parts of `out`, and returns the bit at which each split ended. Every lane's
    /// `reach` must lie within `bits`.
    pub fn unpack(&self, bits: &[u8], starts: [usize; LANES], out: &mut [u8]) -> [usize; LANES] {
        let (mut positions, symbols) = (starts, out.len() / LANES);
        assert!(symbols.is_multiple_of(SYMBOLS_PER_LOAD));
        for done in (0..symbols).step_by(SYMBOLS_PER_LOAD) {
            for (set, positions) in positions.as_chunks_mut().0.iter_mut().enumerate() {
                // SAFETY: `new` took proof of NEON.
                let decoded = unsafe { self.step(bits, positions) };
                for (lane, bytes) in (set * WIDTH..).zip(decoded) {
                    out[lane * symbols + done..][..SYMBOLS_PER_LOAD].copy_from_slice(&bytes);
                }
            }
        }
        positions
    }

    /// Returns the next symbols of each lane in a set.
    #[inline]
    #[target_feature(enable = "neon")]
    fn step(&self, bits: &[u8], positions: &mut [usize; WIDTH]) -> [[u8; SYMBOLS_PER_LOAD]; WIDTH] {
        let window = |position: usize| u64::from_be_bytes(bits[position / 8..][..8].as_chunks().0[0]) << (position % 8);
        let mut planes: [NeonPlanes; 2] = from_fn(|half| {
            let windows: [u64; 8] = from_fn(|lane| window(positions[8 * half + lane]));
            // SAFETY: `windows` has the 64 bytes that are loaded.
            let quarters = unsafe { vld4q_u16(windows.as_ptr().cast()) };
            [quarters.3, quarters.2, quarters.1]
        });
        let mut used = [vdupq_n_u16(0); 2];
        let [a, b, c, d] = from_fn(|_| self.decode_symbol(&mut planes, &mut used));
        positions
            .iter_mut()
            .zip(cast::<_, [u16; WIDTH]>(used))
            .for_each(|(position, used)| *position += usize::from(used));
        let mut decoded = [[0; SYMBOLS_PER_LOAD]; WIDTH];
        // SAFETY: `decoded` has the 64 bytes that are stored.
        unsafe { vst4q_u8(decoded.as_mut_ptr().cast(), uint8x16x4_t(a, b, c, d)) };
        decoded
    }

    #[inline]
    #[target_feature(enable = "neon")]
    fn decode_symbol(&self, planes: &mut [NeonPlanes; 2], used: &mut [uint16x8_t; 2]) -> uint8x16_t {
        let low_bytes = |[front, back]: [uint16x8_t; 2]| vuzp1q_u8(cast(front), cast(back));
        let first_bytes = vuzp2q_u8(cast(planes[0][0]), cast(planes[1][0]));
        let shortest = vqtbl4q_u8(self.length_by_prefix, vshrq_n_u8::<{ 8 - PREFIX_BITS as i32 }>(first_bytes));
        let mut lengths = [vmovl_u8(vget_low_u8(shortest)), vmovl_high_u8(shortest)];
        let words = from_fn(|half| {
            let [first, second, third] = planes[half];
            let slots = vshrq_n_u16::<{ 16 - MAX_CODE_BITS as i32 }>(first);
            // A comparison that holds gives -1.
            let length =
                self.slot_ends.iter().fold(lengths[half], |length, &end| vsubq_u16(length, vcgeq_u16(slots, end)));
            let (left, right) = (cast(length), vsubq_s16(cast(length), vdupq_n_s16(16)));
            let joined = |plane, next| vorrq_u16(vshlq_u16(plane, left), vshlq_u16(next, right));
            planes[half] = [joined(first, second), joined(second, third), vshlq_u16(third, left)];
            (lengths[half], used[half]) = (length, vaddq_u16(used[half], length));
            vshlq_u16(first, right)
        });
        self.symbols.look_up(vaddq_u8(low_bytes(words), vqtbl1q_u8(self.place_offsets, low_bytes(lengths))))
    }
}
