//! Decodes many splits at once with AVX-512, one in each 16 bits of a vector. The method is that of `unpack_avx2`, but
//! here one instruction shifts a plane, and two look a symbol up.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::array::from_fn;
use std::hint::black_box;

use bytemuck::{cast, cast_ref};

use super::MAX_CODE_BITS;
use super::code::{Code, CodeOrder};
use super::unpack::reach;
use crate::sys::simd::Avx512;

/// The number of lanes in a set. Two sets can alternate, so that the loads of one finish while the other decodes.
pub(super) const WIDTH: usize = 32;
/// Splits are limited to this size so that byte offsets within a set of lanes fit in 16 bits.
const MAX_SPLIT: usize = 1024;
const SYMBOLS_PER_LOAD: usize = 8;
/// A lane stores a cache line at a time, because the lines of all lanes compete for a few sets of the cache.
const SYMBOLS_PER_STORE: usize = 64;
/// The planes hold the bits of one load's symbols, and up to seven before them.
const PLANES: usize = (7 + SYMBOLS_PER_LOAD * MAX_CODE_BITS).div_ceil(16);
/// A table gives the lengths up to this one, and comparisons give the rest.
const PREFIX_BITS: usize = 6;
/// This mask selects the low byte of each lane.
const LOW_BYTES: __mmask64 = u64::MAX / 3;

/// The symbols of one load. Each vector has two of every lane.
type Pairs = [__m512i; SYMBOLS_PER_LOAD / 2];

/// Whether a segment has a whole split for every lane of a set, and splits that are short enough for this decoder.
pub(super) fn suits(segment_size: usize, split_size: usize) -> bool {
    segment_size >= WIDTH * split_size && split_size <= MAX_SPLIT
}

/// A code in the form that the vector loop needs.
pub(super) struct Avx512Code {
    /// The shortest possible length of a code word, indexed by its first `PREFIX_BITS` bits.
    length_by_prefix: __m512i,
    /// A code word is one bit longer than that for each of these limits that its first 16 bits exceed.
    limits: [__m512i; MAX_CODE_BITS - PREFIX_BITS - 1],
    /// The compiler would add a constant 1 in two instructions, so its value is hidden.
    ones: __m512i,
    place_offsets: __m512i,
    symbols: [__m512i; 4],
}

impl Avx512Code {
    pub fn new(_: Avx512, code: &Code) -> Self {
        let CodeOrder { slot_ends, place_offsets, symbols, .. } = code.order();
        let length = |prefix: usize| {
            let slot = prefix << (MAX_CODE_BITS - PREFIX_BITS);
            slot_ends[..=PREFIX_BITS].iter().filter(|&&end| slot >= end).count() as u8
        };
        // An end of 0 has no limit, so the table counts it. Only the first can be 0, when all words have 8 bits.
        let has_only_bytes = u8::from(slot_ends[PREFIX_BITS + 1] == 0);
        let limit = |end: usize| (end << (16 - MAX_CODE_BITS)).wrapping_sub(1) as u16;
        Self {
            length_by_prefix: cast::<[u8; 64], _>(from_fn(|prefix| length(prefix) + has_only_bytes)),
            limits: from_fn(|index| cast([limit(slot_ends[PREFIX_BITS + 1 + index]); WIDTH])),
            ones: black_box(cast([1u16; WIDTH])),
            place_offsets: cast([place_offsets; 4]),
            symbols: cast(symbols),
        }
    }

    /// Decodes one or two sets of splits into the equal parts of `out`, and returns the bit at which each split ended.
    pub fn unpack<const N: usize>(&self, bits: &[u8], starts: [usize; N], out: &mut [u8]) -> [usize; N] {
        const { assert!(N == WIDTH || N == 2 * WIDTH) };
        let symbols = out.len() / N;
        assert!(symbols.is_multiple_of(SYMBOLS_PER_STORE) && symbols <= MAX_SPLIT);
        assert!(starts.is_sorted() && reach(starts[N - 1], symbols) <= bits.len());
        assert!(starts.chunks(WIDTH).all(|set| reach(set[WIDTH - 1], symbols) - set[0] / 8 <= usize::from(u16::MAX)));
        // SAFETY: `new` took proof of the features, and the lanes' reach was just asserted.
        unsafe { self.unpack_lanes(bits, starts, out) }
    }

