//! Turns a segment's symbols into its bit stream and split sizes.

use super::code::Code;

/// How far past the bit stream's end a writer may store.
pub(super) const OVERRUN: usize = 8;
const _: () = assert!(OVERRUN <= crate::codec::SLACK);

/// Appends bits, most significant first.
pub(super) struct BitWriter<'a> {
    out: &'a mut [u8],
    /// The most recently written bits, with the newest in the lowest position.
    recent: u64,
    written: usize,
}

impl<'a> BitWriter<'a> {
    pub const MAX_BITS: usize = 56;

    pub fn new(out: &'a mut [u8]) -> Self {
        Self { out, recent: 0, written: 0 }
    }

    /// Appends the low `count` bits of `bits`; `count` is 1 to `MAX_BITS`.
    #[inline(always)]
    pub fn put(&mut self, bits: u64, count: usize) {
        let (byte, unfinished) = (self.written / 8, self.written % 8 + count);
        self.recent = self.recent << count | bits;
        let aligned = self.recent.wrapping_shl(unfinished.wrapping_neg() as u32);
        self.out[byte..byte + OVERRUN].copy_from_slice(&aligned.to_be_bytes());
        self.written += count;
    }
}

pub(super) fn pack(code: &Code, symbols: &[u8], split_size: usize, split_sizes: &mut [u8], bits: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::sys::simd::Avx2::detect() {
        return super::pack_avx2::pack(avx2, code, symbols, split_size, split_sizes, bits);
    }
    #[cfg(target_arch = "aarch64")]
    if let Some(neon) = crate::sys::simd::Neon::detect() {
        return super::pack_neon::pack(neon, code, symbols, split_size, split_sizes, bits);
    }
    pack_portable(code, symbols, split_size, split_sizes, bits);
}

pub(super) fn pack_portable(code: &Code, symbols: &[u8], split_size: usize, split_sizes: &mut [u8], bits: &mut [u8]) {
    let words = code.words();
    for_each_split(symbols, split_size, split_sizes, bits, |split, writer| put_symbols(code, &words, split, writer));
}

/// Calls `put` on each split, and records in `split_sizes` how many bits each call wrote.
#[inline(always)]
pub(super) fn for_each_split(
    symbols: &[u8],
    split_size: usize,
    split_sizes: &mut [u8],
    bits: &mut [u8],
    mut put: impl FnMut(&[u8], &mut BitWriter),
) {
    let mut writer = BitWriter::new(bits);
    for (split, size) in symbols.chunks(split_size).zip(split_sizes.as_chunks_mut::<2>().0) {
        let start = writer.written;
        put(split, &mut writer);
        *size = ((writer.written - start) as u16).to_le_bytes();
    }
}

#[inline(always)]
pub(super) fn put_symbols(code: &Code, words: &[u16; 256], symbols: &[u8], writer: &mut BitWriter) {
    let mut put_group = |group: &[u8]| {
        let (mut bits, mut count) = (0, 0);
        for &symbol in group {
            let length = usize::from(code.lengths[usize::from(symbol)]);
            bits = bits << length | u64::from(words[usize::from(symbol)]);
            count += length;
        }
        writer.put(bits, count);
    };
    let (groups, tail) = symbols.as_chunks::<{ BitWriter::MAX_BITS / super::MAX_CODE_BITS }>();
    groups.iter().for_each(|group| put_group(group));
    if !tail.is_empty() {
        put_group(tail);
    }
}
