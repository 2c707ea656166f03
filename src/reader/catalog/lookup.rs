//! Answers many lookups by path and by directory, from any thread. Each index page is read once, when it is first
//! needed, and is then kept.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

use super::index::{Index, member_numbered};
use crate::api::path::check_relative;
use crate::api::{Entry, Result};
use crate::codec::CpuEngine;
use crate::format::index::{EntryPagePlace, key_of};
use crate::format::row::{self, Origin};
use crate::frames::reader::FrameReader;
use crate::reader::held_text::HeldText;
use crate::reader::records::record::Member;
use crate::sys::threads::locked;

/// The index, with the entry pages that have been read so far.
pub(crate) struct Catalog {
    pub index: Index,
    held_text: Arc<HeldText>,
    loaded: RwLock<LoadedPages>,
    /// The thread that reads pages holds this lock, so that no page is read twice and other lookups go on meanwhile.
    loader: Mutex<CpuEngine>,
}

struct LoadedPages {
    /// The members of each page; empty until it is read.
    pages: Vec<Vec<Member>>,
    /// The numbers of the pages that have not been read.
    unread: BTreeSet<usize>,
    /// For the key of each path, the number of its last entry in the pages that have been read. In a key, a zero
    /// stands for `/`, so all that lies under a directory has one range of keys.
    latest: BTreeMap<Box<[u8]>, u64>,
}

impl LoadedPages {
    /// The first key that is not below `start`.
    fn key_from(&self, start: &[u8]) -> Option<&[u8]> {
        self.latest.range::<[u8], _>((Included(start), Unbounded)).next().map(|(key, _)| &**key)
    }
}

impl Catalog {
    pub fn new(index: Index, held_text: Arc<HeldText>) -> Self {
        let count = index.pages.len();
        let loaded =
            LoadedPages { pages: vec![Vec::new(); count], unread: (0..count).collect(), latest: BTreeMap::new() };
        Self { index, held_text, loaded: RwLock::new(loaded), loader: Mutex::default() }
    }

    fn loaded(&self) -> RwLockReadGuard<'_, LoadedPages> {
        self.loaded.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the pages that `is_needed` picks by their numbers, from the last to the first, until it picks no more.
    fn load(&self, source: &FrameReader, is_needed: impl Fn(&LoadedPages, usize) -> bool) -> Result<()> {
        let needed = || {
            let loaded = self.loaded();
            Vec::from_iter(loaded.unread.iter().rev().copied().filter(|&number| is_needed(&loaded, number)))
        };
        if needed().is_empty() {
            return Ok(());
        }
        let mut engine = locked(&self.loader);
        let numbers = needed();
        let mut pages = self.index.read_pages(source, numbers.clone(), &mut engine);
        for _ in numbers.into_iter().take_while(|&number| is_needed(&self.loaded(), number)) {
            let Some((number, members)) = pages.next().transpose()? else { break };
            // A path is held twice, in its entry and in its key.
            members.iter().try_for_each(|member| self.held_text.add(2 * row::text_size(member.entry())))?;
            let mut loaded = self.loaded.write().unwrap_or_else(PoisonError::into_inner);
            for member in &members {
                let latest = loaded.latest.entry(key_of(member.entry().name_bytes()).collect()).or_default();
                *latest = member.number.max(*latest);
            }
            loaded.pages[number] = members;
            loaded.unread.remove(&number);
        }
        Ok(())
    }

    fn member_at(&self, source: &FrameReader, number: u64) -> Result<Option<Member>> {
        let page = self.index.page_of(number);
        if self.loaded().unread.contains(&page) {
            self.load(source, |_, candidate| candidate == page)?;
        }
        Ok(self.loaded().pages.get(page).and_then(|members| member_numbered(members, number)).cloned())
    }

    /// The last entry with this path.
    pub fn find(&self, source: &FrameReader, path: &[u8]) -> Result<Option<Member>> {
        if path.contains(&0) {
            return Ok(None);
        }
        let key = Vec::from_iter(key_of(path));
        self.load(source, |loaded, number| {
            let page = &self.index.pages[number];
            page.may_hold_key(&key) && loaded.latest.get(&*key).is_none_or(|&found| found < page.position.entry)
        })?;
        let number = self.loaded().latest.get(&*key).copied();
        number.map_or(Ok(None), |number| self.member_at(source, number))
    }

    /// Gives a member the data offset of the entry that holds its content.
    pub fn resolve(&self, source: &FrameReader, member: Member) -> Result<Member> {
        self.index.resolve(source, member, |number| self.member_at(source, number))
    }

    /// A member's entry. A hard link names its origin, unless a later entry has taken that name.
    pub fn entry_of(&self, source: &FrameReader, member: Member) -> Result<Entry> {
        let mut entry = member.row.entry;
        if let Some(Origin::Link(number)) = member.row.origin
            && let Some(origin) = self.member_at(source, number)?
            && self.find(source, origin.entry().name_bytes())?.is_some_and(|latest| latest.number == number)
        {
            entry.hard_link = Some(origin.entry().path().into());
        }
        Ok(entry)
    }

    /// Whether any entry lies under `directory`.
    pub fn has_children(&self, source: &FrameReader, directory: &[u8]) -> Result<bool> {
        let Some(prefix) = prefix_of(directory) else { return Ok(false) };
        let is_known = |loaded: &LoadedPages| loaded.key_from(&prefix).is_some_and(|key| key.starts_with(&prefix));
        self.load(source, |loaded, number| self.index.pages[number].may_hold_prefix(&prefix) && !is_known(loaded))?;
        Ok(is_known(&self.loaded()))
    }

    /// The names directly under `directory`, in order, whether or not they have entries of their own.
    pub fn children(&self, source: &FrameReader, directory: &[u8]) -> Result<BTreeSet<Vec<u8>>> {
        let Some(prefix) = prefix_of(directory) else { return Ok(BTreeSet::new()) };
        // If a page's lowest and highest keys lie under one child, they give its name, so the page need not be read.
        let only_child = |page: &EntryPagePlace| {
            let [lowest, highest] = [&page.lowest_key, &page.highest_key].map(|key| {
                let rest = key.strip_prefix(&*prefix)?;
                Some(&rest[..memchr::memchr(0, rest)?])
            });
            lowest.filter(|_| lowest == highest).map(<[u8]>::to_vec)
        };
        self.load(source, |_, number| {
            let page = &self.index.pages[number];
            page.may_hold_prefix(&prefix) && only_child(page).is_none()
        })?;
        let loaded = self.loaded();
        let mut names =
            BTreeSet::from_iter(loaded.unread.iter().filter_map(|&page| only_child(&self.index.pages[page])));
        let mut start = prefix.clone();
        while let Some(rest) = loaded.key_from(&start).and_then(|key| key.strip_prefix(&*prefix)) {
            let name = &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())];
            // All keys under this child sort before its name followed by a 1.
            start = [&prefix, name, &[1]].concat();
            names.insert(name.to_vec());
        }
        // Names such as `..` are dropped, since a caller that joined one to its own path would leave its directory.
        names.retain(|name| check_relative(name).is_ok());
        Ok(names)
    }
}

/// What the keys of all entries under `directory` start with; `None` if no path can be under it.
fn prefix_of(directory: &[u8]) -> Option<Vec<u8>> {
    (!directory.contains(&0)).then(|| key_of(directory).chain((!directory.is_empty()).then_some(0)).collect())
}
