//! Tests the symbols stage against a reference decoder.

use proptest::prelude::*;

use super::*;
use crate::codec::SLACK;
use crate::testing::{self, Shape, Verdicts};

/// The decoder as `spec/symbols.md` states it.
fn reference_decode(mut body: &[u8], size: usize) -> Option<Vec<u8>> {
    let count = usize::from(*body.split_off_first()?);
    let (lengths, bytes) = (body.split_off(..count)?, body.split_off(..8 * count)?);
    let symbols =
        lengths.iter().zip(bytes.chunks(8)).map(|(&length, bytes)| bytes.get(..length.into()).filter(|_| length > 0));
    let (symbols, mut out) = (symbols.collect::<Option<Vec<_>>>()?, Vec::new());
    for (codes, escapes) in body.split_off(..4 * size.div_ceil(SPLIT_SIZE))?.as_chunks().0.iter().map(counts) {
        let (end, codes, mut escaped) =
            (size.min(out.len() + SPLIT_SIZE), body.split_off(..codes)?, body.split_off(..escapes)?);
        for &code in codes {
            out.extend(if code == ESCAPE { escaped.split_off(..1)? } else { symbols.get(usize::from(code))? });
        }
        (out.len() == end && escaped.is_empty()).then_some(())?;
    }
    body.is_empty().then_some(out)
}

fn fast_decode(body: &[u8], size: usize, filler: u8) -> Option<Vec<u8>> {
    let mut out = vec![filler; size + SLACK];
    SymbolsLayout::parse(size, body).and_then(|_| decode(body, &mut out)).ok().map(|()| out[..size].to_vec())
}

fn body_of(block: &[u8]) -> Vec<u8> {
    let mut body = vec![0; 3000 + 3 * block.len()];
    encode(block, &mut body).map(|size| body[..size].to_vec()).unwrap()
}

#[test]
fn the_example_of_the_spec_decodes() {
    let body = [&[2, 3, 1][..], b"the\0\0\0\0\0 \0\0\0\0\0\0\0", &[4, 0, 1, 0, 0, 1, 0, 255], b"m"].concat();
    assert_eq!(fast_decode(&body, 8, 0).as_deref(), Some(&b"the them"[..]));
}

#[test]
fn every_shape_comes_back_at_every_boundary() {
    for shape in Shape::ALL {
        for size in testing::sizes_around(&[2, 64, PIECE_SIZE, SPLIT_SIZE, 256 * 64, 17 * SPLIT_SIZE]) {
            let block = shape.bytes(size, 1);
            let body = body_of(&block);
            assert!(reference_decode(&body, size).as_ref() == Some(&block), "{shape:?} {size}");
            assert!(fast_decode(&body, size, 0xff) == Some(block), "{shape:?} {size}");
        }
    }
}

#[test]
fn training_learns_whole_words() {
    let words = [&b"kernels "[..], b"archive ", b"entries ", b"streams "];
    let block: Vec<u8> =
        Shape::Random.bytes(20_000, 1).into_iter().flat_map(|pick| words[usize::from(pick % 4)].to_vec()).collect();
    assert!(body_of(&block).len() < block.len() / 5);
}

#[test]
fn damage_is_judged_as_the_reference_judges_it() {
    let mut verdicts = Verdicts::default();
    let blocks = testing::data(12_000).prop_filter("an empty block", |block| !block.is_empty());
    for (block, seed) in testing::cases(60, (blocks, any::<u64>())) {
        for damaged in testing::mutations(&body_of(&block), seed).take(60) {
            let expected = reference_decode(&damaged, block.len());
            for filler in [0, 9] {
                assert!(fast_decode(&damaged, block.len(), filler) == expected, "seed {seed}");
            }
            verdicts.record(expected.is_some());
        }
    }
    verdicts.assert_both_seen("bodies");
}
