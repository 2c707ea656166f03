//! Writes entries and blocks in the order that the format demands, and then the index that lists them again.

use std::collections::BTreeMap;
use std::io;

use super::index::{EncodedPage, IndexBuilder};
use super::task::FinishedBlock;
use crate::codec::CpuEngine;
use crate::format::Flaw;
use crate::format::block::{AssemblyHeader, BlockPrefix};
use crate::format::closing::Closing;
use crate::format::entries::{EntryTable, Position};
use crate::format::frame::FrameKind;
use crate::format::header::Trailer;
use crate::format::index::BlockPlace;
use crate::format::recipe::Recipe;
use crate::format::reuse::{self, MAX_REUSED_BLOCKS, REUSE_LIST, Reuse};
use crate::format::row::Row;
use crate::format::run::BlockId;
use crate::frames::encryption::cipher::FrameCipher;
use crate::frames::writer::{BodyStamp, FrameWriter};
use crate::storage::SharedBytes;

/// Writes rows and blocks as frames, and builds the index meanwhile.
pub(super) struct ArchiveWriter<'a> {
    frames: FrameWriter<'a>,
    engine: CpuEngine,
    /// The position after the last closed entry.
    position: Position,
    /// The total size of all files, including hard links and duplicates.
    content_size: u64,
    index: IndexBuilder,
    /// The label of each block.
    labels: Vec<u64>,
    /// What later blocks take from earlier ones, by the offsets of those.
    reused: BTreeMap<u64, Reuse>,
}

impl<'a> ArchiveWriter<'a> {
    pub(super) fn new(frames: FrameWriter<'a>, index: IndexBuilder) -> Self {
        Self {
            frames,
            engine: CpuEngine::default(),
            position: Position::default(),
            content_size: 0,
            index,
            labels: Vec::new(),
            reused: BTreeMap::new(),
        }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub(super) fn cipher(&self) -> Option<&FrameCipher> {
        self.frames.protection.cipher.as_deref()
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
        block: FinishedBlock,
        body: SharedBytes,
        stamp: BodyStamp,
    ) -> io::Result<()> {
        let offset = self.frames.offset();
        self.index.blocks.push(BlockPlace { offset, data_offset, original_size: block.original_size() });
        self.labels.push(label);
        let (mut prefix, mut recipe) = (BlockPrefix { data_offset, header: block.header, assembly: None }, Vec::new());
        if let Some((runs, checked_crc)) = &block.assembly {
            recipe = self
                .encode_recipe(runs, BlockId::own(offset))
                .ok_or_else(|| io::Error::other("a recipe is invalid"))?;
            let (original_size, recipe_size) = (runs.size(), recipe.len());
            prefix.assembly =
                Some(AssemblyHeader { original_size, checked_crc: *checked_crc, recipe_size, recipe_crc: 0 });
        }
        self.frames.write_block(prefix, recipe, body, stamp)
    }

    /// Turns the labels in a recipe into offsets. It fails instead of writing what a reader would refuse.
    fn encode_recipe(&mut self, runs: &Recipe, own: BlockId) -> Option<Vec<u8>> {
        let place = |block: BlockId| match block.archive {
            0 => self
                .labels
                .binary_search(&block.offset)
                .ok()
                .map(|number| BlockId::own(self.index.blocks[number].offset)),
            _ => Some(block),
        };
        let placed = runs.runs().iter().map(|run| run.renamed(place)).collect::<Option<Recipe>>()?;
        self.note_reuse(&placed, own);
        placed.is_within_limits(own).then(|| placed.to_bytes(own))
    }

    fn note_reuse(&mut self, recipe: &Recipe, own: BlockId) {
        let slice_size = reuse::slice_size(self.frames.protection.header.block_size);
        for source in recipe.sources(own).into_iter().filter(|source| source.archive == 0) {
            self.reused.entry(source.offset).or_default().users += 1;
        }
        for run in recipe.runs() {
            for term in run.terms.iter().filter(|term| term.block.archive == 0 && term.block != own) {
                let slices = reuse::slices_of(&(term.start..term.start + run.span()), slice_size);
                self.reused.entry(term.block.offset).or_default().slices |= slices;
            }
        }
    }

    /// Writes an entries frame or a closing of another archive. `resume` must follow the last.
    pub(super) fn copy_frame(&mut self, kind: FrameKind, payload: &[u8]) -> io::Result<()> {
        self.frames.write(kind, payload)
    }

    /// Goes on after the entries of another archive, which has these pages.
    pub(super) fn resume(&mut self, pages: Vec<EncodedPage>, end: Position, content_size: u64) {
        self.index.resume(pages, end);
        (self.position, self.content_size) = (end, content_size);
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
        self.index.add(row, self.position);
        Ok(())
    }

    /// Writes the index, and returns the trailer and the total size of the files.
    pub fn finish(mut self) -> io::Result<(Trailer, u64)> {
        let index_offset = self.frames.offset();
        let directory = self.index.write(&mut self.frames, &mut self.engine)?;
        if !self.reused.is_empty() {
            self.frames.postpone(REUSE_LIST, reuse::to_payload(self.reused.into_iter().take(MAX_REUSED_BLOCKS)));
        }
        Ok((self.frames.finish(&directory, index_offset, self.position)?, self.content_size))
    }
}
