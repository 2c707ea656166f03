//! Tests the transforms against their reference implementation, and tests how one is chosen.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::api::Compression;
use crate::codec::samples::proposal_and_block;
use crate::codec::{CpuEngine, Stages};
use crate::testing::{self, Random, Shape, Verdicts};

/// Returns `count` numbers after a header of `lead` bytes, followed by one extra byte.
fn numbers(lead: usize, width: usize, count: usize, mut value: impl FnMut(&mut Random) -> u64) -> Vec<u8> {
    let mut random = Random::new(1);
    let body = (0..count).flat_map(|_| value(&mut random).to_le_bytes().into_iter().take(width));
    Shape::Text.bytes(lead, 1).into_iter().chain(body).chain([0xee]).collect()
}

fn proposal_for(block: &[u8]) -> Option<Proposal> {
    CpuEngine::default().plan(Compression::default(), block).transform
}

#[test]
fn auto_finds_the_width_the_alignment_and_the_mapping() {
    let normal = |random: &mut Random| (0..6).map(|_| random.below(1 << 24) as f32 / 3e8).sum::<f32>() - 0.1678;
    for lead in [128usize, 131] {
        let array = |width: usize, block: &[u8]| Array {
            width,
            padding: lead.next_multiple_of(width) - lead,
            size: block.len(),
        };
        let floats = numbers(lead, 4, 100_000, |random| normal(random).to_bits().into());
        assert_eq!(proposal_for(&floats), Some(Proposal::Planes(array(4, &floats), Mapping::Rotated)));
        let mut time = 1 << 60;
        let times = numbers(lead, 8, 50_000, |random| {
            time += random.below(5000) as u64;
            time
        });
        assert_eq!(proposal_for(&times), Some(Proposal::Planes(array(8, &times), Mapping::Delta)));
        let levels = numbers(lead, 4, 100_000, |random| Random::new(random.below(12) as u64).word());
        assert_eq!(proposal_for(&levels), Some(Proposal::Bitpack(array(4, &levels))));
    }
    assert_eq!(proposal_for(&Shape::Text.bytes(400_000, 1)), None);
}

#[test]
fn unaligned_planes_of_the_largest_block_still_go_through_lz() {
    let mut time = 1 << 60;
    let times = &numbers(131, 8, 2 << 20, |random| {
        time += random.below(200) as u64;
        time
    })[..16 << 20];
    let (mut engine, mut body) = (CpuEngine::default(), vec![0; 17 << 20]);
    let plan = engine.plan(Compression::default(), times);
    let (coding, size) = engine.encode(plan, times, &mut body).unwrap();
    assert_eq!((coding.transform, coding.stages), (Some(TransformKind::Planes), Stages::Lz));
    assert!(size < times.len() / 5, "{size}");
}

#[test]
fn odd_floats_and_outliers_are_packed_to_the_bit() {
    let mut floats = numbers(128, 4, 50_000, |random| [0, 0x8000_0000, 0x7fc0_0001, 0xffc1_2345][random.below(4)]);
    floats[77_777] = 0x55;
    let mut inner = Vec::new();
    let transform = Transform::apply(proposal_for(&floats).unwrap(), &floats, &mut inner).unwrap();
    let Transform::Bitpack(_, dictionary) = &transform else { panic!("{transform:?}") };
    assert_eq!((dictionary.bits, dictionary.exceptions.len()), (2, 32 + 1 + 1));
    assert!(reference::undo(&transform, &inner) == floats);
}

#[test]
fn a_census_overflows_exactly_past_its_limit() {
    let census = |distinct: usize| {
        let block: Vec<u8> = (0..5000).flat_map(|number| ((number % distinct) as u16).to_le_bytes()).collect();
        census::count(Array::new(2, 0, block.len()).unwrap(), &block, MAX_DISTINCT).map(|counts| counts.len())
    };
    assert_eq!([census(MAX_DISTINCT), census(MAX_DISTINCT + 1)], [Some(MAX_DISTINCT), None]);
}

#[test]
fn heads_that_break_a_rule_are_refused() {
    let read = |kind, head: &[u8]| Transform::read(kind, 100, head).is_ok();
    assert!(read(TransformKind::Planes, &[4, 3, 2, 0]));
    assert!(
        [[1, 0, 0, 0], [3, 0, 0, 0], [4, 4, 0, 0], [4, 0, 3, 0], [4, 0, 0, 1]]
            .iter()
            .all(|head| !read(TransformKind::Planes, head))
    );
    let head = [1, 0, 1, 1, 2, 0, 0, 0, 7, 9, 5, 0, 0, 0, 1, 99, 0, 0, 0, 2];
    assert!(read(TransformKind::Bitpack, &head));
    for (place, value) in [(2, 3), (2, 0), (7, 1), (15, 5), (15, 100)] {
        let mut broken = head;
        broken[place] = value;
        assert!(!read(TransformKind::Bitpack, &broken), "{place}");
    }
}

#[test]
fn every_transform_comes_back_as_the_reference_says() {
    let (mut index_bits, mut mappings) = (BTreeSet::new(), BTreeSet::new());
    for (proposal, block) in testing::cases(200, proposal_and_block(150_000)) {
        let mut inner = vec![0xaa; 999];
        let Some(transform) = Transform::apply(proposal, &block, &mut inner) else { continue };
        match &transform {
            Transform::Bitpack(_, dictionary) => index_bits.insert(dictionary.bits),
            Transform::Planes(_, mapping) => mappings.insert(*mapping as usize),
            Transform::MachineCode(_) => unreachable!(),
        };
        assert_eq!(Transform::read(transform.kind(), block.len(), &transform.to_head()), Ok(transform.clone()));
        assert!(reference::undo(&transform, &inner) == block, "{proposal:?}");
        // Any inner bytes are valid.
        for inner in [Shape::Random.bytes(inner.len(), 1), inner] {
            let mut out = vec![0x77; block.len()];
            transform.undo(&inner, &mut out);
            assert!(out == reference::undo(&transform, &inner), "{proposal:?}");
        }
    }
    assert_eq!((index_bits, mappings.len()), (bitpack::INDEX_BITS.into(), Mapping::ALL.len()), "a form went untested");
}

#[test]
fn a_census_counts_every_element() {
    let mut verdicts = Verdicts::default();
    for (proposal, block) in testing::cases(200, proposal_and_block(40_000)) {
        let (Proposal::Bitpack(array) | Proposal::Planes(array, _)) = proposal else { unreachable!() };
        let mut expected = BTreeMap::new();
        for &value in &reference::elements(array, &block)[..array.count()] {
            *expected.entry(value).or_insert(0) += 1;
        }
        let counted = census::count(array, &block, MAX_DISTINCT).map(BTreeMap::from_iter);
        verdicts.record(counted.is_some());
        assert_eq!(counted, Some(expected).filter(|expected| expected.len() <= MAX_DISTINCT));
    }
    verdicts.assert_both_seen("arrays");
}
