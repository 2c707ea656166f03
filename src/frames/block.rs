//! Reads and checks one block frame.

use std::ops::Range;

use crc32fast::Hasher;

use super::prefetch::Prefetched;
use super::reader::FrameReader;
use crate::api::{Result, catch_damage};
use crate::codec::{CpuEngine, Layout, SLACK};
use crate::format::block::{ASSEMBLED_PREFIX_SIZE, BlockPrefix, PLAIN_PREFIX_SIZE};
use crate::format::frame::{self, FrameHeader, FrameKind};
use crate::format::index::{BlockPlace, INDEX_DISAGREES};
use crate::format::recipe::Recipe;
use crate::format::run::BlockId;
use crate::format::{Flaw, require};

/// The size of a plain block's head, which is all that comes before its body.
pub(crate) const BLOCK_HEAD_SIZE: usize = frame::HEADER_SIZE + PLAIN_PREFIX_SIZE;
pub(super) const MAX_HEAD_SIZE: usize = frame::HEADER_SIZE + ASSEMBLED_PREFIX_SIZE;
pub(crate) const NOT_A_BLOCK: Flaw = Flaw("no block is where the index or a recipe says");
// A block's buffer has room for its head and its body.
const _: () = assert!(MAX_HEAD_SIZE <= SLACK);

/// The part of a block frame that comes before its recipe and its body, once it has been checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockHead {
    frame: FrameHeader,
    pub prefix: BlockPrefix,
    pub place: BlockPlace,
}

impl BlockHead {
    /// Reads and checks the rest of the head, after the frame header that was just read.
    pub(super) fn read(source: &FrameReader, ahead: &Prefetched, frame: FrameHeader) -> Result<Self> {
        let check = |holds, otherwise| source.check(frame.offset, require(holds, otherwise));
        let mut bytes = [0; ASSEMBLED_PREFIX_SIZE];
        let bytes = if frame.kind == FrameKind::Block { &mut bytes[..PLAIN_PREFIX_SIZE] } else { &mut bytes };
        check(frame.payload_size >= bytes.len(), "a block frame is too short")?;
        source.read(ahead, frame.offset + frame::HEADER_SIZE as u64, bytes)?;
        let prefix = source.check(frame.offset, BlockPrefix::from_bytes(bytes, source.header))?;
        check(frame.payload_size >= bytes.len() + prefix.recipe_size(), "a block frame is too short")?;

        let original_size = prefix.original_size();
        let place = BlockPlace { offset: frame.offset, data_offset: prefix.data_offset, original_size };
        let head = Self { frame, prefix, place };
        check(head.body_size() <= head.stored_size(), "a block's body is larger than its original").map(|()| head)
    }

    pub fn id(&self) -> BlockId {
        BlockId::own(self.frame.offset)
    }

    /// The size of what the body decodes to.
    pub fn stored_size(&self) -> usize {
        self.prefix.header.original_size
    }

    pub fn body_size(&self) -> usize {
        self.frame.payload_size - self.prefix.size() - self.prefix.recipe_size()
    }

    fn body_offset(&self) -> u64 {
        self.frame.end() - self.body_size() as u64
    }

    /// Reads the recipe without checking it. On a stream, call this before the body is read.
    pub fn read_recipe(&self, source: &FrameReader) -> Result<Vec<u8>> {
        let mut recipe = vec![0; self.prefix.recipe_size()];
        if !recipe.is_empty() {
            source.read(&source.tail, self.body_offset() - recipe.len() as u64, &mut recipe)?;
        }
        Ok(recipe)
    }

    /// Checks and parses what `read_recipe` gave. A plain block has a recipe of one run.
    pub fn recipe(&self, source: &FrameReader, bytes: &[u8]) -> Result<Recipe> {
        let Some(assembly) = self.prefix.assembly else { return Ok(Recipe::plain(self.id(), self.stored_size())) };
        let recipe = require(crc32fast::hash(bytes) == assembly.recipe_crc, "a recipe fails its checksum")
            .and_then(|()| Recipe::from_bytes(bytes, self.id(), self.stored_size(), assembly.original_size));
        source.check(self.frame.offset, recipe)
    }

