//! Lists an archive's entries without decoding any file data.

use std::ops::ControlFlow;

use super::Input;
use super::index_check::{INDEX_DISAGREES, read_entry_page};
use super::input::Archive;
use super::scan::{Block, Record, Scanner};
use crate::codec::{CpuEngine, Layout};
use crate::format::entries::Position;
use crate::format::frame::{self, Kind};
use crate::format::header::{HEADER_SIZE, TRAILER_SIZE, Trailer};
use crate::format::index::Directory;
use crate::format::{Flaw, require};
use crate::{Entry, Error, Result};

/// Passes each entry to `visit`, in order, until that breaks off.
///
/// Of a file, only the index is read. A stream is read to its end.
pub fn list(input: Input, visit: &mut dyn FnMut(&Entry) -> ControlFlow<()>) -> Result<()> {
    let archive = Archive::open(input)?;
    match archive.size() {
        Some(size) => list_index(&archive, size, visit),
        None => visit_records(&archive, visit, |_, _| {}).map(drop),
    }
}

fn list_index(archive: &Archive, size: u64, visit: &mut dyn FnMut(&Entry) -> ControlFlow<()>) -> Result<()> {
    let trailer = read_trailer(archive, size)?;
    let frame = archive.frame(trailer.directory_offset)?;
    archive.check(frame.offset, require(frame.kind == Kind::Directory, INDEX_DISAGREES))?;
    let most_pages = trailer.directory_offset.saturating_sub(trailer.index_offset) as usize / frame::HEADER_SIZE;
    let directory = archive.check(frame.offset, Directory::from_payload(&archive.payload(&frame)?, most_pages))?;

    let (mut position, mut engine) = (Position::default(), CpuEngine::default());
    for page in directory.entry_pages {
        let (place, entries) = read_entry_page(archive, &archive.frame(page.offset)?, &mut position, &mut engine)?;
        archive.check(page.offset, require(place == page, INDEX_DISAGREES))?;
        if entries.iter().try_for_each(&mut *visit).is_break() {
            return Ok(());
        }
    }
    let end = Position { entry: trailer.entry_count, data: trailer.data_size };
    archive.check(trailer.index_offset, require(position == end, INDEX_DISAGREES))
}

fn read_trailer(archive: &Archive, size: u64) -> Result<Trailer> {
    const MISSING: Flaw = Flaw("no trailer ends the archive; it is cut short, damaged or followed by other data");
    let offset = size.saturating_sub(TRAILER_SIZE as u64).max(HEADER_SIZE as u64);
    let frame = match archive.frame(offset) {
        Ok(frame) if frame.kind == Kind::Trailer && frame.end() == size => frame,
        Ok(_) | Err(Error::Damaged { .. }) => return archive.check(offset, Err(MISSING)),
        Err(error) => return Err(error),
    };
    let trailer = archive.check(offset, Trailer::from_payload(&archive.payload(&frame)?))?;
    let agrees = trailer.header == archive.header && trailer.archive_size == size;
    archive.check(offset, require(agrees, "the trailer does not match the archive")).map(|()| trailer)
}

/// Reads to the end and checks every frame, but decodes no file data.
pub(super) fn visit_records<Stop>(
    archive: &Archive,
    mut visit_entry: impl FnMut(&Entry) -> ControlFlow<Stop>,
    mut visit_block: impl FnMut(&Block, Option<Layout>),
) -> Result<ControlFlow<Stop, Trailer>> {
    let (mut scanner, mut body) = (Scanner::new(archive), Vec::new());
    loop {
        let (entries, block) = match scanner.next()? {
            Record::Group(table, block) => (table.closed, block),
            Record::Piece(block, _) => (Vec::new(), Some(block)),
            Record::Closed(entry) => (vec![entry], None),
            Record::End(trailer) => return Ok(ControlFlow::Continue(trailer)),
        };
        if let ControlFlow::Break(stop) = entries.iter().try_for_each(&mut visit_entry) {
            return Ok(ControlFlow::Break(stop));
        }
        if let Some(block) = block {
            body.resize(block.body_size(), 0);
            block.read_body(archive, &mut body)?;
            visit_block(&block, block.layout(archive, &body)?);
        }
    }
}
