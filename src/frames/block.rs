//! Reads and checks one block frame.

use std::ops::Range;

use super::prefetch::Prefetched;
use super::reader::FrameReader;
use crate::api::{Result, catch_damage};
use crate::codec::{CpuEngine, Layout, SLACK};
use crate::format::block::{BLOCK_FRAME_PREFIX, BlockHeader};
use crate::format::frame::{self, FrameHeader, FrameKind};
use crate::format::index::{BlockPlace, INDEX_DISAGREES};
use crate::format::require;

/// The size of the part of a block frame that comes before its body.
pub(crate) const BLOCK_HEAD_SIZE: usize = frame::HEADER_SIZE + BLOCK_FRAME_PREFIX;

// A block's buffer has room for its whole frame.
const _: () = assert!(BLOCK_HEAD_SIZE <= SLACK);

/// The part of a block frame that comes before its body, once it has been checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockHead {
    frame: FrameHeader,
    prefix: [u8; BLOCK_FRAME_PREFIX],
    pub header: BlockHeader,
    pub place: BlockPlace,
}

impl BlockHead {
    /// Reads and checks the rest of the head, after the frame header that was just read.
    pub(super) fn read(source: &FrameReader, ahead: &Prefetched, frame: FrameHeader) -> Result<Self> {
        let check = |holds, otherwise| source.check(frame.offset, require(holds, otherwise));
        check(frame.payload_size >= BLOCK_FRAME_PREFIX, "a block frame is too short")?;
        let mut prefix = [0; BLOCK_FRAME_PREFIX];
        source.read(ahead, frame.offset + frame::HEADER_SIZE as u64, &mut prefix)?;
        let (data_offset, header) =
            source.check(frame.offset, BlockHeader::from_frame_prefix(&prefix, source.header))?;
        let place = BlockPlace { offset: frame.offset, data_offset, original_size: header.original_size };
        let head = Self { frame, prefix, header, place };
        check(head.body_size() <= header.original_size, "a block's body is larger than its original").map(|()| head)
    }

    pub fn body_size(&self) -> usize {
        self.frame.payload_size - BLOCK_FRAME_PREFIX
    }

    /// Reads the body without checking it. On a stream, call this before the next frame is read.
    pub fn read_body(&self, source: &FrameReader, body: &mut [u8]) -> Result<()> {
        source.read(&source.tail, self.frame.end() - body.len() as u64, body)
    }

    fn check_body(&self, source: &FrameReader, body: &[u8]) -> Result<()> {
        source.check(self.frame.offset, self.frame.check_payload(&[&self.prefix, body]))
    }

    /// Checks the body as far as is possible without decoding it.
    pub fn layout(&self, source: &FrameReader, body: &[u8]) -> Result<Option<Layout>> {
        self.check_body(source, body)?;
        let layout = Layout::parse(self.header.coding, self.header.original_size, body);
        source.check(self.frame.offset, layout.map_err(Into::into))
    }

    pub fn whole_frame(&self, body: &[u8]) -> Vec<u8> {
        [&self.frame.to_bytes(), &self.prefix[..], body].concat()
    }
}

impl FrameReader<'_> {
    /// Reads the block frame at `place` into the start of `buffer`, which has room for its original and its head.
    /// Returns the head, and where the body is in `buffer`.
    ///
    /// That takes one read if the identity or `next_offset` tells where a later frame starts, and otherwise two.
    pub fn read_block(
        &self,
        place: BlockPlace,
        next_offset: Option<u64>,
        buffer: &mut [u8],
    ) -> Result<(BlockHead, Range<usize>)> {
        let listed = self.checksums.iter().flatten().find_map(|checksums| checksums.next_offset(place.offset));
        let bound = listed.or(next_offset).map_or(BLOCK_HEAD_SIZE as u64, |next| next.saturating_sub(place.offset));
        let wanted = bound.min((BLOCK_HEAD_SIZE + place.original_size) as u64) as usize;
        // This read may fail on bytes beyond the frame. Damage within the frame is met again by the reads below.
        let size = catch_damage(self.peek(place.offset, &mut buffer[..wanted]))?.unwrap_or(0);

        let ahead = Prefetched { offset: place.offset, bytes: buffer[..size].into() };
        let frame = self.frame(&ahead, place.offset)?;
        self.check(place.offset, require(frame.kind == FrameKind::Block, INDEX_DISAGREES))?;
        let head = BlockHead::read(self, &ahead, frame)?;
        self.check(place.offset, require(head.place == place, INDEX_DISAGREES))?;
        let body = BLOCK_HEAD_SIZE..BLOCK_HEAD_SIZE + head.body_size();
        if size < body.end {
            head.read_body(self, &mut buffer[body.clone()])?;
        }
        Ok((head, body))
    }

    /// Reads a block as `read_block` does, decodes it on this thread, and checks the result.
    pub fn decode_block(&self, place: BlockPlace, next_offset: Option<u64>, engine: &mut CpuEngine) -> Result<Vec<u8>> {
        let mut buffer = vec![0; BLOCK_HEAD_SIZE + place.original_size];
        let (head, body) = self.read_block(place, next_offset, &mut buffer)?;
        head.check_body(self, &buffer[body.clone()])?;
        self.check(place.offset, head.header.decode(&buffer[body], engine))
    }
}
