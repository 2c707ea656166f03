//! Writes frames in order without seeking, and the index that repeats them.

use std::io::{self, Write};
use std::mem;

use crc32fast::Hasher;

use crate::codec::CpuEngine;
use crate::format::Flaw;
use crate::format::block::BlockHeader;
use crate::format::closing::Closing;
use crate::format::entries::{self, EntryTable, Position};
use crate::format::frame::{FrameHeader, FrameKind};
use crate::format::header::{Header, TRAILER_SIZE, Trailer};
use crate::format::identity::FrameLog;
use crate::format::index::{self, BlockPagePlace, BlockPlace, EntryPagePlace, IndexDirectory};
use crate::format::row::{self, Row};

const TOO_LARGE: &str = "the index is too large for one archive";

pub(crate) struct ArchiveWriter<W> {
    frames: FrameWriter<W>,
    header: Header,
    engine: CpuEngine,
    /// Counts closed entries.
    position: Position,
    /// The sizes of all files, links and copies too.
    content_size: u64,
    /// Compressed as they fill, so an entry costs only a few bytes until the end.
    pages: Vec<(EntryPagePlace, Vec<u8>)>,
    page: EntryTable,
    page_text_size: usize,
    blocks: Vec<BlockPlace>,
}

impl<W: Write> ArchiveWriter<W> {
    pub fn new(mut out: W, header: Header) -> io::Result<Self> {
        let header = Header { traits: header.traits | Header::HAS_IDENTITY, ..header };
        let bytes = header.to_bytes();
        out.write_all(&bytes)?;
        Ok(Self {
            frames: FrameWriter { out, offset: bytes.len() as u64, log: FrameLog::new(header) },
            header,
            engine: CpuEngine::default(),
            position: Position::default(),
            content_size: 0,
            pages: Vec::new(),
            page: EntryTable::default(),
            page_text_size: 0,
            blocks: Vec::new(),
        })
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

    /// The caller must write the body to the result.
    pub fn begin_block(
        &mut self,
        data_offset: u64,
        header: BlockHeader,
        body_size: usize,
        body_crc: u32,
    ) -> io::Result<&mut W> {
        self.blocks.push(BlockPlace { offset: self.frames.offset, data_offset, original_size: header.original_size });
        self.frames.begin(FrameKind::Block, &header.to_frame_prefix(data_offset), body_size, body_crc)?;
        Ok(&mut self.frames.out)
    }

    /// `row` is the open file's, with its final size and state.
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

    /// Also returns the total size of the files.
    pub fn finish(mut self) -> io::Result<(Trailer, u64)> {
        self.end_page();
        let (index_offset, mut directory) = (self.frames.offset, IndexDirectory::default());
        if self.pages.len().max(self.blocks.len().div_ceil(index::MAX_PAGE_BLOCKS)) > index::MAX_PAGES {
            return Err(io::Error::other(TOO_LARGE));
        }
        for (place, payload) in self.pages {
            directory.entry_pages.push(EntryPagePlace { offset: self.frames.offset, ..place });
            self.frames.write(FrameKind::EntryPage, &payload)?;
        }
        for blocks in self.blocks.chunks(index::MAX_PAGE_BLOCKS) {
            directory
                .block_pages
                .push(BlockPagePlace { offset: self.frames.offset, data_offset: blocks[0].data_offset });
            self.frames.write(FrameKind::BlockPage, &index::block_page_to_payload(blocks, &mut self.engine))?;
        }
        let directory_offset = self.frames.offset;
        self.frames.write(FrameKind::Directory, &directory.to_payload())?;
        for (kind, payload) in self.frames.log.closing_frames() {
            self.frames.write(kind, &payload)?;
        }
        let trailer = Trailer {
            header: self.header,
            archive_size: self.frames.offset + TRAILER_SIZE as u64,
            index_offset,
            directory_offset,
            entry_count: self.position.entry,
            data_size: self.position.data,
        };
        self.frames.write(FrameKind::Trailer, &trailer.to_payload())?;
        self.frames.out.flush().map(|()| (trailer, self.content_size))
    }
}

struct FrameWriter<W> {
    out: W,
    offset: u64,
    log: FrameLog,
}

impl<W: Write> FrameWriter<W> {
    fn write(&mut self, kind: FrameKind, payload: &[u8]) -> io::Result<()> {
        self.begin(kind, payload, 0, 0)
    }

    fn begin(&mut self, kind: FrameKind, prefix: &[u8], rest_size: usize, rest_crc: u32) -> io::Result<()> {
        let mut crc = Hasher::new();
        crc.update(prefix);
        crc.combine(&Hasher::new_with_initial_len(rest_crc, rest_size as u64));
        let (payload_size, offset) = (prefix.len() + rest_size, self.offset);
        if payload_size > kind.max_payload() {
            return Err(io::Error::other(TOO_LARGE));
        }
        let header = FrameHeader { kind, payload_size, offset, payload_crc: crc.finalize() };
        self.offset = header.end();
        self.log.add(&header);
        [&header.to_bytes(), prefix].into_iter().try_for_each(|part| self.out.write_all(part))
    }
}
