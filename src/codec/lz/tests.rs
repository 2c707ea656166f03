//! Tests the lz stage against its reference implementation.

use proptest::prelude::*;

use super::reference::{Parts, ReferenceSequence};
use super::samples::{damaged_parts, random_block};
use super::vector::Portable;
use super::*;
use crate::api::{Compression, Level};
use crate::codec::{Coding, CpuEngine, Layout, SLACK};
use crate::sys::simd::expect_simd;
use crate::testing::{self, Shape, Verdicts};

fn parts_of(streams: &streams::Streams) -> Parts {
    Parts { streams: streams.coded().map(<[u8]>::to_vec), offset_bits: streams.offset_bits().to_vec() }
}

/// Decodes with each instruction set, in differently filled buffers, and checks that they agree.
fn fast_decode(parts: &Parts, size: usize) -> Option<Vec<u8>> {
    let sizes = parts.sizes();
    let [first, second, third] = [0, 0x5a, 0xff].map(|filler| {
        let mut streams = vec![filler; sizes.scratch_size(size) + SLACK];
        for (place, stream) in sizes.stream_places(size).into_iter().zip(&parts.streams) {
            streams[place].copy_from_slice(stream);
        }
        let body = [&[filler; HEADER_SIZE][..], &parts.offset_bits, &[filler; 4]].concat();
        let mut out = vec![filler; size + SLACK];
        let verdict = match filler {
            0 => replay(sizes, &streams, &body, &mut out),
            #[cfg(target_arch = "x86_64")]
            0x5a if let Some(avx2) = crate::sys::simd::Avx2::detect() => {
                replay::replay_with(avx2, sizes, &streams, &body, &mut out)
            }
            _ => replay::replay_with(Portable, sizes, &streams, &body, &mut out),
        };
        verdict.ok().map(|()| out[..size].to_vec())
    });
    assert!(first == second && first == third);
    first
}

fn assert_matches_reference(encoder: &mut Encoder, block: &[u8], search: Search) {
    let expected = match search {
        Search::Lazy(parameters) => reference::encode(block, parameters),
        Search::Optimal(parameters) => optimal::reference::encode(block, parameters),
    };
    assert!(parts_of(encoder.encode(block, search)) == expected, "{search:?}, {} bytes", block.len());
    assert!(parts_of(encoder.encode_with(Portable, block, search, &mut |_| false).unwrap()) == expected);
    assert!(expected.decode(block.len()).as_deref() == Some(block));
    assert!(fast_decode(&expected, block.len()).as_deref() == Some(block));
}

#[test]
fn a_small_block_has_the_streams_that_the_spec_gives() {
    let block = b"one two three, one two three, one two THREE, one";
    let parts = parts_of(Encoder::default().encode(block, Search::of(Level::default())));
    assert_eq!(parts.streams, [&b"one two three, THREE"[..], &[0xa6, 0x15], &[9], &[0x0b, 0], &[2, 0]]);
    assert_eq!(parts.offset_bits, [1]);
}

#[test]
fn every_level_matches_the_reference_at_every_boundary() {
    expect_simd();
    let mut encoder = Encoder::default();
    for (level, shape) in testing::levels().flat_map(|level| Shape::ALL.map(|shape| (level, shape))) {
        for size in testing::sizes_around(&[2, 7, 33, 65, SPLIT_SIZE, SPLIT_SIZE + 6, 2 * SPLIT_SIZE + 64]) {
            assert_matches_reference(&mut encoder, &shape.bytes(size, size as u64), Search::of(level));
        }
    }
}

#[test]
fn every_optimal_level_matches_the_reference_at_its_boundaries() {
    expect_simd();
    let mut encoder = Encoder::default();
    for (level, shape) in testing::optimal_levels().flat_map(|level| Shape::ALL.map(|shape| (level, shape))) {
        for size in [1, 2, 3, 4, 33, 226, SPLIT_SIZE - 1, SPLIT_SIZE + 2, 2 * SPLIT_SIZE + usize::from(level.get())] {
            assert_matches_reference(&mut encoder, &shape.bytes(size, size as u64), Search::of(level));
        }
    }
}

#[test]
fn the_optimal_search_matches_the_reference_across_regions() {
    let size = optimal::REGION_SPLITS * SPLIT_SIZE / 3;
    let block = [Shape::Text, Shape::Copies, Shape::Wide, Shape::Text].map(|shape| shape.bytes(size, 1)).concat();
    for level in [10, 16] {
        assert_matches_reference(&mut Encoder::default(), &block, Search::of(Level::new(level).unwrap()));
    }
}