    /// # Safety
    /// Every lane's `reach` lies within `bits`, and at most `u16::MAX` bytes after the first byte of its set.
    #[target_feature(enable = "avx512bw,avx512vbmi,avx512vbmi2")]
    unsafe fn unpack_lanes<const N: usize>(&self, bits: &[u8], starts: [usize; N], out: &mut [u8]) -> [usize; N] {
        let mut sets = [Avx512Lanes::new(bits, &starts[..WIDTH]), Avx512Lanes::new(bits, &starts[N - WIDTH..])];
        let (sets, symbols) = (&mut sets[..N / WIDTH], out.len() / N);
        let (mut next_bits, mut next_out) = (bits.as_ptr().wrapping_add(starts[N - 1] / 8), out.as_ptr_range().end);
        let mut decoded = [[[_mm512_setzero_si512(); _]; SYMBOLS_PER_STORE / SYMBOLS_PER_LOAD]; 2];
        for done in (0..symbols).step_by(SYMBOLS_PER_STORE) {
            for load in 0..SYMBOLS_PER_STORE / SYMBOLS_PER_LOAD {
                for (set, decoded) in sets.iter_mut().zip(&mut decoded) {
                    // SAFETY: no length exceeds `MAX_CODE_BITS`, so the reach of the eight symbols that a lane still
                    // has to decode covers 16 bytes.
                    decoded[load] = self.decode(unsafe { set.load() }, &mut set.positions);
                    // The hardware prefetcher cannot follow so many lanes, so the next group's input and output are
                    // prefetched here.
                    prefetch_lines(&mut next_bits, 3);
                    prefetch_lines(&mut next_out, WIDTH * SYMBOLS_PER_LOAD / 64);
                }
            }
            for (decoded, out) in decoded.iter().zip(out.chunks_exact_mut(WIDTH * symbols)) {
                store_transposed(cast_ref(decoded), &mut out[done..], symbols);
            }
        }
        let positions = |set: usize| cast::<_, [u16; WIDTH]>(sets[set].positions);
        from_fn(|lane| (starts[lane] & !7) + usize::from(positions(lane / WIDTH)[lane % WIDTH]))
    }

    #[inline]
    #[target_feature(enable = "avx512bw,avx512vbmi,avx512vbmi2")]
    fn decode(&self, mut planes: [__m512i; PLANES], positions: &mut __m512i) -> Pairs {
        // The loop is unrolled by hand, so that planes which no later symbol needs are not computed.
        [
            self.decode_pair(&mut planes, positions),
            self.decode_pair(&mut planes, positions),
            self.decode_pair(&mut planes, positions),
            self.decode_pair(&mut planes, positions),
        ]
    }

    #[inline]
    #[target_feature(enable = "avx512bw,avx512vbmi,avx512vbmi2")]
    fn decode_pair(&self, planes: &mut [__m512i; PLANES], positions: &mut __m512i) -> __m512i {
        let (first, first_length) = self.next_word(planes, positions);
        let (second, second_length) = self.next_word(planes, positions);
        let pair = |low, high| _mm512_mask_blend_epi8(!LOW_BYTES, low, _mm512_slli_epi16::<8>(high));
        let offsets = _mm512_shuffle_epi8(self.place_offsets, pair(first_length, second_length));
        let (places, [a, b, c, d]) = (_mm512_add_epi8(pair(first, second), offsets), self.symbols);
        let (low, high) = (_mm512_permutex2var_epi8(a, places, b), _mm512_permutex2var_epi8(c, places, d));
        _mm512_mask_blend_epi8(_mm512_movepi8_mask(places), low, high)
    }

    /// Takes a code word from each lane, and returns the words and their lengths.
    #[inline]
    #[target_feature(enable = "avx512bw,avx512vbmi,avx512vbmi2")]
    fn next_word(&self, planes: &mut [__m512i; PLANES], positions: &mut __m512i) -> (__m512i, __m512i) {
        let prefixes = _mm512_srli_epi16::<{ 16 - PREFIX_BITS as u32 }>(planes[0]);
        let mut lengths = _mm512_maskz_permutexvar_epi8(LOW_BYTES, prefixes, self.length_by_prefix);
        for limit in self.limits {
            lengths = _mm512_mask_add_epi16(lengths, _mm512_cmpgt_epu16_mask(planes[0], limit), lengths, self.ones);
        }
        let words = _mm512_shldv_epi16(_mm512_setzero_si512(), planes[0], lengths);
        shift(planes, lengths);
        *positions = _mm512_add_epi16(*positions, lengths);
        (words, lengths)
    }
}

