//! Hashes the positions of a block, `STEP` positions at a time.

use super::vector::MatchVector;

pub(super) const STEP: usize = 64;

/// The slots and the table entries of `STEP` positions. An entry is `position << 8 | tag`, and is empty if it is below
/// 256. The tag is eight more bits of the hash, so most collisions in a slot are rejected without reading the data.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub(super) struct Hashes {
    pub slots: [[u32; 8]; STEP / 8],
    pub entries: [[u32; 8]; STEP / 8],
}

impl Hashes {
    pub const EMPTY: Self = Self { slots: [[0; 8]; _], entries: [[0; 8]; _] };

    /// Hashes the `STEP` positions from `position` on, for a table of `1 << slot_bits` slots.
    #[inline(always)]
    pub fn fill(&mut self, vector: impl MatchVector, block: &[u8], position: usize, slot_bits: u32) {
        let padded;
        let bytes: &[u8; STEP + 8] = match block[position..].first_chunk() {
            Some(bytes) => bytes,
            // Positions that hash the padding are too near the end to match, and nothing follows them.
            None => {
                padded = pad(&block[position..]);
                &padded
            }
        };
        for eight in 0..STEP / 8 {
            let bytes = &bytes[eight * 8..][..16].as_chunks().0[0];
            (self.slots[eight], self.entries[eight]) = vector.hash_eight(bytes, position + eight * 8, slot_bits);
        }
    }
}

#[cold]
fn pad(tail: &[u8]) -> [u8; STEP + 8] {
    std::array::from_fn(|byte| tail.get(byte).copied().unwrap_or(0))
}
