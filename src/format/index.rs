//! The index's block pages, and the directory of all its pages.

use super::entries::Position;
use super::fields::{Fields, put_string, put_varint};
use super::{BLOCK_SIZES, Flaw, require, table};
use crate::Entry;
use crate::codec::CpuEngine;

pub(crate) const MAX_PAGE_BLOCKS: usize = 16_384;
const MAX_KEY_SIZE: usize = 255;

/// Where a block frame is, and how much file data it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BlockPlace {
    pub offset: u64,
    pub original_size: usize,
}

pub(crate) fn block_page_to_payload(data_offset: u64, blocks: &[BlockPlace], engine: &mut CpuEngine) -> Vec<u8> {
    let (mut columns, mut previous) = (Vec::new(), 0);
    put_varint(&mut columns, blocks.len() as u64);
    for block in blocks {
        put_varint(&mut columns, block.offset - previous);
        previous = block.offset;
    }
    blocks.iter().for_each(|block| put_varint(&mut columns, block.original_size as u64));
    [&data_offset.to_le_bytes()[..], &table::compress(&columns, engine)].concat()
}

/// Returns the first block's data offset, and the blocks.
pub(crate) fn block_page_from_payload(payload: &[u8], engine: &mut CpuEngine) -> Result<(u64, Vec<BlockPlace>), Flaw> {
    let mut fields = Fields(payload);
    let data_offset = fields.u64()?;
    let columns = table::decompress(fields, engine)?;
    let mut fields = Fields(&columns);
    let count = fields.varint_up_to(MAX_PAGE_BLOCKS, "an index page has too many blocks")?;
    require(count > 0, "an index page has no blocks")?;
    let (mut blocks, mut offset) = (Vec::with_capacity(count), 0u64);
    for _ in 0..count {
        offset = offset.checked_add(fields.varint()?).ok_or(Flaw("a block's offset overflows"))?;
        blocks.push(BlockPlace { offset, original_size: 0 });
    }
    for block in &mut blocks {
        block.original_size = fields.varint_up_to(*BLOCK_SIZES.end(), "a block's size is out of range")?;
    }
    fields.finish().map(|()| (data_offset, blocks))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct EntryPagePlace {
    pub offset: u64,
    pub position: Position,
    /// The range of its paths' keys, so that a search for one path reads few pages.
    pub lowest_key: Vec<u8>,
    pub highest_key: Vec<u8>,
}

impl EntryPagePlace {
    pub fn new(offset: u64, position: Position, entries: &[Entry]) -> Self {
        let keys = || entries.iter().map(|entry| entry.name_bytes());
        let order = |a: &&[u8], b: &&[u8]| {
            let shared = a.iter().zip(*b).take_while(|(a, b)| a == b).count();
            key_of(&a[shared..]).next().cmp(&key_of(&b[shared..]).next())
        };
        let stored = |path: Option<&[u8]>| key_of(path.unwrap_or_default()).take(MAX_KEY_SIZE).collect();
        Self { offset, position, lowest_key: stored(keys().min_by(order)), highest_key: stored(keys().max_by(order)) }
    }
}

/// With `/` lowest, keys sort as a walk of sorted directories meets them.
fn key_of(path: &[u8]) -> impl Iterator<Item = u8> {
    path.iter().map(|&byte| if byte == b'/' { 0 } else { byte })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockPagePlace {
    pub offset: u64,
    pub data_offset: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Directory {
    pub entry_pages: Vec<EntryPagePlace>,
    pub block_pages: Vec<BlockPagePlace>,
}

impl Directory {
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

    /// `most_pages` is how many frames the index has room for, which bounds the allocation.
    pub fn from_payload(payload: &[u8], most_pages: usize) -> Result<Self, Flaw> {
        const TOO_MANY: &str = "the index directory has too many pages";
        let (mut fields, mut directory) = (Fields(payload), Self::default());
        for _ in 0..fields.varint_up_to(most_pages, TOO_MANY)? {
            directory.entry_pages.push(EntryPagePlace {
                offset: fields.varint()?,
                position: Position { entry: fields.varint()?, data: fields.varint()? },
                lowest_key: fields.string()?.to_vec(),
                highest_key: fields.string()?.to_vec(),
            });
        }
        for _ in 0..fields.varint_up_to(most_pages, TOO_MANY)? {
            directory.block_pages.push(BlockPagePlace { offset: fields.varint()?, data_offset: fields.varint()? });
        }
        fields.finish().map(|()| directory)
    }
}