/// The read positions of one set of lanes.
struct Avx512Lanes<'a> {
    bits: &'a [u8],
    first_bytes: __m512i,
    /// Each lane's position, in bits from its first byte.
    positions: __m512i,
}

impl<'a> Avx512Lanes<'a> {
    fn new(bits: &'a [u8], starts: &[usize]) -> Self {
        let skipped = starts[0] / 8;
        Self {
            bits: &bits[skipped..],
            first_bytes: cast::<[u16; WIDTH], _>(from_fn(|lane| (starts[lane] / 8 - skipped) as u16)),
            positions: cast::<[u16; WIDTH], _>(from_fn(|lane| starts[lane] as u16 % 8)),
        }
    }

    /// Returns the planes that start at each lane's position.
    ///
    /// # Safety
    /// `bits` has 16 bytes at each lane's position.
    #[inline]
    #[target_feature(enable = "avx512bw,avx512vbmi2")]
    unsafe fn load(&self) -> [__m512i; PLANES] {
        let offsets: [u16; WIDTH] = cast(_mm512_add_epi16(self.first_bytes, _mm512_srli_epi16::<3>(self.positions)));
        // SAFETY: the caller vouches for the bytes. The offset's read is volatile to keep it off the vector units.
        let window = |lane: usize| unsafe {
            _mm_loadu_si128(self.bits.as_ptr().add((&raw const offsets[lane]).read_volatile().into()).cast())
        };
        let mut rows = [_mm512_setzero_si512(); 8];
        for (row, lanes) in rows.iter_mut().enumerate() {
            for quarter in 0..4 {
                *lanes = _mm512_mask_broadcast_i32x4(*lanes, 15 << (4 * quarter), window(quarter * 8 + row));
            }
        }
        let columns = transpose(rows);
        // The bit stream is big-endian.
        let mut planes = from_fn(|plane| _mm512_shldi_epi16::<8>(columns[plane], columns[plane]));
        shift(&mut planes, _mm512_and_si512(self.positions, _mm512_set1_epi16(7)));
        planes
    }
}

#[inline]
#[target_feature(enable = "sse")]
fn prefetch_lines(next: &mut *const u8, lines: usize) {
    for _ in 0..lines {
        _mm_prefetch::<_MM_HINT_T1>(next.cast());
        *next = next.wrapping_add(64);
    }
}

/// Shifts each lane left by its count of bits.
#[inline]
#[target_feature(enable = "avx512vbmi2")]
fn shift(planes: &mut [__m512i; PLANES], counts: __m512i) {
    for plane in 0..PLANES {
        planes[plane] = _mm512_shldv_epi16(planes[plane], planes[(plane + 1).min(PLANES - 1)], counts);
    }
}

/// Transposes the 8 by 8 values of 16 bits in each quarter of the vectors.
#[inline]
#[target_feature(enable = "avx512bw")]
fn transpose(mut rows: [__m512i; 8]) -> [__m512i; 8] {
    for _ in 0..3 {
        let before = rows;
        for row in 0..4 {
            rows[2 * row] = _mm512_unpacklo_epi16(before[row], before[row + 4]);
            rows[2 * row + 1] = _mm512_unpackhi_epi16(before[row], before[row + 4]);
        }
    }
    rows
}

/// Takes 32 vectors, each with two symbols of every lane, and writes the lanes' symbols `stride` bytes apart.
#[inline]
#[target_feature(enable = "avx512bw")]
fn store_transposed(pairs: &[[__m512i; 8]; 4], out: &mut [u8], stride: usize) {
    let [a, b, c, d] = [transpose(pairs[0]), transpose(pairs[1]), transpose(pairs[2]), transpose(pairs[3])];
    let even_and_odd_quarters = |a, b| [_mm512_shuffle_i64x2::<0x88>(a, b), _mm512_shuffle_i64x2::<0xdd>(a, b)];
    for row in 0..8 {
        let (front, back) = (even_and_odd_quarters(a[row], b[row]), even_and_odd_quarters(c[row], d[row]));
        let [first, third] = even_and_odd_quarters(front[0], back[0]);
        let [second, fourth] = even_and_odd_quarters(front[1], back[1]);
        for (quarter, line) in [first, second, third, fourth].iter().enumerate() {
            out[(quarter * 8 + row) * stride..][..SYMBOLS_PER_STORE].copy_from_slice(bytemuck::bytes_of(line));
        }
    }
}
