//! Implements the lz stage a byte at a time, as `spec/lz.md` states it. The fast code is tested against this module.

use super::{GAIN_PER_BYTE, HASH_FACTORS, HASHED_BYTES, LAZY_MARGIN, MIN_MATCH, Parameters, SPLIT_SIZE, Sizes};
use crate::codec::huffman::{self, Geometry};

#[derive(Clone, Copy, Debug)]
pub struct ReferenceSequence {
    pub literals: usize,
    pub length: usize,
    pub offset: usize,
}

/// The parts of a body, before the entropy stage.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parts {
    /// Literals, tokens, extensions, offset codes and split counts.
    pub streams: [Vec<u8>; 5],
    pub offset_bits: Vec<u8>,
}

pub fn encode(block: &[u8], parameters: Parameters) -> Parts {
    let slot_bits = parameters.slot_bits(block.len());
    let (mut latest, mut earlier) = (vec![0; 1 << slot_bits], vec![0; block.len()]);
    for (position, bytes) in block.windows(HASHED_BYTES).enumerate() {
        let word = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
        let hash = word(0).wrapping_mul(HASH_FACTORS[0]).wrapping_add(word(2).wrapping_mul(HASH_FACTORS[1]));
        earlier[position] = std::mem::replace(&mut latest[(hash >> (32 - slot_bits)) as usize], position);
    }
    let mut parts = Parts::default();
    for start in (0..block.len()).step_by(SPLIT_SIZE) {
        let data = &block[..block.len().min(start + SPLIT_SIZE)];
        parts.add_split(&data[start..], &parse(data, start, &earlier, parameters));
    }
    parts
}

fn parse(data: &[u8], start: usize, earlier: &[usize], parameters: Parameters) -> Vec<ReferenceSequence> {
    let common = |position: usize, offset: usize, limit| {
        (position..data.len()).take(limit).take_while(|&at| data[at] == data[at - offset]).count()
    };
    // Returns the gain and the offset of the best match at a position.
    let best = |position: usize, last_offset: usize| {
        let chain = std::iter::successors(earlier.get(position), |&&candidate| earlier.get(candidate));
        let fresh =
            chain.take_while(|&&candidate| candidate != 0).take(parameters.depth).map(|candidate| position - candidate);
        let offers =
            fresh.map(|offset| (offset, HASHED_BYTES, offset.ilog2() as usize)).chain([(last_offset, MIN_MATCH, 0)]);
        let rank = |(offset, shortest, cost)| {
            let length = common(position, offset, parameters.compared_bytes);
            (length >= shortest).then(|| (length * GAIN_PER_BYTE - cost, length, std::cmp::Reverse(offset)))
        };
        offers.filter_map(rank).max().map(|(gain, _, offset)| (gain, offset.0))
    };
    let (mut sequences, mut anchor, mut position, mut last_offset) = (Vec::new(), start, start.max(1), 1);
    while position < data.len() {
        let Some((mut gain, mut offset)) = best(position, last_offset) else {
            position += 1;
            continue;
        };
        for _ in 0..parameters.lazy_steps {
            let Some(next) = best(position + 1, last_offset).filter(|next| next.0 > gain + LAZY_MARGIN) else { break };
            ((gain, offset), position) = (next, position + 1);
        }
        while position > anchor.max(offset) && data[position - 1] == data[position - 1 - offset] {
            position -= 1;
        }
        let length = common(position, offset, SPLIT_SIZE);
        sequences.push(ReferenceSequence { literals: position - anchor, length, offset });
        (anchor, position, last_offset) = (position + length, position + length, offset);
    }
    sequences
}

impl Parts {
    /// Appends a split with any sequences, even ones that the encoder would not choose.
    pub fn add_split(&mut self, split: &[u8], sequences: &[ReferenceSequence]) {
        self.add_split_with(split, sequences, || false);
    }

