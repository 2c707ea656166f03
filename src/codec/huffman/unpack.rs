//! Decodes several splits in lockstep, one in each lane, so that the latencies of their table look-ups overlap.
#![allow(unsafe_code)]

use super::code::{Code, TABLE_SLOTS, slots_of};
use super::{Geometry, MAX_CODE_BITS};

pub(super) const LANES: usize = 8;
/// A load yields 56 bits at least, besides the marker bit.
const SYMBOLS_PER_LOAD: usize = 56 / MAX_CODE_BITS;

/// What the next `MAX_CODE_BITS` bits decode to. No length exceeds `MAX_CODE_BITS`.
pub(super) struct DecodeTable {
    symbols: [u8; TABLE_SLOTS],
    lengths: [u8; TABLE_SLOTS],
}

impl Default for DecodeTable {
    fn default() -> Self {
        Self { symbols: [0; TABLE_SLOTS], lengths: [0; TABLE_SLOTS] }
    }
}

impl DecodeTable {
    pub fn fill(&mut self, code: &Code) {
        for (symbol, (&length, first)) in code.lengths.iter().zip(code.first_slots()).enumerate() {
            if (1..=MAX_CODE_BITS as u8).contains(&length) {
                let slots = usize::from(first)..usize::from(first) + slots_of(length);
                self.symbols[slots.clone()].fill(symbol as u8);
                self.lengths[slots].fill(length);
            }
        }
    }
}

/// Returns how many bytes of input a lane may read while it decodes `symbols` symbols from bit `start`, even if the
/// input is damaged.
pub(super) fn reach(start: usize, symbols: usize) -> usize {
    (start + symbols * MAX_CODE_BITS) / 8 + 8
}

/// Decodes `N` splits into the `N` equal parts of `out`, and returns the bit at which each split ended.
pub(super) fn unpack<const N: usize>(
    table: &DecodeTable,
    bits: &[u8],
    starts: [usize; N],
    out: &mut [u8],
) -> [usize; N] {
    #[cfg(target_arch = "x86_64")]
    if crate::sys::simd::Avx2::detect().is_some() {
        // SAFETY: the features were just detected.
        return unsafe { unpack_bmi2(table, bits, starts, out) };
    }
    unpack_portable(table, bits, starts, out)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "bmi1,bmi2,movbe")]
fn unpack_bmi2<const N: usize>(table: &DecodeTable, bits: &[u8], starts: [usize; N], out: &mut [u8]) -> [usize; N] {
    unpack_portable(table, bits, starts, out)
}

#[inline(always)]
pub(super) fn unpack_portable<const N: usize>(
    table: &DecodeTable,
    bits: &[u8],
    starts: [usize; N],
    out: &mut [u8],
) -> [usize; N] {
    // With a constant distance between the lanes, one register addresses all their outputs.
    let usual = Geometry::DEFAULT.split_size();
    if out.len() == N * usual {
        unpack_lanes(table, bits, starts, &mut out[..N * usual])
    } else {
        unpack_lanes(table, bits, starts, out)
    }
}

#[inline(always)]
fn unpack_lanes<const N: usize>(table: &DecodeTable, bits: &[u8], starts: [usize; N], out: &mut [u8]) -> [usize; N] {
    let symbols = out.len() / N;
    assert!(starts.iter().all(|&start| reach(start, symbols) <= bits.len()));
    let mut positions = starts;
    let mut done = 0;
    while done + SYMBOLS_PER_LOAD <= symbols {
        // SAFETY: each lane has decoded `done` symbols, so it is within the reach asserted above.
        unsafe { step::<N, SYMBOLS_PER_LOAD>(table, bits, &mut positions, out.as_mut_ptr().add(done), symbols) };
        done += SYMBOLS_PER_LOAD;
    }
    for done in done..symbols {
        // SAFETY: as above.
        unsafe { step::<N, 1>(table, bits, &mut positions, out.as_mut_ptr().add(done), symbols) };
    }
    positions
}

/// Decodes `COUNT` symbols in each lane.
///
/// # Safety
/// `bits` has 8 bytes at each position, and `out` has `COUNT` bytes at each of the first `N` multiples of `stride`.
#[inline(always)]
unsafe fn step<const N: usize, const COUNT: usize>(
    table: &DecodeTable,
    bits: &[u8],
    positions: &mut [usize; N],
    out: *mut u8,
    stride: usize,
) {
    // A marker bit at the bottom of each window moves up with it, and so counts the bits used.
    let mut windows = [0u64; N];
    for (window, position) in windows.iter_mut().zip(&*positions) {
        // SAFETY: the caller vouches for these 8 bytes.
        let bytes = unsafe { bits.as_ptr().add(position / 8).cast::<[u8; 8]>().read() };
        *window = (u64::from_be_bytes(bytes) | 1) << (position % 8);
    }
    for index in 0..COUNT {
        for (lane, window) in windows.iter_mut().enumerate() {
            let slot = (*window >> (64 - MAX_CODE_BITS)) as usize;
            // SAFETY: the caller vouches for this address. The write is volatile to keep the compiler from gathering
            // bytes in registers that the windows need.
            unsafe { out.add(lane * stride + index).write_volatile(table.symbols[slot]) };
            *window = window.wrapping_shl(u32::from(table.lengths[slot]));
        }
    }
    for (position, window) in positions.iter_mut().zip(windows) {
        *position = (*position & !7) + window.trailing_zeros() as usize;
    }
}
