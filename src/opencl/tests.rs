//! Tests the kernels against the CPU engine. Without a device, `open` reports the skip and the tests return early.

mod high_levels;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use proptest::prelude::*;

use super::runtime::{discover, probe};
use super::stages::crc::CHUNK_SIZE;
use super::{Device, Lane, Side};
use crate::api::{DeviceChoice, Level};
use crate::codec::huffman::Geometry;
use crate::codec::lz::{SPLIT_SIZE, Search, samples};
use crate::codec::samples::{Sample, geometry, of_every_coding, proposal_and_block};
use crate::codec::transform::{Array, MAX_DISTINCT, Mapping, Proposal, TransformKind};
use crate::codec::{Coding, CpuEngine, Layout, Plan, SLACK};
use crate::testing::{self, Shape, Verdicts};

fn open(group_limit: Option<usize>) -> Option<Arc<Device>> {
    match discover::choose(DeviceChoice::OpenCl) {
        Ok(info) => Some(Device::open_with(info, group_limit).unwrap()),
        Err(_) => {
            testing::no_opencl();
            None
        }
    }
}

static DEVICE: LazyLock<Option<Arc<Device>>> = LazyLock::new(|| open(None));

fn huffman(geometry: Geometry) -> Plan {
    Plan { coding: Coding { geometry, ..Coding::HUFFMAN }, ..lz(Level::default()) }
}

fn lz(level: Level) -> Plan {
    Plan { transform: None, coding: Coding::LZ, lz: Search::of(level) }
}

fn symbols() -> Plan {
    Plan { coding: Coding::SYMBOLS, ..lz(Level::default()) }
}

fn cpu_encode(plan: Plan, original: &[u8]) -> Option<(Coding, Vec<u8>)> {
    let mut body = vec![0; original.len() + SLACK];
    CpuEngine::default().encode(plan, original, &mut body).map(|(coding, size)| (coding, body[..size].to_vec()))
}

fn cpu_decode(layout: &Layout, body: &[u8]) -> Option<Vec<u8>> {
    let mut original = vec![0x3c; layout.original_size() + SLACK];
    CpuEngine::default().decode(layout, body, &mut original).ok().map(|()| original[..layout.original_size()].to_vec())
}

/// Encodes a batch on the device. The output is filled first, so that a byte which a kernel leaves unwritten shows.
fn device_encode(lane: &mut Lane, blocks: &[(Plan, Vec<u8>)]) -> Vec<Option<(Coding, Vec<u8>)>> {
    let places = lane.arrange(blocks.iter().map(|block| block.1.len())).unwrap();
    for (&place, (_, original)) in places.iter().zip(blocks) {
        lane.upload([(Side::Original, place, &original[..])]).unwrap();
        lane.upload([(Side::Body, place, &vec![0xd7; original.len()][..])]).unwrap();
    }
    let requests: Vec<_> = places.iter().zip(blocks).map(|(&place, block)| (place, block.0)).collect();
    let sizes = lane.encode(&requests).unwrap();
    assert_eq!(sizes.len(), blocks.len());
    places
        .iter()
        .zip(sizes)
        .map(|(&place, size)| size.map(|(coding, size)| (coding, download(lane, Side::Body, place, size))))
        .collect()
}

fn device_decode(lane: &mut Lane, blocks: &[(Layout, Vec<u8>)]) -> Vec<Option<Vec<u8>>> {
    let places = lane.arrange(blocks.iter().map(|block| block.0.original_size())).unwrap();
    for (&place, (layout, body)) in places.iter().zip(blocks) {
        lane.upload([(Side::Body, place, &body[..])]).unwrap();
        lane.upload([(Side::Original, place, &vec![0xd7; layout.original_size()][..])]).unwrap();
    }
    let requests: Vec<_> = places.iter().zip(blocks).map(|(&place, block)| (place, &block.0)).collect();
    let verdicts = lane.decode(&requests).unwrap();
    assert_eq!(verdicts.len(), blocks.len());
    places
        .iter()
        .zip(verdicts)
        .map(|(&place, verdict)| verdict.ok().map(|()| download(lane, Side::Original, place, place.original_size)))
        .collect()
}

fn download(lane: &Lane, side: Side, place: super::Place, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    lane.download([(side, place, &mut bytes[..])]).unwrap();
    bytes
}

