//! Writes frames in order without seeking, and the index that repeats them.

use std::io::{self, Write};
use std::mem;

use crc32fast::Hasher;

use crate::codec::CpuEngine;
use crate::format::block::BlockHeader;
use crate::format::entries::{self, Closing, EntryTable, Position};
use crate::format::frame::{self, FrameHeader, Kind};
use crate::format::header::{Header, TRAILER_SIZE, Trailer};
use crate::format::index::{self, BlockPagePlace, BlockPlace, Directory, EntryPagePlace};
use crate::{Entry, FileState};

pub(super) struct ArchiveWriter<W> {
    frames: FrameWriter<W>,
    header: Header,
    /// Counts closed entries.
    position: Position,
    /// Counts the bytes in blocks.
    data_offset: u64,
    open: Option<Entry>,
    index: Index,
}

impl<W: Write> ArchiveWriter<W> {
    pub fn new(mut out: W, block_size: usize) -> io::Result<Self> {
        let header = Header::new(block_size);
        let bytes = header.to_bytes();
        out.write_all(&bytes)?;
        let frames = FrameWriter { out, offset: bytes.len() as u64 };
        Ok(Self { frames, header, position: Position::default(), data_offset: 0, open: None, index: Index::default() })
    }

    /// `compressed` is `table.compress()`, which any thread may have prepared.
    pub fn entries(&mut self, table: EntryTable, compressed: &[u8]) -> io::Result<()> {
        self.frames.write(Kind::Entries, &self.position.to_bytes(), compressed)?;
        self.open = table.open;
        table.closed.into_iter().try_for_each(|entry| self.record(entry))
    }

    pub fn block(&mut self, header: BlockHeader, body: &[u8], body_crc: u32) -> io::Result<()> {
        self.index.blocks.push(BlockPlace { offset: self.frames.offset, original_size: header.original_size });
        self.frames.write_with_crc(Kind::Block, &header.to_frame_prefix(self.data_offset), body, body_crc)?;
        self.data_offset += header.original_size as u64;
        Ok(())
    }

    /// Ends the open file, whose content is every block since its entry.
    pub fn close(&mut self, state: FileState) -> io::Result<()> {
        let Some(entry) = self.open.take() else { return Ok(()) };
        let closing = Closing { entry: self.position.entry, size: self.data_offset - self.position.data, state };
        self.frames.write(Kind::Closing, &closing.to_payload(), &[])?;
        self.record(Entry { size: closing.size, state, ..entry })
    }

    fn record(&mut self, entry: Entry) -> io::Result<()> {
        self.position.pass(&entry).map_err(|flaw| io::Error::other(flaw.0))?;
        self.index.add(entry, self.position);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Trailer> {
        let index_offset = self.frames.offset;
        let directory = self.index.write_pages(self.position, &mut self.frames)?;
        let directory_offset = self.frames.offset;
        self.frames.write(Kind::Directory, &directory.to_payload(), &[])?;
        let trailer = Trailer {
            header: self.header,
            archive_size: self.frames.offset + TRAILER_SIZE as u64,
            index_offset,
            directory_offset,
            entry_count: self.position.entry,
            data_size: self.position.data,
        };
        self.frames.write(Kind::Trailer, &trailer.to_payload(), &[])?;
        self.frames.out.flush().map(|()| trailer)
    }
}

struct FrameWriter<W> {
    out: W,
    offset: u64,
}

impl<W: Write> FrameWriter<W> {
    fn write(&mut self, kind: Kind, prefix: &[u8], rest: &[u8]) -> io::Result<()> {
        self.write_with_crc(kind, prefix, rest, crc32fast::hash(rest))
    }

    fn write_with_crc(&mut self, kind: Kind, prefix: &[u8], rest: &[u8], rest_crc: u32) -> io::Result<()> {
        let mut crc = Hasher::new();
        crc.update(prefix);
        crc.combine(&Hasher::new_with_initial_len(rest_crc, rest.len() as u64));
        let header = FrameHeader {
            kind,
            payload_size: prefix.len() + rest.len(),
            offset: self.offset,
            payload_crc: crc.finalize(),
        };
        if header.payload_size > frame::MAX_PAYLOAD {
            return Err(io::Error::other("the index is too large for one archive"));
        }
        self.offset = header.end();
        [&header.to_bytes(), prefix, rest].into_iter().try_for_each(|part| self.out.write_all(part))
    }
}

/// Pages are compressed as they fill, so an entry costs only a few bytes until the end.
#[derive(Default)]
struct Index {
    engine: CpuEngine,
    pages: Vec<(EntryPagePlace, Vec<u8>)>,
    page_start: Position,
    page: Vec<Entry>,
    page_text_size: usize,
    blocks: Vec<BlockPlace>,
}

impl Index {
    fn add(&mut self, entry: Entry, after: Position) {
        self.page_text_size += entry.text_size();
        self.page.push(entry);
        if entries::table_is_full(self.page.len(), self.page_text_size) {
            self.end_page(after);
        }
    }

    fn end_page(&mut self, end: Position) {
        let table = EntryTable { closed: mem::take(&mut self.page), open: None };
        if !table.is_empty() {
            self.pages.push((EntryPagePlace::new(0, self.page_start, &table.closed), table.compress(&mut self.engine)));
        }
        (self.page_start, self.page_text_size) = (end, 0);
    }

    fn write_pages(mut self, end: Position, frames: &mut FrameWriter<impl Write>) -> io::Result<Directory> {
        self.end_page(end);
        let mut directory = Directory::default();
        for (place, compressed) in self.pages {
            let offset = frames.offset;
            frames.write(Kind::EntryPage, &place.position.to_bytes(), &compressed)?;
            directory.entry_pages.push(EntryPagePlace { offset, ..place });
        }
        let mut data_offset = 0;
        for blocks in self.blocks.chunks(index::MAX_PAGE_BLOCKS) {
            directory.block_pages.push(BlockPagePlace { offset: frames.offset, data_offset });
            frames.write(Kind::BlockPage, &index::block_page_to_payload(data_offset, blocks, &mut self.engine), &[])?;
            data_offset += blocks.iter().map(|block| block.original_size as u64).sum::<u64>();
        }
        Ok(directory)
    }
}
