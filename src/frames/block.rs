//! Reads and checks one block frame.

use std::ops::Range;

use super::prefetch::Prefetched;
use super::reader::FrameReader;
use crate::api::{Result, catch_damage};
use crate::codec::{CpuEngine, Layout, SLACK};
use crate::format::block::{ASSEMBLED_PREFIX_SIZE, BlockPrefix, PLAIN_PREFIX_SIZE};
use crate::format::frame::{self, FrameHeader, FrameKind};
use crate::format::header::Header;
use crate::format::index::{BlockPlace, INDEX_DISAGREES};
use crate::format::recipe::Recipe;
use crate::format::run::BlockId;
use crate::format::seal::{self, BlockSeals};
use crate::format::{Flaw, require};

/// The size of a plain block's head, which is all that comes before its body.
pub(crate) const BLOCK_HEAD_SIZE: usize = frame::HEADER_SIZE + PLAIN_PREFIX_SIZE;
const MAX_STORED_PREFIX_SIZE: usize = ASSEMBLED_PREFIX_SIZE + BlockSeals::size(true) + seal::OVERHEAD;
pub(super) const MAX_HEAD_SIZE: usize = frame::HEADER_SIZE + MAX_STORED_PREFIX_SIZE;
pub(crate) const NOT_A_BLOCK: Flaw = Flaw("no block is where the index or a recipe says");
const TOO_SHORT: &str = "a block frame is too short";
// A block's buffer has room for its head and its body.
const _: () = assert!(MAX_HEAD_SIZE <= SLACK);

/// The size of a block's prefix, and its size as it is stored, with what sealing adds.
fn prefix_sizes(kind: FrameKind, archive: Header) -> (usize, usize) {
    let has_recipe = kind == FrameKind::AssembledBlock;
    let size = if has_recipe { ASSEMBLED_PREFIX_SIZE } else { PLAIN_PREFIX_SIZE };
    (size, size + if archive.is_encrypted() { BlockSeals::size(has_recipe) + seal::OVERHEAD } else { 0 })
}

/// The part of a block frame that comes before its recipe and its body, once it has been checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockHead {
    frame: FrameHeader,
    /// The start of the payload as it is stored, and the size of that.
    stored_prefix: ([u8; MAX_STORED_PREFIX_SIZE], usize),
    seals: Option<BlockSeals>,
    pub prefix: BlockPrefix,
    pub place: BlockPlace,
}

impl BlockHead {
    /// Reads and checks the rest of the head, after the frame header that was just read.
    pub(super) fn read(source: &FrameReader, ahead: &Prefetched, frame: FrameHeader) -> Result<Self> {
        let (mut stored, size) = ([0; MAX_STORED_PREFIX_SIZE], prefix_sizes(frame.kind, source.header).1);
        source.check(frame.offset, require(frame.payload_size >= size, TOO_SHORT))?;
        source.mending(frame.offset, || {
            source.read(ahead, frame.offset + frame::HEADER_SIZE as u64, &mut stored[..size])?;
            source.check(frame.offset, Self::parse(source, frame, stored))
        })
    }

    fn parse(source: &FrameReader, frame: FrameHeader, stored: [u8; MAX_STORED_PREFIX_SIZE]) -> Result<Self, Flaw> {
        let ((size, stored_size), mut opened) = (prefix_sizes(frame.kind, source.header), stored);
        let (prefix, seals) = if source.header.is_encrypted() {
            let (prefix, seals) =
                source.frame_cipher()?.open_payload(&frame, &mut opened[..stored_size])?.split_at(size);
            (prefix, Some(BlockSeals::from_bytes(seals)?))
        } else {
            (&stored[..size], None)
        };
        let prefix = BlockPrefix::from_bytes(prefix, source.header)?;
        require(frame.payload_size >= stored_size + prefix.recipe_size(), TOO_SHORT)?;

        let original_size = prefix.original_size();
        let place = BlockPlace { offset: frame.offset, data_offset: prefix.data_offset, original_size };
        let head = Self { frame, stored_prefix: (stored, stored_size), seals, prefix, place };
        require(head.body_size() <= head.stored_size(), "a block's body is larger than its original").map(|()| head)
    }

