//! The kernels against the CPU engine.

use std::sync::{Arc, LazyLock};

use proptest::prelude::*;
use proptest::strategy::ValueTree;

use super::runtime::{discover, probe};
use super::{Device, Lane, Side};
use crate::api::{DeviceChoice, Level};
use crate::codec::huffman::Geometry;
use crate::codec::lz::{Parameters, SPLIT_SIZE, samples};
use crate::codec::samples::{Sample, geometry, of_every_coding, proposal_and_block};
use crate::codec::transform::{Array, MAX_DISTINCT, Mapping, Proposal};
use crate::codec::{Coding, CpuEngine, Layout, Plan, SLACK};
use crate::testing::{self, Shape};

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
    Plan { transform: None, coding: Coding::LZ, lz: Parameters::of(level) }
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

/// Outputs start out filled, so a byte that a kernel leaves unwritten shows.
fn device_encode(lane: &mut Lane, blocks: &[(Plan, Vec<u8>)]) -> Vec<Option<(Coding, Vec<u8>)>> {
    let places = lane.arrange(blocks.iter().map(|block| block.1.len())).unwrap();
    for (&place, (_, original)) in places.iter().zip(blocks) {
        lane.upload(Side::Original, place, original).unwrap();
        lane.upload(Side::Body, place, &vec![0xd7; original.len()]).unwrap();
    }
    let orders: Vec<_> = places.iter().zip(blocks).map(|(&place, block)| (place, block.0)).collect();
    let sizes = lane.encode(&orders).unwrap();
    places
        .iter()
        .zip(sizes)
        .map(|(&place, size)| size.map(|(coding, size)| (coding, download(lane, Side::Body, place, size))))
        .collect()
}

fn device_decode(lane: &mut Lane, blocks: &[(Layout, Vec<u8>)]) -> Vec<Option<Vec<u8>>> {
    let places = lane.arrange(blocks.iter().map(|block| block.0.original_size())).unwrap();
    for (&place, (layout, body)) in places.iter().zip(blocks) {
        lane.upload(Side::Body, place, body).unwrap();
        lane.upload(Side::Original, place, &vec![0xd7; layout.original_size()]).unwrap();
    }
    let orders: Vec<_> = places.iter().zip(blocks).map(|(&place, block)| (place, &block.0)).collect();
    let verdicts = lane.decode(&orders).unwrap();
    places
        .iter()
        .zip(verdicts)
        .map(|(&place, verdict)| verdict.ok().map(|()| download(lane, Side::Original, place, place.original_size)))
        .collect()
}

fn download(lane: &Lane, side: Side, place: super::Place, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    lane.download(side, place, &mut bytes).unwrap();
    bytes
}

