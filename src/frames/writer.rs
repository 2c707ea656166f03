//! Checksums frames and appends them to a sink, without ever seeking.

use std::io;

use crc32fast::Hasher;

use crate::api::Base;
use crate::format::bases::{self, SPARE_BASE_LIST};
use crate::format::block::BlockPrefix;
use crate::format::entries::Position;
use crate::format::frame::{FrameHeader, FrameKind};
use crate::format::header::{Header, TRAILER_SIZE, Trailer};
use crate::format::identity::FrameLog;
use crate::format::index::IndexDirectory;
use crate::storage::{SharedBytes, Sink};

pub(crate) const INDEX_TOO_LARGE: &str = "the index is too large for one archive";
/// Small frames are gathered up to this size, so that each does not cost a write.
const BUFFER_SIZE: usize = 64 << 10;
/// A smaller body is copied instead of shared with the sink, because that frees its buffer sooner.
const MIN_SHARED_SIZE: usize = 256 << 10;

/// Writes an archive's header and frames, and collects their checksums for the identity.
pub(crate) struct FrameWriter<'a> {
    sink: &'a mut dyn Sink,
    buffer: Vec<u8>,
    /// Where the next frame starts.
    offset: u64,
    header: Header,
    log: FrameLog,
    /// The optional frames that are to follow the identity.
    postponed: Vec<(FrameKind, Vec<u8>)>,
}

impl<'a> FrameWriter<'a> {
    /// Begins an archive with `header`.
    pub fn new(sink: &'a mut dyn Sink, header: Header) -> Self {
        let header = Header { traits: header.traits | Header::HAS_IDENTITY, ..header };
        let buffer = header.to_bytes();
        Self { sink, offset: buffer.len() as u64, buffer, header, log: FrameLog::new(header), postponed: Vec::new() }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn write(&mut self, kind: FrameKind, payload: &[u8]) -> io::Result<()> {
        self.begin_frame(kind, payload.len(), crc32fast::hash(payload))?;
        self.append(payload)
    }

    /// Writes the base list, which must be the first frame. Its spare copy follows at the end.
    pub fn write_bases(&mut self, bases: &[Base]) -> io::Result<()> {
        let payload = bases::to_payload(bases);
        self.write(FrameKind::BaseList, &payload).map(|()| self.postpone(SPARE_BASE_LIST, payload))
    }

    /// Adds an optional frame to the end of the archive.
    pub fn postpone(&mut self, kind: FrameKind, payload: Vec<u8>) {
        self.postponed.push((kind, payload));
    }

    pub fn block_size(&self) -> usize {
        self.header.block_size
    }

    /// Writes a block frame. The workers have computed `body_crc`, so this thread need not read the body.
    pub fn write_block(
        &mut self,
        prefix: BlockPrefix,
        recipe: &[u8],
        body: SharedBytes,
        body_crc: u32,
    ) -> io::Result<()> {
        let (size, mut crc) = ((*body).as_ref().len(), prefix.crc_before_body());
        crc.combine(&Hasher::new_with_initial_len(body_crc, size as u64));
        self.begin_frame(prefix.kind(), prefix.size() + recipe.len() + size, crc.finalize())?;
        self.append(&prefix.to_bytes())?;
        self.append(recipe)?;
        if size < MIN_SHARED_SIZE {
            return self.append((*body).as_ref());
        }
        self.empty_buffer()?;
        self.sink.write_shared(body)
    }

    /// Ends the archive with the index's directory, the identity and the trailer. The index starts at `index_offset`,
    /// and `end` is the position after the last entry.
    pub fn finish(mut self, directory: &IndexDirectory, index_offset: u64, end: Position) -> io::Result<Trailer> {
        let directory_offset = self.offset;
        self.write(FrameKind::Directory, &directory.to_payload())?;
        for (kind, payload) in self.log.closing_frames().into_iter().chain(std::mem::take(&mut self.postponed)) {
            self.write(kind, &payload)?;
        }
        let trailer = Trailer {
            header: self.header,
            archive_size: self.offset + TRAILER_SIZE as u64,
            index_offset,
            directory_offset,
            entry_count: end.entry,
            data_size: end.data,
        };
        self.write(FrameKind::Trailer, &trailer.to_payload())?;
        self.empty_buffer()?;
        self.sink.flush().map(|()| trailer)
    }

    fn begin_frame(&mut self, kind: FrameKind, payload_size: usize, payload_crc: u32) -> io::Result<()> {
        if payload_size > kind.max_payload() {
            return Err(io::Error::other(INDEX_TOO_LARGE));
        }
        let header = FrameHeader { kind, payload_size, offset: self.offset, payload_crc };
        self.offset = header.end();
        self.log.add(&header);
        self.append(&header.to_bytes())
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.buffer.len() + bytes.len() > BUFFER_SIZE {
            self.empty_buffer()?;
        }
        if bytes.len() >= BUFFER_SIZE {
            return self.sink.write_all(bytes);
        }
        self.buffer.extend(bytes);
        Ok(())
    }

    fn empty_buffer(&mut self) -> io::Result<()> {
        self.sink.write_all(&self.buffer).map(|()| self.buffer.clear())
    }
}
