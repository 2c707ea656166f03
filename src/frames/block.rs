//! Reads and checks one block frame.

use super::reader::FrameReader;
use crate::api::Result;
use crate::codec::{CpuEngine, Layout, SLACK};
use crate::format::block::{BLOCK_FRAME_PREFIX, BlockHeader};
use crate::format::frame::{self, FrameHeader, FrameKind};
use crate::format::index::{BlockPlace, INDEX_DISAGREES};
use crate::format::require;

/// All of a block frame that comes before its body.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockHead {
    frame: FrameHeader,
    prefix: [u8; BLOCK_FRAME_PREFIX],
    pub header: BlockHeader,
    pub place: BlockPlace,
}

impl BlockHead {
    /// For the frame whose header was just read.
    pub fn read(source: &FrameReader, frame: FrameHeader) -> Result<Self> {
        let check = |holds, otherwise| source.check(frame.offset, require(holds, otherwise));
        check(frame.payload_size >= BLOCK_FRAME_PREFIX, "a block frame is too short")?;
        let mut prefix = [0; BLOCK_FRAME_PREFIX];
        source.read(frame.offset + frame::HEADER_SIZE as u64, &mut prefix)?;
        let (data_offset, header) =
            source.check(frame.offset, BlockHeader::from_frame_prefix(&prefix, source.header.block_size))?;
        let place = BlockPlace { offset: frame.offset, data_offset, original_size: header.original_size };
        let head = Self { frame, prefix, header, place };
        check(head.body_size() <= header.original_size, "a block's body is larger than its original").map(|()| head)
    }

    pub fn read_at(source: &FrameReader, place: BlockPlace) -> Result<Self> {
        let frame = source.frame(place.offset)?;
        source.check(place.offset, require(frame.kind == FrameKind::Block, INDEX_DISAGREES))?;
        let head = Self::read(source, frame)?;
        source.check(place.offset, require(head.place == place, INDEX_DISAGREES)).map(|()| head)
    }

    pub fn body_size(&self) -> usize {
        self.frame.payload_size - BLOCK_FRAME_PREFIX
    }

    /// On a stream, this must come before the next record is scanned.
    pub fn read_body(&self, source: &FrameReader, body: &mut [u8]) -> Result<()> {
        source.read(self.frame.end() - body.len() as u64, body)
    }

    /// Checks the body as far as is possible without decoding it.
    pub fn layout(&self, source: &FrameReader, body: &[u8]) -> Result<Option<Layout>> {
        let parse = |()| Ok(Layout::parse(self.header.coding, self.header.original_size, body)?);
        source.check(self.frame.offset, self.frame.check_payload(&[&self.prefix, body]).and_then(parse))
    }

    pub fn whole_frame(&self, body: &[u8]) -> Vec<u8> {
        [&self.frame.to_bytes(), &self.prefix[..], body].concat()
    }

    /// Reads the body from a file, and decodes it on this thread.
    pub fn decode(&self, source: &FrameReader, engine: &mut CpuEngine) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.body_size()];
        self.read_body(source, &mut bytes)?;
        source.check(self.frame.offset, self.frame.check_payload(&[&self.prefix, &bytes]))?;
        source.check(self.frame.offset, self.header.decode(&bytes, engine))
    }
}
