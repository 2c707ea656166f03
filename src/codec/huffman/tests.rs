//! Tests the Huffman stage against its reference implementation.

use proptest::prelude::*;

use super::code::Code;
use super::encode::histogram;
use super::unpack::{self, DecodeTable};
use super::*;
use crate::codec::SLACK;
use crate::codec::samples::geometry;
use crate::sys::simd::expect_simd;
use crate::testing::{self, Random, Shape, Verdicts};

fn fast_encode(streams: &[&[u8]], geometry: Geometry) -> Vec<u8> {
    let limit = streams.iter().map(|stream| 5 * stream.len()).sum();
    let mut out = vec![0xa5; limit + SLACK];
    let size = encode(streams, geometry, &mut out, limit).unwrap();
    out[..size].to_vec()
}

fn fast_decode(coded: &[u8], size: usize, geometry: Geometry, filler: u8) -> Option<Vec<u8>> {
    let stream = 0..size;
    let segments = read_directory(coded, 0, &[stream], geometry).ok()?;
    decode_segments(coded, &segments, geometry, vec![filler; size])
}

/// Decodes with each vector decoder, and checks that they agree.
fn decode_segments(coded: &[u8], segments: &[Segment], geometry: Geometry, out: Vec<u8>) -> Option<Vec<u8>> {
    let [widest, narrower] = [false, true].map(|avoids_avx512| {
        let (mut decoder, mut out) = (Decoder::default(), out.clone());
        decoder.avoids_avx512 = avoids_avx512;
        decoder.decode(coded, segments, geometry, &mut out).ok().map(|()| out)
    });
    assert!(widest == narrower);
    widest
}

/// Checks that a Huffman-coded segment of `size` bytes goes to the vector decoders, where the build has any.
fn assert_takes_the_widest_path(size: usize, geometry: Geometry) {
    expect_simd();
    assert!(size <= geometry.segment_size());
    #[cfg(target_arch = "x86_64")]
    assert!(unpack_avx2::suits(size, geometry.split_size()) && unpack_avx512::suits(size, geometry.split_size()));
    #[cfg(target_arch = "aarch64")]
    assert!(unpack_neon::suits(size, geometry.split_size()));
}

#[test]
fn a_small_segment_has_the_bytes_that_the_spec_gives() {
    let symbols = [[0u8, 0, 1, 2]; 4].concat();
    let expected = [8, 0, 0, 0, 2, 0x21, 0x02, 24, 0, 0b0010_1100, 0b1011_0010, 0b1100_1011];
    assert_eq!(fast_encode(&[&symbols], Geometry::DEFAULT), expected);
}

#[test]
fn every_shape_matches_the_reference_at_every_boundary() {
    let geometry = Geometry::new(8, 15).unwrap();
    assert_takes_the_widest_path(64 * 256, geometry);
    for shape in Shape::ALL {
        let whole_splits = [0, 1, 8, 11, 32, 41, 64, 73, 81, 128, 256].map(|splits| splits * 256);
        for size in testing::sizes_around(&[&[32], &whole_splits[..]].concat()) {
            let data = shape.bytes(size, 1);
            let coded = fast_encode(&[&data], geometry);
            assert_eq!(coded, reference::encode(&[&data], geometry), "{shape:?} {size}");
            assert_eq!(fast_decode(&coded, size, geometry, 0xff), Some(data), "{shape:?} {size}");
        }
    }
}

#[test]
fn skewed_counts_reach_the_length_limit_and_no_further() {
    let code = Code::optimal(&histogram(&Shape::Skewed.bytes(100_000, 3))).unwrap();
    assert_eq!(code.lengths.iter().max(), Some(&(MAX_CODE_BITS as u8)));
}

#[test]
fn splits_made_only_of_the_longest_words_decode() {
    let lengths = std::array::from_fn(|symbol| if symbol < 12 { (symbol as u8 + 1).min(11) } else { 0 });
    // The longest words come last, so that the lanes read as far as they can.
    let data = [vec![0; 64 << 10], [10, 11].repeat(32 << 10)].concat();
    for geometry in Geometry::SPLIT_LOGS.map(|split_log| Geometry::new(split_log, 17).unwrap()) {
        let segment = reference::encode_with_lengths(&data, &lengths, geometry);
        let coded = [&(segment.len() as u32).to_le_bytes()[..], &segment].concat();
        assert!(fast_decode(&coded, data.len(), geometry, 7).as_ref() == Some(&data), "{geometry:?}");
    }
}

