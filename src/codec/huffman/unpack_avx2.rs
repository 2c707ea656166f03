//! Decodes many splits at once, one in each byte of a vector, with no table look-ups in memory.
//!
//! In a canonical code, comparing the next bits with a few limits gives a code word's length, and the word plus a
//! constant for that length gives its place in code order. Byte shuffles then turn places into symbols. Each lane's
//! upcoming bits are spread over vectors of 16-bit values, called planes, which are shifted by multiplying.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::array::from_fn;

use super::MAX_CODE_BITS;
use super::code::{Code, CodeOrder, TABLE_SLOTS};
use super::unpack::reach;
use crate::sys::simd::{Avx2, from_u8s, from_u16s, to_halves, to_u16s};

const WIDTH: usize = 32;
/// Two sets of lanes alternate, so that the loads of one set finish while the other decodes.
const LANES: usize = 2 * WIDTH;
/// Splits are limited to this size so that byte offsets within a set of lanes fit in 16 bits.
const MAX_SPLIT: usize = 1024;
const SYMBOLS_PER_LOAD: usize = 4;
const _: () = assert!(MAX_CODE_BITS == 11, "the limits and planes are laid out for 11 bits");

/// Whether a segment has a whole split for every lane, and splits that are short enough for this decoder.
pub(super) fn suits(segment_size: usize, split_size: usize) -> bool {
    segment_size >= LANES * split_size && split_size <= MAX_SPLIT
}

/// A code in the form that the vector loop needs.
pub(super) struct VectorCode {
    /// The shortest possible length of a code word, indexed by its first four bits.
    length_by_nibble: __m256i,
    /// A code word is longer than 5, 6, 7 or 8 bits if its first byte, made signed, exceeds the corresponding limit.
    byte_limits: [__m256i; 4],
    /// A code word is longer than 9 or 10 bits if its first ten bits, minus 896, exceed the corresponding limit.
    deep_limits: [__m256i; 2],
    /// For each length, the number that turns a code word into its place in code order when added to it.
    place_offsets: __m256i,
    /// The symbols in code order, 16 to a row, each row XORed with the one before it in its half.
    rows: [__m256i; 16],
    row_count: usize,
}

impl VectorCode {
    pub fn new(_: Avx2, code: &Code) -> Self {
        let CodeOrder { slot_ends, place_offsets, symbols: ordered, symbol_count } = code.order();
        let table = |entry: &dyn Fn(usize) -> u8| from_u8s(from_fn(|lane| entry(lane % 16)));
        // A limit of 0 has no signed form, so the nibble's length counts it and the comparison never holds.
        let is_passed =
            |length: usize, nibble| if length <= 4 { nibble << 7 >= slot_ends[length] } else { slot_ends[length] == 0 };
        let previous_row = |row: usize, lane| if row.is_multiple_of(8) { 0 } else { ordered[row * 16 - 16 + lane] };
        Self {
            length_by_nibble: table(&|nibble| 1 + (1..=8).filter(|&length| is_passed(length, nibble)).count() as u8),
            byte_limits: from_fn(|index| from_u8s([(slot_ends[5 + index] >> 3).wrapping_sub(1) as u8 ^ 0x80; 32])),
            deep_limits: from_fn(|index| {
                from_u8s([127usize.wrapping_sub((TABLE_SLOTS - slot_ends[9 + index]) / 2) as u8; 32])
            }),
            place_offsets: table(&|length| place_offsets[length]),
            rows: from_fn(|row| from_u8s(from_fn(|lane| ordered[row * 16 + lane % 16] ^ previous_row(row, lane % 16)))),
            row_count: symbol_count.div_ceil(16),
        }
    }

    /// Decodes `LANES` splits into the equal parts of `out`, and returns the bit at which each split ended.
    pub fn unpack(&self, bits: &[u8], starts: [usize; LANES], out: &mut [u8]) -> [usize; LANES] {
        let symbols = out.len() / LANES;
        assert!(symbols.is_multiple_of(16) && symbols <= MAX_SPLIT);
        assert!(starts.is_sorted() && reach(starts[LANES - 1], symbols) <= bits.len());
        assert!(starts.chunks(WIDTH).all(|set| reach(set[WIDTH - 1], symbols) - set[0] / 8 <= usize::from(u16::MAX)));
        // SAFETY: `new` took proof of the features, and the lanes' reach was just asserted.
        unsafe { self.unpack_lanes(bits, starts, out) }
    }