/// Sends the blocks through the device as one batch, there and back.
fn assert_engines_agree(device: &Device, mut blocks: Vec<(Plan, Vec<u8>)>) {
    blocks.retain(|block| !block.1.is_empty());
    let mut lane = Lane::new(device).unwrap();
    let (mut coded, mut originals) = (Vec::new(), Vec::new());
    for (body, (plan, original)) in device_encode(&mut lane, &blocks).into_iter().zip(blocks) {
        assert!(body == cpu_encode(plan, &original), "bodies differ for {plan:?}, {} bytes", original.len());
        if let Some((coding, body)) = body {
            coded.push((Layout::parse(coding, original.len(), &body).unwrap().unwrap(), body));
            originals.push(Some(original));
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
}

fn assert_engines_judge_alike(device: &Device, coding: Coding, size: usize, bodies: impl Iterator<Item = Vec<u8>>) {
    let blocks: Vec<_> = bodies.filter_map(|body| Some((Layout::parse(coding, size, &body).ok()??, body))).collect();
    let decoded = device_decode(&mut Lane::new(device).unwrap(), &blocks);
    for (decoded, (layout, body)) in decoded.into_iter().zip(&blocks) {
        let expected = cpu_decode(layout, body);
        assert_eq!(decoded.is_some(), expected.is_some(), "only one engine accepts a body of {coding:?}");
        assert!(decoded == expected);
    }
}

fn assert_damaged_bodies_fare_alike(device: &Device, plan: Plan, original: &[u8], seed: u64, count: usize) {
    let Some((coding, body)) = cpu_encode(plan, original) else { return };
    assert_engines_judge_alike(device, coding, original.len(), testing::mutations(&body, seed).take(count));
}

/// Random valid sequences, and `count` damaged forms of them.
fn assert_sequences_fare_alike(device: &Device, size: usize, seed: u64, count: usize) {
    let parts = samples::random_block(size, seed).1;
    let all = std::iter::once(parts.clone()).chain(samples::damaged_parts(&parts, seed).take(count));
    assert_engines_judge_alike(device, Coding::LZ, size, all.map(|parts| parts.to_body(Coding::LZ.geometry)));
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
    assert_damaged_bodies_fare_alike(device, plan, &Shape::Text.bytes(900, 2), 1, 12);
}

#[test]
fn a_few_splits_take_every_path_of_the_lz_kernels() {
    let Some(device) = &*DEVICE else { return };
    let mixed =
        [Shape::Text, Shape::Copies, Shape::OneSymbol, Shape::Records].map(|shape| shape.bytes(4501, 3)).concat();
    let levels = [1, 3, 9].map(|level| lz(Level::new(level).unwrap()));
    let blocks = [Shape::Random.bytes(300, 1), mixed, Shape::Skewed.bytes(SPLIT_SIZE + 2, 1)];
    assert_engines_agree(device, levels.into_iter().zip(blocks).collect());
    (0..3).for_each(|seed| assert_sequences_fare_alike(device, SPLIT_SIZE + 999, seed, 8));
}

#[test]
fn a_few_splits_take_every_path_of_the_symbols_kernels() {
    let Some(device) = &*DEVICE else { return };
    let block = [Shape::Records.bytes(4500, 2), Shape::Random.bytes(90, 1)].concat();
    assert_engines_agree(device, vec![(symbols(), block.clone())]);
    assert_damaged_bodies_fare_alike(device, symbols(), &block, 1, 12);
}

#[test]
fn a_few_splits_take_every_path_of_the_transform_kernels() {
    let Some(device) = &*DEVICE else { return };
    let mut runner = proptest::test_runner::TestRunner::new(testing::seeded(1));
    let blocks = (0..14).map(|_| transformed(3000).new_tree(&mut runner).unwrap().current());
    assert_engines_agree(device, blocks.collect());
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

fn transformed(most: usize) -> impl Strategy<Value = (Plan, Vec<u8>)> {
    (plan(), proposal_and_block(most))
        .prop_map(|(plan, (proposal, block))| (Plan { transform: Some(proposal), ..plan }, block))
}

fn plan() -> impl Strategy<Value = Plan> {
    let with_streams = |(level, geometry)| Plan { coding: Coding { geometry, ..Coding::LZ }, ..lz(level) };
    prop_oneof![geometry().prop_map(huffman), (testing::level(), geometry()).prop_map(with_streams)]
}

proptest! {
    #![proptest_config(testing::seeded(40))]

    #[test]
    fn engines_agree_on_mixed_batches(blocks in prop::collection::vec((plan(), testing::data(200_000)), 0..6)) {
        let Some(device) = &*DEVICE else { return Ok(()) };
        assert_engines_agree(device, blocks);
    }

    #[test]
    fn engines_accept_and_reject_the_same_bodies(plan in plan(), data in testing::data(20_000), seed: u64) {
        let Some(device) = &*DEVICE else { return Ok(()) };
        assert_damaged_bodies_fare_alike(device, plan, &data, seed, 100);
    }

    #[test]
    fn engines_agree_on_symbols_and_on_damage_to_them(block in testing::data(40_000), other in transformed(9000), seed: u64) {
        let Some(device) = &*DEVICE else { return Ok(()) };
        assert_damaged_bodies_fare_alike(device, symbols(), &block, seed, 60);
        assert_engines_agree(device, vec![(symbols(), block.clone()), other, (lz(Level::default()), block)]);
    }

    #[test]
    fn engines_agree_on_transforms(mut blocks in prop::collection::vec(transformed(150_000), 1..12), plain in (plan(), testing::data(9000))) {
        let Some(device) = &*DEVICE else { return Ok(()) };
        blocks.insert(blocks.len() / 2, plain);
        assert_engines_agree(device, blocks);
    }

    #[test]
    fn engines_accept_and_reject_the_same_transformed_bodies((plan, block) in transformed(20_000), seed: u64) {
        let Some(device) = &*DEVICE else { return Ok(()) };
        assert_damaged_bodies_fare_alike(device, plan, &block, seed, 60);
    }

    #[test]
    fn engines_accept_and_reject_the_same_sequences(size in 1..40_000usize, seed: u64) {
        let Some(device) = &*DEVICE else { return Ok(()) };
        assert_sequences_fare_alike(device, size, seed, 40);
    }
}
