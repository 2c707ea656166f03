//! Cuts the files of a survey into parts of about equal size.
//!
//! Within a window around that size, a cut falls where a hash of the name is lowest. So a file that comes, goes or
//! grows moves only the cuts near it, and a rerun can keep the other parts.

use std::ops::Range;

use crate::format::bases::MAX_BASES;

/// An entry takes about as long as this many bytes.
pub(super) const ENTRY_WEIGHT: u64 = 1 << 10;
const MIN_DEFAULT_SIZE: u64 = 16 << 20;
/// Parts may be a quarter smaller than planned, so this limit leaves a third of the bases to later increments.
const USUAL_MAX_PARTS: u64 = MAX_BASES as u64 / 2;
const SLICES_PER_PART: u64 = 4;

/// What cutting needs to know of a file.
#[derive(Clone, Copy)]
pub(super) struct Weighed {
    pub size: u64,
    /// How much of that is not holes.
    pub data_size: u64,
    pub name_hash: u32,
}

/// The index of a file, and the range of it that a part holds. The range is empty unless the file has data of its own.
pub(super) type Portioned = (usize, Range<u64>);

/// A file, or a slice of a large one. A cut may follow any unit.
struct CutUnit {
    number: usize,
    range: Range<u64>,
    weight: u64,
    hash: u32,
}

/// Without a `wanted` size, both the size and the number of parts grow with the root of the total. That never depends
/// on the cluster, so neither does the archive.
pub(super) fn part_size(files: &[Weighed], wanted: Option<u64>, block_size: u64) -> u64 {
    let total = files.iter().fold(0, |sum: u64, file| sum.saturating_add(file.data_size + ENTRY_WEIGHT));
    let by_default = (1 << (total.isqrt() << 10).max(1).ilog2()).max(MIN_DEFAULT_SIZE);
    let least = total.div_ceil(USUAL_MAX_PARTS).next_power_of_two().max(SLICES_PER_PART * block_size);
    wanted.unwrap_or(by_default).max(least)
}

pub(super) fn cut(files: &[Weighed], part_size: u64, block_size: u64) -> Vec<Vec<Portioned>> {
    let units = units_of(files, part_size / SLICES_PER_PART / block_size * block_size);
    let (window, mut rest) = (part_size - part_size / 4..part_size.saturating_add(part_size / 4), &units[..]);
    let portion = |units: &[CutUnit]| (units[0].number, units[0].range.start..units[units.len() - 1].range.end);
    std::iter::from_fn(|| {
        let part = rest.split_off(..first_cut(rest, &window)).filter(|part| !part.is_empty())?;
        Some(part.chunk_by(|a, b| a.number == b.number).map(portion).collect())
    })
    .collect()
}

fn units_of(files: &[Weighed], slice_size: u64) -> Vec<CutUnit> {
    let mut units = Vec::new();
    for (number, &Weighed { size, data_size, name_hash }) in files.iter().enumerate() {
        if data_size <= 2 * slice_size {
            units.push(CutUnit { number, range: 0..size, weight: data_size + ENTRY_WEIGHT, hash: name_hash });
            continue;
        }
        // The data of a sparse file is taken to be spread evenly.
        let spread = size / data_size;
        for start in (0..size).step_by((slice_size * spread) as usize) {
            let end = size.min(start + slice_size * spread);
            let hash = mixed(crc32fast::hash(&start.to_le_bytes()) ^ name_hash);
            let weight = (u128::from(end - start) * u128::from(data_size) / u128::from(size)) as u64;
            units.push(CutUnit { number, range: start..end, weight, hash });
        }
    }
    units
}

/// How many units the first part takes, so that its weight is within `window` if it can be.
fn first_cut(units: &[CutUnit], window: &Range<u64>) -> usize {
    let (mut weight, mut best) = (0u64, None::<(u32, usize)>);
    for (place, unit) in units.iter().enumerate() {
        weight = weight.saturating_add(unit.weight);
        match best {
            Some((_, count)) if weight > window.end => return count,
            _ if weight >= window.start && best.is_none_or(|(lowest, _)| unit.hash < lowest) => {
                best = Some((unit.hash, place + 1))
            }
            _ => {}
        }
    }
    units.len()
}

/// Spreads a CRC, which is linear in its input, so that similar names get unrelated hashes.
pub(super) fn mixed(crc: u32) -> u32 {
    crc.wrapping_mul(0x9e37_79b1)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn files(sizes: impl Iterator<Item = u64>) -> Vec<Weighed> {
        let hash = |number: u64| crc32fast::hash(blake3::hash(&number.to_le_bytes()).as_bytes());
        sizes.zip(0..).map(|(size, number)| Weighed { size, data_size: size, name_hash: hash(number) }).collect()
    }

    #[test]
    fn parts_are_about_equal_and_hold_each_byte_once_in_order() {
        let files = files((0..3000).map(|number| if number % 500 == 7 { 9_000_001 } else { number * 13 % 20_000 }));
        let parts = cut(&files, 1 << 20, 4096);
        for part in &parts[..parts.len() - 1] {
            let weight: u64 = part.iter().map(|(_, range)| range.end - range.start + ENTRY_WEIGHT).sum();
            assert!((3 << 18..(5 << 18) + 3 * ENTRY_WEIGHT).contains(&weight), "{weight}");
        }
        let mut next = (0, 0);
        for (number, range) in parts.concat() {
            assert!((number, range.start) == next && range.start % 4096 == 0);
            next = if range.end == files[number].size { (number + 1, 0) } else { (number, range.end) };
        }
        assert_eq!(next, (files.len(), 0));
    }

    #[test]
    fn a_sparse_file_counts_by_its_data() {
        let count = |data_size| cut(&[Weighed { size: 1 << 50, data_size, name_hash: 0 }], 1 << 20, 4096).len();
        assert!(count(0) == 1 && (80..130).contains(&count(100 << 20)));
    }

    #[test]
    fn a_file_that_grows_moves_few_cuts() {
        let mut files = files((0..20_000).map(|number| number * 13 % 20_000));
        let before = HashSet::<_>::from_iter(cut(&files, 1 << 20, 4096));
        files[50].size += 200_000;
        let changed = cut(&files, 1 << 20, 4096).into_iter().filter(|part| !before.contains(part)).count();
        assert!(before.len() > 150 && changed < 10, "{changed}");
    }

    #[test]
    fn no_total_and_no_wish_gives_more_parts_than_an_archive_may_have_bases() {
        for (total, wanted, expected) in [(0, None, 16 << 20), (1 << 40, None, 1 << 30), (1 << 50, Some(1), 1 << 40)] {
            let files = files([total].into_iter());
            assert_eq!(part_size(&files, wanted, 1 << 20), expected);
            assert!((1..MAX_BASES).contains(&cut(&files, expected, 1 << 20).len()));
        }
    }
}
