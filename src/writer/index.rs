//! Builds the index while the archive is written.

use std::io;
use std::mem;
use std::sync::Arc;

use crate::codec::CpuEngine;
use crate::format::entries::{self, EntryTable, Position};
use crate::format::frame::FrameKind;
use crate::format::index::{self, BlockPagePlace, BlockPlace, EntryPagePlace, IndexDirectory};
use crate::format::row::{self, Row};
use crate::frames::writer::{FrameWriter, INDEX_TOO_LARGE};
use crate::sys::thread_pool::{TaskHandle, ThreadPool};

pub(super) type EncodedPage = (EntryPagePlace, Vec<u8>);

/// The rows and the blocks so far. Pages are compressed as they fill, so an entry costs only a few bytes until the end.
#[derive(Default)]
pub(super) struct IndexBuilder {
    /// These compress a full page, since all the rest of the job waits for the thread that writes.
    threads: Option<Arc<ThreadPool>>,
    pages: Vec<EncodedPage>,
    compressing: Option<TaskHandle<EncodedPage>>,
    page: EntryTable,
    page_text_size: usize,
    pub blocks: Vec<BlockPlace>,
}

impl IndexBuilder {
    pub fn new(threads: Option<Arc<ThreadPool>>) -> Self {
        Self { threads, ..Self::default() }
    }

    /// Begins with the pages of another archive, which end at `end`.
    pub fn resume(&mut self, pages: Vec<EncodedPage>, end: Position) {
        (self.pages, self.page.start) = (pages, end);
    }

    /// `end` is the position after the row.
    pub fn add(&mut self, row: Row, end: Position) {
        self.page_text_size += row::text_size(&row.entry);
        self.page.closed.push(row);
        if !entries::table_is_full(self.page.closed.len(), self.page_text_size) {
            return;
        }
        let page = Arc::new(mem::replace(&mut self.page, EntryTable { start: end, ..EntryTable::default() }));
        self.page_text_size = 0;
        self.pages.extend(self.compressing.take().map(TaskHandle::join));
        let shared = Arc::clone(&page);
        self.compressing = self.threads.as_ref().and_then(|threads| threads.spawn(move || encode(&shared)).ok());
        self.pages.extend(self.compressing.is_none().then(|| encode(&page)));
    }

    /// Writes the pages, and returns their directory.
    pub fn write(mut self, frames: &mut FrameWriter, engine: &mut CpuEngine) -> io::Result<IndexDirectory> {
        self.pages.extend(self.compressing.take().map(TaskHandle::join));
        self.pages.extend((!self.page.closed.is_empty()).then(|| encode(&self.page)));
        if self.pages.len().max(self.blocks.len().div_ceil(index::MAX_PAGE_BLOCKS)) > index::MAX_PAGES {
            return Err(io::Error::other(INDEX_TOO_LARGE));
        }
        let mut directory = IndexDirectory::default();
        for (place, payload) in self.pages {
            directory.entry_pages.push(EntryPagePlace { offset: frames.offset(), ..place });
            frames.write(FrameKind::EntryPage, &payload)?;
        }
        for blocks in self.blocks.chunks(index::MAX_PAGE_BLOCKS) {
            directory.block_pages.push(BlockPagePlace { offset: frames.offset(), data_offset: blocks[0].data_offset });
            frames.write(FrameKind::BlockPage, &index::block_page_to_payload(blocks, engine))?;
        }
        Ok(directory)
    }
}

fn encode(page: &EntryTable) -> EncodedPage {
    (EntryPagePlace::new(0, page.start, &page.closed), page.to_payload(&mut CpuEngine::default()))
}
