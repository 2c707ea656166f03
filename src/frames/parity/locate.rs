//! Finds the shards of a stripe by their CRCs, also where bytes were inserted or removed.

use std::ops::Range;

use crc32fast::Hasher;

use super::medium::Medium;
use crate::api::Result;
use crate::format::parity::StripeMap;

/// A shard is searched for this far on each side of where the shard before it suggests.
const MAX_DRIFT: u64 = 8 << 10;

/// The shift of each shard of the map, or `None` if it is lost. `likely` are shifts at which frames were seen.
pub(super) fn locate_shards(medium: &Medium, map: &StripeMap, likely: &[i64]) -> Result<Vec<Option<i64>>> {
    let mut locator = ShardLocator { medium, map, shards: map.layout.shards(), bytes: Vec::new(), rolling: None };
    let (mut shifts, mut last) = (Vec::new(), 0);
    for number in 0..map.crcs.len() {
        let mut found = None;
        for &shift in [last].iter().chain(likely.iter().filter(|&&shift| shift != last)) {
            if found.is_none() && locator.is_at(number, shift)? {
                found = Some(shift);
            }
        }
        let found = if found.is_none() { locator.search(number, last)? } else { found };
        last = found.unwrap_or(last);
        shifts.push(found);
    }
    Ok(shifts)
}

struct ShardLocator<'a> {
    medium: &'a Medium<'a>,
    map: &'a StripeMap,
    shards: Vec<Range<u64>>,
    bytes: Vec<u8>,
    rolling: Option<Box<RollingCrc>>,
}

impl ShardLocator<'_> {
    fn is_at(&mut self, number: usize, shift: i64) -> Result<bool> {
        let Some(shard) = self.shards.get(number) else { return Ok(false) };
        self.bytes.resize((shard.end - shard.start) as usize, 0);
        let is_read = self.medium.read_shifted(shard.start, shift, &mut self.bytes)?;
        Ok(is_read && crc32fast::hash(&self.bytes) == self.map.crcs[number])
    }

    /// Among so many places a CRC may match by chance, so the next shard must be found with the same shift.
    fn search(&mut self, number: usize, near: i64) -> Result<Option<i64>> {
        let (offset, size) = (self.shards[number].start, self.map.layout.shard_size);
        let first = offset.saturating_add_signed(near).saturating_sub(MAX_DRIFT);
        if first >= self.medium.storage.medium_size() {
            return Ok(None);
        }
        self.bytes.resize(size + 2 * MAX_DRIFT as usize, 0);
        self.medium.read_or_zeros(first, &mut self.bytes)?;
        let rolling = self.rolling.get_or_insert_with(|| RollingCrc::new(size).into());
        let shift = rolling
            .find(&self.bytes, self.map.crcs[number])
            .map(|place| (first + place as u64).wrapping_sub(offset) as i64);
        let Some(shift) = shift else { return Ok(None) };
        Ok((self.is_at(number, shift)? && self.is_at(number + 1, shift)?).then_some(shift))
    }
}

/// Gives the CRC of each window of one size. A CRC is linear, apart from a constant that depends only on the size.
struct RollingCrc {
    size: usize,
    of_zeros: u32,
    /// What a byte adds as the window's last one, and what it has become when it has left the window.
    entering: [u32; 256],
    leaving: [u32; 256],
}

impl RollingCrc {
    fn new(size: usize) -> Self {
        let of_zeros = crc32fast::hash(&vec![0; size]);
        let table = |zeros: Hasher| {
            let crc = |byte: usize| {
                let mut crc = Hasher::new_with_initial(crc32fast::hash(&[byte as u8]));
                crc.combine(&zeros);
                crc.finalize()
            };
            let constant = crc(0);
            std::array::from_fn(|byte| crc(byte) ^ constant)
        };
        Self {
            size,
            of_zeros,
            entering: table(Hasher::new()),
            leaving: table(Hasher::new_with_initial_len(of_zeros, size as u64)),
        }
    }

    /// Where the first window with this CRC starts.
    fn find(&self, bytes: &[u8], crc: u32) -> Option<usize> {
        let (wanted, mut linear) = (crc ^ self.of_zeros, crc32fast::hash(&bytes[..self.size]) ^ self.of_zeros);
        for (place, (&old, &new)) in bytes.iter().zip(&bytes[self.size..]).enumerate() {
            if linear == wanted {
                return Some(place);
            }
            linear = self.entering[usize::from(linear as u8 ^ new)] ^ linear >> 8 ^ self.leaving[usize::from(old)];
        }
        (linear == wanted).then(|| bytes.len() - self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Shape;

    #[test]
    fn a_rolling_crc_finds_every_window_and_no_other() {
        let (bytes, rolling) = (Shape::Random.bytes(700, 1), RollingCrc::new(512));
        for (place, window) in bytes.windows(512).enumerate() {
            assert_eq!(rolling.find(&bytes, crc32fast::hash(window)), Some(place));
        }
        assert_eq!(rolling.find(&bytes, crc32fast::hash(&bytes[..511])), None);
    }
}
