//! Finds the places at which data is cut into chunks. They depend only on the eight bytes before them.
//!
//! A rolling hash such as FastCDC's must go from byte to byte. This one does not, so it runs in vectors, several times
//! as fast.

use std::ops::RangeInclusive;

const WINDOW: usize = 8;
/// This many windows are tested at once.
const STEP: usize = 64;

/// The size of the chunk that `bytes` starts with: up to the first cut within `sizes`, or else as long as can be.
pub(crate) fn chunk_size(bytes: &[u8], sizes: RangeInclusive<usize>) -> usize {
    let bytes = &bytes[..bytes.len().min(*sizes.end())];
    let Some(rest) = bytes.get(sizes.start() - WINDOW..) else { return bytes.len() };
    super::vectorised(
        #[inline(always)]
        || first_cut(rest),
    )
    .map_or(bytes.len(), |place| sizes.start() + place)
}

/// Where the first window starts that is a cut.
#[inline(always)]
fn first_cut(bytes: &[u8]) -> Option<usize> {
    let mut start = 0;
    while let Some(step) = bytes[start..].first_chunk::<{ STEP + WINDOW - 1 }>() {
        let (mut hashes, mut has_cut) = ([0; STEP], false);
        for (to, window) in hashes.iter_mut().zip(step.array_windows()) {
            *to = hash(window);
            has_cut |= *to == 0;
        }
        if has_cut {
            return memchr::memchr(0, &hashes).map(|place| start + place);
        }
        start += STEP;
    }
    bytes[start..].array_windows().position(|window| hash(window) == 0).map(|place| start + place)
}

/// This is 0, which marks a cut, for one window in 512, and not for zeros. The arithmetic is in bytes, so that a vector
/// takes many windows.
#[inline(always)]
fn hash(window: &[u8; WINDOW]) -> u8 {
    let (mut hash, mut ninth_bit) = (0x5bu8, 0);
    for (place, &byte) in window.iter().enumerate() {
        hash = hash.wrapping_mul(3) ^ byte;
        if place == WINDOW / 2 {
            ninth_bit = hash & 0x80;
        }
    }
    hash | ninth_bit
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Shape;

    #[test]
    fn a_chunk_ends_at_the_first_cut_that_its_limits_allow() {
        let mut cut_early = 0;
        for shape in Shape::ALL {
            let data = shape.bytes(5000, 1);
            for bytes in (0..=data.len()).step_by(7).map(|start| &data[start..]) {
                let limit = bytes.len().min(900);
                let expected =
                    (100..=limit).find(|&end| hash(bytes[..end].last_chunk().unwrap()) == 0).unwrap_or(limit);
                assert_eq!(chunk_size(bytes, 100..=900), expected);
                cut_early += usize::from(expected < limit);
            }
        }
        assert!(cut_early > 1000);
        assert_eq!(chunk_size(&[0; 2000], 100..=900), 900);
    }
}
