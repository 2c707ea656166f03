//! Makes data that shares something with other data, and asks how an archive stores it.

use serde_json::Value;

use super::Sandbox;
use super::shapes::{Random, Shape};

/// Bytes that only sharing can make smaller.
pub fn noise(size: usize, seed: u64) -> Vec<u8> {
    Shape::Random.bytes(size, seed)
}

/// `array` with a small change in each of its elements.
pub fn drifted(array: &[u8], width: usize, seed: u64) -> Vec<u8> {
    let (mut random, mut next) = (Random::new(seed), array.to_vec());
    for element in next.chunks_exact_mut(width) {
        let value = element.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        let moved = value.wrapping_add(random.below(7) as u64).wrapping_sub(3);
        element.copy_from_slice(&moved.to_le_bytes()[..width]);
    }
    next
}

/// Float32 numbers that are spread like a model's weights.
pub fn weights(size: usize, seed: u64) -> Vec<u8> {
    let mut random = Random::new(seed);
    (0..).flat_map(|_| (random.below(1 << 24) as f32 / 3e8 - 0.028).to_le_bytes()).take(size).collect()
}

pub fn inserted(bytes: &[u8], at: usize, new: &[u8]) -> Vec<u8> {
    [&bytes[..at], new, &bytes[at..]].concat()
}

impl Sandbox {
    pub fn size(&self, name: &str) -> usize {
        self.path(name).metadata().unwrap().len() as usize
    }

    pub fn info(&self, archive: &str) -> Value {
        self.run(&format!("info --json --blocks {archive}")).passes_silently().json().remove(0)
    }

    /// Checks that `archive` gives the directory `tree`, as a file and as a pipe.
    #[track_caller]
    pub fn assert_holds(&self, archive: &str, tree: &str) {
        for command in [format!("warpack extract {archive}"), format!("cat {archive} | warpack extract -")] {
            self.shell(&format!("{command} -C restored; warpack verify {archive}")).passes_silently();
            self.assert_same(tree, &format!("restored/{tree}"));
            self.shell("chmod -R u+w restored; rm -r restored").exits(0);
        }
    }
}