    /// Reads the body without checking it. On a stream, call this before the next frame is read.
    pub fn read_body(&self, source: &FrameReader, body: &mut [u8]) -> Result<()> {
        source.read(&source.tail, self.body_offset(), body)
    }

    /// Checks the frame's CRC, and returns that of the body. The recipe enters by its own CRC, so it is not needed.
    pub fn check_body(&self, source: &FrameReader, body: &[u8]) -> Result<u32> {
        let (body_crc, mut crc) = (crc32fast::hash(body), self.prefix.crc_before_body());
        crc.combine(&Hasher::new_with_initial_len(body_crc, body.len() as u64));
        source.check(self.frame.offset, self.frame.check_crc(crc.finalize())).map(|()| body_crc)
    }

    /// Checks the body as far as is possible without decoding it.
    pub fn layout(&self, source: &FrameReader, body: &[u8]) -> Result<Option<Layout>> {
        self.check_body(source, body)?;
        let layout = Layout::parse(self.prefix.header.coding, self.stored_size(), body);
        source.check(self.frame.offset, layout.map_err(Into::into))
    }

    /// Reads the rest of the frame, with `body` as a buffer, and checks it as far as is possible without decoding.
    pub fn inspect(&self, source: &FrameReader, body: &mut Vec<u8>) -> Result<(Recipe, Option<Layout>)> {
        let recipe = self.read_recipe(source)?;
        body.resize(self.body_size(), 0);
        self.read_body(source, body)?;
        Ok((self.recipe(source, &recipe)?, self.layout(source, body)?))
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [self.frame.to_bytes(), self.prefix.to_bytes()].concat()
    }
}

impl FrameReader<'_> {
    /// Reads the head of the block frame at `offset`, for a recipe or an index that says that there is one.
    pub fn block_head(&self, offset: u64) -> Result<BlockHead> {
        self.head_from(&self.prefetch(offset..offset + MAX_HEAD_SIZE as u64), offset)
    }

    fn head_from(&self, ahead: &Prefetched, offset: u64) -> Result<BlockHead> {
        let frame = self.frame(ahead, offset)?;
        self.check(offset, require(frame.kind.is_block(), NOT_A_BLOCK.0))?;
        BlockHead::read(self, ahead, frame)
    }

    /// Reads the block frame at `place` into `buffer`, which has room for its original and its head. Returns the head,
    /// and where the body is in `buffer`.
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
        let head = self.head_from(&Prefetched { offset: place.offset, bytes: buffer[..size].into() }, place.offset)?;
        self.check(place.offset, require(head.place == place, INDEX_DISAGREES))?;

        let start = (head.body_offset() - place.offset) as usize;
        if start + head.body_size() <= size {
            return Ok((head, start..start + head.body_size()));
        }
        head.read_body(self, &mut buffer[..head.body_size()]).map(|()| (head, 0..head.body_size()))
    }

    /// Reads a plain block as `read_block` does, decodes it on this thread, and checks the result.
    pub fn decode_block(&self, place: BlockPlace, next_offset: Option<u64>, engine: &mut CpuEngine) -> Result<Vec<u8>> {
        let mut buffer = vec![0; BLOCK_HEAD_SIZE + place.original_size];
        let (head, body) = self.read_block(place, next_offset, &mut buffer)?;
        self.decode_body(&head, &buffer[body], engine)
    }

    /// Gives the checked stored bytes of the block at `offset`.
    pub fn decode_stored(&self, offset: u64, engine: &mut CpuEngine) -> Result<Vec<u8>> {
        let head = self.block_head(offset)?;
        let mut body = vec![0; head.body_size()];
        head.read_body(self, &mut body)?;
        self.decode_body(&head, &body, engine)
    }

    fn decode_body(&self, head: &BlockHead, body: &[u8], engine: &mut CpuEngine) -> Result<Vec<u8>> {
        head.check_body(self, body)?;
        self.check(head.place.offset, head.prefix.header.decode(body, engine))
    }
}
