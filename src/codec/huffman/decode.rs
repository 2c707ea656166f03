//! Checks each segment's structure, and passes its splits to the widest decoder whose lanes they can fill.

use super::code::Code;
use super::unpack::{self, DecodeTable};
use super::{Geometry, MAX_CODE_BITS, Segment};
use crate::codec::Corrupt;

/// Working memory that is kept from one segment to the next.
#[derive(Default)]
pub(crate) struct Decoder {
    table: Box<DecodeTable>,
    splits: Splits,
    /// Tests set this, to reach the AVX2 decoder on any processor that can run it.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub(super) avoids_avx512: bool,
}

impl Decoder {
    pub fn decode(
        &mut self,
        body: &[u8],
        segments: &[Segment],
        geometry: Geometry,
        out: &mut [u8],
    ) -> Result<(), Corrupt> {
        for segment in segments {
            let (coded, plain) = (&body[segment.coded.clone()], &mut out[segment.plain.clone()]);
            match coded {
                raw if raw.len() == plain.len() => plain.copy_from_slice(raw),
                [constant] => plain.fill(*constant),
                _ => {
                    let code = Code::read(coded)?;
                    let bits_size =
                        self.splits.read(&coded[code.stored_size()..], plain.len(), geometry.split_size())?;
                    self.decode_splits(&code, &body[segment.coded.end - bits_size..], plain)?;
                }
            }
        }
        Ok(())
    }

    /// `bits` extends to the end of the body, so that a decoder can usually read ahead without a padded copy.
    fn decode_splits(&mut self, code: &Code, bits: &[u8], out: &mut [u8]) -> Result<(), Corrupt> {
        let Self { table, splits, .. } = self;
        #[cfg(target_arch = "x86_64")]
        {
            use super::unpack_avx2::{self, VectorCode};
            use super::unpack_avx512::{self, Avx512Code, WIDTH};
            use crate::sys::simd::{Avx2, Avx512};
            let takes_avx512 = !self.avoids_avx512 && unpack_avx512::suits(out.len(), splits.size);
            if let Some(avx512) = Avx512::detect().filter(|_| takes_avx512) {
                let code = Avx512Code::new(avx512, code);
                splits.decode_in_groups::<{ 2 * WIDTH }>(bits, out, |bits, at, out| code.unpack(bits, at, out))?;
                splits.decode_in_groups::<WIDTH>(bits, out, |bits, at, out| code.unpack(bits, at, out))?;
            } else if let Some(avx2) = Avx2::detect().filter(|_| unpack_avx2::suits(out.len(), splits.size)) {
                let code = VectorCode::new(avx2, code);
                splits.decode_in_groups(bits, out, |bits, starts, out| code.unpack(bits, starts, out))?;
            }
        }
        #[cfg(target_arch = "aarch64")]
        if let Some(neon) =
            crate::sys::simd::Neon::detect().filter(|_| super::unpack_neon::suits(out.len(), splits.size))
        {
            let code = super::unpack_neon::NeonCode::new(neon, code);
            splits.decode_in_groups(bits, out, |bits, starts, out| code.unpack(bits, starts, out))?;
        }
        if splits.done * splits.size < out.len() {
            table.fill(code);
            splits.decode_in_groups::<{ unpack::LANES }>(bits, out, |bits, starts, out| {
                unpack::unpack(table, bits, starts, out)
            })?;
            for (split, out) in out.chunks_mut(splits.size).enumerate().skip(splits.done) {
                splits.decode_group::<1>(bits, split, out, |bits, starts, out| {
                    unpack::unpack(table, bits, starts, out)
                })?;
            }
        }
        Ok(())
    }
}

/// The splits of one segment.
#[derive(Default)]
struct Splits {
    size: usize,
    /// The bit at which each split starts, followed by the bit at which the last split ends.
    starts: Vec<usize>,
    /// The number of splits that have been decoded.
    done: usize,
    padded: Vec<u8>,
}

impl Splits {
    /// Reads the split sizes, checks them against the bit stream that follows, and returns that stream's size in bytes.
    fn read(&mut self, coded: &[u8], symbols: usize, size: usize) -> Result<usize, Corrupt> {
        let (sizes, bits) = coded.split_at_checked(2 * symbols.div_ceil(size)).ok_or(Corrupt)?;
        (self.size, self.done) = (size, 0);
        self.starts.clear();
        self.starts.push(0);
        let mut end = 0;
        for bit_count in sizes.as_chunks::<2>().0.iter().map(|bytes| usize::from(u16::from_le_bytes(*bytes))) {
            if bit_count > size * MAX_CODE_BITS {
                return Err(Corrupt);
            }
            end += bit_count;
            self.starts.push(end);
        }
        let padding_mask = (1 << (end.wrapping_neg() % 8)) - 1;
        let fits = end.div_ceil(8) == bits.len() && bits.last().is_some_and(|last| last & padding_mask == 0);
        if fits { Ok(bits.len()) } else { Err(Corrupt) }
    }

    /// Decodes whole splits `N` at a time, for as long as that beats a narrower decoder.
    fn decode_in_groups<const N: usize>(
        &mut self,
        bits: &[u8],
        out: &mut [u8],
        unpack: impl Fn(&[u8], [usize; N], &mut [u8]) -> [usize; N],
    ) -> Result<(), Corrupt> {
        let whole_splits = out.len() / self.size;
        while whole_splits >= N && whole_splits - self.done > N / 4 {
            // The last group overlaps the one before it.
            let first = self.done.min(whole_splits - N);
            self.decode_group(bits, first, &mut out[first * self.size..][..N * self.size], &unpack)?;
            self.done = first + N;
        }
        Ok(())
    }

    fn decode_group<const N: usize>(
        &mut self,
        bits: &[u8],
        first: usize,
        out: &mut [u8],
        unpack: impl Fn(&[u8], [usize; N], &mut [u8]) -> [usize; N],
    ) -> Result<(), Corrupt> {
        let skipped = self.starts[first] / 8;
        let start = |lane: usize| self.starts[first + lane] - skipped * 8;
        let mut bits = &bits[skipped..];
        let reach = unpack::reach(start(N - 1), out.len() / N);
        if bits.len() < reach {
            self.padded.clear();
            self.padded.extend_from_slice(bits);
            self.padded.resize(reach, 0);
            bits = &self.padded;
        }
        let ends = unpack(bits, std::array::from_fn(start), out);
        if ends == std::array::from_fn(|lane| start(lane + 1)) { Ok(()) } else { Err(Corrupt) }
    }
}