    /// # Safety
    /// Every lane's `reach` lies within `bits`, and at most `u16::MAX` bytes after the first byte of its set.
    #[target_feature(enable = "avx2")]
    unsafe fn unpack_lanes(&self, bits: &[u8], starts: [usize; LANES], out: &mut [u8]) -> [usize; LANES] {
        let mut sets = [VectorLanes::new(bits, &starts[..WIDTH]), VectorLanes::new(bits, &starts[WIDTH..])];
        let symbols = out.len() / LANES;
        let mut next_bits = bits.as_ptr().wrapping_add(starts[LANES - 1] / 8);
        let mut next_out = out.as_ptr_range().end;
        let mut rows = [[_mm256_setzero_si256(); 16]; 2];
        for set in &mut sets {
            // SAFETY: a lane's start is within its reach.
            unsafe { set.load() };
        }
        for done in (0..symbols).step_by(16) {
            for round in 0..2 * 16 / SYMBOLS_PER_LOAD {
                let (set, rows) = (&mut sets[round % 2], &mut rows[round % 2].as_chunks_mut().0[round / 2]);
                self.decode_places(set, rows);
                *rows = self.to_symbols(*rows);
                // SAFETY: no length exceeds `MAX_CODE_BITS`, so each lane is within its reach.
                unsafe { set.load() };
                // The hardware prefetcher cannot follow so many lanes, so the next group's input and output are
                // prefetched here.
                for next in [&mut next_bits, &mut next_out] {
                    _mm_prefetch::<_MM_HINT_T1>(next.cast());
                    _mm_prefetch::<_MM_HINT_T1>(next.wrapping_add(64).cast());
                    *next = next.wrapping_add(WIDTH * SYMBOLS_PER_LOAD);
                }
            }
            store_transposed(&rows[0], &mut out[done..], symbols);
            store_transposed(&rows[1], &mut out[WIDTH * symbols + done..], symbols);
        }
        from_fn(|lane| (starts[lane] & !7) + sets[lane / WIDTH].position(lane % WIDTH))
    }

    // If this function were inlined, it would be spread over the caller's branches and spill most of its vectors.
    #[inline(never)]
    #[target_feature(enable = "avx2")]
    fn decode_places(&self, lanes: &mut VectorLanes, places: &mut [__m256i; SYMBOLS_PER_LOAD]) {
        let (mut planes, mut used) = ([lanes.planes(0), lanes.planes(1)], _mm256_setzero_si256());
        // The loop is unrolled by hand, so that planes which no later symbol needs are not computed.
        places[0] = self.decode_place(&mut planes, &mut used);
        places[1] = self.decode_place(&mut planes, &mut used);
        places[2] = self.decode_place(&mut planes, &mut used);
        places[3] = self.decode_place(&mut planes, &mut used);
        lanes.advance(used);
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn decode_place(&self, planes: &mut [Planes; 2], used: &mut __m256i) -> __m256i {
        let [a, b] = *planes;
        let lengths = self.lengths(a[0], b[0]);
        let (low, high) =
            (_mm256_shuffle_epi8(powers_of_two(0), lengths), _mm256_shuffle_epi8(powers_of_two(8), lengths));
        let factors = [_mm256_unpacklo_epi8(low, high), _mm256_unpackhi_epi8(low, high)];
        *planes = [shift(a, _mm256_setzero_si256(), factors[0]), shift(b, _mm256_setzero_si256(), factors[1])];
        *used = _mm256_add_epi8(*used, lengths);
        let word = |plane, factors| _mm256_and_si256(_mm256_mulhi_epu16(plane, factors), _mm256_set1_epi16(255));
        let words = _mm256_packus_epi16(word(a[0], factors[0]), word(b[0], factors[1]));
        _mm256_add_epi8(words, _mm256_shuffle_epi8(self.place_offsets, lengths))
    }

    /// The length of each lane's next word, from the first planes of the two halves.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn lengths(&self, a: __m256i, b: __m256i) -> __m256i {
        let bytes = _mm256_packus_epi16(_mm256_srli_epi16::<8>(a), _mm256_srli_epi16::<8>(b));
        let nibbles = _mm256_packus_epi16(_mm256_srli_epi16::<12>(a), _mm256_srli_epi16::<12>(b));
        let signed = _mm256_xor_si256(bytes, _mm256_set1_epi8(i8::MIN));
        // Words of ten and eleven bits lie in the last quarter of the code space, so a byte holds their limits.
        let last_quarter = |plane| _mm256_sub_epi16(_mm256_srli_epi16::<6>(plane), _mm256_set1_epi16(896));
        let deep = _mm256_packs_epi16(last_quarter(a), last_quarter(b));
        let passed = |value, limits: &[__m256i]| {
            _mm256_add_epi8(_mm256_cmpgt_epi8(value, limits[0]), _mm256_cmpgt_epi8(value, limits[1]))
        };
        let middle = _mm256_add_epi8(passed(signed, &self.byte_limits[..2]), passed(signed, &self.byte_limits[2..]));
        _mm256_sub_epi8(
            _mm256_sub_epi8(_mm256_shuffle_epi8(self.length_by_nibble, nibbles), passed(deep, &self.deep_limits)),
            middle,
        )
    }

