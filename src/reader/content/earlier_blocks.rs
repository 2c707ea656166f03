//! Decodes an earlier block again: from the archive itself, or if that is a stream, from a temporary file (the spool)
//! of the frames that were set aside.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::scratch::Scratch;
use super::sources::SourceBlocks;
use super::spool::Spool;
use crate::api::setting::SPOOL_DATA;
use crate::api::{IoContext, Result};
use crate::codec::CpuEngine;
use crate::format::index::BlockPlace;
use crate::frames::reader::FrameReader;
use crate::reader::catalog::index::Index;
use crate::storage::temp_file::TempSpace;

const MAX_CACHED_BYTES: usize = 32 << 20;
const MAX_CACHED_BLOCKS: usize = 64;
/// A block goes to the scratch file if it is needed again after less than its size divided by this was read from it. So
/// decoding costs at most this many times the output, plus twice each block.
const MAX_DECODED_PER_USED: usize = 4;

/// Gives the data of blocks that the pipeline has already passed, for links and duplicates.
#[derive(Default)]
pub(crate) struct EarlierBlocks {
    index: Option<Index>,
    /// The blocks so far that may be asked for. This is used only without an index.
    noted: Vec<BlockPlace>,
    temp: TempSpace,
    spool: Option<Spool>,
    engine: CpuEngine,
    /// Decoded blocks by the offsets of their frames. The one used last is at the front.
    cache: VecDeque<(u64, Vec<u8>)>,
    cache_size: usize,
    /// How much of each block has been read since it was last decoded. `None` once the scratch file has failed.
    bytes_used: Option<HashMap<u64, usize>>,
    scratch: Option<Scratch>,
    /// In an archive that shares data, this does all the reading, and `assembled` holds the result.
    source_blocks: Option<Arc<SourceBlocks>>,
    assembled: Vec<u8>,
}

impl EarlierBlocks {
    pub fn new(
        index: Option<&Index>,
        source_blocks: Option<Arc<SourceBlocks>>,
        temp: TempSpace,
        memory: usize,
    ) -> Self {
        let (index, cache_size) = (index.cloned(), memory.min(MAX_CACHED_BYTES));
        Self { index, source_blocks, temp, cache_size, bytes_used: Some(HashMap::new()), ..Self::default() }
    }

    pub fn knows_all(&self) -> bool {
        self.index.is_some()
    }

    pub fn note(&mut self, place: BlockPlace) {
        if !self.knows_all() && self.noted.last().is_none_or(|last| last.data().end <= place.data_offset) {
            self.noted.push(place);
        }
    }

    /// The blocks that may be asked for, in order.
    pub fn places(&self) -> &[BlockPlace] {
        self.index.as_ref().map_or(&self.noted, |index| &index.blocks)
    }

    /// Copies a frame into the spool.
    pub fn set_aside(&mut self, source: &FrameReader, offset: u64, frame: &[u8]) -> Result<()> {
        let directory = &self.temp.directory;
        let spool = match &mut self.spool {
            Some(spool) => spool,
            none => none.insert(Spool::create(source, directory).or_cannot(SPOOL_DATA, directory)?),
        };
        spool.add(offset, &[frame]).or_cannot(SPOOL_DATA, directory)
    }

    /// Whether `read` has anywhere to read the block from.
    pub fn has(&self, source: &FrameReader, place: BlockPlace) -> bool {
        !source.is_stream()
            || self.source_blocks.is_some()
            || self.spool.as_ref().is_some_and(|spool| spool.has(place.offset))
    }

    /// Returns the bytes of `data`, which must lie in the block at `place`.
    pub fn read(&mut self, source: &FrameReader, place: BlockPlace, data: Range<u64>) -> Result<&[u8]> {
        let part = place.part(&data);
        if let Some(blocks) = &self.source_blocks {
            self.assembled.resize(part.len(), 0);
            return blocks.read(source, place, part, &mut self.assembled).map(|()| &self.assembled[..]);
        }
        let age = self.cache.iter().position(|(offset, _)| *offset == place.offset);
        if age.is_none() && self.scratch.as_mut().is_some_and(|scratch| scratch.load(place.offset, &part)) {
            return Ok(self.scratch.as_ref().map_or(&[], Scratch::bytes));
        }
        let block = match age.and_then(|age| self.cache.remove(age)) {
            Some(block) => block,
            None => (place.offset, self.decode(source, place)?),
        };
        self.bytes_used.iter_mut().for_each(|used| *used.entry(place.offset).or_default() += part.len());
        self.cache.truncate((self.cache_size / source.header.block_size).clamp(1, MAX_CACHED_BLOCKS) - 1);
        self.cache.push_front(block);
        Ok(&self.cache[0].1[part])
    }

    fn decode(&mut self, source: &FrameReader, place: BlockPlace) -> Result<Vec<u8>> {
        if !self.has(source, place) {
            return Err(io::Error::other("data that is needed again was not kept")).or_cannot("read", &source.name);
        }
        let frames = self.spool.as_ref().map_or(source, |spool| &spool.frames);
        let next_offset = self.index.as_ref().map(|index| index.offset_after(place));
        let original = frames.decode_block(place, next_offset, &mut self.engine)?;
        let used_last_time = self.bytes_used.as_mut().and_then(|used| used.remove(&place.offset));
        if used_last_time.is_some_and(|used| used < original.len() / MAX_DECODED_PER_USED)
            && self.add_to_scratch(place, &original).is_err()
        {
            // The scratch file only saves time, so the job goes on without it.
            (self.scratch, self.bytes_used) = (None, None);
        }
        Ok(original)
    }

    fn add_to_scratch(&mut self, place: BlockPlace, original: &[u8]) -> io::Result<()> {
        let scratch = match &mut self.scratch {
            Some(scratch) => scratch,
            none => none.insert(Scratch::create(&self.temp)?),
        };
        scratch.add(place.offset, original)
    }
}
