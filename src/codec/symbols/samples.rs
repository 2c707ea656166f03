//! Generates valid symbols bodies that the encoder would never write.

use super::{ESCAPE, LONGEST, SPLIT_SIZE};
use crate::testing::Random;

/// Returns a block and its body. Symbols have noise past their lengths and may cross pieces, and a split may be all
/// escapes.
pub fn random_block(size: usize, random: &mut Random) -> (Vec<u8>, Vec<u8>) {
    let count = [1, 1 + random.below(255), 255][random.below(3)];
    let lengths = Vec::from_iter((0..count).map(|_| 1 + random.below(LONGEST) as u8));
    let symbols = Vec::from_iter((0..count).map(|_| random.word().to_le_bytes()));
    let (mut block, mut directory, mut splits) = (Vec::new(), Vec::new(), Vec::new());
    while block.len() < size {
        let (end, rarity) = (size.min(block.len() + SPLIT_SIZE), 1 << random.below(12));
        let (mut codes, mut escaped) = (Vec::new(), Vec::new());
        while block.len() < end {
            let code = random.below(count);
            let symbol = &symbols[code][..lengths[code].into()];
            if block.len() + symbol.len() <= end && random.below(rarity) != 0 {
                codes.push(code as u8);
                block.extend(symbol);
            } else {
                let byte = random.word() as u8;
                codes.push(ESCAPE);
                escaped.push(byte);
                block.push(byte);
            }
        }
        for part in [codes, escaped] {
            directory.extend((part.len() as u16).to_le_bytes());
            splits.extend(part);
        }
    }
    (block, [&[count as u8], &lengths[..], symbols.as_flattened(), &directory, &splits].concat())
}