    /// Turns places in code order into symbols. A shuffle gives 0 for a negative index, so only the rows up to a
    /// place's own row contribute, and their XOR is the symbol.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn to_symbols(&self, places: [__m256i; SYMBOLS_PER_LOAD]) -> [__m256i; SYMBOLS_PER_LOAD] {
        let (mut symbols, mut indexes) = ([_mm256_setzero_si256(); SYMBOLS_PER_LOAD], places);
        for (number, &row) in self.rows.iter().enumerate().take(self.row_count) {
            if number == 8 {
                for (index, place) in indexes.iter_mut().zip(places) {
                    *index = _mm256_xor_si256(place, _mm256_set1_epi8(i8::MIN));
                }
            }
            for (symbol, index) in symbols.iter_mut().zip(&mut indexes) {
                *symbol = _mm256_xor_si256(*symbol, _mm256_shuffle_epi8(row, *index));
                *index = _mm256_subs_epi8(*index, _mm256_set1_epi8(16));
            }
        }
        symbols
    }
}

/// The next 48 bits of 16 lanes.
type Planes = [__m256i; 3];

/// The read positions of one set of lanes. Vectors of 16-bit values come in two halves, in the order that unpacking a
/// vector of bytes gives.
struct VectorLanes<'a> {
    bits: &'a [u8],
    first_bytes: [__m256i; 2],
    /// Each lane's position, in bits from its first byte.
    positions: [__m256i; 2],
    offsets: [[u16; 16]; 2],
    /// The eight bytes at each offset.
    windows: [[__m256i; 4]; 2],
}

impl<'a> VectorLanes<'a> {
    fn new(bits: &'a [u8], starts: &[usize]) -> Self {
        let skipped = starts[0] / 8;
        let halves = |value: fn(usize) -> usize| {
            from_fn(|half| from_fn(|index| value(starts[index / 8 * 16 + half * 8 + index % 8] - skipped * 8) as u16))
        };
        let offsets = halves(|start| start / 8);
        Self {
            bits: &bits[skipped..],
            first_bytes: offsets.map(from_u16s),
            positions: halves(|start| start % 8).map(from_u16s),
            offsets,
            windows: [[from_u8s([0; 32]); 4]; 2],
        }
    }

    fn position(&self, lane: usize) -> usize {
        to_u16s(self.positions[lane / 8 % 2])[lane / 16 * 8 + lane % 8].into()
    }