fn assert_engines_agree(device: &Arc<Device>, blocks: Vec<(Plan, Vec<u8>)>) {
    assert_engines_agree_on_batches(device, [blocks]);
}

/// Compares the engines on each batch. Every planned stage and transform must have produced some body, since engines
/// that store every block agree without testing a decoder.
fn assert_engines_agree_on_batches(device: &Arc<Device>, batches: impl IntoIterator<Item = Vec<(Plan, Vec<u8>)>>) {
    let (mut planned, mut used) = (BTreeSet::new(), BTreeSet::new());
    for blocks in batches {
        for (plan, _) in &blocks {
            let transform = plan.transform.map(|proposal| match proposal {
                Proposal::Bitpack(_) => TransformKind::Bitpack,
                Proposal::Planes(..) => TransformKind::Planes,
                Proposal::MachineCode(_) => TransformKind::MachineCode,
            });
            planned.extend(stage_names(Coding { transform, ..plan.coding }));
        }
        used.extend(compare_batch(device, blocks).into_iter().flat_map(stage_names));
    }
    assert!(!planned.is_empty() && planned.is_subset(&used), "the test planned {planned:?}, but compared {used:?}");
}

fn stage_names(coding: Coding) -> impl Iterator<Item = String> {
    coding.transform.map(|kind| format!("{kind:?}")).into_iter().chain([format!("{:?}", coding.stages)])
}

/// Encodes and decodes the blocks as one batch on the device, compares both results with the CPU's, and returns the
/// codings of the blocks that shrank.
fn compare_batch(device: &Arc<Device>, mut blocks: Vec<(Plan, Vec<u8>)>) -> Vec<Coding> {
    blocks.retain(|block| !block.1.is_empty());
    let mut lane = Lane::new(device).unwrap();
    let (mut coded, mut originals, mut codings) = (Vec::new(), Vec::new(), Vec::new());
    for (body, (plan, original)) in device_encode(&mut lane, &blocks).into_iter().zip(blocks) {
        assert!(body == cpu_encode(plan, &original), "bodies differ for {plan:?}, {} bytes", original.len());
        if let Some((coding, body)) = body {
            coded.push((Layout::parse(coding, original.len(), &body).unwrap().unwrap(), body));
            originals.push(Some(original));
            codings.push(coding);
        }
    }
    for ((decoded, original), (layout, body)) in device_decode(&mut lane, &coded).into_iter().zip(originals).zip(&coded)
    {
        assert!(
            decoded == original,
            "the device decodes wrongly for {:?}, {} bytes",
            layout.transform(),
            layout.original_size()
        );
        assert!(cpu_decode(layout, body) == original);
    }
    codings
}

/// Bodies that all claim one coding and one original size.
struct BodyBatch {
    coding: Coding,
    original_size: usize,
    bodies: Vec<Vec<u8>>,
}

/// Checks that the engines accept the same bodies and decode them to the same bytes. A body that the shared parser
/// refuses reaches neither engine, so among the others some must be accepted and some refused.
fn assert_engines_judge_alike(device: &Arc<Device>, batches: impl IntoIterator<Item = BodyBatch>) {
    let mut verdicts = Verdicts::default();
    for BodyBatch { coding, original_size, bodies } in batches {
        let parse = |body: Vec<u8>| Some((Layout::parse(coding, original_size, &body).ok()??, body));
        let blocks: Vec<_> = bodies.into_iter().filter_map(parse).collect();
        let decoded = device_decode(&mut Lane::new(device).unwrap(), &blocks);
        for (decoded, (layout, body)) in decoded.into_iter().zip(&blocks) {
            let expected = cpu_decode(layout, body);
            assert_eq!(decoded.is_some(), expected.is_some(), "only one engine accepts a body of {coding:?}");
            assert!(decoded == expected, "the engines decode a body of {coding:?} differently");
            verdicts.record(expected.is_some());
        }
    }
    verdicts.assert_both_seen("bodies");
}

