//! Holds the bases of an archive, and knows each by its identity alone.

use std::collections::HashMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::base_search::BaseSearch;
use crate::api::{Base, Damage, Error, Identity, Notice, ReadOptions, Result, catch_damage};
use crate::format::Flaw;
use crate::frames::reader::FrameReader;
use crate::storage::input::Places;

const NOT_LISTED: Flaw = Flaw("a block refers to a base that is not listed");
/// Remote bases are fetched whole, before they are needed, as far as this many bytes of them. Larger ones repay the time
/// that their storage takes to notice that it is being read in order.
const MAX_FETCHED_AHEAD: u64 = 32 << 20;

/// The bases that an archive lists, and those of them that were found.
pub(crate) struct Bases {
    listed: Result<Vec<Base>, Damage>,
    found: HashMap<Identity, FrameReader<'static>>,
    /// For a base that is missing, what was met in its place.
    impostors: HashMap<Identity, String>,
    /// Whether the job reads all of the archive. That goes through the parts of a cluster's job one after the other.
    pub are_read_in_order: bool,
    /// The highest number of a base that has been used.
    last_used: AtomicU32,
}

impl Bases {
    /// Looks for the bases at the `base_paths`, which are archives or directories, and beside `source`. One that is
    /// missing is an error only once it is asked for.
    pub fn find(source: &FrameReader, options: &ReadOptions) -> Result<Self> {
        let listed = catch_damage(source.base_list())?;
        let (found, impostors) = match listed.as_deref() {
            Ok(listed @ [_, ..]) => BaseSearch::run(source, listed, options)?,
            _ => Default::default(),
        };
        Ok(Self { listed, found, impostors, are_read_in_order: false, last_used: 0.into() })
    }

    /// Call this before a block of the base with this number is read.
    pub fn fetch_ahead_of(&self, number: u32) {
        if !self.are_read_in_order || self.last_used.fetch_max(number, Relaxed) >= number {
            return;
        }
        let mut room = MAX_FETCHED_AHEAD;
        for base in self.listed().iter().skip(number as usize - 1).map_while(|base| self.found.get(&base.identity)) {
            let Some(rest) = room.checked_sub(base.known_size()) else { break };
            room = rest;
            base.will_read(0..u64::MAX);
        }
    }

    pub fn listed(&self) -> &[Base] {
        self.listed.as_deref().unwrap_or_default()
    }

    /// The numbers of the listed bases.
    pub fn numbers(&self) -> std::ops::RangeInclusive<u32> {
        1..=self.listed().len() as u32
    }

    pub fn are_all_found(&self) -> bool {
        self.found.len() == self.listed().len()
    }

    pub fn found(&self) -> impl Iterator<Item = &FrameReader<'static>> {
        self.found.values()
    }

    /// Where the bases that were found are. No job may replace or remove them.
    pub fn places(&self) -> Places {
        self.found().map(|base| &base.places).collect()
    }

    /// What reading has shown to be wrong with the bases' media.
    pub fn notices(&self) -> impl Iterator<Item = Notice> {
        let in_order = self.listed().iter().filter_map(|base| self.found.get(&base.identity));
        in_order.flat_map(FrameReader::notices).filter(Notice::is_warning)
    }

    /// The entry of the list for a base's number, which the block at `offset` in `source` has used.
    pub fn entry(&self, source: &FrameReader, number: u32, offset: u64) -> Result<&Base> {
        let listed = self.listed.as_ref().map_err(|&damage| Error::Damaged { path: source.name.clone(), damage })?;
        source.check(offset, listed.get(number as usize - 1).ok_or(NOT_LISTED))
    }

    /// Like `entry`, but gives the base itself.
    pub fn get(&self, source: &FrameReader, number: u32, offset: u64) -> Result<&FrameReader<'static>> {
        let base = self.entry(source, number, offset)?;
        self.found.get(&base.identity).ok_or_else(|| Error::MissingBase {
            path: source.name.clone(),
            base: base.clone(),
            found: self.impostors.get(&base.identity).cloned(),
        })
    }
}
