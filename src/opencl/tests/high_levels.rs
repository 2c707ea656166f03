//! Tests the kernels of the optimal search and of machine code against the CPU engine.

use super::{
    DEVICE, assert_damaged_bodies_fare_alike, assert_engines_agree, assert_engines_agree_on_batches, every_shape, lz,
};
use crate::api::Level;
use crate::codec::lz::SPLIT_SIZE;
use crate::codec::lz::optimal::REGION_SPLITS;
use crate::codec::transform::samples::random_map;
use crate::codec::transform::{CODE_SPLIT_SIZE, Proposal, STRETCH_SIZE};
use crate::codec::{Coding, Plan};
use crate::testing::{self, Random, Shape};

#[test]
fn engines_agree_at_every_optimal_level() {
    let Some(device) = &*DEVICE else { return };
    let sizes = |level: Level| [1, 4, 300, SPLIT_SIZE + 1, 2 * SPLIT_SIZE + usize::from(level.get())];
    assert_engines_agree_on_batches(
        device,
        testing::optimal_levels().map(|level| every_shape(lz(level), &sizes(level))),
    );
}

#[test]
fn engines_agree_on_the_optimal_search_across_regions_and_in_the_largest_block() {
    let Some(device) = &*DEVICE else { return };
    let size = REGION_SPLITS * SPLIT_SIZE / 3;
    let mixed = [Shape::Text, Shape::Copies, Shape::Wide, Shape::Records].map(|shape| shape.bytes(size, 1)).concat();
    let largest = [&mixed[..], &vec![0; (16 << 20) - 2 * mixed.len()], &mixed].concat();
    let batch = |level, blocks: &[&[u8]]| {
        Vec::from_iter(blocks.iter().map(|block| (lz(Level::new(level).unwrap()), block.to_vec())))
    };
    assert_engines_agree_on_batches(device, [batch(19, &[&mixed[..size], &mixed]), batch(13, &[&largest])]);
}

#[test]
fn a_few_splits_take_every_path_of_the_optimal_search() {
    let Some(device) = &*DEVICE else { return };
    let plan = lz(Level::new(15).unwrap());
    let block = [Shape::Text.bytes(400, 3), vec![0; SPLIT_SIZE - 700], Shape::Copies.bytes(700, 3)].concat();
    assert_engines_agree(device, vec![(plan, Shape::Records.bytes(300, 1)), (plan, block)]);
}

#[test]
fn the_optimal_search_may_have_only_the_last_block_of_a_batch() {
    let Some(device) = &*DEVICE else { return };
    let plan = lz(Level::new(10).unwrap());
    let other = (Plan { coding: Coding::HUFFMAN, ..plan }, Shape::Text.bytes(1 << 20, 1));
    assert_engines_agree(device, vec![other, (plan, Shape::Text.bytes(SPLIT_SIZE + 1, 2))]);
}

/// Code of both families, with a map that often takes it for another one.
fn machine_code(size: usize, seed: u64) -> (Plan, Vec<u8>) {
    let transform = Some(Proposal::MachineCode(random_map(size, &mut Random::new(seed))));
    let parts = [0, 1].map(|family| testing::machine_code((size + family) / 2, 2 * seed + family as u64));
    (Plan { transform, ..lz(Level::default()) }, parts.concat())
}

#[test]
fn a_few_splits_take_every_path_of_the_machine_code_kernel() {
    let Some(device) = &*DEVICE else { return };
    let blocks = (0..6).map(|seed| machine_code(if seed == 0 { CODE_SPLIT_SIZE + 3 } else { 901 }, seed));
    let with_huffman = blocks.map(|(plan, block)| (Plan { coding: Coding::HUFFMAN, ..plan }, block));
    assert_engines_agree(device, with_huffman.collect());
}

#[test]
fn engines_agree_on_machine_code_and_on_damage_to_it() {
    let Some(device) = &*DEVICE else { return };
    let sizes = testing::sizes_around(&[CODE_SPLIT_SIZE, CODE_SPLIT_SIZE + 5, STRETCH_SIZE, 9 * STRETCH_SIZE]);
    let blocks = Vec::from_iter(sizes.into_iter().zip(0..).map(|(size, seed)| machine_code(size, seed)));
    assert_damaged_bodies_fare_alike(device, blocks[..6].to_vec(), 60);
    assert_engines_agree(device, blocks);
}
