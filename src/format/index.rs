//! Encodes and parses the index's block pages, and the directory of all its pages.

use std::ops::Range;

use super::entries::{EntryTable, Position};
use super::fields::{Fields, put_string, put_varint};
use super::row::Row;
use super::{Flaw, MAX_DATA_SIZE, require, table};
use crate::api::BLOCK_SIZES;
use crate::codec::CpuEngine;

pub(crate) const MAX_PAGE_BLOCKS: usize = 16_384;
pub(crate) const MAX_PAGES: usize = 1 << 20;
const MAX_KEY_SIZE: usize = 255;
pub(crate) const INDEX_DISAGREES: &str = "the index does not match the archive";

/// Reads an entry page that must begin at `start`. Also returns the position after it.
pub(crate) fn parse_entry_page(
    payload: &[u8],
    start: Position,
    engine: &mut CpuEngine,
) -> Result<(EntryTable, Position), Flaw> {
    let table = EntryTable::from_payload(payload, engine)?;
    require(table.start == start && table.open.is_none(), INDEX_DISAGREES)?;
    table.end().map(|end| (table, end))
}

/// Where a block frame is, and which file data it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BlockPlace {
    pub offset: u64,
    pub data_offset: u64,
    pub original_size: usize,
}

impl BlockPlace {
    pub fn data(&self) -> Range<u64> {
        self.data_offset..self.data_offset + self.original_size as u64
    }

    /// The part of `data` that this block holds.
    pub fn overlap(&self, data: &Range<u64>) -> Range<u64> {
        let own = self.data();
        data.start.clamp(own.start, own.end)..data.end.clamp(own.start, own.end)
    }

    /// The part of `data` that this block holds, as offsets in the block's original.
    pub fn part(&self, data: &Range<u64>) -> Range<usize> {
        let overlap = self.overlap(data);
        (overlap.start - self.data_offset) as usize..(overlap.end - self.data_offset) as usize
    }
}

/// The blocks that hold any of `data`. `blocks` is in order.
pub(crate) fn blocks_holding<'a>(blocks: &'a [BlockPlace], data: &Range<u64>) -> &'a [BlockPlace] {
    let rest = &blocks[blocks.partition_point(|block| block.data().end <= data.start)..];
    &rest[..rest.partition_point(|block| block.data_offset < data.end && !data.is_empty())]
}

pub(crate) fn block_page_to_payload(blocks: &[BlockPlace], engine: &mut CpuEngine) -> Vec<u8> {
    let (mut columns, mut offset, mut data_end) = (Vec::new(), 0, 0);
    put_varint(&mut columns, blocks.len() as u64);
    for block in blocks {
        for number in [block.offset - offset, block.data_offset - data_end, block.original_size as u64] {
            put_varint(&mut columns, number);
        }
        (offset, data_end) = (block.offset, block.data().end);
    }
    table::compress(&columns, engine)
}

pub(crate) fn block_page_from_payload(payload: &[u8], engine: &mut CpuEngine) -> Result<Vec<BlockPlace>, Flaw> {
    let columns = table::decompress(Fields(payload), engine)?;
    let mut fields = Fields(&columns);
    let count = fields.varint_up_to(MAX_PAGE_BLOCKS, "an index page has too many blocks")?;
    require(count > 0, "an index page has no blocks")?;
    let (mut blocks, mut offset, mut data_end) = (Vec::with_capacity(count), 0u64, 0u64);
    for _ in 0..count {
        offset = offset.saturating_add(fields.varint()?);
        let data_offset = data_end.saturating_add(fields.varint()?);
        let original_size = fields.varint_up_to(*BLOCK_SIZES.end(), "a block's size is out of range")?;
        data_end = data_offset.saturating_add(original_size as u64);
        require(original_size > 0 && offset.max(data_end) <= MAX_DATA_SIZE, "a block's place is out of range")?;
        blocks.push(BlockPlace { offset, data_offset, original_size });
    }
    fields.finish().map(|()| blocks)
}

