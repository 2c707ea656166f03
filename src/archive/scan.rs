//! Follows an archive's frames from the header to the trailer, and holds them to the grammar.

use super::index_check::{self, Digest};
use super::input::Archive;
use crate::codec::{CpuEngine, Layout};
use crate::format::block::{BLOCK_FRAME_PREFIX, BlockHeader};
use crate::format::entries::{Closing, EntryTable, Position};
use crate::format::frame::{self, FrameHeader, Kind};
use crate::format::header::{self, Trailer};
use crate::format::index::BlockPlace;
use crate::format::{Flaw, require};
use crate::pipeline::{Outcome, Slot};
use crate::{Entry, Result};

/// The next part of an archive.
pub(super) enum Record {
    /// Entries, and the block that the closed ones share if they have any content.
    Group(EntryTable, Option<Block>),
    /// A block of the open file, and its place in that file.
    Piece(Block, u64),
    /// The open file, with its final size and state.
    Closed(Entry),
    /// The index agrees with all that came before, and nothing follows.
    End(Trailer),
}

/// A block frame of which only the prefix has been read, and nothing yet checked against its checksum.
pub(super) struct Block {
    pub frame: FrameHeader,
    prefix: [u8; BLOCK_FRAME_PREFIX],
    pub header: BlockHeader,
}

impl Block {
    pub fn body_size(&self) -> usize {
        self.frame.payload_size - BLOCK_FRAME_PREFIX
    }

    /// On a stream, this must come before the next record is scanned.
    pub fn read_body(&self, archive: &Archive, body: &mut [u8]) -> Result<()> {
        archive.read(self.frame.end() - body.len() as u64, body)
    }

    /// Checks the body as far as is possible without decoding it.
    pub fn layout(&self, archive: &Archive, body: &[u8]) -> Result<Option<Layout>> {
        let parse = |()| Ok(Layout::parse(self.header.coding, self.header.original_size, body)?);
        archive.check(self.frame.offset, self.frame.check_payload(&[&self.prefix, body]).and_then(parse))
    }

    pub fn check_decoded(&self, archive: &Archive, slot: &Slot) -> Result<()> {
        let verdict = match slot.outcome() {
            Outcome::Corrupt => Err(crate::codec::Corrupt.into()),
            _ => self.header.check_original(slot.bytes()),
        };
        archive.check(self.frame.offset, verdict)
    }
}

pub(super) struct Scanner<'a> {
    frames: Frames<'a>,
    engine: CpuEngine,
    /// Counts closed entries.
    position: Position,
    /// Counts the bytes in blocks.
    data_offset: u64,
    open: Option<Entry>,
    digest: Digest,
}

impl<'a> Scanner<'a> {
    pub fn new(archive: &'a Archive) -> Self {
        Self {
            frames: Frames { archive, offset: header::HEADER_SIZE as u64 },
            engine: CpuEngine::default(),
            position: Position::default(),
            data_offset: 0,
            open: None,
            digest: Digest::new(),
        }
    }

    pub fn next(&mut self) -> Result<Record> {
        let archive = self.frames.archive;
        let frame = self.frames.next()?;
        match (frame.kind, self.open.is_some()) {
            (Kind::Entries, false) => self.group(frame),
            (Kind::Block, true) => {
                let place = self.data_offset - self.position.data;
                Ok(Record::Piece(self.block(frame)?, place))
            }
            (Kind::Closing, true) => {
                let closing = Closing::from_payload(&archive.payload(&frame)?);
                archive.check(frame.offset, closing.and_then(|closing| self.close(closing))).map(Record::Closed)
            }
            (Kind::EntryPage | Kind::Directory, false) => {
                index_check::check(&mut self.frames, frame, &self.digest, &mut self.engine).map(Record::End)
            }
            _ => archive.check(frame.offset, Err(OUT_OF_ORDER)),
        }
    }

    fn group(&mut self, frame: FrameHeader) -> Result<Record> {
        let archive = self.frames.archive;
        let (position, table) =
            archive.check(frame.offset, EntryTable::from_payload(&archive.payload(&frame)?, &mut self.engine))?;
        archive.check(frame.offset, require(position == self.position, "entries are missing or repeated"))?;
        archive.check(frame.offset, table.closed.iter().try_for_each(|entry| self.record(entry)))?;
        self.open.clone_from(&table.open);
        if self.position.data == self.data_offset {
            return Ok(Record::Group(table, None));
        }
        let frame = self.frames.next()?;
        archive.check(frame.offset, require(frame.kind == Kind::Block, OUT_OF_ORDER.0))?;
        let block = self.block(frame)?;
        archive.check(
            frame.offset,
            require(self.data_offset == self.position.data, "a block does not match its files' sizes"),
        )?;
        Ok(Record::Group(table, Some(block)))
    }

    fn block(&mut self, frame: FrameHeader) -> Result<Block> {
        let archive = self.frames.archive;
        let check = |holds, otherwise| archive.check(frame.offset, require(holds, otherwise));
        check(frame.payload_size >= BLOCK_FRAME_PREFIX, "a block frame is too short")?;
        let mut prefix = [0; BLOCK_FRAME_PREFIX];
        archive.read(frame.offset + frame::HEADER_SIZE as u64, &mut prefix)?;
        let (data_offset, header) =
            archive.check(frame.offset, BlockHeader::from_frame_prefix(&prefix, archive.header.block_size))?;
        let block = Block { frame, prefix, header };
        check(data_offset == self.data_offset, "blocks are missing or repeated")?;
        check(block.body_size() <= header.original_size, "a block's body is larger than its original")?;
        self.data_offset += header.original_size as u64;
        self.digest.add_block(BlockPlace { offset: frame.offset, original_size: header.original_size });
        Ok(block)
    }

    fn close(&mut self, closing: Closing) -> Result<Entry, Flaw> {
        let open = self.open.take().ok_or(OUT_OF_ORDER)?;
        let size = self.data_offset - self.position.data;
        let agrees = closing.entry == self.position.entry && closing.size == size && [0, size].contains(&open.size);
        require(agrees, "a closing does not match its file")?;
        let entry = Entry { size, state: closing.state, ..open };
        self.record(&entry).map(|()| entry)
    }

    fn record(&mut self, entry: &Entry) -> Result<(), Flaw> {
        self.digest.add_entry(entry);
        self.position.pass(entry)
    }
}

pub(super) const OUT_OF_ORDER: Flaw = Flaw("a frame is out of order");

/// Consecutive frames, without the optional ones.
pub(super) struct Frames<'a> {
    pub archive: &'a Archive,
    offset: u64,
}

impl Frames<'_> {
    pub fn next(&mut self) -> Result<FrameHeader> {
        loop {
            let frame = self.archive.frame(self.offset)?;
            self.offset = frame.end();
            match frame.kind {
                Kind::Optional(_) => drop(self.archive.payload(&frame)?),
                _ => return Ok(frame),
            }
        }
    }
}
