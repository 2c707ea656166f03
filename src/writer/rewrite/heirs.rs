//! Ties hard links and duplicates together again when some entries are left out.

use std::mem;
use std::ops::Range;

use crate::api::{Entry, EntryKind};
use crate::format::row::{Origin, Row};
use crate::reader::records::record::Member;

/// A member that stays.
struct Survivor {
    number: usize,
    /// The number of the member whose place it takes.
    place: usize,
    /// The place of its origin, and in the end the index of that among the survivors.
    origin: Option<Origin>,
    is_shared: bool,
}

/// The rows of the members that stay, each with its own data in the old archive. Origins count from the first row.
///
/// Where the holder of some content goes, the first remaining name of that content takes its place, so no data moves.
pub(super) fn remaining(mut members: Vec<Member>, stays: &[bool]) -> impl Iterator<Item = (Row, Range<u64>)> {
    survivors(&members, stays).into_iter().map(move |Survivor { number, origin, is_shared, .. }| {
        let data = if origin.is_none() { members[number].data() } else { 0..0 };
        let Row { entry, is_hollow, .. } = &mut members[number].row;
        let entry = Entry { hard_link: None, ..mem::replace(entry, Entry::new("", EntryKind::File)) };
        (Row { entry, origin, is_shared, is_hollow: *is_hollow }, data)
    })
}

fn survivors(members: &[Member], stays: &[bool]) -> Vec<Survivor> {
    // For each member, the entry that holds its content, and the first name of its file.
    let mut roots = Vec::<(usize, usize)>::with_capacity(members.len());
    for (number, member) in members.iter().enumerate() {
        roots.push(match member.row.origin {
            Some(Origin::Link(origin)) => roots[origin as usize],
            Some(Origin::Copy(origin)) => (roots[origin as usize].0, number),
            None => (number, number),
        });
    }

    let (mut is_held, mut first_places) = (vec![false; members.len()], vec![None; members.len()]);
    let mut survivors = Vec::with_capacity(members.len());
    for (number, (holder, file)) in roots.into_iter().enumerate().filter(|&(number, _)| stays[number]) {
        let is_heir = !mem::replace(&mut is_held[holder], true);
        let place = if is_heir { holder } else { number };
        let origin = match *first_places[file].get_or_insert(place) {
            _ if is_heir => None,
            first if first == place => Some(Origin::Copy(holder as u64)),
            first => Some(Origin::Link(first as u64)),
        };
        survivors.push(Survivor { number, place, origin, is_shared: false });
    }
    survivors.sort_by_key(|survivor| survivor.place);

    for index in 0..survivors.len() {
        let Some(origin) = survivors[index].origin else { continue };
        let found = survivors.partition_point(|survivor| (survivor.place as u64) < origin.number());
        (survivors[index].origin, survivors[found].is_shared) = (Some(origin.with_number(found as u64)), true);
    }
    survivors
}
