//! Tests the machine code transform against its reference implementation, and tests where it is chosen.

use super::machine_code::InstructionSet;
use super::samples::random_map;
use super::*;
use crate::api::{Codec, Compression, Level};
use crate::codec::CpuEngine;
use crate::testing::{self, Random, Shape, machine_code};

fn kinds_of(block: &[u8]) -> Option<Vec<u8>> {
    CodeMap::choose(block).map(|map| map.kinds().to_vec())
}

#[test]
fn the_calls_of_the_specs_example_become_equal() {
    let mut block = [0xe8, 0xff, 0, 0, 0, 0xe8, 0xfa, 0, 0, 0];
    CodeMap::new(block.len(), [Some(InstructionSet::X86)].into_iter()).convert(&mut block, Conversion::Absolute);
    assert_eq!(block, [0xe8, 0, 1, 0, 0, 0xe8, 0, 1, 0, 0]);
}

#[test]
fn any_bytes_come_back_as_the_reference_says() {
    // Opcodes and the ends of the ranges overlap in every way.
    const BYTES: [u8; 14] = [0xe8, 0xe8, 0x8b, 0x8d, 0x05, 0x3d, 0, 0xff, 0x1f, 0x20, 0xdf, 0xe0, 0x97, 0xf0];
    let sizes =
        testing::sizes_around(&[2, 5, 64, CODE_SPLIT_SIZE, CODE_SPLIT_SIZE + 5, STRETCH_SIZE, 5 * STRETCH_SIZE]);
    let mut changed = 0;
    for (size, seed) in sizes.into_iter().cycle().zip(0..200) {
        let mut random = Random::new(seed);
        let block = Vec::from_iter((0..size).map(|_| BYTES[random.below(BYTES.len())]));
        let (mut inner, mut out) = (vec![0xaa; 999], vec![0x77; size]);
        let transform =
            Transform::apply(Proposal::MachineCode(random_map(size, &mut random)), &block, &mut inner).unwrap();
        assert_eq!(Transform::read(transform.kind(), size, &transform.to_head()), Ok(transform.clone()));
        transform.undo(&inner, &mut out);
        assert!(out == block && reference::undo(&transform, &inner) == block, "{size} bytes, seed {seed}");
        changed += usize::from(inner != block);
    }
    assert!(changed > 100);
}

#[test]
fn heads_that_break_a_rule_are_refused() {
    let read = |head: &[u8]| Transform::read(TransformKind::MachineCode, STRETCH_SIZE + 1, head).is_ok();
    assert_eq!(
        [&[1, 5, 0, 0][..], &[1, 6, 0, 0], &[1, 5, 0, 1], &[1, 5, 0], &[1]].map(read),
        [true, false, false, false, false]
    );
}

#[test]
fn each_stretch_gets_its_own_instruction_set_and_alignment() {
    let code = |seed| machine_code(STRETCH_SIZE, seed);
    let block = [code(0), Shape::Text.bytes(STRETCH_SIZE, 1), code(1), code(3), code(5), code(7)].concat();
    assert_eq!(kinds_of(&block), Some(vec![1, 0, 2, 3, 4, 5]));
}

#[test]
fn data_unlinked_code_and_copied_code_are_left_alone() {
    let unlinked = [0x55, 0xe8, 0, 0, 0, 0, 0x5d].repeat(30_000);
    let copies = [0, 1].map(|seed| machine_code(2 * STRETCH_SIZE, seed).repeat(3));
    let blocks = Shape::ALL.map(|shape| shape.bytes(300_000, 1)).into_iter().chain([unlinked]).chain(copies);
    assert_eq!(Vec::from_iter(blocks.map(|block| kinds_of(&block))), vec![None; Shape::ALL.len() + 3]);
}

#[test]
fn only_the_high_levels_use_it_unasked() {
    let block = machine_code(100_000, 0);
    let is_used = |(codec, level)| {
        let compression = Compression { codec, level: Level::new(level).unwrap(), block_size: None };
        matches!(CpuEngine::default().plan(compression, &block).transform, Some(Proposal::MachineCode(_)))
    };
    let options = [(Codec::Auto, 9), (Codec::Lz, 19), (Codec::Auto, 10), (Codec::MachineCode, 1)];
    assert_eq!(options.map(is_used), [false, false, true, true]);
}