/// Compares the engines on `count` damaged copies of each block's body. A block that does not shrink has no body, so
/// most of the blocks must shrink.
fn assert_damaged_bodies_fare_alike(
    device: &Arc<Device>,
    blocks: impl IntoIterator<Item = (Plan, Vec<u8>)>,
    count: usize,
) {
    let blocks = Vec::from_iter(blocks);
    let batches = Vec::from_iter(blocks.iter().zip(1..).filter_map(|((plan, original), seed)| {
        let (coding, body) = cpu_encode(*plan, original)?;
        let bodies = testing::mutations(&body, seed).take(count).collect();
        Some(BodyBatch { coding, original_size: original.len(), bodies })
    }));
    assert!(
        2 * batches.len() > blocks.len(),
        "only {} of {} blocks have a body to damage",
        batches.len(),
        blocks.len()
    );
    assert_engines_judge_alike(device, batches);
}

/// Returns an lz body of random valid sequences, followed by `count` damaged forms of it.
fn random_sequences(original_size: usize, seed: u64, count: usize) -> BodyBatch {
    let parts = samples::random_block(original_size, seed).1;
    let all = std::iter::once(parts.clone()).chain(samples::damaged_parts(&parts, seed).take(count));
    BodyBatch {
        coding: Coding::LZ,
        original_size,
        bodies: all.map(|parts| parts.to_body(Coding::LZ.geometry)).collect(),
    }
}

fn every_shape(plan: Plan, sizes: &[usize]) -> Vec<(Plan, Vec<u8>)> {
    Shape::ALL.iter().flat_map(|shape| sizes.iter().map(move |&size| (plan, shape.bytes(size, size as u64)))).collect()
}

#[test]
fn engines_agree_at_every_split_of_a_segment() {
    let Some(device) = &*DEVICE else { return };
    let boundaries: Vec<usize> = [1, 32, 64].into_iter().chain((1..=33).map(|splits| splits * 256)).collect();
    assert_engines_agree(
        device,
        every_shape(huffman(Geometry::new(8, 12).unwrap()), &testing::sizes_around(&boundaries)),
    );
}

#[test]
fn engines_agree_at_the_default_and_the_largest_boundaries() {
    let Some(device) = &*DEVICE else { return };
    let mut blocks = every_shape(huffman(Geometry::DEFAULT), &testing::sizes_around(&[1024, 4096, 1 << 17, 2 << 20]));
    blocks.extend(every_shape(huffman(Geometry::new(12, 20).unwrap()), &[(1 << 20) + 1]));
    blocks.extend(every_shape(huffman(Geometry::new(8, 20).unwrap()), &[1 << 20]));
    blocks.push((huffman(Geometry::new(8, 12).unwrap()), Shape::Wide.bytes(16 << 20, 1)));
    assert_engines_agree(device, blocks);
}

#[test]
fn engines_agree_at_every_level() {
    let Some(device) = &*DEVICE else { return };
    let sizes = testing::sizes_around(&[2, 256, SPLIT_SIZE, SPLIT_SIZE + 6, 2 * SPLIT_SIZE + 32]);
    let mut blocks: Vec<_> = testing::levels().flat_map(|level| every_shape(lz(level), &sizes)).collect();
    blocks.extend(testing::levels().flat_map(|level| every_shape(lz(level), &[200_000 + usize::from(level.get())])));
    assert_engines_agree(device, blocks);
}

#[test]
fn engines_agree_on_matches_across_the_largest_block() {
    let Some(device) = &*DEVICE else { return };
    let ends = Shape::Copies.bytes(40_000, 1);
    let block = [&ends[..], &vec![0; (16 << 20) - 2 * ends.len()], &ends].concat();
    assert_engines_agree(device, vec![(lz(Level::default()), block)]);
}

#[test]
fn engines_agree_on_symbols_at_every_boundary() {
    let Some(device) = &*DEVICE else { return };
    assert_engines_agree(
        device,
        every_shape(symbols(), &testing::sizes_around(&[2, 512, 4096, 1 << 14, 1 << 16, 1 << 17])),
    );
}

#[test]
fn valid_bodies_that_the_encoder_never_writes_decode_on_both_engines() {
    let (mut blocks, mut samples) = (Vec::new(), Vec::new());
    for Sample { coding, original, body } in of_every_coding(200, 1).chain(of_every_coding(90_000, 2)) {
        let layout = Layout::parse(coding, original.len(), &body).unwrap().unwrap();
        assert!(cpu_decode(&layout, &body).as_ref() == Some(&original), "{coding:?}, {} bytes", original.len());
        blocks.push((layout, body));
        samples.push((coding, original));
    }
    assert!(!blocks.is_empty());
    let Some(device) = &*DEVICE else { return };
    for (decoded, (coding, original)) in device_decode(&mut Lane::new(device).unwrap(), &blocks).iter().zip(&samples) {
        assert!(decoded.as_ref() == Some(original), "{coding:?}, {} bytes", original.len());
    }
}

