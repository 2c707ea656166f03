//! The index of an archive that is a file.

use std::sync::Arc;

use crate::api::Result;
use crate::api::survive;
use crate::codec::CpuEngine;
use crate::format::block::BLOCK_FRAME_PREFIX;
use crate::format::entries::{EntryTable, Position};
use crate::format::frame::{self, FrameKind};
use crate::format::index::{self, BlockPlace, EntryPagePlace, INDEX_DISAGREES, IndexDirectory, parse_entry_page};
use crate::format::row::Origin;
use crate::format::{Flaw, require};
use crate::frames::reader::FrameReader;
use crate::reader::records::record::Member;

pub(crate) const BAD_ORIGIN: Flaw = Flaw("an entry does not match its origin");

#[derive(Clone)]
pub(crate) struct Index {
    pages: Arc<[EntryPagePlace]>,
    end: Position,
    pub blocks: Arc<[BlockPlace]>,
}

impl Index {
    /// `None` for a stream, and if any frame of the index is damaged.
    pub fn if_sound(source: &FrameReader) -> Result<Option<Self>> {
        if source.is_stream() { Ok(None) } else { survive(Self::open(source)).map(Result::ok) }
    }

    pub fn open(source: &FrameReader) -> Result<Self> {
        let trailer = source.trailer()?;
        source.check_identity_is_readable()?;
        let check = |holds| source.check(trailer.directory_offset, require(holds, INDEX_DISAGREES));
        let max_pages = trailer.directory_offset.saturating_sub(trailer.index_offset) as usize / frame::HEADER_SIZE;
        let payload = source.payload_at(trailer.directory_offset, FrameKind::Directory)?;
        let directory = source.check(trailer.directory_offset, IndexDirectory::from_payload(&payload, max_pages))?;
        let (pages, end) = (directory.entry_pages, Position { entry: trailer.entry_count, data: trailer.data_size });
        check(pages.first().map_or(end, |page| page.position) == Position::default())?;
        check(pages.is_sorted_by(|a, b| a.offset < b.offset && a.position.entry < b.position.entry))?;
        pages.iter().try_for_each(|page| source.payload_at(page.offset, FrameKind::EntryPage).map(drop))?;

        let (mut blocks, mut engine) = (Vec::<BlockPlace>::new(), CpuEngine::default());
        for page in directory.block_pages {
            let payload = source.payload_at(page.offset, FrameKind::BlockPage)?;
            for block in source.check(page.offset, index::block_page_from_payload(&payload, &mut engine))? {
                // Each block takes room in the archive, which so bounds how many there are.
                let follows = |last: &BlockPlace| {
                    last.offset + (frame::HEADER_SIZE + BLOCK_FRAME_PREFIX) as u64 <= block.offset
                        && last.data().end <= block.data_offset
                };
                check(
                    blocks.last().is_none_or(follows)
                        && block.offset < page.offset
                        && block.original_size <= source.header.block_size,
                )?;
                blocks.push(block);
            }
        }
        Ok(Self { pages: pages.into(), end, blocks: blocks.into() })
    }

    /// The number of the page that holds an entry; past the last page if there is no such entry.
    pub fn page_of(&self, entry: u64) -> usize {
        let pages_begun = self.pages.partition_point(|page| page.position.entry <= entry);
        if entry < self.end.entry { pages_begun.saturating_sub(1) } else { self.pages.len() }
    }

    pub fn end(&self) -> Position {
        self.end
    }

    pub fn page(&self, source: &FrameReader, number: usize, engine: &mut CpuEngine) -> Result<Option<EntryTable>> {
        let Some(page) = self.pages.get(number) else { return Ok(None) };
        let (table, end) = source.check(
            page.offset,
            parse_entry_page(&source.payload_at(page.offset, FrameKind::EntryPage)?, page.position, engine),
        )?;
        let next = self.pages.get(number + 1).map_or(self.end, |next| next.position);
        source.check(page.offset, require(end == next, INDEX_DISAGREES)).map(|()| Some(table))
    }

    /// The last entry with this path, with its content's data offset. Reads only the pages that it must.
    pub fn find(&self, source: &FrameReader, path: &[u8]) -> Result<Option<Member>> {
        let engine = &mut CpuEngine::default();
        for number in (0..self.pages.len()).rev().filter(|&number| self.pages[number].may_hold(path)) {
            let members = self.page(source, number, engine)?.into_iter().flat_map(Member::all_of);
            if let Some(member) = members.filter(|member| member.entry().name_bytes() == path).last() {
                return self.resolve(source, member, number, engine).map(Some);
            }
        }
        Ok(None)
    }

    fn resolve(
        &self,
        source: &FrameReader,
        mut member: Member,
        mut page: usize,
        engine: &mut CpuEngine,
    ) -> Result<Member> {
        let mut members: Vec<Member> = Vec::new();
        // Origins only lead backwards, so no page is read more than once.
        while let Some(number) = member.row.origin.map(Origin::number) {
            if members.is_empty() || self.page_of(number) != page {
                page = self.page_of(number);
                members = self.page(source, page, engine)?.into_iter().flat_map(Member::all_of).collect();
            }
            let place =
                self.pages.get(page).map(|page| (page.offset, number - page.position.entry)).unwrap_or_default();
            let fits = |origin: &&Member| origin.row.is_shared && member.inherit(&origin.content());
            let origin = source.check(place.0, members.get(place.1 as usize).filter(fits).ok_or(BAD_ORIGIN))?;
            member.row.origin = origin.row.origin;
        }
        Ok(member)
    }
}