#[test]
fn the_farthest_offset_of_the_largest_block_decodes() {
    let (size, mut parts) = (16 << 20, Parts::default());
    let block = [&b"far"[..], &vec![b'r'; size - 6], b"far"].concat();
    for (number, split) in block.chunks(SPLIT_SIZE).enumerate() {
        let run = |literals, length| ReferenceSequence { literals, length, offset: 1 };
        match number {
            0 => parts.add_split(split, &[run(3, SPLIT_SIZE - 3)]),
            2047 => {
                parts.add_split(split, &[run(0, SPLIT_SIZE - 3), ReferenceSequence { offset: size - 3, ..run(0, 3) }])
            }
            _ => parts.add_split(split, &[run(0, SPLIT_SIZE)]),
        }
    }
    assert!(fast_decode(&parts, size) == Some(block));
}

#[test]
fn matches_that_leave_the_block_or_the_split_are_refused() {
    let decode = |literals, length, offset| {
        let mut parts = Parts::default();
        parts.add_split(&[7; SPLIT_SIZE], &[ReferenceSequence { literals, length, offset }]);
        parts.add_split(&[7; 50], &[]);
        fast_decode(&parts, SPLIT_SIZE + 50)
    };
    assert_eq!(decode(5, SPLIT_SIZE - 5, 5), Some(vec![7; SPLIT_SIZE + 50]));
    assert_eq!([decode(5, 9, 6), decode(0, 9, 1), decode(5, SPLIT_SIZE - 4, 5)], [None, None, None]);
}

#[test]
fn streams_larger_than_the_original_are_refused_before_decoding() {
    let mut parts = Parts::default();
    parts.add_split(&[7; 100], &[]);
    let body = parts.to_body(Coding::LZ.geometry);
    assert!(Layout::parse(Coding::LZ, 102, &body).is_ok());
    assert!(Layout::parse(Coding::LZ, 101, &body).is_err());
}

#[test]
fn a_block_with_no_useful_matches_gets_huffman_codes_alone() {
    let coding = |block: Vec<u8>| {
        let encoded = CpuEngine::default().encode(
            CpuEngine::default().plan(Compression::default(), &block),
            &block,
            &mut vec![0; block.len() + SLACK],
        );
        encoded.map(|(coding, _)| coding)
    };
    let random = Shape::Random.bytes(200_000, 1);
    assert_eq!(coding(random.iter().map(|byte| byte % 64).collect()), Some(Coding::HUFFMAN));
    assert_eq!(coding(random[..100_000].repeat(2)), Some(Coding::LZ));
    assert_eq!(coding(random), None);
}

proptest! {
    #![proptest_config(testing::seeded(90))]

    #[test]
    fn mixed_data_matches_the_reference(block in testing::data(150_000), level in testing::level()) {
        prop_assume!(!block.is_empty());
        assert_matches_reference(&mut Encoder::default(), &block, Search::of(level));
    }

    #[test]
    fn mixed_data_matches_the_optimal_reference(block in testing::data(40_000), level in 10..=19u8) {
        prop_assume!(!block.is_empty());
        assert_matches_reference(&mut Encoder::default(), &block, Search::of(Level::new(level).unwrap()));
    }

    #[test]
    fn any_valid_sequences_decode(size in 1..60_000usize, seed: u64) {
        let (block, parts) = random_block(size, seed);
        prop_assert!(parts.decode(size).as_ref() == Some(&block));
        prop_assert!(fast_decode(&parts, size) == Some(block));
    }
}

#[test]
fn damage_is_judged_as_the_reference_judges_it() {
    expect_simd();
    let mut verdicts = Verdicts::default();
    for (size, seed) in testing::cases(90, (1..20_000usize, any::<u64>())) {
        for damaged in damaged_parts(&random_block(size, seed).1, seed).take(60) {
            let expected = damaged.decode(size);
            assert!(fast_decode(&damaged, size) == expected, "{size} bytes, seed {seed}");
            verdicts.record(expected.is_some());
        }
    }
    verdicts.assert_both_seen("streams");
}

#[test]
fn a_block_that_is_given_up_leaves_no_trace_in_the_next() {
    let block = Shape::Text.bytes(600_000, 1);
    for level in [1, 3, 6, 10].map(|level| Search::of(Level::new(level).unwrap())) {
        let (mut encoder, mut shares) = (Encoder::default(), Vec::new());
        let watcher = &mut |share| {
            shares.push(share);
            share > 0.5
        };
        assert!(encoder.encode_watched(&block, level, watcher).is_err());
        assert_eq!(shares, [262_144.0 / 600_000.0, 524_288.0 / 600_000.0][usize::from(level.is_optimal())..]);
        assert!(parts_of(encoder.encode(&block, level)) == parts_of(Encoder::default().encode(&block, level)));
    }
}
