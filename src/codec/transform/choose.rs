//! Picks a transform and its element width from a sample of a block.

use super::bitpack::INDEX_BITS;
use super::{Array, Mapping, census, planes};
use crate::codec::entropy::{self, MAX_SAMPLED, UNIT};

const WINDOW: usize = 256;
/// The smallest block to transform. In a smaller one, the head and the padding would cost more than is gained.
const MIN_BLOCK: usize = 1024;

/// Windows from all over a block, each starting at a multiple of 8.
pub(crate) struct BlockSample {
    pub bytes: Vec<u8>,
    block_size: usize,
    /// The cost of each column. The sample is read as rows of 8 bytes, so a column is the bytes at one offset modulo 8.
    columns: [u64; 8],
    /// The cost of all the bytes with one code.
    pub plain_cost: u64,
}

/// The best way found to split a block into planes.
pub(crate) struct PlanesChoice {
    pub array: Array,
    pub mapping: Mapping,
    /// The estimated coded size of the sample, in `entropy::UNIT`s.
    pub cost: u64,
    /// Whether some plane costs under one bit a byte, which Huffman codes alone cannot reach.
    pub has_runs: bool,
}

/// What a sample's elements are like as whole values.
pub(crate) struct SampledValues {
    pub count: u64,
    pub distinct: u64,
    /// The cost of the elements with one code for their values.
    pub cost: u64,
}

impl BlockSample {
    pub fn of(block: &[u8]) -> Option<Self> {
        if block.len() < MIN_BLOCK {
            return None;
        }
        let windows = block.len().min(MAX_SAMPLED) / WINDOW;
        let (stride, mut bytes) = (block.len() / windows / 8 * 8, Vec::with_capacity(MAX_SAMPLED));
        for window in 0..windows {
            // The offset varies, so that the windows do not all show the same field of large records.
            let shift = (window + 1) * 40_503 * 8 % (stride - WINDOW + 8);
            bytes.extend(&block[window * stride + shift..][..WINDOW]);
        }
        let mut counts = [[0u16; 256]; 8];
        for row in bytes.as_chunks::<8>().0 {
            counts.iter_mut().zip(row).for_each(|(counts, &byte)| counts[usize::from(byte)] += 1);
        }
        let plain_cost = entropy::cost_of_counts(std::array::from_fn::<_, 256, _>(|byte| {
            counts.iter().map(|counts| counts[byte]).sum()
        }));
        Some(Self { bytes, block_size: block.len(), columns: counts.map(entropy::cost_of_counts), plain_cost })
    }

    /// The sample's whole elements, for an array with this padding.
    fn elements(&self, width: usize, padding: usize) -> (Array, &[u8]) {
        let bytes = &self.bytes[(width - padding) % width..][..self.bytes.len() - 8];
        (Array { width, padding: 0, size: bytes.len() }, bytes)
    }

    /// Returns the array that packs into the fewest bits a byte, if that is at most `max_bits`, and the bits of its
    /// indexes. Ties go to narrow elements, whose values a sample is less likely to miss.
    pub fn best_packing(&self, max_bits: usize, widths: &[usize]) -> Option<(Array, usize)> {
        // An array with few enough values to pack cannot have three nearly random columns.
        if self.columns.iter().filter(|&&cost| 4 * cost > 31 * self.one_bit_per_row()).count() >= 3 {
            return None;
        }
        let (mut best, mut eighths_to_beat) = (None, 8 * max_bits + 1);
        for &width in widths {
            for padding in 0..width {
                let Some(bits) = INDEX_BITS[1..].iter().rfind(|&&bits| 8 * bits / width < eighths_to_beat) else {
                    break;
                };
                let (array, bytes) = self.elements(width, padding);
                // A value seen once is an outlier. Many such values suggest that the block has more which the sample
                // missed.
                let max_outliers = array.count() / 32;
                let Some(counts) = census::count(array, bytes, (1 << bits) + max_outliers) else { continue };
                let outliers = counts.iter().filter(|&&(_, count)| count == 1).count();
                let needed =
                    INDEX_BITS[1..].iter().find(|&&needed| needed <= *bits && 1 << needed >= counts.len() - outliers);
                if let Some(needed) = needed.filter(|_| outliers <= max_outliers) {
                    best = Array::new(width, padding, self.block_size).map(|array| (array, *needed));
                    eighths_to_beat = 8 * needed / width;
                }
            }
        }
        best
    }

