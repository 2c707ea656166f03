//! Counts the names of files that have hard links. No entry records that, so it takes a pass over the whole index.

use std::collections::HashMap;
use std::sync::Mutex;

use super::lookup::Catalog;
use super::pass::PagePass;
use crate::api::{Result, catch_damage};
use crate::format::header::Header;
use crate::format::row::Origin;
use crate::frames::reader::FrameReader;
use crate::reader::records::record::Member;
use crate::sys::threads::locked;

/// By the number of a file's first entry, how many further names it has. This is filled when it is first needed.
#[derive(Default)]
pub(crate) struct LinkCounts(Mutex<Option<HashMap<u64, u64>>>);

impl LinkCounts {
    /// How many paths lead to the file whose first entry is `first`.
    pub fn of(&self, source: &FrameReader, catalog: &Catalog, first: &Member) -> Result<u64> {
        if !first.row.is_shared {
            return Ok(1);
        }
        let mut counts = locked(&self.0);
        let counts = match &mut *counts {
            Some(counts) => counts,
            unknown => unknown.insert(count_all(source, catalog)?),
        };
        let Some(further) = counts.get(&first.number) else { return Ok(1) };
        Ok(further + u64::from(catalog.is_current(source, first)?))
    }
}

/// The names on a damaged page cannot be reached, and so do not count.
fn count_all(source: &FrameReader, catalog: &Catalog) -> Result<HashMap<u64, u64>> {
    let (mut pages, mut firsts, mut counts) = (PagePass::from_page(0), HashMap::new(), HashMap::new());
    while let Some(members) = catch_damage(pages.next(source, &catalog.index))?.unwrap_or(Some(Vec::new())) {
        for member in members {
            let Some(Origin::Link(origin)) = member.row.origin else { continue };
            let first = firsts.get(&origin).copied().unwrap_or(origin);
            firsts.extend(member.row.is_shared.then_some((member.number, first)));
            if !source.header.has(Header::NAMES_MAY_REPEAT)
                || catch_damage(catalog.is_current(source, &member))? == Ok(true)
            {
                *counts.entry(first).or_default() += 1;
            }
        }
    }
    Ok(counts)
}
