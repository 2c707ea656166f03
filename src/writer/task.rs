//! What goes through the pipeline when an archive is written, and the workers' part in it.

use std::io;
use std::sync::Arc;

use blake3::Hash;

use crate::api::{Activity, CreateOptions, Error, FileState, Notice, NoticeKind, Result};
use crate::codec::{Coding, CpuEngine};
use crate::engine::slot::Slot;
use crate::engine::slot::{Outcome, SlotCoder};
use crate::format::block::BlockHeader;
use crate::format::row::Row;
use crate::pipeline::Work;
use crate::sys::file::holes;
use crate::tree::scan::item::{FolderOpener, Item};
use crate::tree::scan::source_file::{ReadOutcome, SourceFile};

/// An entry on its way into the archive. Its number is not known until all before it have been read,
/// so until then it goes by a label, and its row's origin is a label too.
pub(crate) struct PendingEntry {
    pub row: Row,
    pub label: u64,
    pub item: Option<Item>,
    /// Its content, if that has been read already.
    pub content: Option<Vec<u8>>,
    /// What its copies hold. This is cleared if it turns out to hold something else.
    pub expected: Option<Box<Hash>>,
    /// Its source has changed since the walk, so it must be planned again.
    pub is_stale: bool,
}

/// Entries, of which the small files share a block.
#[derive(Default)]
pub(crate) struct Group {
    pub entries: Vec<PendingEntry>,
    pub open: Option<PendingEntry>,
    pub notices: Vec<Notice>,
}

/// A block of the open file.
pub(crate) struct Piece {
    /// Where to read it, unless it is in the slot already.
    pub source: Option<Arc<SourceFile>>,
    pub offset: u64,
    pub size: usize,
    pub is_hashed: bool,
    pub hash: Option<Hash>,
    pub error: Option<io::Error>,
}

/// The end of the open file.
pub(crate) struct FileEnd {
    pub size: u64,
    /// To be checked for changes once all its pieces are read.
    pub source: Option<Arc<SourceFile>>,
    pub trouble: Option<ReadTrouble>,
}

/// Why a file is not whole.
pub(crate) enum ReadTrouble {
    Changed,
    Incomplete(io::Error),
}

impl ReadTrouble {
    pub fn shrank() -> io::Error {
        io::Error::other("it shrank while it was being archived")
    }

    /// Call this once the file has been read.
    pub fn of(source: &SourceFile, error: Option<io::Error>) -> Option<Self> {
        match error {
            Some(error) => Some(Self::Incomplete(error)),
            None if !source.has_changed() => None,
            None if source.has_shrunk() => Some(Self::Incomplete(Self::shrank())),
            None => Some(Self::Changed),
        }
    }

    /// Marks the member, and returns the notice for it.
    pub fn apply_to(self, pending: &mut PendingEntry) -> Option<Notice> {
        let kind;
        (pending.row.entry.state, kind) = match self {
            Self::Changed => (FileState::Changed, NoticeKind::Changed),
            Self::Incomplete(error) => (FileState::Incomplete, NoticeKind::ReadFailed(error)),
        };
        pending.item.as_ref().map(|item| item.notice(kind))
    }
}

pub(crate) enum EncodeStep {
    Group(Box<Group>),
    Piece(Piece),
    End(FileEnd),
}

pub(crate) struct EncodeTask {
    pub step: EncodeStep,
    /// The block's header, and the CRC of its body.
    pub block: Option<(BlockHeader, u32)>,
}

pub(crate) struct EncodeWork<'a>(pub &'a CreateOptions);

impl Work for EncodeWork<'_> {
    type Task = EncodeTask;

    fn activities(&self) -> [Activity; 4] {
        [Activity::Scan, Activity::Read, Activity::Check, Activity::Write]
    }

    fn checks_every_body(&self) -> bool {
        self.0.verify
    }

    fn load(&self, job: &mut EncodeTask, slot: &mut Slot, engine: &mut CpuEngine) -> Result<()> {
        match &mut job.step {
            EncodeStep::Group(group) => load_group(group, slot, !self.0.no_mmap),
            EncodeStep::Piece(piece) => load_piece(piece, slot),
            EncodeStep::End(_) => {}
        }
        let original = slot.bytes();
        if !original.is_empty() {
            let original_crc = crc32fast::hash(original);
            let header = BlockHeader { original_size: original.len(), original_crc, coding: Coding::STORED };
            job.block = Some((header, original_crc));
            slot.request_encode(engine.plan(self.0.compression, original));
        }
        Ok(())
    }

    fn unload(&self, job: &mut EncodeTask, slot: &Slot, coder: &mut SlotCoder) -> Result<()> {
        let (Some((header, body_crc)), Outcome::Encoded(coding)) = (&mut job.block, slot.outcome()) else {
            return Ok(());
        };
        (header.coding, *body_crc) = (coding, crc32fast::hash(slot.bytes()));
        let mut comes_back =
            || header.check_original(coder.decode_aside(coding, header.original_size, slot.bytes())?).ok();
        if self.0.verify && !slot.is_checked() && comes_back().is_none() {
            return Err(Error::Device(
                "an encoded block does not decode to its data; suspect the device or the memory".into(),
            ));
        }
        Ok(())
    }
}

fn load_group(Group { entries, notices, .. }: &mut Group, slot: &mut Slot, may_map: bool) {
    let (mut opener, mut filled) = (FolderOpener::default(), 0);
    entries.retain_mut(|pending| {
        let room = &mut slot.resize(filled + pending.row.data_size() as usize)[filled..];
        let size = match (pending.content.take(), &pending.item) {
            (Some(content), _) => {
                room.copy_from_slice(&content);
                content.len()
            }
            (None, Some(item)) if !room.is_empty() => match SourceFile::open(&mut opener, item, may_map) {
                Ok(source) => {
                    let ReadOutcome { size, error } = source.read(0, room);
                    pending.is_stale = error.is_some() || source.has_changed();
                    pending.row.entry.size = size as u64;
                    if pending.is_stale { 0 } else { size }
                }
                Err(error) => {
                    notices.push(item.notice(NoticeKind::Unreadable(error)));
                    return false;
                }
            },
            _ => 0,
        };
        pending.expected.take_if(|expected| blake3::hash(&room[..size]) != **expected);
        filled += size;
        true
    });
    slot.resize(filled);
}

fn load_piece(piece: &mut Piece, slot: &mut Slot) {
    let room = slot.resize(piece.size);
    if let Some(source) = piece.source.take() {
        let ReadOutcome { size, error } = source.read(piece.offset, room);
        // Later pieces may be written already, so this one keeps its place.
        room[size..].fill(0);
        piece.error = error.or_else(|| (size < piece.size).then(ReadTrouble::shrank));
    }
    let kept = holes::trim(room);
    if kept.start > 0 {
        room.copy_within(kept.clone(), 0);
    }
    piece.offset += kept.start as u64;
    let kept = slot.resize(kept.len());
    piece.hash = (piece.is_hashed && !kept.is_empty()).then(|| blake3::hash(kept));
}
