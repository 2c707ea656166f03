//! Adds the transform of a whole group of shards to a sum, with AVX-512 and GFNI.
//!
//! It gives what the crate's `ifft` does. Four layers at a time stay in registers, the first pass reads the shards where
//! they lie, and the last adds to the sum, so the column is neither gathered nor read a second time.
#![allow(unsafe_code)]

use std::arch::x86_64::{
    __m512i, _mm512_gf2p8affine_epi64_epi8, _mm512_shuffle_i64x2, _mm512_ternarylogic_epi64, _mm512_xor_si512,
};
use std::array;
use std::cell::Cell;

use bytemuck::cast;
use reed_solomon_simd::engine::{GF_MODULUS, tables};

use crate::sys::simd::Avx512;

/// A pass takes up to this many shards through their layers at once.
const RADIX: usize = 16;

/// 32 symbols: their low bytes, and then their high bytes.
type Unit = [u8; 64];
/// A multiplication is linear in the bits. One matrix is for the bytes that stay in their half of a unit, and one for
/// those that change sides.
type Multiplier = [__m512i; 2];

/// The transform of the group that starts with a given data shard.
pub(super) struct GroupTransform {
    _avx512: Avx512,
    /// The multiplier of each butterfly, by the number of the first shard of its upper half.
    multipliers: Vec<Multiplier>,
}

impl GroupTransform {
    /// Returns `None` if the processor lacks the instructions, or the group is too small for two passes.
    pub fn new(first: usize, group: usize) -> Option<Self> {
        let _avx512 = Avx512::detect().filter(|_| group > RADIX)?;
        let logs = &tables::get_skew()[first + group - 1..][..group];
        Some(Self { _avx512, multipliers: logs.iter().map(|&log| multiplier(log)).collect() })
    }

    /// `rows` are one column of each shard, and `scratch` and `sum` have room for all of them.
    pub fn add(&self, rows: &[&[u8]], scratch: &mut [u8], sum: &mut [u8]) {
        let rows = Vec::from_iter(rows.iter().map(|row| row.as_chunks().0));
        // SAFETY: `_avx512` is proof of the features.
        unsafe { self.add_units(&rows, scratch.as_chunks_mut().0, sum.as_chunks_mut().0) }
    }

    #[target_feature(enable = "avx512f,avx512bw,gfni")]
    fn add_units(&self, rows: &[&[Unit]], scratch: &mut [Unit], sum: &mut [Unit]) {
        let (width, scratch) = (rows[0].len(), Cell::from_mut(scratch).as_slice_of_cells());
        let load = |row: usize, unit: usize| cast(scratch[row * width + unit].get());
        let store = |row: usize, unit: usize, value: __m512i| scratch[row * width + unit].set(cast(value));
        self.pass::<RADIX>(1, width, |row, unit| cast(rows[row][unit]), store);
        let mut distance = RADIX;
        while rows.len() / distance > RADIX {
            self.pass::<2>(distance, width, load, store);
            distance *= 2;
        }
        let add = |row: usize, unit: usize, value| {
            let total = &mut sum[row * width + unit];
            *total = cast(_mm512_xor_si512(cast(*total), value));
        };
        match rows.len() / distance {
            2 => self.pass::<2>(distance, width, load, add),
            4 => self.pass::<4>(distance, width, load, add),
            8 => self.pass::<8>(distance, width, load, add),
            _ => self.pass::<RADIX>(distance, width, load, add),
        }
    }

    /// Takes each `N` rows that are `distance` apart through the layers that join them.
    #[target_feature(enable = "avx512f,avx512bw,gfni")]
    fn pass<const N: usize>(
        &self,
        distance: usize,
        width: usize,
        load: impl Fn(usize, usize) -> __m512i,
        mut store: impl FnMut(usize, usize, __m512i),
    ) {
        for start in (0..self.multipliers.len()).step_by(N * distance) {
            let multipliers: [Multiplier; N] = array::from_fn(|row| self.multipliers[start + row * distance]);
            for first in start..start + distance {
                for unit in 0..width {
                    let mut values = [multipliers[0][0]; N];
                    for (row, value) in values.iter_mut().enumerate() {
                        *value = load(first + row * distance, unit);
                    }
                    layer::<N, 1>(&mut values, &multipliers);
                    layer::<N, 2>(&mut values, &multipliers);
                    layer::<N, 4>(&mut values, &multipliers);
                    layer::<N, 8>(&mut values, &multipliers);
                    for (row, &value) in values.iter().enumerate() {
                        store(first + row * distance, unit, value);
                    }
                }
            }
        }
    }
}

/// Runs the butterflies between values that are `STEP` apart, if there are any.
#[target_feature(enable = "avx512f,avx512bw,gfni")]
#[inline]
fn layer<const N: usize, const STEP: usize>(values: &mut [__m512i; N], multipliers: &[Multiplier; N]) {
    const SWAP_HALVES: i32 = 0b0100_1110;
    const XOR_OF_THREE: i32 = 0x96;
    for pair in 0..if STEP < N { N / 2 } else { 0 } {
        let (lower, upper_half) = (pair / STEP * 2 * STEP + pair % STEP, pair / STEP * 2 * STEP + STEP);
        let ([staying, crossing], upper) =
            (multipliers[upper_half], _mm512_xor_si512(values[lower + STEP], values[lower]));
        let own = _mm512_gf2p8affine_epi64_epi8::<0>(upper, staying);
        let other = _mm512_gf2p8affine_epi64_epi8::<0>(_mm512_shuffle_i64x2::<SWAP_HALVES>(upper, upper), crossing);
        (values[lower], values[lower + STEP]) =
            (_mm512_ternarylogic_epi64::<XOR_OF_THREE>(values[lower], own, other), upper);
    }
}

/// The matrices for the field element with this logarithm. The modulus stands for 0.
fn multiplier(log: u16) -> Multiplier {
    let tables::ExpLog { exp, log: logs } = tables::get_exp_log();
    let products: [u16; 16] =
        array::from_fn(|bit| if log == GF_MODULUS { 0 } else { tables::mul(1 << bit, log, exp, logs) });
    // The instruction takes the row for the result's highest bit from the matrix's lowest byte.
    let matrix = |to: usize, from: usize| {
        let row = |bit: usize| {
            (0..8).fold(0, |row, source| row | ((products[from + source] >> (to + bit) & 1) as u8) << source)
        };
        [u64::from_be_bytes(array::from_fn(row)); 4]
    };
    [cast([matrix(0, 0), matrix(8, 8)]), cast([matrix(0, 8), matrix(8, 0)])]
}
