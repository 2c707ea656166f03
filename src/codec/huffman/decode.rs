//! Checks each segment's structure and hands its splits to the interleaved decoder.

use super::code::Code;
use super::unpack::{self, LANES, Table};
use super::{Geometry, Segment};
use crate::codec::Corrupt;

/// Working memory that is kept from one segment to the next.
#[derive(Default)]
pub(crate) struct Decoder {
    table: Box<Table>,
    /// The bit at which each split starts, then the end of the last.
    starts: Vec<usize>,
    padded: Vec<u8>,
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
                    let bits_start = self.read_head(coded, plain.len().div_ceil(geometry.split_size()))?;
                    self.decode_splits(&body[segment.coded.start + bits_start..], geometry, plain)?;
                }
            }
        }
        Ok(())
    }

    /// Reads the code and the split sizes, and returns where the bit stream starts.
    fn read_head(&mut self, coded: &[u8], splits: usize) -> Result<usize, Corrupt> {
        let code = Code::read(coded)?;
        let (sizes, bits) = coded[code.stored_size()..].split_at_checked(2 * splits).ok_or(Corrupt)?;
        let mut end = 0;
        self.starts.clear();
        self.starts.push(0);
        self.starts.extend(sizes.as_chunks::<2>().0.iter().map(|size| {
            end += usize::from(u16::from_le_bytes(*size));
            end
        }));
        let padding_mask = (1 << (end.wrapping_neg() % 8)) - 1;
        if end.div_ceil(8) != bits.len() || bits.last().is_none_or(|last| last & padding_mask != 0) {
            return Err(Corrupt);
        }
        self.table.fill(&code);
        Ok(coded.len() - bits.len())
    }

    /// `bits` runs on to the end of the body, so that few lanes need a padded copy.
    fn decode_splits(&mut self, bits: &[u8], geometry: Geometry, out: &mut [u8]) -> Result<(), Corrupt> {
        let size = geometry.split_size();
        let whole_splits = out.len() / size;
        let mut done = 0;
        while whole_splits >= LANES && done < whole_splits {
            // A last group that overlaps the one before it is quicker than single lanes.
            let first = done.min(whole_splits - LANES);
            self.decode_group::<LANES>(bits, first, &mut out[first * size..][..LANES * size])?;
            done = first + LANES;
        }
        for (split, out) in out.chunks_mut(size).enumerate().skip(done) {
            self.decode_group::<1>(bits, split, out)?;
        }
        Ok(())
    }

    fn decode_group<const N: usize>(&mut self, bits: &[u8], first: usize, out: &mut [u8]) -> Result<(), Corrupt> {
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
        let ends = unpack::unpack::<N>(&self.table, bits, std::array::from_fn(start), out);
        if ends == std::array::from_fn(|lane| start(lane + 1)) { Ok(()) } else { Err(Corrupt) }
    }
}