    pub fn values(&self, Array { width, padding, .. }: Array) -> SampledValues {
        let (array, bytes) = self.elements(width, padding);
        let counts = census::count(array, bytes, array.count()).unwrap_or_default();
        let cost = entropy::cost_of_counts(Vec::from_iter(counts.iter().map(|&(_, count)| count as u16)));
        SampledValues { count: array.count() as u64, distinct: counts.len() as u64, cost }
    }

    fn one_bit_per_row(&self) -> u64 {
        self.bytes.len() as u64 / 8 * UNIT
    }

    /// Whether a byte's offset modulo 8 helps to predict it, as it does in arrays of numbers but not in text or code.
    pub fn has_columns(&self) -> bool {
        self.columns.iter().sum::<u64>() * 100 <= self.plain_cost * 97
    }

    pub fn is_nearly_uniform(&self) -> bool {
        4 * self.plain_cost > 31 * 8 * self.one_bit_per_row()
    }

    /// Whether more than 1 in 64 of the tested positions, which are four bytes apart, repeat six earlier bytes.
    pub fn has_repeats(&self) -> bool {
        let mut seen = [0u16; 4096];
        let repeats = self.bytes.array_windows::<8>().step_by(4).filter(|&&bytes| {
            let hash = (u64::from_le_bytes(bytes) << 16 | 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            std::mem::replace(&mut seen[(hash >> 52) as usize], (hash >> 36) as u16) == (hash >> 36) as u16
        });
        repeats.count() > self.bytes.len() / 256
    }

    pub fn best_planes(&self) -> Option<PlanesChoice> {
        let columns = self.columns;
        // The columns' costs repeat with the elements' width, so a width at which they do not repeat is too narrow.
        // Wider elements are tried only if all columns cost about the same.
        let repeats = |width: usize| {
            (width..8).all(|place| 2 * columns[place].abs_diff(columns[place - width]) < self.one_bit_per_row())
        };
        let narrowest = [2, 4].into_iter().find(|&width| repeats(width)).unwrap_or(8);
        let widths = [2, 4, 8].into_iter().filter(|&width| width == narrowest || repeats(1));
        let mut planes = vec![0; self.bytes.len()];
        let choices = widths.flat_map(|width| Mapping::ALL.map(|mapping| (width, mapping))).map(|(width, mapping)| {
            // A number's low byte is its least predictable, and follows the high byte of the one before.
            let column = |place: usize| columns.iter().skip(place % width).step_by(width).sum::<u64>() as i64;
            let rise = |start: usize| {
                column(start) - column(start + width - 1) + if start == 0 { column(start) / 16 } else { 0 }
            };
            let padding = (width - (0..width).rev().max_by_key(|&start| rise(start)).unwrap_or(0)) % width;
            let (array, bytes) = self.elements(width, padding);
            planes::split(array, mapping, bytes, &mut planes);
            let (mut cost, mut has_runs) = (0, false);
            for plane in planes.chunks(array.eights() * 8).take(width) {
                // The first and the last element of each window are left out, because the jump between windows distorts
                // them.
                let plane_cost = entropy::cost(
                    plane.chunks_exact(WINDOW / width).flat_map(|window| &window[1..window.len() - 1]).copied(),
                );
                let plane_cost =
                    plane_cost * plane.len() as u64 / (plane.len() / (WINDOW / width) * (WINDOW / width - 2)) as u64;
                (cost, has_runs) = (cost + plane_cost, has_runs || plane_cost < plane.len() as u64 * UNIT);
            }
            PlanesChoice { array: Array { width, padding, size: self.block_size }, mapping, cost, has_runs }
        });
        // A later, more elaborate choice must win by more than sampling noise.
        choices.reduce(|best, choice| if choice.cost * 200 < best.cost * 199 { choice } else { best })
    }
}