    /// # Safety
    /// `bits` has 8 bytes at each lane's offset.
    #[inline(always)]
    unsafe fn load(&mut self) {
        let bits = self.bits;
        for (offsets, windows) in self.offsets.iter().zip(&mut self.windows) {
            for (index, &offset) in offsets.iter().enumerate() {
                // Each vector of `planes` takes two neighbouring windows from either half of the lanes.
                let place = index % 8 / 2 * 4 + index / 8 * 2 + index % 2;
                // SAFETY: the caller vouches for the bytes. The write is volatile to keep the copy on the idle scalar
                // units.
                unsafe {
                    windows
                        .as_mut_ptr()
                        .cast::<u64>()
                        .add(place)
                        .write_volatile(bits.as_ptr().add(offset.into()).cast::<u64>().read_unaligned())
                };
            }
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn planes(&self, half: usize) -> Planes {
        let by_plane = from_u8s(from_fn(|byte| [1, 0, 9, 8, 3, 2, 11, 10, 5, 4, 13, 12, 7, 6, 15, 14][byte % 16]));
        let sorted = |index: usize| _mm256_shuffle_epi8(self.windows[half][index], by_plane);
        let (a, b, c, d) = (sorted(0), sorted(1), sorted(2), sorted(3));
        let front = [_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d)];
        let back = [_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d)];
        let planes = [
            _mm256_unpacklo_epi64(front[0], front[1]),
            _mm256_unpackhi_epi64(front[0], front[1]),
            _mm256_unpacklo_epi64(back[0], back[1]),
        ];
        let skipped =
            _mm256_or_si256(_mm256_and_si256(self.positions[half], _mm256_set1_epi16(7)), _mm256_set1_epi16(i16::MIN));
        shift(planes, _mm256_unpackhi_epi64(back[0], back[1]), _mm256_shuffle_epi8(powers_of_two(0), skipped))
    }

    /// Moves each lane forward by the number of bits in its byte of `bits`.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn advance(&mut self, bits: __m256i) {
        let zero = _mm256_setzero_si256();
        for (half, bits) in [_mm256_unpacklo_epi8(bits, zero), _mm256_unpackhi_epi8(bits, zero)].into_iter().enumerate()
        {
            self.positions[half] = _mm256_add_epi16(self.positions[half], bits);
            self.offsets[half] =
                to_u16s(_mm256_add_epi16(self.first_bytes[half], _mm256_srli_epi16::<3>(self.positions[half])));
        }
    }
}

/// Returns a shuffle table that maps `n` to the byte of `1 << n` that starts at bit `from`.
#[inline(always)]
fn powers_of_two(from: usize) -> __m256i {
    from_u8s(from_fn(|lane| (1u32 << (lane % 16) >> from) as u8))
}

/// Shifts each lane left by the logarithm of its factor, taking in bits from `next`.
#[inline]
#[target_feature(enable = "avx2")]
fn shift(planes: Planes, next: __m256i, factors: __m256i) -> Planes {
    let joined = |plane, next| _mm256_or_si256(_mm256_mullo_epi16(plane, factors), _mm256_mulhi_epu16(next, factors));
    [joined(planes[0], planes[1]), joined(planes[1], planes[2]), joined(planes[2], next)]
}

/// Transposes 16 rows, each with one symbol of every lane, and writes the lanes' symbols `stride` bytes apart.
#[inline(never)]
#[target_feature(enable = "avx2")]
fn store_transposed(rows: &[__m256i; 16], out: &mut [u8], stride: usize) {
    let mut columns = *rows;
    for _ in 0..4 {
        let before = columns;
        for row in 0..8 {
            columns[2 * row] = _mm256_unpacklo_epi8(before[row], before[row + 8]);
            columns[2 * row + 1] = _mm256_unpackhi_epi8(before[row], before[row + 8]);
        }
    }
    let (front, back) = out.split_at_mut(16 * stride);
    for (lane, column) in columns.into_iter().enumerate() {
        let [low, high] = to_halves(column);
        front[lane * stride..][..16].copy_from_slice(&low);
        back[lane * stride..][..16].copy_from_slice(&high);
    }
}
