//! Writes entries and blocks in the order that the format demands, and then the index that lists them again.

use std::io;
use std::mem;

use super::task::EncodedBlock;
use crate::codec::CpuEngine;
use crate::format::Flaw;
use crate::format::block::{AssemblyHeader, BlockPrefix};
use crate::format::closing::Closing;
use crate::format::entries::{self, EntryTable, Position};
use crate::format::frame::FrameKind;
use crate::format::header::Trailer;
use crate::format::index::{self, BlockPagePlace, BlockPlace, EntryPagePlace, IndexDirectory};
use crate::format::recipe::Recipe;
use crate::format::row::{self, Row};
use crate::format::run::BlockId;
use crate::frames::writer::{FrameWriter, INDEX_TOO_LARGE};
use crate::storage::SharedBytes;

/// Writes rows and blocks as frames, and builds the index meanwhile.
pub(crate) struct ArchiveWriter<'a> {
    frames: FrameWriter<'a>,
    engine: CpuEngine,
    /// The position after the last closed entry.
    position: Position,
    /// The total size of all files, including hard links and duplicates.
    content_size: u64,
    /// The index's finished pages. They are compressed as they fill, so an entry costs only a few bytes until the end.
    pages: Vec<(EntryPagePlace, Vec<u8>)>,
    page: EntryTable,
    page_text_size: usize,
    blocks: Vec<BlockPlace>,
    /// The label of each of those blocks.
    labels: Vec<u64>,
}

impl<'a> ArchiveWriter<'a> {
    pub fn new(frames: FrameWriter<'a>) -> Self {
        Self {
            frames,
            engine: CpuEngine::default(),
            position: Position::default(),
            content_size: 0,
            pages: Vec::new(),
            page: EntryTable::default(),
            page_text_size: 0,
            blocks: Vec::new(),
            labels: Vec::new(),
        }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn entries(&mut self, closed: Vec<Row>, open: Option<Row>) -> io::Result<()> {
        let table = EntryTable { start: self.position, closed, open };
        if table.rows().next().is_none() {
            return Ok(());
        }
        table.check_text_size().map_err(|Flaw(reason)| io::Error::other(reason))?;
        self.frames.write(FrameKind::Entries, &table.to_payload(&mut self.engine))?;
        table.closed.into_iter().try_for_each(|row| self.record(row))
    }

    pub fn block(
        &mut self,
        (label, data_offset): (u64, u64),
        block: EncodedBlock,
        body: SharedBytes,
    ) -> io::Result<()> {
        let offset = self.frames.offset();
        self.blocks.push(BlockPlace { offset, data_offset, original_size: block.original_size() });
        self.labels.push(label);
        let (mut prefix, mut recipe) = (BlockPrefix { data_offset, header: block.header, assembly: None }, Vec::new());
        if let Some((runs, checked_crc)) = &block.assembly {
            recipe = self
                .encode_recipe(runs, BlockId::own(offset))
                .ok_or_else(|| io::Error::other("a recipe is invalid"))?;
            let (recipe_size, recipe_crc) = (recipe.len(), crc32fast::hash(&recipe));
            prefix.assembly =
                Some(AssemblyHeader { original_size: runs.size(), checked_crc: *checked_crc, recipe_size, recipe_crc });
        }
        self.frames.write_block(prefix, &recipe, body, block.body_crc)
    }

    /// Turns the labels in a recipe into offsets. It fails instead of writing what a reader would refuse.
    fn encode_recipe(&self, runs: &Recipe, own: BlockId) -> Option<Vec<u8>> {
        let place = |block: BlockId| match block.archive {
            0 => self.labels.binary_search(&block.offset).ok().map(|number| BlockId::own(self.blocks[number].offset)),
            _ => Some(block),
        };
        let placed = runs.runs().iter().map(|run| run.renamed(place)).collect::<Option<Recipe>>()?;
        placed.is_within_limits(own).then(|| placed.to_bytes(own))
    }

    /// Closes the open file. `row` has its final size and state.
    pub fn close(&mut self, row: Row) -> io::Result<()> {
        let closing = Closing { entry: self.position.entry, size: row.entry.size, state: row.entry.state };
        self.frames.write(FrameKind::Closing, &closing.to_payload())?;
        self.record(row)
    }

    fn record(&mut self, row: Row) -> io::Result<()> {
        self.position = self.position.after(&row).map_err(|Flaw(reason)| io::Error::other(reason))?;
        self.content_size = self.content_size.saturating_add(row.entry.size);
        self.page_text_size += row::text_size(&row.entry);
        self.page.closed.push(row);
        if entries::table_is_full(self.page.closed.len(), self.page_text_size) {
            self.end_page();
        }
        Ok(())
    }

    fn end_page(&mut self) {
        let page = mem::replace(&mut self.page, EntryTable { start: self.position, ..EntryTable::default() });
        if !page.closed.is_empty() {
            self.pages.push((EntryPagePlace::new(0, page.start, &page.closed), page.to_payload(&mut self.engine)));
        }
        self.page_text_size = 0;
    }

    /// Writes the index, and returns the trailer and the total size of the files.
    pub fn finish(mut self) -> io::Result<(Trailer, u64)> {
        self.end_page();
        let (index_offset, mut directory) = (self.frames.offset(), IndexDirectory::default());
        if self.pages.len().max(self.blocks.len().div_ceil(index::MAX_PAGE_BLOCKS)) > index::MAX_PAGES {
            return Err(io::Error::other(INDEX_TOO_LARGE));
        }
        for (place, payload) in self.pages {
            directory.entry_pages.push(EntryPagePlace { offset: self.frames.offset(), ..place });
            self.frames.write(FrameKind::EntryPage, &payload)?;
        }
        for blocks in self.blocks.chunks(index::MAX_PAGE_BLOCKS) {
            directory
                .block_pages
                .push(BlockPagePlace { offset: self.frames.offset(), data_offset: blocks[0].data_offset });
            self.frames.write(FrameKind::BlockPage, &index::block_page_to_payload(blocks, &mut self.engine))?;
        }
        Ok((self.frames.finish(&directory, index_offset, self.position)?, self.content_size))
    }
}