#[test]
fn small_work_groups_give_the_same_bytes() {
    let Some(device) = open(Some(8)) else { return };
    let plans = [huffman(Geometry::DEFAULT), symbols(), lz(Level::default()), lz(Level::new(9).unwrap())];
    assert_engines_agree(
        &device,
        plans.into_iter().flat_map(|plan| every_shape(plan, &[1, 700, 5000, 140_000])).collect(),
    );
    let mixed = [17, 5, 17].into_iter().zip([700, 9000, 20_000]);
    assert_engines_agree(
        &device,
        mixed.flat_map(|(level, size)| every_shape(lz(Level::new(level).unwrap()), &[size])).collect(),
    );
}

// The tests named `a_few_splits` are small enough to run under Oclgrind.

#[test]
fn a_few_splits_need_a_device_that_passes_the_probes() {
    let Some(device) = &*DEVICE else { return };
    assert_eq!(probe::find_defect(device).unwrap(), None);
}

#[test]
fn a_few_splits_take_every_path_of_the_huffman_kernels() {
    let Some(device) = &*DEVICE else { return };
    let plan = huffman(Geometry::new(8, 13).unwrap());
    let mixed = [Shape::Text.bytes(8192, 1), Shape::OneSymbol.bytes(8192, 1), Shape::Random.bytes(777, 1)].concat();
    assert_engines_agree(
        device,
        vec![(plan, mixed), (plan, Shape::Skewed.bytes(1001, 1)), (plan, Shape::Random.bytes(99, 1))],
    );
    assert_damaged_bodies_fare_alike(device, [(plan, Shape::Text.bytes(900, 2))], 12);
}

#[test]
fn a_few_splits_take_every_path_of_the_lz_kernels() {
    let Some(device) = &*DEVICE else { return };
    let mixed =
        [Shape::Text, Shape::Copies, Shape::OneSymbol, Shape::Records].map(|shape| shape.bytes(4501, 3)).concat();
    let levels = [1, 3, 9].map(|level| lz(Level::new(level).unwrap()));
    let blocks = [Shape::Random.bytes(300, 1), mixed, Shape::Skewed.bytes(SPLIT_SIZE + 2, 1)];
    assert_engines_agree(device, levels.into_iter().zip(blocks).collect());
    assert_engines_judge_alike(device, (0..3).map(|seed| random_sequences(SPLIT_SIZE + 999, seed, 8)));
}

#[test]
fn a_few_splits_take_every_path_of_the_symbols_kernels() {
    let Some(device) = &*DEVICE else { return };
    let block = [Shape::Records.bytes(4500, 2), Shape::Random.bytes(90, 1)].concat();
    assert_engines_agree(device, vec![(symbols(), block.clone())]);
    assert_damaged_bodies_fare_alike(device, [(symbols(), block)], 12);
}

#[test]
fn a_few_splits_take_every_path_of_the_transform_kernels() {
    let Some(device) = &*DEVICE else { return };
    assert_engines_agree(device, testing::cases(14, transformed(3000)).collect());
}

#[test]
fn engines_agree_where_a_census_overflows_and_where_planes_outgrow_lz() {
    let Some(device) = &*DEVICE else { return };
    let with = |proposal| Plan { transform: Some(proposal), ..lz(Level::default()) };
    let mut blocks =
        vec![(with(Proposal::Planes(Array::new(8, 3, 16 << 20).unwrap(), Mapping::Delta)), vec![9; 16 << 20])];
    for distinct in [MAX_DISTINCT, MAX_DISTINCT + 1] {
        let block: Vec<u8> = (0..100_000).flat_map(|number| (number.min(distinct - 1) as u16).to_le_bytes()).collect();
        let plan = with(Proposal::Bitpack(Array::new(2, 0, block.len()).unwrap()));
        assert_eq!(cpu_encode(plan, &block).unwrap().0.transform.is_some(), distinct == MAX_DISTINCT);
        blocks.push((plan, block));
    }
    assert_engines_agree(device, blocks);
}

