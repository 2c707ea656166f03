//! Generates lz bodies for testing decoders: valid ones that the encoder would never write, and damaged ones.

use super::reference::{Parts, ReferenceSequence};
use super::{MIN_MATCH, SPLIT_SIZE};
use crate::testing::{self, Random};

/// A block of random sequences, and its parts. Each split has its own range of lengths.
pub fn random_block(size: usize, seed: u64) -> (Vec<u8>, Parts) {
    let (mut random, mut block, mut parts) = (Random::new(seed), Vec::new(), Parts::default());
    while block.len() < size {
        let (start, mut sequences, mut offset) = (block.len(), Vec::new(), 1);
        let end = size.min(start + SPLIT_SIZE);
        let [max_literals, max_extra, max_offset] = [12, 14, 24].map(|bits| 1 << random.below(bits).saturating_sub(2));
        loop {
            let literals = random.below(max_literals).max(usize::from(block.is_empty()));
            let Some(remaining) = end.checked_sub(block.len() + literals + MIN_MATCH) else { break };
            block.extend((0..literals).map(|_| random.word() as u8 & 0x1f));
            let length = MIN_MATCH + random.below(max_extra).min(remaining);
            offset = [offset, block.len(), 1 + random.below(block.len().min(max_offset))][random.below(8).min(2)];
            for _ in 0..length {
                block.push(block[block.len() - offset]);
            }
            sequences.push(ReferenceSequence { literals, length, offset });
        }
        block.resize(end, b't');
        parts.add_split_with(&block[start..], &sequences, || random.below(8) == 0);
    }
    (block, parts)
}

/// Returns copies of `parts` with a byte changed, added or dropped. The damage is done before Huffman coding, so the
/// entropy stage's checks cannot catch it.
pub fn damaged_parts(parts: &Parts, seed: u64) -> impl Iterator<Item = Parts> {
    let mut random = Random::new(seed);
    std::iter::repeat_with(move || {
        let mut damaged = parts.clone();
        let (which, change) = (random.below(6), random.below(6));
        // The header has one size for tokens and offset codes, and none for the split counts.
        let resized: &[usize] = [&[0][..], &[1, 3], &[2], &[1, 3], &[], &[5]][which];
        for (number, part) in damaged.streams.iter_mut().chain([&mut damaged.offset_bits]).enumerate() {
            match change {
                0 if resized.contains(&number) => part.push(0),
                1 if resized.contains(&number) => drop(part.pop()),
                2.. if number == which => {
                    let changed = testing::mutations(part, random.word()).next();
                    *part = changed.unwrap_or_default();
                }
                _ => {}
            }
        }
        damaged
    })
    .filter(move |damaged| damaged != parts)
}
