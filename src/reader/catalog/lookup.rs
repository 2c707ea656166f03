//! Answers many lookups by path and by directory, from any thread.
//!
//! An index page is read when it is first needed, and is then kept. When the kept pages reach their limit, the next
//! lookup that needs another drops them all. A lookup that needs more than the limit sees the rest without keeping it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::index::Index;
use super::kept_pages::{Follow, KeptPages};
use crate::api::path::{check_relative, join};
use crate::api::{Entry, Result};
use crate::codec::CpuEngine;
use crate::format::entries::EntryTable;
use crate::format::index::{EntryPagePlace, INDEX_DISAGREES, key_of};
use crate::format::require;
use crate::format::row::{self, Origin};
use crate::frames::reader::FrameReader;
use crate::reader::held_text::HeldText;
use crate::reader::records::record::Member;
use crate::sys::threads::locked;

/// Only a chain of origins that is longer than this gets shortcuts. Every hard link to a duplicate has this length.
const USUAL_CHAIN: usize = 2;

/// What lies directly under a directory, by name. A directory that has no entry of its own has no member.
pub(crate) type Children = BTreeMap<Vec<u8>, Option<Member>>;

/// The index, with some of its entry pages in memory.
pub(crate) struct Catalog {
    pub index: Index,
    /// Whether the pages' ranges of keys are in order, so that they can be searched by halving.
    is_sorted: bool,
    kept: RwLock<KeptPages>,
    max_kept_size: AtomicUsize,
    /// The thread that reads pages holds this lock, so that no page is read twice and other lookups go on meanwhile.
    loader: Mutex<CpuEngine>,
}

impl Catalog {
    pub fn new(index: Index, max_kept_size: usize) -> Self {
        let in_order = |page: &EntryPagePlace| page.lowest_key <= page.highest_key;
        let is_sorted =
            index.pages.iter().all(in_order) && index.pages.is_sorted_by(|a, b| a.highest_key <= b.lowest_key);
        let kept = RwLock::new(KeptPages::new(index.pages.len()));
        Self { index, is_sorted, kept, max_kept_size: max_kept_size.into(), loader: Mutex::default() }
    }

    pub fn set_capacity(&self, bytes: usize) {
        self.max_kept_size.store(bytes, Relaxed);
        drop(self.begin_loading());
    }

    fn kept(&self) -> RwLockReadGuard<'_, KeptPages> {
        self.kept.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn kept_mut(&self) -> RwLockWriteGuard<'_, KeptPages> {
        self.kept.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_full(&self) -> bool {
        self.kept().size > self.max_kept_size.load(Relaxed)
    }

