//! Reads the index of an archive whose storage can be read at any offset.

use std::ops::Range;
use std::sync::Arc;

use super::pass::MAX_PASS_READ;
use crate::api::{Result, catch_damage};
use crate::codec::CpuEngine;
use crate::format::entries::{EntryTable, Position};
use crate::format::frame::{self, FrameKind};
use crate::format::index::{self, BlockPlace, EntryPagePlace, INDEX_DISAGREES, IndexDirectory, parse_entry_page};
use crate::format::row::Origin;
use crate::format::{Flaw, require};
use crate::frames::block::BLOCK_HEAD_SIZE;
use crate::frames::reader::FrameReader;
use crate::reader::records::record::Member;

pub(crate) const BAD_ORIGIN: Flaw = Flaw("an entry does not match its origin");
/// A lookup reads up to this much of the index in one call. In a sorted archive it needs only one page.
pub(crate) const MAX_LOOKUP_READ: u64 = 32 << 20;

/// Where all pages and blocks are. Entry pages are read only when they are asked for.
#[derive(Clone)]
pub(crate) struct Index {
    pub pages: Arc<[EntryPagePlace]>,
    /// The offsets that the entry pages take up.
    page_frames: Range<u64>,
    /// The position after the last entry.
    pub end: Position,
    pub blocks: Arc<[BlockPlace]>,
}

impl Index {
    /// Opens the index and checks all its frames, for a job that will follow it to its end. Returns `None` for a
    /// stream, and if any frame is damaged.
    pub fn if_sound(source: &FrameReader) -> Result<Option<Self>> {
        if source.is_stream() {
            return Ok(None);
        }
        let checked = Self::open(source).and_then(|index| index.check_pages(source, MAX_PASS_READ).map(|()| index));
        catch_damage(checked).map(Result::ok)
    }

    /// Stands in for a lost index, with the blocks that a scan has found in an archive of this size, and no entries.
    pub fn of_blocks(blocks: Vec<BlockPlace>, archive_size: u64) -> Self {
        let end = Position { entry: 0, data: blocks.last().map_or(0, |last| last.data().end) };
        Self { pages: [].into(), page_frames: archive_size..archive_size, end, blocks: blocks.into() }
    }

    /// Checks the frames of all entry pages, without parsing them. It reads up to `max_read` bytes at a time.
    pub fn check_pages(&self, source: &FrameReader, max_read: u64) -> Result<()> {
        self.page_payloads(source, max_read).try_for_each(|page| page.map(drop))
    }

    pub fn page_payloads(&self, source: &FrameReader, max_read: u64) -> impl Iterator<Item = Result<Vec<u8>>> {
        let extents = (0..self.pages.len()).map(|number| self.extent_of(number)).collect();
        source.payloads(extents, FrameKind::EntryPage, max_read)
    }

    /// Reads the directory and the block pages.
    pub fn open(source: &FrameReader) -> Result<Self> {
        let trailer = source.trailer()?;
        source.check_identity_is_readable()?;
        let check = |holds| source.check(trailer.directory_offset, require(holds, INDEX_DISAGREES));
        let max_pages = trailer.directory_offset.saturating_sub(trailer.index_offset) as usize / frame::HEADER_SIZE;
        let directory = IndexDirectory::from_payload(&source.directory(&trailer)?, max_pages);
        let IndexDirectory { entry_pages: pages, block_pages } = source.check(trailer.directory_offset, directory)?;
        let end = Position { entry: trailer.entry_count, data: trailer.data_size };
        check(pages.first().map_or(end, |page| page.position) == Position::default())?;
        check(pages.last().is_none_or(|page| page.position.entry < end.entry))?;
        check(pages.is_sorted_by(|a, b| a.offset < b.offset && a.position.entry < b.position.entry))?;

        let starts = Vec::from_iter(block_pages.iter().map(|page| page.offset).chain([trailer.directory_offset]));
        check(starts.is_sorted_by(|a, b| a < b))?;
        let extents = starts.array_windows().map(|&[start, end]| start..end).collect();
        let (mut blocks, mut engine) = (Vec::<BlockPlace>::new(), CpuEngine::default());
        for (page, payload) in block_pages.iter().zip(source.payloads(extents, FrameKind::BlockPage, MAX_LOOKUP_READ)) {
            source.control.check()?;
            for block in source.check(page.offset, index::block_page_from_payload(&payload?, &mut engine))? {
                // Each block takes room in the archive, and that bounds how many there can be.
                let follows = |last: &BlockPlace| {
                    last.offset + BLOCK_HEAD_SIZE as u64 <= block.offset && last.data().end <= block.data_offset
                };
                let fits = block.offset < page.offset && block.original_size <= source.header.block_size;
                check(blocks.last().is_none_or(follows) && fits)?;
                blocks.push(block);
            }
        }
        Ok(Self { pages: pages.into(), page_frames: trailer.index_offset..starts[0], end, blocks: blocks.into() })
    }

