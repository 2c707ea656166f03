//! Checks the index against the stream that came before it, in constant memory.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};

use super::input::Archive;
use super::scan::{Frames, OUT_OF_ORDER};
use crate::codec::CpuEngine;
use crate::format::entries::{EntryTable, Position};
use crate::format::frame::{FrameHeader, Kind};
use crate::format::header::Trailer;
use crate::format::index::{self, BlockPagePlace, BlockPlace, Directory, EntryPagePlace};
use crate::format::{Flaw, require};
use crate::{Entry, Result};

pub(super) const INDEX_DISAGREES: &str = "the index does not match the archive";

/// Running hashes of entries and block places. The key is random, so no archive can be built to collide.
pub(super) struct Digest {
    key: RandomState,
    entries: DefaultHasher,
    blocks: DefaultHasher,
}

impl Digest {
    pub fn new() -> Self {
        Self::with_key(RandomState::new())
    }

    fn with_key(key: RandomState) -> Self {
        Self { entries: key.build_hasher(), blocks: key.build_hasher(), key }
    }

    pub fn add_entry(&mut self, entry: &Entry) {
        entry.hash(&mut self.entries);
        // The hash of a `Path` ignores doubled slashes.
        entry.link_target().hash(&mut self.entries);
    }

    pub fn add_block(&mut self, block: BlockPlace) {
        block.hash(&mut self.blocks);
    }

    fn value(&self) -> [u64; 2] {
        [self.entries.finish(), self.blocks.finish()]
    }
}

/// Reads the entry page in `frame`, which must start at `position`, and moves that past it.
pub(super) fn read_entry_page(
    archive: &Archive,
    frame: &FrameHeader,
    position: &mut Position,
    engine: &mut CpuEngine,
) -> Result<(EntryPagePlace, Vec<Entry>)> {
    let parse = |payload: Vec<u8>| -> Result<_, Flaw> {
        require(frame.kind == Kind::EntryPage, OUT_OF_ORDER.0)?;
        let (start, table) = EntryTable::from_payload(&payload, engine)?;
        require(start == *position && table.open.is_none(), INDEX_DISAGREES)?;
        table.closed.iter().try_for_each(|entry| position.pass(entry))?;
        Ok((EntryPagePlace::new(frame.offset, start, &table.closed), table.closed))
    };
    archive.check(frame.offset, archive.payload(frame).map(parse)?)
}

/// Reads from the index's first frame to the end of the archive.
pub(super) fn check(
    frames: &mut Frames,
    mut frame: FrameHeader,
    stream: &Digest,
    engine: &mut CpuEngine,
) -> Result<Trailer> {
    let (archive, index_offset) = (frames.archive, frame.offset);
    let (mut digest, mut directory) = (Digest::with_key(stream.key.clone()), Directory::default());
    let (mut position, mut data_offset) = (Position::default(), 0u64);
    while frame.kind == Kind::EntryPage {
        let (place, entries) = read_entry_page(archive, &frame, &mut position, engine)?;
        entries.iter().for_each(|entry| digest.add_entry(entry));
        directory.entry_pages.push(place);
        frame = frames.next()?;
    }
    while frame.kind == Kind::BlockPage {
        let (start, blocks) =
            archive.check(frame.offset, index::block_page_from_payload(&archive.payload(&frame)?, engine))?;
        archive.check(frame.offset, require(start == data_offset, INDEX_DISAGREES))?;
        directory.block_pages.push(BlockPagePlace { offset: frame.offset, data_offset });
        for block in blocks {
            data_offset = data_offset.saturating_add(block.original_size as u64);
            digest.add_block(block);
        }
        frame = frames.next()?;
    }
    archive.check(frame.offset, require(frame.kind == Kind::Directory, OUT_OF_ORDER.0))?;
    let pages = directory.entry_pages.len() + directory.block_pages.len();
    let stored = archive.check(frame.offset, Directory::from_payload(&archive.payload(&frame)?, pages))?;
    archive.check(index_offset, require(stored == directory && digest.value() == stream.value(), INDEX_DISAGREES))?;

    let last = frames.next()?;
    archive.check(last.offset, require(last.kind == Kind::Trailer, OUT_OF_ORDER.0))?;
    let expected = Trailer {
        header: archive.header,
        archive_size: last.end(),
        index_offset,
        directory_offset: frame.offset,
        entry_count: position.entry,
        data_size: position.data,
    };
    let trailer = archive.check(last.offset, Trailer::from_payload(&archive.payload(&last)?))?;
    archive.check(last.offset, require(trailer == expected, "the trailer does not match the archive"))?;
    archive.check(last.end(), require(archive.ends_at(last.end())?, "there is data after the end of the archive"))?;
    Ok(trailer)
}
