//! Ties hard links and duplicates together again when some entries are left out.

use std::collections::HashMap;
use std::ops::Range;

use crate::format::row::{Origin, Row};
use crate::reader::records::record::Member;

/// The rows of the members that stay, each with its own data in the old archive. Origins count from the first row.
///
/// Where the holder of some content goes, the first remaining name of that content takes its place, so no data moves.
pub(super) fn remaining(members: Vec<Member>, stays: &[bool]) -> Vec<(Row, Range<u64>)> {
    // For each member, the entry that holds its content, and the first name of its file.
    let mut roots = Vec::<(usize, usize)>::with_capacity(members.len());
    for (number, member) in members.iter().enumerate() {
        roots.push(match member.row.origin {
            Some(Origin::Link(origin)) => roots[origin as usize],
            Some(Origin::Copy(origin)) => (roots[origin as usize].0, number),
            None => (number, number),
        });
    }

    // Each row has the number of the member whose place it takes, and so has its origin.
    let (mut rows, mut places) = (Vec::new(), HashMap::new());
    let mut is_held = vec![false; members.len()];
    for (number, member) in members.into_iter().enumerate().filter(|&(number, _)| stays[number]) {
        let ((holder, file), data, mut row) = (roots[number], member.data(), member.row);
        let is_heir = !std::mem::replace(&mut is_held[holder], true);
        let place = if is_heir { holder } else { number };
        let first_name =
            if row.is_shared || row.origin.is_some() { *places.entry(file).or_insert(place) } else { place };
        row.origin = match first_name {
            _ if is_heir => None,
            first if first == place => Some(Origin::Copy(holder as u64)),
            first => Some(Origin::Link(first as u64)),
        };
        (row.is_shared, row.entry.hard_link) = (false, None);
        rows.push((place, row, if is_heir { data } else { 0..0 }));
    }
    rows.sort_by_key(|(place, ..)| *place);

    for number in 0..rows.len() {
        let Some(origin) = rows[number].1.origin else { continue };
        let found = rows.partition_point(|(place, ..)| (*place as u64) < origin.number());
        (rows[number].1.origin, rows[found].1.is_shared) = (Some(origin.with_number(found as u64)), true);
    }
    rows.into_iter().map(|(_, row, data)| (row, data)).collect()
}
