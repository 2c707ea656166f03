//! Cuts the files of a survey into parts of about equal size.
//!
//! Within a window around that size, a cut falls where a hash of the name is lowest. So a file that comes, goes or
//! grows moves only the cuts near it, and a rerun can keep the other parts.

use std::ops::Range;

use crate::format::bases::MAX_BASES;

/// An entry takes about as long as this many bytes.
pub(super) const ENTRY_WEIGHT: u64 = 1 << 10;
const MIN_DEFAULT_SIZE: u64 = 16 << 20;
/// A part has at least three quarters of its size, so this leaves a third of the bases to later increments.
const USUAL_MAX_PARTS: u64 = MAX_BASES as u64 / 2;
const SLICES_PER_PART: u64 = 4;

/// What cutting needs to know of a file.
#[derive(Clone, Copy)]
pub(super) struct Weighed {
    pub size: u64,
    pub name_hash: u32,
    /// A file that is mostly holes is never cut, and weighs little.
    pub is_sparse: bool,
}

impl Weighed {
    fn weight(&self) -> u64 {
        ENTRY_WEIGHT.saturating_add(if self.is_sparse { self.size.isqrt() } else { self.size })
    }
}

/// The index of a file, and the range of it that a part holds.
pub(super) type Portioned = (usize, Range<u64>);

/// Without a `wanted` size, both the size and the number of parts grow with the root of the total. That never depends
/// on the cluster, so neither does the archive.
pub(super) fn part_size(files: &[Weighed], wanted: Option<u64>, block_size: u64) -> u64 {
    let total = files.iter().fold(0, |sum: u64, file| sum.saturating_add(file.weight()));
    let by_default = (1 << (total.isqrt() << 10).max(1).ilog2()).max(MIN_DEFAULT_SIZE);
    wanted
        .unwrap_or(by_default)
        .max(total.div_ceil(USUAL_MAX_PARTS).next_power_of_two())
        .max(SLICES_PER_PART * block_size)
}

pub(super) fn cut(files: &[Weighed], part_size: u64, block_size: u64) -> Vec<Vec<Portioned>> {
    let slice_size = part_size / SLICES_PER_PART / block_size * block_size;
    let mut units = Vec::new();
    for (number, file) in files.iter().enumerate() {
        if file.is_sparse || file.size <= 2 * slice_size {
            units.push(((number, 0..file.size), file.weight(), file.name_hash));
            continue;
        }
        for start in (0..file.size).step_by(slice_size as usize) {
            let (end, hash) =
                (file.size.min(start + slice_size), crc32fast::hash(&start.to_le_bytes()) ^ file.name_hash);
            units.push(((number, start..end), end - start, hash.wrapping_mul(0x9e37_79b1)));
        }
    }

    let (window, mut rest, mut parts) =
        (part_size - part_size / 4..=part_size.saturating_add(part_size / 4), &units[..], Vec::new());
    while !rest.is_empty() {
        let (mut weight, mut count, mut lowest) = (0u64, rest.len(), None);
        for (place, &(_, own_weight, hash)) in rest.iter().enumerate() {
            weight = weight.saturating_add(own_weight);
            if weight > *window.end() && lowest.is_some() {
                break;
            }
            if weight >= *window.start() && lowest.is_none_or(|lowest| hash < lowest) {
                (count, lowest) = (place + 1, Some(hash));
            }
        }
        let taken;
        (taken, rest) = rest.split_at(if weight <= *window.end() { rest.len() } else { count });
        let of_one_file = taken.chunk_by(|a, b| a.0.0 == b.0.0);
        parts.push(
            of_one_file.map(|units| (units[0].0.0, units[0].0.1.start..units[units.len() - 1].0.1.end)).collect(),
        );
    }
    parts
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn files(sizes: impl Iterator<Item = u64>) -> Vec<Weighed> {
        let hash = |number: u64| crc32fast::hash(blake3::hash(&number.to_le_bytes()).as_bytes());
        sizes.zip(0..).map(|(size, number)| Weighed { size, name_hash: hash(number), is_sparse: false }).collect()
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
