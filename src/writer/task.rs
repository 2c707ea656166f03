//! Defines the tasks of a writing job, and the workers' steps on them.

use std::io;
use std::marker::PhantomData;
use std::sync::Arc;

use blake3::Hash;

use super::content::{ContentSource, OpenContent, ReadTrouble};
use crate::api::{Activity, CreateOptions, Error, FileState, Notice, NoticeKind, Result};
use crate::codec::lz::Search;
use crate::codec::{Coding, CpuEngine, converts_machine_code};
use crate::engine::slot::{Outcome, Slot, SlotCoder};
use crate::format::block::BlockHeader;
use crate::format::row::Row;
use crate::pipeline::Work;
use crate::sys::file::holes;

/// A piece is read this many bytes at a time, so that they are still in the core's cache for their CRC.
const READ_STEP: usize = 512 << 10;

/// An entry on its way into the archive. Its number is not known until all entries before it have been read, since any
/// of them may be left out. Until then a label identifies it, and its row's origin is a label too.
pub(crate) struct PendingEntry<S> {
    pub row: Row,
    pub label: u64,
    /// Where its content can be read from, unless that came as a stream.
    pub source: Option<S>,
    /// Its content, if that has been read already.
    pub content: Option<Vec<u8>>,
    /// The hash that its duplicates were found to have. This is cleared if the stored content has another hash.
    pub expected: Option<Box<Hash>>,
    /// Whether its source has changed since the walk, so that it must be planned again.
    pub is_stale: bool,
}

impl<S: ContentSource> PendingEntry<S> {
    /// Marks the entry as not whole, and returns the notice that says so.
    pub fn mark(&mut self, trouble: ReadTrouble) -> Option<Notice> {
        let kind;
        (self.row.entry.state, kind) = match trouble {
            ReadTrouble::Changed => (FileState::Changed, NoticeKind::Changed),
            ReadTrouble::Incomplete(error) => (FileState::Incomplete, NoticeKind::ReadFailed(error)),
        };
        self.source.as_ref().map(|source| source.notice(kind))
    }
}

/// The entries of one entries frame. The small files among them share a block, and a large one comes last, as `open`.
pub(crate) struct Group<S> {
    pub entries: Vec<PendingEntry<S>>,
    pub open: Option<PendingEntry<S>>,
    pub notices: Vec<Notice>,
}

impl<S> Default for Group<S> {
    fn default() -> Self {
        Self { entries: Vec::new(), open: None, notices: Vec::new() }
    }
}

/// A block of the open file.
pub(crate) struct Piece<S: ContentSource> {
    /// The file to read the piece from, unless the piece is in the slot already.
    pub source: Option<Arc<S::Open>>,
    pub offset: u64,
    pub size: usize,
    pub is_hashed: bool,
    pub hash: Option<Hash>,
    pub error: Option<io::Error>,
}

/// The end of the open file.
pub(crate) struct FileEnd<S: ContentSource> {
    pub size: u64,
    /// The file, which is checked for changes once all its pieces are read.
    pub source: Option<Arc<S::Open>>,
    pub trouble: Option<ReadTrouble>,
}

/// The part of the archive that a task carries.
pub(crate) enum EncodeStep<S: ContentSource> {
    Group(Box<Group<S>>),
    Piece(Piece<S>),
    End(FileEnd<S>),
}

pub(crate) struct EncodeTask<S: ContentSource> {
    pub step: EncodeStep<S>,
    /// The block's header, and the CRC of its body.
    pub block: Option<(BlockHeader, u32)>,
}

/// The workers' steps in a writing job: read the content into a block, and checksum its original and its body.
pub(crate) struct EncodeWork<S>(pub Arc<CreateOptions>, pub PhantomData<fn() -> S>);

impl<S: ContentSource> Work for EncodeWork<S> {
    type Task = EncodeTask<S>;

    fn activities(&self) -> [Activity; 4] {
        [Activity::Scan, Activity::Read, Activity::Check, Activity::Write]
    }

    fn checks_every_body(&self) -> bool {
        // These options put size before speed, and beside their work a check costs little.
        let compression = self.0.compression;
        self.0.verify || Search::of(compression.level).is_optimal() || converts_machine_code(compression)
    }