/// A random complete code of up to 256 words, most of which an encoder would never choose.
fn random_lengths(random: &mut Random) -> [u8; 256] {
    let (mut lengths, count, bias) = (vec![1, 1], (2 + random.below(300)).min(256), random.below(3));
    while lengths.len() < count {
        let first = lengths.partition_point(|&length| usize::from(length) >= MAX_CODE_BITS);
        let parent = [first, lengths.len() - 1, first + random.below(lengths.len() - first)][bias.max(random.below(3))];
        lengths[parent] += 1;
        lengths.push(lengths[parent]);
        lengths.sort_by(|a, b| b.cmp(a));
    }
    let mut shuffled = [0; 256];
    let (stride, start) = (2 * random.below(128) + 1, random.below(256));
    lengths.iter().enumerate().for_each(|(place, &length)| shuffled[(start + place * stride) % 256] = length);
    shuffled
}

#[test]
fn a_damaged_split_in_the_widest_path_is_judged_as_the_reference_judges_it() {
    let data = Shape::Text.bytes(70_000, 4);
    assert_takes_the_widest_path(data.len(), Geometry::DEFAULT);
    let (coded, mut verdicts) = (fast_encode(&[&data], Geometry::DEFAULT), Verdicts::default());
    assert!(coded.len() < data.len(), "the segment is raw");
    for damaged in testing::mutations(&coded, 1).take(40) {
        let expected = reference::decode(&damaged, &[data.len()], Geometry::DEFAULT);
        assert!(fast_decode(&damaged, data.len(), Geometry::DEFAULT, 9) == expected);
        verdicts.record(expected.is_some());
    }
    verdicts.assert_both_seen("sections");
}

#[test]
fn every_word_of_any_complete_code_decodes_on_the_widest_path() {
    let (mut random, geometry) = (Random::new(1), Geometry::new(8, 17).unwrap());
    for lengths in (0..200).map(|_| random_lengths(&mut random)).chain([[8; 256]]).collect::<Vec<_>>() {
        let symbols: Vec<u8> = (0..=255).filter(|&symbol| lengths[usize::from(symbol)] != 0).collect();
        let data: Vec<u8> = (0..21_000).map(|_| symbols[random.below(symbols.len())]).collect();
        assert_takes_the_widest_path(data.len(), geometry);
        let body = reference::encode_with_lengths(&data, &lengths, geometry);
        assert_ne!(body.len(), data.len(), "the segment would be read as raw");
        let (segment, out) = (Segment { coded: 0..body.len(), plain: 0..data.len() }, vec![0; data.len()]);
        assert!(decode_segments(&body, &[segment], geometry, out) == Some(data), "{lengths:?}");
    }
}

#[test]
fn encoding_gives_up_exactly_past_the_limit() {
    for shape in Shape::ALL {
        let data = shape.bytes(9000, 2);
        let geometry = Geometry::new(9, 12).unwrap();
        let size = fast_encode(&[&data], geometry).len();
        assert_eq!(encode(&[&data], geometry, &mut vec![0; size + pack::OVERRUN], size), Some(size));
        assert_eq!(encode(&[&data], geometry, &mut vec![0; size + pack::OVERRUN], size - 1), None);
    }
}

proptest! {
    #![proptest_config(testing::seeded(96))]

    #[test]
    fn several_streams_match_the_reference(a in testing::data(30_000), b in testing::data(5000), geometry in geometry()) {
        let coded = fast_encode(&[&a, &[], &b], geometry);
        prop_assert_eq!(&coded, &reference::encode(&[&a, &[], &b], geometry));
        prop_assert_eq!(reference::decode(&coded, &[a.len(), 0, b.len()], geometry), Some([a, b].concat()));
    }

    #[test]
    fn the_portable_loops_match_the_detected_ones(data in testing::data(20_000)) {
        expect_simd();
        let code = Code::optimal(&histogram(&data)).ok_or(TestCaseError::reject("fewer than two symbols"))?;
        let [portable, detected] = [pack::pack_portable, pack::pack].map(|pack| {
            let (mut sizes, mut bits) = (vec![0; 2 * data.len().div_ceil(512)], vec![0; 2 * data.len() + 16]);
            pack(&code, &data, 512, &mut sizes, &mut bits);
            (sizes, bits)
        });
        prop_assert_eq!(&portable, &detected);
        let (mut table, mut out) = (DecodeTable::default(), vec![0x55; data.len()]);
        table.fill(&code);
        unpack::unpack_portable(&table, &portable.1, [0], &mut out);
        prop_assert_eq!(out, data);
    }
}

#[test]
fn damage_is_judged_as_the_reference_judges_it() {
    let mut verdicts = Verdicts::default();
    for (data, geometry, seed) in testing::cases(96, (testing::data(40_000), geometry(), any::<u64>())) {
        for damaged in testing::mutations(&fast_encode(&[&data], geometry), seed).take(12) {
            let expected = reference::decode(&damaged, &[data.len()], geometry);
            for filler in [0, 0xff] {
                assert!(fast_decode(&damaged, data.len(), geometry, filler) == expected, "seed {seed}");
            }
            verdicts.record(expected.is_some());
        }
    }
    verdicts.assert_both_seen("sections");
}
