//! Checks the index against the frames that came before it, in constant memory.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};

use super::scan::OUT_OF_ORDER;
use crate::api::Result;
use crate::codec::CpuEngine;
use crate::format::entries::Position;
use crate::format::frame::{FrameHeader, FrameKind};
use crate::format::header::Trailer;
use crate::format::index::{
    self, BlockPagePlace, BlockPlace, EntryPagePlace, INDEX_DISAGREES, IndexDirectory, parse_entry_page,
};
use crate::format::require;
use crate::format::row::Row;
use crate::frames::cursor::FrameCursor;

/// Running hashes of entries and block places. The key is random, so no archive can be built to collide.
pub(super) struct Digest {
    key: RandomState,
    rows: DefaultHasher,
    blocks: DefaultHasher,
}

impl Digest {
    pub fn new() -> Self {
        Self::with_key(RandomState::new())
    }

    fn with_key(key: RandomState) -> Self {
        Self { rows: key.build_hasher(), blocks: key.build_hasher(), key }
    }

    pub fn add_row(&mut self, row: &Row) {
        row.hash(&mut self.rows);
        // The hash of a `Path` ignores doubled slashes.
        row.entry.link_target().hash(&mut self.rows);
    }

    pub fn add_block(&mut self, block: BlockPlace) {
        block.hash(&mut self.blocks);
    }

    fn value(&self) -> [u64; 2] {
        [self.rows.finish(), self.blocks.finish()]
    }
}

/// Checks all from the index's first frame to the end of the archive. `stream` is the digest of the earlier frames.
pub(super) fn check(
    frames: &mut FrameCursor,
    mut frame: FrameHeader,
    stream: &Digest,
    engine: &mut CpuEngine,
) -> Result<()> {
    let (source, index_offset) = (frames.source, frame.offset);
    let (mut digest, mut directory, mut position) =
        (Digest::with_key(stream.key.clone()), IndexDirectory::default(), Position::default());
    while frame.kind == FrameKind::EntryPage && directory.entry_pages.len() < index::MAX_PAGES {
        source.control.check()?;
        let table;
        (table, position) = source.check(frame.offset, parse_entry_page(&source.payload(&frame)?, position, engine))?;
        table.closed.iter().for_each(|row| digest.add_row(row));
        directory.entry_pages.push(EntryPagePlace::new(frame.offset, table.start, &table.closed));
        frame = frames.next()?;
    }
    while frame.kind == FrameKind::BlockPage && directory.block_pages.len() < index::MAX_PAGES {
        let blocks = source.check(frame.offset, index::block_page_from_payload(&source.payload(&frame)?, engine))?;
        directory.block_pages.push(BlockPagePlace { offset: frame.offset, data_offset: blocks[0].data_offset });
        blocks.into_iter().for_each(|block| digest.add_block(block));
        frame = frames.next()?;
    }
    source.check(frame.offset, require(frame.kind == FrameKind::Directory, OUT_OF_ORDER.0))?;
    let pages = directory.entry_pages.len() + directory.block_pages.len();
    let stored = source.check(frame.offset, IndexDirectory::from_payload(&source.payload(&frame)?, pages))?;
    source.check(index_offset, require(stored == directory && digest.value() == stream.value(), INDEX_DISAGREES))?;
    frames.check_identity()?;

    let last = frames.next()?;
    source.check(last.offset, require(last.kind == FrameKind::Trailer, OUT_OF_ORDER.0))?;
    let trailer = source.check(last.offset, Trailer::from_payload(&source.payload(&last)?))?;
    let expected = Trailer {
        header: if source.header_is_guessed { trailer.header } else { source.header },
        archive_size: last.end(),
        index_offset,
        directory_offset: frame.offset,
        entry_count: position.entry,
        data_size: position.data,
    };
    source.check(last.offset, require(trailer == expected, "the trailer does not match the archive"))?;
    source.read_padding(last.end())
}