    fn load(&self, task: &mut EncodeTask<S>, slot: &mut Slot, engine: &mut CpuEngine) -> Result<()> {
        let (may_map, mut known_crc) = (!self.0.no_mmap, None);
        match &mut task.step {
            EncodeStep::Group(group) => load_group(group, slot, may_map),
            EncodeStep::Piece(piece) => known_crc = load_piece(piece, slot, may_map),
            EncodeStep::End(_) => {}
        }
        let original = slot.bytes();
        if !original.is_empty() {
            let original_crc = known_crc.unwrap_or_else(|| crc32fast::hash(original));
            let header = BlockHeader { original_size: original.len(), original_crc, coding: Coding::STORED };
            task.block = Some((header, original_crc));
            slot.request_encode(engine.plan(self.0.compression, original));
        }
        Ok(())
    }

    fn unload(&self, task: &mut EncodeTask<S>, slot: &Slot, coder: &mut SlotCoder) -> Result<()> {
        let (Some((header, body_crc)), Outcome::Encoded(coding)) = (&mut task.block, slot.outcome()) else {
            return Ok(());
        };
        (header.coding, *body_crc) = (coding, crc32fast::hash(slot.bytes()));
        let mut comes_back =
            || header.check_original(coder.decode_to_spare(coding, header.original_size, slot.bytes())?).ok();
        if self.0.verify && !slot.is_checked() && comes_back().is_none() {
            return Err(Error::Device(
                "an encoded block does not decode to its data; suspect the device or the memory".into(),
            ));
        }
        Ok(())
    }
}

/// Reads the small files into the slot, one after another. A file that cannot be opened leaves the group.
fn load_group<S: ContentSource>(Group { entries, notices, .. }: &mut Group<S>, slot: &mut Slot, may_map: bool) {
    let (mut opener, mut filled) = (S::Opener::default(), 0);
    entries.retain_mut(|pending| {
        let room = &mut slot.resize(filled + pending.row.data_size() as usize)[filled..];
        let size = match (pending.content.take(), &pending.source) {
            (Some(content), _) => {
                room.copy_from_slice(&content);
                content.len()
            }
            (None, Some(source)) if !room.is_empty() => match source.open(&mut opener, may_map) {
                Ok(content) => {
                    let (size, error) = content.read_at(0, room);
                    pending.is_stale = error.is_some() || content.has_changed();
                    pending.row.entry.size = size as u64;
                    if pending.is_stale { 0 } else { size }
                }
                Err(error) => {
                    notices.push(source.notice(NoticeKind::Unreadable(error)));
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

/// Reads a piece into the slot, and trims the zeros at its ends, which become holes. Returns the CRC of what is left,
/// if reading has given that.
fn load_piece(piece: &mut Piece<impl ContentSource>, slot: &mut Slot, may_map: bool) -> Option<u32> {
    let (room, mut crc) = (slot.resize(piece.size), None);
    if let Some(source) = piece.source.take() {
        // Each mapping has a cost, so a piece that may be mapped is read at once.
        let step = if may_map { usize::MAX } else { READ_STEP };
        (crc, piece.error) = match read_with_crc(&*source, piece.offset, room, step) {
            Ok(crc) => (Some(crc), None),
            Err(error) => (None, Some(error)),
        };
    }
    let kept = holes::trim(room);
    if kept.start > 0 {
        room.copy_within(kept.clone(), 0);
    }
    piece.offset += kept.start as u64;
    let kept = slot.resize(kept.len());
    piece.hash = (piece.is_hashed && !kept.is_empty()).then(|| blake3::hash(kept));
    crc.filter(|_| kept.len() == piece.size)
}

/// Fills `out` in steps, and returns its CRC. Later pieces may be written already, so what is missing becomes zeros.
fn read_with_crc(source: &impl OpenContent, offset: u64, out: &mut [u8], step: usize) -> io::Result<u32> {
    let (mut crc, mut filled) = (crc32fast::Hasher::new(), 0);
    for part in out.chunks_mut(step) {
        let (size, error) = source.read_at(offset + filled as u64, part);
        filled += size;
        if size < part.len() || error.is_some() {
            out[filled..].fill(0);
            return Err(error.unwrap_or_else(ReadTrouble::shrank));
        }
        crc.update(part);
    }
    Ok(crc.finalize())
}