    fn stored_prefix(&self) -> &[u8] {
        &self.stored_prefix.0[..self.stored_prefix.1]
    }

    pub fn id(&self) -> BlockId {
        BlockId::own(self.frame.offset)
    }

    /// The size of what the body decodes to.
    pub fn stored_size(&self) -> usize {
        self.prefix.header.original_size
    }

    pub fn body_size(&self) -> usize {
        self.frame.payload_size - self.stored_prefix().len() - self.prefix.recipe_size()
    }

    fn body_offset(&self) -> u64 {
        self.frame.end() - self.body_size() as u64
    }

    /// Reads the recipe as it is stored, without checking it. On a stream, call this before the body is read.
    pub fn read_stored_recipe(&self, source: &FrameReader) -> Result<Vec<u8>> {
        let mut recipe = vec![0; self.prefix.recipe_size()];
        if !recipe.is_empty() {
            source.read(&source.tail, self.body_offset() - recipe.len() as u64, &mut recipe)?;
        }
        Ok(recipe)
    }

    /// Checks and parses what `read_stored_recipe` gave. A plain block has a recipe of one run.
    pub fn open_recipe(&self, source: &FrameReader, mut bytes: Vec<u8>) -> Result<Recipe> {
        let Some(assembly) = self.prefix.assembly else { return Ok(Recipe::plain(self.id(), self.stored_size())) };
        let mut open = || {
            require(crc32fast::hash(&bytes) == assembly.recipe_crc, "a recipe fails its checksum")?;
            if let Some(tag) = self.seals.and_then(|seals| seals.recipe_tag) {
                source.frame_cipher()?.open_recipe(self.frame.number, &tag, &mut bytes)?;
            }
            Recipe::from_bytes(&bytes, self.id(), self.stored_size(), assembly.original_size)
        };
        source.check(self.frame.offset, open())
    }

    pub fn recipe(&self, source: &FrameReader) -> Result<Recipe> {
        source.mending(self.frame.offset, || self.open_recipe(source, self.read_stored_recipe(source)?))
    }

    /// Reads the body as it is stored, without checking it. On a stream, call this before the next frame is read.
    pub fn read_stored_body(&self, source: &FrameReader, body: &mut [u8]) -> Result<()> {
        source.read(&source.tail, self.body_offset(), body)
    }

    /// Checks a body that has been read, and decrypts it in place. Returns its CRC, unless it was sealed.
    pub fn open_body(&self, source: &FrameReader, body: &mut [u8]) -> Result<Option<u32>> {
        let mut is_read = true;
        source.mending(self.frame.offset, || {
            if !std::mem::take(&mut is_read) {
                self.read_stored_body(source, body)?;
            }
            source.check(self.frame.offset, self.open_as_read(source, body))
        })
    }

    fn open_as_read(&self, source: &FrameReader, body: &mut [u8]) -> Result<Option<u32>, Flaw> {
        let body_crc = crc32fast::hash(body);
        self.frame.check_crc(self.prefix.payload_crc(self.stored_prefix(), body_crc, body.len()))?;
        let Some(seals) = self.seals else { return Ok(Some(body_crc)) };
        source.frame_cipher()?.open_body(&seals.body, body).map(|()| None)
    }

    /// Reads the body, and goes on as `open_body` does.
    pub fn body(&self, source: &FrameReader, body: &mut [u8]) -> Result<Option<u32>> {
        source.mending(self.frame.offset, || {
            self.read_stored_body(source, body)?;
            source.check(self.frame.offset, self.open_as_read(source, body))
        })
    }

