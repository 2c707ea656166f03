//! Recognises incompressible blocks at a small fraction of the cost of encoding them.

/// Each region is judged alone, so that a compressible stretch is not averaged away.
const REGION: usize = 128 << 10;
const SAMPLE: usize = 64;
const SAMPLE_DISTANCE: usize = 2048;
/// Repeats are looked for only at occurrences of this byte, so that both copies are sampled whatever their distance.
const ANCHOR: u8 = 0xa7;
const ANCHOR_SLOT_BITS: u32 = 14;

/// Whether the block's byte values are evenly distributed and it has almost no repeated data.
pub(super) fn looks_random(block: &[u8]) -> bool {
    let Some(last_region) = block.last_chunk::<REGION>() else { return false };
    block.as_chunks::<REGION>().0.iter().chain([last_region]).all(is_uniform) && !has_repeats(block)
}

/// Whether a region's byte values look uniform, judged by the pairs of equal bytes in a sample. The limit is 4% above
/// chance, which is seven standard deviations, and half of the excess at which a Huffman code would be kept.
fn is_uniform(region: &[u8; REGION]) -> bool {
    const SAMPLED: u32 = (REGION / SAMPLE_DISTANCE * SAMPLE) as u32;
    const MAX_PAIRS: u32 = SAMPLED * (SAMPLED - 1) / 2 / 256 * 104 / 100;
    let (mut counts, mut pairs) = ([0u32; 256], 0);
    region.chunks(SAMPLE_DISTANCE).enumerate().all(|(number, stretch)| {
        // The sampled offset varies, or records with a power-of-two size would always show the same field.
        for &byte in &stretch[number * 13 * SAMPLE % SAMPLE_DISTANCE..][..SAMPLE] {
            pairs += counts[usize::from(byte)];
            counts[usize::from(byte)] += 1;
        }
        pairs <= MAX_PAIRS
    })
}

/// Whether repeats would save about 1/256 of the block. One byte in 256 is an anchor.
fn has_repeats(block: &[u8]) -> bool {
    let mut seen = vec![0u32; 1 << ANCHOR_SLOT_BITS];
    let mut repeats =
        memchr::memchr_iter(ANCHOR, block).filter_map(|place| block[place..].first_chunk()).filter(|&&bytes| {
            let hash = u64::from_le_bytes(bytes).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let fingerprint = (hash >> (32 - ANCHOR_SLOT_BITS)) as u32;
            std::mem::replace(&mut seen[(hash >> (64 - ANCHOR_SLOT_BITS)) as usize], fingerprint) == fingerprint
        });
    repeats.nth(block.len() >> 16).is_some()
}

#[cfg(test)]
mod tests {
    use super::looks_random;
    use crate::testing::Shape;

    #[test]
    fn random_blocks_are_recognised() {
        assert!((0..20).all(|seed| looks_random(&Shape::Random.bytes((1 << 20) + 999 * seed as usize, seed))));
    }

    #[test]
    fn a_little_text_or_a_repeat_is_noticed() {
        let random = Shape::Random.bytes(2 << 20, 1);
        assert!(looks_random(&random));
        for place in [0, 777_777, random.len() - 20_000] {
            for patch in [Shape::Text.bytes(20_000, 1), vec![0; 4096], random[1 << 20..][..20_000].to_vec()] {
                let mut block = random.clone();
                block[place..][..patch.len()].copy_from_slice(&patch);
                assert!(!looks_random(&block), "{place}");
            }
        }
    }
}