    /// An offset at or after the end of the block's frame.
    pub fn offset_after(&self, place: BlockPlace) -> u64 {
        let next = self.blocks.get(self.blocks.partition_point(|block| block.offset <= place.offset));
        next.map_or(self.page_frames.start, |block| block.offset)
    }

    /// The number of the page that holds an entry; past the last page if there is no such entry.
    pub fn page_of(&self, entry: u64) -> usize {
        let pages_begun = self.pages.partition_point(|page| page.position.entry <= entry);
        if entry < self.end.entry { pages_begun.saturating_sub(1) } else { self.pages.len() }
    }

    /// The offsets that a page's frame lies within.
    pub(super) fn extent_of(&self, page: usize) -> Range<u64> {
        self.pages[page].offset..self.pages.get(page + 1).map_or(self.page_frames.end, |next| next.offset)
    }

    pub(super) fn parse_page(
        &self,
        source: &FrameReader,
        (number, payload): (usize, &[u8]),
        engine: &mut CpuEngine,
    ) -> Result<EntryTable> {
        source.control.check()?;
        let page = &self.pages[number];
        let (table, end) = source.check(page.offset, parse_entry_page(payload, page.position, engine))?;
        let next = self.pages.get(number + 1).map_or(self.end, |next| next.position);
        source.check(page.offset, require(end == next, INDEX_DISAGREES)).map(|()| table)
    }

    /// The table of each of the given pages, in that order, for a lookup by path. Pages that lie close together are
    /// read in one call.
    pub(super) fn search_pages(
        &self,
        source: &FrameReader,
        numbers: Vec<usize>,
        engine: &mut CpuEngine,
    ) -> impl Iterator<Item = (usize, Result<EntryTable>)> {
        let extents = numbers.iter().map(|&number| self.extent_of(number)).collect();
        let payloads = source.payloads(extents, FrameKind::EntryPage, MAX_LOOKUP_READ);
        numbers.into_iter().zip(payloads).map(move |(number, payload)| {
            (number, payload.and_then(|payload| self.parse_page(source, (number, &payload), engine)))
        })
    }

    /// The last entry with this path, with the data offset of its content. This suits a single lookup, since it keeps
    /// no page.
    pub fn find(&self, source: &FrameReader, path: &[u8]) -> Result<Option<Member>> {
        let engine = &mut CpuEngine::default();
        let candidates = (0..self.pages.len()).rev().filter(|&number| self.pages[number].may_hold(path)).collect();
        let has_path = |member: &Member| member.entry().name_bytes() == path;
        let found = self
            .search_pages(source, candidates, engine)
            .find_map(|(_, table)| table.map(|table| Member::all_of(table).filter(has_path).last()).transpose());
        let Some(mut member) = found.transpose()? else { return Ok(None) };
        let (mut holder, mut members) = (member.clone(), Vec::new());
        while let Some(number) = holder.row.origin.map(Origin::number) {
            // Origins only lead backwards, so each page on their way is read once.
            if member_numbered(&members, number).is_none() {
                let page = self.search_pages(source, vec![self.page_of(number)], engine).next();
                members = page.map(|(_, table)| table).transpose()?.into_iter().flat_map(Member::all_of).collect();
            }
            holder = self.check_origin(source, holder, member_numbered(&members, number).cloned())?;
        }
        (member.data_offset, member.row.origin) = (holder.data_offset, None);
        Ok(Some(member))
    }

    /// Returns `origin`, if `member` may refer to it.
    pub(super) fn check_origin(
        &self,
        source: &FrameReader,
        mut member: Member,
        origin: Option<Member>,
    ) -> Result<Member> {
        let origin = origin.filter(|origin| origin.row.is_shared && member.inherit(&origin.content()));
        source.check(self.pages[self.page_of(member.number)].offset, origin.ok_or(BAD_ORIGIN))
    }
}

/// Picks an entry from the members of its page.
pub(super) fn member_numbered(page: &[Member], number: u64) -> Option<&Member> {
    page.get(number.checked_sub(page.first()?.number)? as usize)
}