    /// Checks an opened body as far as is possible without decoding it.
    pub fn layout(&self, source: &FrameReader, body: &[u8]) -> Result<Option<Layout>> {
        let layout = Layout::parse(self.prefix.header.coding, self.stored_size(), body);
        source.check(self.frame.offset, layout.map_err(Into::into))
    }

    /// Reads the rest of the frame, with `body` as a buffer, and checks it as far as is possible without decoding.
    pub fn inspect(&self, source: &FrameReader, body: &mut Vec<u8>) -> Result<(Recipe, Option<Layout>)> {
        let recipe = self.recipe(source)?;
        body.resize(self.body_size(), 0);
        self.body(source, body)?;
        Ok((recipe, self.layout(source, body)?))
    }

    /// The head as it is stored.
    pub fn to_bytes(self) -> Vec<u8> {
        [&self.frame.to_bytes(), self.stored_prefix()].concat()
    }
}

impl FrameReader<'_> {
    /// Reads the head of the block frame at `offset`, for a recipe or an index that says that there is one.
    pub fn block_head(&self, offset: u64) -> Result<BlockHead> {
        self.head_from(&self.prefetch(offset..offset + MAX_HEAD_SIZE as u64), offset)
    }

    fn head_from(&self, ahead: &Prefetched, offset: u64) -> Result<BlockHead> {
        self.mending(offset, || {
            let frame = self.frame(ahead, offset)?;
            self.check(offset, require(frame.kind.is_block(), NOT_A_BLOCK.0))?;
            BlockHead::read(self, ahead, frame)
        })
    }

    /// Reads the block frame at `place` into `buffer`, which has room for its original and its head. Returns the head,
    /// and where the body is in `buffer`. `open_body` must follow.
    ///
    /// That takes one read if the identity or `next_offset` tells where a later frame starts, and otherwise two.
    pub fn read_block(
        &self,
        place: BlockPlace,
        next_offset: Option<u64>,
        buffer: &mut [u8],
    ) -> Result<(BlockHead, Range<usize>)> {
        let listed = self.checksums.iter().flatten().find_map(|checksums| checksums.next_offset(place.offset));
        let bound = listed.or(next_offset).map_or(MAX_HEAD_SIZE as u64, |next| next.saturating_sub(place.offset));
        let wanted = bound.min((MAX_HEAD_SIZE + place.original_size) as u64) as usize;
        // This read may fail on bytes beyond the frame. Damage within the frame is met again by the reads below.
        let size = catch_damage(self.peek(place.offset, &mut buffer[..wanted]))?.unwrap_or(0);
        let head = self.head_from(&Prefetched { offset: place.offset, bytes: buffer[..size].into() }, place.offset)?;
        self.check(place.offset, require(head.place == place, INDEX_DISAGREES))?;

        let start = (head.body_offset() - place.offset) as usize;
        if start + head.body_size() <= size {
            return Ok((head, start..start + head.body_size()));
        }
        let body = 0..head.body_size();
        self.mending(place.offset, || head.read_stored_body(self, &mut buffer[body.clone()])).map(|()| (head, body))
    }

    /// Reads a plain block as `read_block` does, decodes it on this thread, and checks the result.
    pub fn decode_block(&self, place: BlockPlace, next_offset: Option<u64>, engine: &mut CpuEngine) -> Result<Vec<u8>> {
        let mut buffer = vec![0; MAX_HEAD_SIZE + place.original_size];
        let (head, body) = self.read_block(place, next_offset, &mut buffer)?;
        head.open_body(self, &mut buffer[body.clone()])?;
        self.check(place.offset, head.prefix.header.decode(&buffer[body], engine))
    }

    /// Gives the checked stored bytes of the block at `offset`.
    pub fn decode_stored(&self, offset: u64, engine: &mut CpuEngine) -> Result<Vec<u8>> {
        let head = self.block_head(offset)?;
        let mut body = vec![0; head.body_size()];
        head.body(self, &mut body)?;
        self.check(offset, head.prefix.header.decode(&body, engine))
    }
}