    /// Appends a split like `add_split`. Whenever `is_wasteful` returns true, an extension takes two bytes or a
    /// repeated offset is written in full.
    pub fn add_split_with(
        &mut self,
        mut split: &[u8],
        sequences: &[ReferenceSequence],
        mut is_wasteful: impl FnMut() -> bool,
    ) {
        let [literals, tokens, extensions, offset_codes, split_counts] = &mut self.streams;
        let (mut bits, mut last_offset) = (Vec::new(), 1);
        for sequence in sequences {
            literals.extend(&split[..sequence.literals]);
            split = split.get(sequence.literals + sequence.length..).unwrap_or_default();
            let mut field = |value: usize, direct: usize| {
                let size = if value < direct { 0 } else { 1 + usize::from(value >= direct + 256 || is_wasteful()) };
                extensions.extend(&value.saturating_sub(direct).to_le_bytes()[..size]);
                if size == 0 { value } else { direct + size - 1 }
            };
            tokens.push((field(sequence.literals, 6) + 8 * field(sequence.length - 3, 30)) as u8);
            let biased = sequence.offset + 7;
            let count = biased.ilog2() as usize - 3;
            if std::mem::replace(&mut last_offset, sequence.offset) == sequence.offset && !is_wasteful() {
                offset_codes.push(0);
            } else {
                offset_codes.push((1 + 8 * count + 4 * (biased >> (count + 2) & 1) + biased % 4) as u8);
                bits.extend((0..count).map(|bit| (biased >> (2 + bit) & 1) as u8));
            }
        }
        literals.extend(split);
        split_counts.extend((sequences.len() as u16).to_le_bytes());
        self.offset_bits.extend(bits.chunks(8).map(|byte| byte.iter().rev().fold(0, |value, bit| value << 1 | bit)));
    }

    pub fn sizes(&self) -> Sizes {
        let [literals, sequences, extensions, ..] = self.streams.each_ref().map(Vec::len);
        Sizes { literals, sequences, extensions, offset_bytes: self.offset_bits.len() }
    }

    pub fn to_body(&self, geometry: Geometry) -> Vec<u8> {
        self.to_body_with(|streams| huffman::reference::encode(streams, geometry))
    }

    pub fn to_body_with(&self, encode_section: impl FnOnce(&[&[u8]]) -> Vec<u8>) -> Vec<u8> {
        let section = encode_section(&self.streams.each_ref().map(Vec::as_slice));
        [self.sizes().to_words().map(u32::to_le_bytes).as_flattened(), &self.offset_bits, &section].concat()
    }

    pub fn decode(&self, size: usize) -> Option<Vec<u8>> {
        let [mut literals, mut tokens, mut extensions, mut offset_codes, split_counts] =
            self.streams.each_ref().map(Vec::as_slice);
        let mut bits = self.offset_bits.iter().flat_map(|byte| (0..8).map(move |bit| usize::from(byte >> bit & 1)));
        let mut out = Vec::new();
        for count in split_counts.as_chunks().0 {
            let (end, mut offset, mut bits_used) = (size.min(out.len() + SPLIT_SIZE), 1, 0usize);
            for _ in 0..u16::from_le_bytes(*count) {
                let (token, code) =
                    (usize::from(*tokens.split_off_first()?), usize::from(*offset_codes.split_off_first()?));
                let mut field = |value: usize, direct: usize| {
                    let extension = extensions.split_off(..(value + 1).saturating_sub(direct))?;
                    Some(value.min(direct) + extension.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
                };
                let (run, length) = (field(token % 8, 6)?, 3 + field(token / 8, 30)?);
                if let Some(code) = code.checked_sub(1) {
                    let raw: usize = (0..code / 8).map(|bit| Some(bits.next()? << bit)).sum::<Option<_>>()?;
                    offset = ((2 + code / 4 % 2) << (code / 8 + 2)) + 4 * raw + code % 4 - 7;
                    bits_used += code / 8;
                }
                out.extend(literals.split_off(..run)?);
                for _ in 0..length {
                    out.push(out[out.len().checked_sub(offset)?]);
                }
            }
            out.extend(literals.split_off(..end.checked_sub(out.len())?)?);
            if bits.by_ref().take(bits_used.wrapping_neg() % 8).any(|bit| bit != 0) {
                return None;
            }
        }
        (literals.is_empty() && tokens.is_empty() && extensions.is_empty() && bits.next().is_none()).then_some(out)
    }
}