/// The directory's description of one entry page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct EntryPagePlace {
    pub offset: u64,
    pub position: Position,
    /// These two keys bound those of the page's paths, so that a search for one path reads few pages.
    pub lowest_key: Vec<u8>,
    pub highest_key: Vec<u8>,
}

impl EntryPagePlace {
    pub fn new(offset: u64, position: Position, rows: &[Row]) -> Self {
        let keys = || rows.iter().map(|row| row.entry.name_bytes());
        let order = |a: &&[u8], b: &&[u8]| {
            let common = a.iter().zip(*b).take_while(|(a, b)| a == b).count();
            key_of(&a[common..]).next().cmp(&key_of(&b[common..]).next())
        };
        let stored = |path: Option<&[u8]>| key_of(path.unwrap_or_default()).take(MAX_KEY_SIZE).collect();
        Self { offset, position, lowest_key: stored(keys().min_by(order)), highest_key: stored(keys().max_by(order)) }
    }

    /// Whether `path` is within the page's range. A path's key gives the same answer as the path.
    pub fn may_hold(&self, path: &[u8]) -> bool {
        let key = || key_of(path).take(MAX_KEY_SIZE);
        key().ge(self.lowest_key.iter().copied()) && key().le(self.highest_key.iter().copied())
    }

    /// Whether all the page's keys are below `key`.
    pub fn ends_before(&self, key: &[u8]) -> bool {
        *self.highest_key < key[..key.len().min(MAX_KEY_SIZE)]
    }

    /// Whether the page may have a key that starts with `prefix`.
    pub fn may_hold_prefix(&self, prefix: &[u8]) -> bool {
        self.may_hold(prefix) || self.lowest_key.starts_with(prefix)
    }
}

/// A path's sort key. With `/` as the lowest byte, keys are in the order of a walk through sorted directories.
pub(crate) fn key_of(path: &[u8]) -> impl Iterator<Item = u8> {
    path.iter().map(|&byte| if byte == b'/' { 0 } else { byte })
}

/// The directory's description of one block page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockPagePlace {
    pub offset: u64,
    pub data_offset: u64,
}

/// The list of all pages of the index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct IndexDirectory {
    pub entry_pages: Vec<EntryPagePlace>,
    pub block_pages: Vec<BlockPagePlace>,
}

impl IndexDirectory {
    pub fn to_payload(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put_varint(&mut out, self.entry_pages.len() as u64);
        for page in &self.entry_pages {
            [page.offset, page.position.entry, page.position.data]
                .into_iter()
                .for_each(|number| put_varint(&mut out, number));
            put_string(&mut out, &page.lowest_key);
            put_string(&mut out, &page.highest_key);
        }
        put_varint(&mut out, self.block_pages.len() as u64);
        for page in &self.block_pages {
            put_varint(&mut out, page.offset);
            put_varint(&mut out, page.data_offset);
        }
        out
    }

    /// `max_pages` is how many frames the index has room for, which bounds the allocation.
    pub fn from_payload(payload: &[u8], max_pages: usize) -> Result<Self, Flaw> {
        const TOO_MANY: &str = "the index directory has too many pages";
        let max_pages = max_pages.min(MAX_PAGES);
        let (mut fields, mut directory) = (Fields(payload), Self::default());
        for _ in 0..fields.varint_up_to(max_pages, TOO_MANY)? {
            directory.entry_pages.push(EntryPagePlace {
                offset: fields.varint()?,
                position: Position { entry: fields.varint()?, data: fields.varint()? },
                lowest_key: fields.string()?.to_vec(),
                highest_key: fields.string()?.to_vec(),
            });
        }
        for _ in 0..fields.varint_up_to(max_pages, TOO_MANY)? {
            directory.block_pages.push(BlockPagePlace { offset: fields.varint()?, data_offset: fields.varint()? });
        }
        fields.finish().map(|()| directory)
    }
}
