//! The index pages that a catalog holds in memory, searchable by path.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound::{Included, Unbounded};

use super::index::member_numbered;
use crate::format::index::key_of;
use crate::format::row;
use crate::reader::records::record::Member;

/// What a member costs besides its text: itself, and its node in the map of paths.
const MEMBER_SIZE: usize = size_of::<Member>() + 80;
const SHORTCUT_SIZE: usize = 48;

/// Which origins are followed from a member.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Follow {
    /// Only hard links, which lead to the file's first name.
    Links,
    /// Links and duplicates, which lead to the entry that holds the content.
    All,
}

pub(super) struct KeptPages {
    /// The members of each page; empty unless it is kept.
    pages: Vec<Vec<Member>>,
    /// The numbers of the pages that are not kept.
    pub missing: BTreeSet<usize>,
    /// For the key of each path, the page and the number of its last entry here. In a key, a zero stands for `/`, so
    /// all that lies under a directory has one range of keys.
    latest: BTreeMap<Box<[u8]>, (usize, u64)>,
    /// Where long chains of origins end, by the numbers of their entries, so that no chain is followed twice.
    shortcuts: HashMap<(u64, Follow), u64>,
    /// About how many bytes all this takes.
    pub size: usize,
}

impl KeptPages {
    pub fn new(page_count: usize) -> Self {
        let (pages, missing) = (vec![Vec::new(); page_count], (0..page_count).collect());
        Self { pages, missing, latest: BTreeMap::new(), shortcuts: HashMap::new(), size: 0 }
    }

    pub fn keep(&mut self, page: usize, members: Vec<Member>) {
        for member in &members {
            let latest = self.latest.entry(key_of(member.entry().name_bytes()).collect()).or_default();
            *latest = (page, member.number).max(*latest);
            // A path is held twice, in its entry and in its key.
            self.size += MEMBER_SIZE + 2 * row::text_size(member.entry());
        }
        self.pages[page] = members;
        self.missing.remove(&page);
    }

    pub fn member(&self, page: usize, number: u64) -> Option<&Member> {
        member_numbered(self.pages.get(page)?, number)
    }

    /// The first key that is not below `start`, and its last entry.
    pub fn first_from(&self, start: &[u8]) -> Option<(&[u8], &Member)> {
        let (key, &(page, number)) = self.latest.range::<[u8], _>((Included(start), Unbounded)).next()?;
        Some((key, self.member(page, number)?))
    }

    pub fn shortcut(&self, from: u64, follow: Follow) -> Option<u64> {
        self.shortcuts.get(&(from, follow)).copied()
    }

    pub fn add_shortcuts(&mut self, from: &[u64], follow: Follow, to: u64) {
        let new = from.iter().filter(|&&number| self.shortcuts.insert((number, follow), to).is_none());
        self.size += SHORTCUT_SIZE * new.count();
    }
}
