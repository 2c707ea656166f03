//! Turns a tar's members into entries.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;

use super::staging::{HashedContent, StagedMember, Staging};
use crate::api::path::NameHash;
use crate::api::{Entry, Notice, NoticeKind, Result};
use crate::format::Flaw;
use crate::ops::convert::relative_names::{RelativeNames, hash_of, is_root};
use crate::tar::read::content::{FileContent, TarBytes};
use crate::tar::read::seekable::MemberContent;
use crate::tar::read::{MemberBody, TarMember, TarReader};
use crate::tar::sparse::SparseMap;
use crate::tree::store::MIN_HOLLOW_BYTES;
use crate::writer::entries::EntryWriter;

/// Adds a tar's members.
pub(super) struct Importer<'a, 'b> {
    entries: &'a mut EntryWriter<MemberContent<'b>>,
    staging: Staging<'b>,
    names: RelativeNames,
    /// The paths in the tar whose last member was skipped.
    skipped: HashSet<NameHash>,
}

/// Where the bytes of a member are when it is added.
enum MemberData<'a, 'b> {
    Staged(HashedContent),
    Next(&'a mut TarBytes<'b>),
}

impl<'a, 'b> Importer<'a, 'b> {
    pub fn new(entries: &'a mut EntryWriter<MemberContent<'b>>) -> Self {
        Self { entries, staging: Staging::default(), names: RelativeNames::default(), skipped: HashSet::new() }
    }

    /// Adds the member that has been read already, and all that follow it.
    pub fn run(mut self, mut reader: TarReader<'b>, first: Option<TarMember>) -> Result<()> {
        let outcome = self.read_all(&mut reader, first);
        // The members before a failure are added too, so that their notices are given.
        self.add_staged().and(outcome)?;
        let last_notice = reader.finish()?.map(|kind| Notice::new(reader.bytes.name, kind));
        reader.notices.into_iter().chain(last_notice).try_for_each(|notice| self.entries.notify(notice))?;
        let Some(tar) = reader.bytes.seekable() else { return Ok(()) };
        self.entries.planner.feed.wait_until_idle()?;
        tar.check()
    }

    fn read_all(&mut self, reader: &mut TarReader<'b>, mut next: Option<TarMember>) -> Result<()> {
        while let Some(member) = next {
            if !is_root(&member.entry) {
                self.stage_or_add(StagedMember { notices: mem::take(&mut reader.notices), member }, &mut reader.bytes)?;
            }
            reader.bytes.seekable().map_or(Ok(()), |tar| tar.check())?;
            next = reader.next()?;
        }
        Ok(())
    }

    fn stage_or_add(&mut self, staged: StagedMember, bytes: &mut TarBytes<'b>) -> Result<()> {
        let size = match &staged.member.body {
            MemberBody::Extents(map)
                if map.size > self.entries.planner.block_size as u64 || map.stored_size() < map.size =>
            {
                self.add_staged()?;
                return self.add(staged, MemberData::Next(bytes));
            }
            MemberBody::Extents(map) => map.size,
            _ => 0,
        };
        self.staging.add(staged, size, bytes)?;
        if self.staging.is_full(&self.entries.resources) { self.add_staged() } else { Ok(()) }
    }

    fn add_staged(&mut self) -> Result<()> {
        let mut members = self.staging.take(&self.entries.resources, &self.entries.options);
        members.try_for_each(|(staged, content)| self.add(staged, MemberData::Staged(content?)))
    }

    fn add(&mut self, StagedMember { notices, member }: StagedMember, data: MemberData<'_, 'b>) -> Result<()> {
        notices.into_iter().try_for_each(|notice| self.entries.notify(notice))?;
        let TarMember { entry, body, attribute_loss } = member;
        let (path, given) = (entry.path().to_owned(), hash_of(entry.path()));
        let entry = self.names.claim(entry, self.entries);
        let refusal = match (entry, body, data) {
            (_, MemberBody::Unsupported(reason), _) => Some(reason),
            (Err(Flaw(reason)), MemberBody::Extents(map), MemberData::Next(bytes)) => {
                bytes.skip(map.stored_size()).map(|()| Some(reason))?
            }
            (Err(Flaw(reason)), ..) => Some(reason),
            (Ok(entry), MemberBody::HardLink(target), _) => {
                // Another file may have the stored path of a skipped one.
                let is_linked = !self.skipped.contains(&hash_of(&target)) && self.entries.add_link(entry, &target)?;
                (!is_linked).then_some("it is a hard link to no file that was stored")
            }
            (Ok(entry), MemberBody::Extents(map), data) => {
                self.add_with_content(entry, &map, data)?;
                if let Some(cause) = attribute_loss {
                    self.entries.notify(Notice::new(&path, NoticeKind::AttributesLeftOut(cause)))?;
                }
                None
            }
        };
        let Some(reason) = refusal else {
            self.skipped.remove(&given);
            return Ok(());
        };
        self.skipped.insert(given);
        self.entries.notify(Notice::new(path, NoticeKind::Skipped(reason)))
    }

    fn add_with_content(&mut self, entry: Entry, map: &SparseMap, data: MemberData<'_, 'b>) -> Result<()> {
        let (size, hole_size) = (map.size, map.size - map.stored_size());
        let bytes = match data {
            MemberData::Staged((content, hash)) => return self.entries.add_small(entry, content, hash),
            MemberData::Next(bytes) => bytes,
        };
        if hole_size == 0
            && let Some(content) = bytes.defer(size)?
        {
            let tar = Arc::clone(&content.tar);
            return self.entries.add_large(entry, content, size, || tar.has_failed());
        }
        let mut content = FileContent { bytes, extents: &map.extents, size, offset: 0 };
        self.entries.add_stream(entry, &mut content, Some(size), hole_size >= MIN_HOLLOW_BYTES)
    }
}
