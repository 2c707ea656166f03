//! The kernels against the CPU engine.

use std::sync::{Arc, LazyLock};

use proptest::prelude::*;

use super::{Device, Lane, Side, discover};
use crate::DeviceChoice;
use crate::codec::huffman::Geometry;
use crate::codec::{Coding, CpuEngine, Layout, SLACK, Stages};
use crate::testing::{self, Shape};

fn open(group_limit: usize) -> Option<Arc<Device>> {
    match discover::choose(DeviceChoice::OpenCl) {
        Ok(info) => Some(Device::open_with_group_limit(info, group_limit).unwrap()),
        Err(_) => {
            testing::no_opencl();
            None
        }
    }
}

static DEVICE: LazyLock<Option<Arc<Device>>> = LazyLock::new(|| open(usize::MAX));

fn huffman(geometry: Geometry) -> Coding {
    Coding { stages: Stages::Huffman, geometry }
}

fn cpu_encode(coding: Coding, original: &[u8]) -> Option<Vec<u8>> {
    let mut body = vec![0; original.len() + SLACK];
    CpuEngine::default().encode(coding, original, &mut body).map(|size| body[..size].to_vec())
}

fn cpu_decode(layout: &Layout, body: &[u8]) -> Option<Vec<u8>> {
    let mut original = vec![0x3c; layout.original_size + SLACK];
    CpuEngine::default().decode(layout, body, &mut original).ok().map(|()| original[..layout.original_size].to_vec())
}

/// Outputs start out filled, so a byte that a kernel leaves unwritten shows.
fn device_encode(lane: &mut Lane, blocks: &[(Coding, Vec<u8>)]) -> Vec<Option<Vec<u8>>> {
    let places = lane.arrange(blocks.iter().map(|block| block.1.len())).unwrap();
    for (&place, (_, original)) in places.iter().zip(blocks) {
        lane.upload(Side::Original, place, original).unwrap();
        lane.upload(Side::Body, place, &vec![0xd7; original.len()]).unwrap();
    }
    let orders: Vec<_> = places.iter().zip(blocks).map(|(&place, block)| (place, block.0)).collect();
    let sizes = lane.encode(&orders).unwrap();
    places.iter().zip(sizes).map(|(&place, size)| size.map(|size| download(lane, Side::Body, place, size))).collect()
}

fn device_decode(lane: &mut Lane, blocks: &[(Layout, Vec<u8>)]) -> Vec<Option<Vec<u8>>> {
    let places = lane.arrange(blocks.iter().map(|block| block.0.original_size)).unwrap();
    for (&place, (layout, body)) in places.iter().zip(blocks) {
        lane.upload(Side::Body, place, body).unwrap();
        lane.upload(Side::Original, place, &vec![0xd7; layout.original_size]).unwrap();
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
fn assert_engines_agree(device: &Device, mut blocks: Vec<(Coding, Vec<u8>)>) {
    blocks.retain(|block| !block.1.is_empty());
    let mut lane = Lane::new(device).unwrap();
    let (mut coded, mut originals) = (Vec::new(), Vec::new());
    for (body, (coding, original)) in device_encode(&mut lane, &blocks).into_iter().zip(blocks) {
        assert!(body == cpu_encode(coding, &original), "bodies differ for {coding:?}, {} bytes", original.len());
        if let Some(body) = body {
            coded.push((Layout::parse(coding, original.len(), &body).unwrap().unwrap(), body));
            originals.push(Some(original));
        }
    }
    for ((decoded, original), (layout, body)) in device_decode(&mut lane, &coded).into_iter().zip(originals).zip(&coded)
    {
        assert!(
            decoded == original,
            "the device decodes wrongly for {:?}, {} bytes",
            layout.coding,
            layout.original_size
        );
        assert!(cpu_decode(layout, body) == original);
    }
}

fn assert_engines_judge_alike(device: &Device, coding: Coding, original: &[u8], seed: u64, count: usize) {
    let Some(body) = cpu_encode(coding, original) else { return };
    let parse = |body: Vec<u8>| Some((Layout::parse(coding, original.len(), &body).ok()??, body));
    let blocks: Vec<_> = testing::mutations(&body, seed).take(count).filter_map(parse).collect();
    for (decoded, (layout, body)) in device_decode(&mut Lane::new(device).unwrap(), &blocks).into_iter().zip(&blocks) {
        let expected = cpu_decode(layout, body);
        assert_eq!(decoded.is_some(), expected.is_some(), "only one engine accepts a damaged {coding:?}");
        assert!(decoded == expected);
    }
}

fn every_shape(coding: Coding, sizes: &[usize]) -> Vec<(Coding, Vec<u8>)> {
    Shape::ALL
        .iter()
        .flat_map(|shape| sizes.iter().map(move |&size| (coding, shape.bytes(size, size as u64))))
        .collect()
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
fn small_work_groups_give_the_same_bytes() {
    let Some(device) = open(8) else { return };
    assert_engines_agree(&device, every_shape(huffman(Geometry::DEFAULT), &[1, 700, 5000, 140_000]));
}

/// Small enough to run under Oclgrind.
#[test]
fn a_few_splits_take_every_path_of_the_kernels() {
    let Some(device) = &*DEVICE else { return };
    let coding = huffman(Geometry::new(8, 13).unwrap());
    let mixed = [Shape::Text.bytes(8192, 1), Shape::OneSymbol.bytes(8192, 1), Shape::Random.bytes(777, 1)].concat();
    assert_engines_agree(
        device,
        vec![(coding, mixed), (coding, Shape::Skewed.bytes(1001, 1)), (coding, Shape::Random.bytes(99, 1))],
    );
    assert_engines_judge_alike(device, coding, &Shape::Text.bytes(900, 2), 1, 12);
}

proptest! {
    #![proptest_config(testing::seeded(32))]

    #[test]
    fn engines_agree_on_mixed_batches(blocks in prop::collection::vec((testing::geometry(), testing::data(300_000)), 0..6)) {
        let Some(device) = &*DEVICE else { return Ok(()) };
        assert_engines_agree(device, blocks.into_iter().map(|(geometry, data)| (huffman(geometry), data)).collect());
    }

    #[test]
    fn engines_accept_and_reject_the_same_bodies(geometry in testing::geometry(), data in testing::data(20_000), seed: u64) {
        let Some(device) = &*DEVICE else { return Ok(()) };
        assert_engines_judge_alike(device, huffman(geometry), &data, seed, 100);
    }
}
