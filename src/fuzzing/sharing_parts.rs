//! Feeds the parsers of recipes, base lists, reuse lists and safetensors headers, with no checksum in the way.

use super::Random;
use crate::api::{Base, Identity};
use crate::format::recipe::Recipe;
use crate::format::run::{BlockId, MAX_TERMS, Run, Term};
use crate::format::{bases, reuse};
use crate::writer::sharing::safetensors::Tensors;

/// Every block of the samples stores this many bytes.
pub(super) const STORED_SIZE: usize = 40;
const OWN: BlockId = BlockId { archive: 0, offset: 1000 };

/// Returns whether the input is valid.
type Check = fn(&[u8]) -> bool;

pub(super) const CHECKS: [(&str, Check); 4] = [
    ("recipes", check_recipe),
    ("base lists", check_base_list),
    ("reuse lists", check_reuse_list),
    ("tensors", check_tensors),
];

/// Reads the input as each kind of part, and checks what is accepted.
pub fn read_sharing_part(input: &[u8]) {
    CHECKS.into_iter().for_each(|(_, check)| _ = check(input));
}

/// The input's first byte is the size of the original.
fn check_recipe(input: &[u8]) -> bool {
    let Some((&size, bytes)) = input.split_first() else { return false };
    let read = |bytes: &[u8]| Recipe::from_bytes(bytes, OWN, STORED_SIZE, size.into());
    let Ok(recipe) = read(bytes) else { return false };
    assert_eq!(read(&recipe.to_bytes(OWN)).as_ref(), Ok(&recipe));
    let cut = usize::from(size) / 3;
    assert_eq!(Recipe::from_iter(recipe.slice(0..cut).chain(recipe.slice(cut..size.into()))), recipe);
    true
}

fn check_base_list(input: &[u8]) -> bool {
    let Ok(list) = bases::from_payload(input) else { return false };
    assert_eq!(bases::from_payload(&bases::to_payload(&list)), Ok(list));
    true
}

fn check_reuse_list(input: &[u8]) -> bool {
    let Ok(list) = reuse::from_payload(input) else { return false };
    assert_eq!(reuse::from_payload(&reuse::to_payload(list.iter().copied())), Ok(list));
    true
}

/// The input is the JSON of a header.
fn check_tensors(input: &[u8]) -> bool {
    const FILE_SIZE: u64 = 1 << 20;
    let file = [&(input.len() as u64).to_le_bytes(), input].concat();
    let peek = &mut |offset: u64, out: &mut [u8]| std::io::Read::read_exact(&mut &file[offset as usize..], out).is_ok();
    let Some(tensors) = Tensors::read(peek) else { return false };
    let counterparts = tensors.counterparts(&tensors, FILE_SIZE);
    assert!(counterparts.is_sorted_by(|a, b| a.own.end <= b.own.start));
    assert!(counterparts.iter().all(|counterpart| counterpart.start + counterpart.size() <= FILE_SIZE));
    true
}

/// Returns a valid part of one of the kinds.
pub fn valid_sharing_part(seed: u64) -> Vec<u8> {
    let random = &mut Random::new(seed);
    match seed % 5 {
        0 => bases::to_payload(&[Base { identity: Identity([seed as u8; 32]), name: "../a.wpk".into() }]),
        1 => reuse::to_payload([(seed % 999, reuse::Reuse { users: 2, slices: random.word() })].into_iter()),
        2 => {
            let tensor =
                |start: usize| format!(r#"{{"dtype":"F32","shape":[2],"data_offsets":[{start},{}]}}"#, start + 8);
            format!(r#"{{"a":{},"m.a":{}}}"#, tensor(random.below(9)), tensor(16)).into()
        }
        _ => {
            let recipe = sample_recipe(random, &[OWN, BlockId::own(99), BlockId { archive: 2, offset: 5000 }]);
            [vec![recipe.size() as u8], recipe.to_bytes(OWN)].concat()
        }
    }
}

/// Random runs from these blocks, which are at least as long as a block's stored bytes.
pub(super) fn sample_recipe(random: &mut Random, blocks: &[BlockId]) -> Recipe {
    let mut recipe = Recipe::default();
    while recipe.size() < STORED_SIZE {
        let count = [0, 1, 1, 1, 2, 2, 3, MAX_TERMS][random.below(8)];
        let width = if count > 1 { 1 << random.below(4) } else { 1 };
        let (length, padding) = ([16, 1 + random.below(16)][random.below(2)], random.below(2) * random.below(width));
        let terms = (0..count).map(|_| Term { block: blocks[random.below(blocks.len())], start: 8 * random.below(3) });
        recipe.push(Run { length, width, padding, is_checked: false, terms: terms.collect() });
    }
    recipe
}