fn transformed(max_size: usize) -> impl Strategy<Value = (Plan, Vec<u8>)> {
    (plan(), proposal_and_block(max_size))
        .prop_map(|(plan, (proposal, block))| (Plan { transform: Some(proposal), ..plan }, block))
}

fn plan() -> impl Strategy<Value = Plan> {
    let with_streams = |(level, geometry)| Plan { coding: Coding { geometry, ..Coding::LZ }, ..lz(level) };
    prop_oneof![geometry().prop_map(huffman), (testing::level(), geometry()).prop_map(with_streams)]
}

const RANDOM_CASES: u32 = 40;

#[test]
fn engines_agree_on_mixed_batches() {
    let Some(device) = &*DEVICE else { return };
    let batch = prop::collection::vec((plan(), testing::data(200_000)), 0..6);
    assert_engines_agree_on_batches(device, testing::cases(RANDOM_CASES, batch));
}

#[test]
fn engines_accept_and_reject_the_same_bodies() {
    let Some(device) = &*DEVICE else { return };
    assert_damaged_bodies_fare_alike(device, testing::cases(RANDOM_CASES, (plan(), testing::data(20_000))), 100);
}

#[test]
fn engines_agree_on_symbols_and_on_damage_to_them() {
    let Some(device) = &*DEVICE else { return };
    let cases = Vec::from_iter(testing::cases(RANDOM_CASES, (testing::data(40_000), transformed(9000))));
    assert_damaged_bodies_fare_alike(device, cases.iter().map(|(block, _)| (symbols(), block.clone())), 60);
    let batch = |(block, other): (Vec<u8>, _)| vec![(symbols(), block.clone()), other, (lz(Level::default()), block)];
    assert_engines_agree_on_batches(device, cases.into_iter().map(batch));
}

#[test]
fn engines_agree_on_transforms() {
    let Some(device) = &*DEVICE else { return };
    let parts = (prop::collection::vec(transformed(150_000), 1..12), (plan(), testing::data(9000)));
    let batches = testing::cases(RANDOM_CASES, parts).map(|(mut blocks, plain)| {
        blocks.insert(blocks.len() / 2, plain);
        blocks
    });
    assert_engines_agree_on_batches(device, batches);
}

#[test]
fn engines_accept_and_reject_the_same_transformed_bodies() {
    let Some(device) = &*DEVICE else { return };
    assert_damaged_bodies_fare_alike(device, testing::cases(RANDOM_CASES, transformed(20_000)), 60);
}

#[test]
fn engines_accept_and_reject_the_same_sequences() {
    let Some(device) = &*DEVICE else { return };
    let cases = testing::cases(RANDOM_CASES, (1..40_000usize, any::<u64>()));
    assert_engines_judge_alike(device, cases.map(|(size, seed)| random_sequences(size, seed, 40)));
}

/// The places are filled with other bytes first, so that a kernel which reads past a block's end shows.
fn assert_crcs_agree(device: &Arc<Device>, sizes: &[usize]) {
    let mut lane = Lane::new(device).unwrap();
    let places = lane.arrange(sizes.iter().copied()).unwrap();
    let originals = Vec::from_iter(sizes.iter().map(|&size| Shape::Random.bytes(size, size as u64)));
    for (&place, original) in places.iter().zip(&originals) {
        let filler = vec![0xd7; place.end() - place.start];
        lane.upload([(Side::Original, place, &filler[..]), (Side::Original, place, &original[..])]).unwrap();
    }
    assert_eq!(lane.crcs(&places).unwrap(), Vec::from_iter(originals.iter().map(|original| crc32fast::hash(original))));
}

#[test]
fn crcs_of_a_few_splits_agree() {
    if let Some(device) = &*DEVICE {
        assert_crcs_agree(device, &[3, 2 * SPLIT_SIZE + 1]);
    }
}

#[test]
fn crcs_agree_on_both_sides_of_each_boundary() {
    let boundaries = [4, 32, 1024, CHUNK_SIZE, 3 * CHUNK_SIZE];
    let sizes = Vec::from_iter(boundaries.into_iter().flat_map(|size| size - 3..size + 4).chain([16 << 20]));
    for device in [DEVICE.clone(), open(Some(8))].into_iter().flatten() {
        assert_crcs_agree(&device, &sizes);
    }
}
