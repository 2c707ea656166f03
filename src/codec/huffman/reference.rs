//! Implements the Huffman stage a bit at a time, as `spec/huffman.md` states it. The fast code is tested against this
//! module.

use super::{Geometry, MAX_CODE_BITS, RAW_MARGIN_LOG};

pub fn encode(streams: &[&[u8]], geometry: Geometry) -> Vec<u8> {
    encode_each(streams, geometry, |segment| encode_segment(segment, geometry))
}

pub fn encode_each(streams: &[&[u8]], geometry: Geometry, encode_segment: impl FnMut(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let segments: Vec<Vec<u8>> =
        streams.iter().flat_map(|stream| stream.chunks(geometry.segment_size())).map(encode_segment).collect();
    let directory = segments.iter().flat_map(|segment| (segment.len() as u32).to_le_bytes());
    directory.chain(segments.concat()).collect()
}

fn encode_segment(segment: &[u8], geometry: Geometry) -> Vec<u8> {
    if segment.iter().all(|&byte| byte == segment[0]) {
        return vec![segment[0]];
    }
    let coded = encode_with_lengths(segment, &package_merge(segment), geometry);
    if coded.len() + (segment.len() >> RAW_MARGIN_LOG) < segment.len() { coded } else { segment.to_vec() }
}

pub fn encode_with_lengths(segment: &[u8], lengths: &[u8; 256], geometry: Geometry) -> Vec<u8> {
    let last_symbol = lengths.iter().rposition(|&length| length != 0).unwrap();
    let mut coded = vec![last_symbol as u8];
    coded.extend(lengths.chunks(2).take(last_symbol / 2 + 1).map(|pair| pair[0] | pair[1] << 4));
    let words = code_words(lengths);
    let mut bits: Vec<u8> = Vec::new();
    for split in segment.chunks(geometry.split_size()) {
        let start = bits.len();
        bits.extend(split.iter().flat_map(|&symbol| &words[usize::from(symbol)]));
        coded.extend(((bits.len() - start) as u16).to_le_bytes());
    }
    bits.resize(bits.len().next_multiple_of(8), 0);
    coded.extend(bits.chunks(8).map(|byte| byte.iter().fold(0, |value, bit| value << 1 | bit)));
    coded
}

fn package_merge(segment: &[u8]) -> [u8; 256] {
    let mut leaves: Vec<(usize, Vec<u8>)> = (0..=255).map(|symbol| (0, vec![symbol])).collect();
    segment.iter().for_each(|&byte| leaves[usize::from(byte)].0 += 1);
    leaves.retain(|leaf| leaf.0 != 0);
    let mut list: Vec<(usize, Vec<u8>)> = Vec::new();
    for _ in 0..MAX_CODE_BITS {
        let packages = list.chunks_exact(2).map(|pair| (pair[0].0 + pair[1].0, [&pair[0].1[..], &pair[1].1].concat()));
        list = leaves.iter().cloned().chain(packages).collect();
        list.sort_by_key(|item| item.0);
    }
    let mut lengths = [0; 256];
    for &symbol in list[..2 * leaves.len() - 2].iter().flat_map(|item| &item.1) {
        lengths[usize::from(symbol)] += 1;
    }
    lengths
}

/// Returns each symbol's code word as a list of bits.
fn code_words(lengths: &[u8; 256]) -> Vec<Vec<u8>> {
    let mut words = vec![Vec::new(); 256];
    let mut next = 0u32;
    for length in 1..=MAX_CODE_BITS as u8 {
        for symbol in (0..256).filter(|&symbol| lengths[symbol] == length) {
            words[symbol] = (0..length).rev().map(|bit| (next >> bit & 1) as u8).collect();
            next += 1;
        }
        next *= 2;
    }
    words
}

pub fn decode(coded: &[u8], stream_sizes: &[usize], geometry: Geometry) -> Option<Vec<u8>> {
    let plain_sizes: Vec<usize> =
        stream_sizes.iter().flat_map(|&size| geometry.cut(0..size)).map(|cut| cut.len()).collect();
    let (directory, mut rest) = coded.split_at_checked(4 * plain_sizes.len())?;
    let mut out = Vec::new();
    for (size, plain_size) in directory.as_chunks::<4>().0.iter().zip(plain_sizes) {
        let segment = rest.split_off(..u32::from_le_bytes(*size) as usize)?;
        match segment.len() {
            size if size == 0 || size > plain_size => return None,
            size if size == plain_size => out.extend(segment),
            1 => out.extend(vec![segment[0]; plain_size]),
            _ => out.extend(decode_segment(segment, plain_size, geometry)?),
        }
    }
    rest.is_empty().then_some(out)
}

fn decode_segment(mut segment: &[u8], plain_size: usize, geometry: Geometry) -> Option<Vec<u8>> {
    let last_symbol = usize::from(*segment.split_off_first()?);
    let nibbles = segment.split_off(..last_symbol / 2 + 1)?;
    let lengths: [u8; 256] =
        std::array::from_fn(|symbol| nibbles.get(symbol / 2).map_or(0, |byte| byte >> (symbol % 2 * 4) & 15));
    let kraft_sum: f64 = lengths.iter().filter(|&&length| length != 0).map(|&length| 0.5f64.powi(length.into())).sum();
    let too_long = lengths.iter().any(|&length| usize::from(length) > MAX_CODE_BITS);
    if too_long || kraft_sum != 1.0 || lengths.iter().rposition(|&length| length != 0) != Some(last_symbol) {
        return None;
    }
    let symbols: std::collections::HashMap<Vec<u8>, u8> = code_words(&lengths).into_iter().zip(0..=255).collect();

    let split_sizes = segment.split_off(..2 * plain_size.div_ceil(geometry.split_size()))?;
    let bits: Vec<u8> = segment.iter().flat_map(|byte| (0..8).rev().map(move |bit| byte >> bit & 1)).collect();
    let (mut bits, mut out) = (&bits[..], Vec::new());
    for size in split_sizes.as_chunks::<2>().0 {
        let mut split = bits.split_off(..usize::from(u16::from_le_bytes(*size)))?;
        for _ in 0..geometry.split_size().min(plain_size - out.len()) {
            let length = (1..=split.len()).find(|&length| symbols.contains_key(&split[..length]))?;
            out.push(symbols[split.split_off(..length)?]);
        }
        if !split.is_empty() {
            return None;
        }
    }
    (bits.len() < 8 && !bits.contains(&1)).then_some(out)
}
