//! Reads the content of a group or a piece into its slot.

use std::io;

use super::content::{ContentSource, OpenContent, ReadTrouble};
use super::sharing::{BlockPart, FileShare};
use super::task::{Group, Piece};
use crate::api::NoticeKind;
use crate::engine::slot::Slot;
use crate::sys::file::holes;

/// A piece is read this many bytes at a time, so that they are still in the core's cache for their CRC.
const READ_STEP: usize = 512 << 10;

/// Reads the small files into the slot, one after another. A file that cannot be opened leaves the group, and one
/// that is inherited leaves a gap.
pub(super) fn load_group<S: ContentSource>(
    Group { entries, notices, .. }: &mut Group<S>,
    slot: &mut Slot,
    may_map: bool,
) -> Vec<BlockPart<S>> {
    let (mut opener, mut filled, mut parts) = (S::Opener::default(), 0, Vec::new());
    entries.retain_mut(|pending| {
        let room = &mut slot.resize(filled + pending.row.data_size() as usize)[filled..];
        let share = pending.share.take();
        let size = match (pending.content.take(), &pending.source) {
            _ if FileShare::is_inherited(&share) => room.len(),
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
        parts.extend((size > 0).then(|| BlockPart { range: filled..filled + size, offset: 0, share }));
        filled += size;
        true
    });
    slot.resize(filled);
    parts
}

/// Reads a piece into the slot, and trims the zeros at its ends, which become holes. Returns the CRC of what is left,
/// if reading has given that.
pub(super) fn load_piece(piece: &mut Piece<impl ContentSource>, slot: &mut Slot, may_map: bool) -> Option<u32> {
    let (room, mut crc) = (slot.resize(piece.size), None);
    if FileShare::is_inherited(&piece.share) {
        return None;
    }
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