    /// Takes the right to change which pages are kept, and makes room for another.
    fn begin_loading(&self) -> MutexGuard<'_, CpuEngine> {
        let engine = locked(&self.loader);
        if self.is_full() {
            *self.kept_mut() = KeptPages::new(self.index.pages.len());
        }
        engine
    }

    fn read_pages(
        &self,
        source: &FrameReader,
        numbers: Vec<usize>,
        engine: &mut CpuEngine,
    ) -> impl Iterator<Item = (usize, Result<Vec<Member>>)> {
        let members_of = |page: &EntryPagePlace, table: EntryTable| {
            // A path outside its page's range would be found or not, depending on which pages were read before.
            let is_in_range = table.rows().all(|row| page.may_hold(row.entry.name_bytes()));
            source.check(page.offset, require(is_in_range, INDEX_DISAGREES)).map(|()| Member::all_of(table).collect())
        };
        let tables = self.index.search_pages(source, numbers, engine);
        tables
            .map(move |(number, table)| (number, table.and_then(|table| members_of(&self.index.pages[number], table))))
    }

    /// A range of pages outside which no key starts with `prefix`.
    fn pages_around(&self, prefix: &[u8]) -> Range<usize> {
        let pages = &self.index.pages;
        let start = if self.is_sorted { pages.partition_point(|page| page.ends_before(prefix)) } else { 0 };
        let is_reached = |page: &EntryPagePlace| !self.is_sorted || page.may_hold_prefix(prefix);
        start..start + pages[start..].partition_point(is_reached)
    }

    /// Answers a question about the keys that start with `prefix`. `from_kept` gives the answer as far as the kept
    /// pages know it, `may_change` says whether another page could add to that, and `add` is shown that page's members.
    fn search<T>(
        &self,
        source: &FrameReader,
        prefix: &[u8],
        from_kept: impl Fn(&KeptPages) -> T,
        may_change: impl Fn(&T, &EntryPagePlace) -> bool,
        add: impl Fn(&mut T, &Member) -> Result<()>,
    ) -> Result<T> {
        let begin = || {
            let kept = self.kept();
            let (answer, missing) = (from_kept(&kept), kept.missing.range(self.pages_around(prefix)).copied());
            let needed = Vec::from_iter(missing.rev().filter(|&page| may_change(&answer, &self.index.pages[page])));
            (answer, needed)
        };
        if let (answer, needed) = begin()
            && needed.is_empty()
        {
            return Ok(answer);
        }
        let mut engine = self.begin_loading();
        let (mut answer, needed) = begin();
        for (page, members) in self.read_pages(source, needed, &mut engine) {
            // Pages that were fetched with the needed ones are kept too, or later lookups would fetch them again.
            if !may_change(&answer, &self.index.pages[page]) && (self.is_full() || members.is_err()) {
                break;
            }
            let members = members?;
            members.iter().try_for_each(|member| add(&mut answer, member))?;
            if !self.is_full() {
                self.kept_mut().keep(page, members);
            }
        }
        Ok(answer)
    }

    /// The last entry with this path.
    pub fn find(&self, source: &FrameReader, path: &[u8]) -> Result<Option<Member>> {
        let key = &Vec::from_iter(key_of(path));
        let has_path = |member: &&Member| member.entry().name_bytes() == path;
        let is_before = |found: &Option<Member>, number| found.as_ref().is_none_or(|found| found.number < number);
        self.search(
            source,
            key,
            |kept| kept.first_from(key).map(|(_, member)| member).filter(has_path).cloned(),
            |found, page| page.may_hold(key) && is_before(found, page.position.entry),
            |found, member| {
                if has_path(&member) && is_before(found, member.number) {
                    *found = Some(member.clone());
                }
                Ok(())
            },
        )
    }

    /// Whether any entry lies under `directory`.
    pub fn has_children(&self, source: &FrameReader, directory: &[u8]) -> Result<bool> {
        let (start, prefix) = &prefixes_of(directory);
        let is_under = |member: &Member| member.entry().name_bytes().starts_with(start);
        self.search(
            source,
            prefix,
            |kept| kept.first_from(prefix).is_some_and(|(_, member)| is_under(member)),
            |&is_found, page| !is_found && page.may_hold_prefix(prefix),
            |is_found, member| {
                *is_found |= is_under(member);
                Ok(())
            },
        )
    }

    pub fn children(&self, source: &FrameReader, directory: &[u8]) -> Result<Children> {
        let ((start, prefix), held_text) = (&prefixes_of(directory), HeldText::within(None));
        let from_kept = |kept: &KeptPages| {
            let (mut children, mut next) = (Children::new(), prefix.clone());
            while let Some((key, member)) = kept.first_from(&next).filter(|(key, _)| key.starts_with(prefix)) {
                if !is_relative(&member.entry().name_bytes()[start.len()..]) {
                    next = [key, &[0]].concat();
                    continue;
                }
                let (name, is_whole) = first_part(&key[prefix.len()..], 0);
                children.insert(name.into(), is_whole.then(|| member.clone()));
                // All keys under this child sort before its name followed by a 1.
                next = [prefix, name, &[1]].concat();
            }
            children
        };
        let add = |children: &mut Children, member: &Member| {
            let Some(rest) = member.entry().name_bytes().strip_prefix(&**start).filter(|rest| is_relative(rest)) else {
                return Ok(());
            };
            let (name, is_whole) = first_part(rest, b'/');
            if !children.contains_key(name) {
                held_text.add(name.len())?;
                children.insert(name.into(), None);
            }
            if let Some(child) = children.get_mut(name).filter(|_| is_whole)
                && child.as_ref().is_none_or(|child| child.number < member.number)
            {
                held_text.add(row::text_size(member.entry()))?;
                *child = Some(member.clone());
            }
            Ok(())
        };
        let may_change =
            |_: &_, page: &EntryPagePlace| page.may_hold_prefix(prefix) && only_child(page, prefix).is_none();
        let mut children = self.search(source, prefix, from_kept, may_change, add)?;
        for name in self.index.pages[self.pages_around(prefix)].iter().filter_map(|page| only_child(page, prefix)) {
            children.entry(name.into()).or_default();
        }
        Ok(children)
    }

    fn member_at(&self, source: &FrameReader, number: u64) -> Result<Option<Member>> {
        let page = self.index.page_of(number);
        let if_kept = || self.kept().member(page, number).cloned();
        if let Some(member) = if_kept() {
            return Ok(Some(member));
        }
        let mut engine = self.begin_loading();
        let missing = Vec::from_iter(self.kept().missing.get(&page).copied());
        for (page, members) in self.read_pages(source, missing, &mut engine) {
            self.kept_mut().keep(page, members?);
        }
        Ok(if_kept())
    }

    /// The entry at the end of a member's chain of origins, which is the member itself if it has no origin.
    fn last_origin(&self, source: &FrameReader, mut member: Member, follow: Follow) -> Result<Member> {
        let mut passed = Vec::new();
        while let Some(origin) = member.row.origin
            && (follow == Follow::All || matches!(origin, Origin::Link(_)))
        {
            passed.push(member.number);
            let number = self.kept().shortcut(member.number, follow).unwrap_or(origin.number());
            member = self.index.check_origin(source, member, self.member_at(source, number)?)?;
        }
        if passed.len() > USUAL_CHAIN {
            self.kept_mut().add_shortcuts(&passed, follow, member.number);
        }
        Ok(member)
    }

    /// Where a member's content is in the archive's data.
    pub fn data_of(&self, source: &FrameReader, member: &Member) -> Result<Range<u64>> {
        Ok(self.last_origin(source, member.clone(), Follow::All)?.data())
    }

    /// The first entry of the member's file, which is the member itself unless that is a hard link.
    pub fn first_name(&self, source: &FrameReader, member: Member) -> Result<Member> {
        self.last_origin(source, member, Follow::Links)
    }

    /// Whether no later entry has taken the member's path.
    pub fn is_current(&self, source: &FrameReader, member: &Member) -> Result<bool> {
        Ok(self.find(source, member.entry().name_bytes())?.is_some_and(|now| now.number == member.number))
    }

    /// A member's entry. A hard link names its file's first path, unless a later entry has taken that.
    pub fn entry_of(&self, source: &FrameReader, mut member: Member) -> Result<Entry> {
        if let Some(Origin::Link(_)) = member.row.origin {
            let first = self.first_name(source, member.clone())?;
            member.row.entry.hard_link = self.is_current(source, &first)?.then(|| first.entry().path().into());
        }
        Ok(member.row.entry)
    }
}

/// Only a path that passes this test implies a child. A caller that joined a name such as `..` to its own path would
/// leave its directory.
fn is_relative(path: &[u8]) -> bool {
    check_relative(path).is_ok()
}

/// What the paths, and the keys, of all entries under `directory` start with.
fn prefixes_of(directory: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let start = join(directory, b"");
    let key = key_of(&start).collect();
    (start, key)
}

/// What comes before the first `separator`, and whether that is all.
fn first_part(path: &[u8], separator: u8) -> (&[u8], bool) {
    memchr::memchr(separator, path).map_or((path, true), |end| (&path[..end], false))
}

/// The child of a directory under which a whole page lies. The page's keys give its name, so the page need not be read.
fn only_child<'a>(page: &'a EntryPagePlace, prefix: &[u8]) -> Option<&'a [u8]> {
    let [lowest, highest] = [&page.lowest_key, &page.highest_key].map(|key| key.strip_prefix(prefix));
    let (name, is_whole) = first_part(lowest?, 0);
    let is_implied = lowest?.split(|&byte| byte == 0).all(is_relative);
    (!is_whole && is_implied && first_part(highest?, 0) == (name, false)).then_some(name)
}
