//! Deals entries out to blocks. It goes by the walk's order and sizes alone, never by timing.

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use crate::format::entries;
use crate::fs::source::{Reading, SourceFile};
use crate::fs::walk::Found;
use crate::pipeline::{Feed, Slot};
use crate::{Entry, EntryKind, Notice, NoticeKind, Result};

/// What one slot is for.
pub(super) enum Plan {
    /// Entries, and the small files among them, which share the slot.
    Group(Group),
    /// A block of the open file.
    Piece { file: Arc<OpenFile>, offset: u64, size: usize, is_last: bool },
    /// A block of an open file of unknown size, which is in the slot already.
    ReadPiece { file: Arc<OpenFile>, reading: Reading, is_last: bool },
}

#[derive(Default)]
pub(super) struct Group {
    pub members: Vec<Found>,
    pub open: Option<Entry>,
    pub notices: Vec<Notice>,
    data_size: usize,
    text_size: usize,
}

pub(super) struct OpenFile {
    pub source: SourceFile,
    pub path: PathBuf,
}

pub(super) struct Planner<'a, 'b, Job> {
    feed: &'a mut Feed<'b, Job>,
    block_size: usize,
    group: Group,
}

impl<'a, 'b, Job: From<Plan>> Planner<'a, 'b, Job> {
    pub fn new(feed: &'a mut Feed<'b, Job>, block_size: usize) -> Self {
        Self { feed, block_size, group: Group::default() }
    }

    pub fn add(&mut self, found: Result<Found, Notice>) -> Result<()> {
        match found {
            Err(notice) => self.group.notices.push(notice),
            Ok(found)
                if found.entry.kind == EntryKind::File && !(1..=self.block_size as u64).contains(&found.entry.size) =>
            {
                match SourceFile::open(&found.source, found.fingerprint) {
                    Err(error) => self.group.notices.push(Notice::new(found.source, NoticeKind::Unreadable(error))),
                    Ok(source) if found.entry.size > 0 => self.add_large(found, source)?,
                    Ok(source) => self.add_sizeless(found, source)?,
                }
            }
            Ok(found) => self.add_member(found)?,
        }
        if entries::table_is_full(self.group.members.len() + self.group.notices.len(), self.group.text_size) {
            self.end_group()?;
        }
        Ok(())
    }

    pub fn end_group(&mut self) -> Result<()> {
        let slot = self.feed.slot()?;
        self.feed.submit(Plan::Group(mem::take(&mut self.group)).into(), slot)
    }

    fn add_member(&mut self, found: Found) -> Result<()> {
        let size = found.entry.size as usize;
        if self.group.data_size + size > self.block_size {
            self.end_group()?;
        }
        self.group.data_size += size;
        self.group.text_size += found.entry.text_size();
        self.group.members.push(found);
        Ok(())
    }

    fn begin_open(&mut self, found: Found, source: SourceFile) -> Result<Arc<OpenFile>> {
        self.group.open = Some(found.entry);
        self.end_group()?;
        Ok(Arc::new(OpenFile { source, path: found.source }))
    }

    fn add_large(&mut self, found: Found, source: SourceFile) -> Result<()> {
        let file_size = found.entry.size;
        let file = self.begin_open(found, source)?;
        for offset in (0..file_size).step_by(self.block_size) {
            let size = (file_size - offset).min(self.block_size as u64);
            let piece = Plan::Piece {
                file: Arc::clone(&file),
                offset,
                size: size as usize,
                is_last: offset + size == file_size,
            };
            let slot = self.feed.slot()?;
            self.feed.submit(piece.into(), slot)?;
        }
        Ok(())
    }

    /// Files under `/proc` have content though their size is 0, so only reading tells.
    fn add_sizeless(&mut self, found: Found, source: SourceFile) -> Result<()> {
        // Some of them answer only a first read that is large enough.
        let mut start = [0; *crate::format::BLOCK_SIZES.start()];
        let probe = source.read(0, &mut start);
        if probe.size == 0 {
            return match probe.error {
                Some(error) => self.add(Err(Notice::new(found.source, NoticeKind::Unreadable(error)))),
                None => self.add_member(found),
            };
        }
        let file = self.begin_open(found, source)?;
        let mut slot = self.feed.slot()?;
        slot.resize(probe.size).copy_from_slice(&start[..probe.size]);
        let (mut offset, mut is_last) = (probe.size as u64, probe.size < start.len());
        let mut reading = probe;
        while !is_last {
            self.submit_read(&file, reading, false, slot)?;
            slot = self.feed.slot()?;
            reading = file.source.read(offset, slot.resize(self.block_size));
            slot.resize(reading.size);
            offset += reading.size as u64;
            // An ordinary file that has begun to grow might never end.
            is_last = reading.size < self.block_size || reading.changed;
        }
        self.submit_read(&file, reading, true, slot)
    }

    fn submit_read(&mut self, file: &Arc<OpenFile>, reading: Reading, is_last: bool, slot: Slot) -> Result<()> {
        self.feed.submit(Plan::ReadPiece { file: Arc::clone(file), reading, is_last }.into(), slot)
    }
}
