//! Describes how an archive's data is coded, without decoding it.

use crate::api::{Base, Codec, Error, Identity, Parity, ReadOptions, Result};
use crate::codec::transform::{CODE_SPLIT_SIZE, SPLIT_ELEMENTS, Transform};
use crate::codec::{Layout, Stages, lz, symbols};
use crate::format::recipe::Recipe;
use crate::format::run::Run;
use crate::frames::block::BlockHead;
use crate::frames::reader::FrameReader;
use crate::reader::held_text::HeldText;
use crate::reader::records::Records;
use crate::reader::records::record::Record;
use crate::storage::Input;

/// One block of an archive.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BlockInfo {
    /// The offset of the block's frame.
    pub offset: u64,
    /// The bytes of file data that it holds.
    pub original_size: u64,
    /// How many of those bytes it takes from other blocks, here or in a base, as they are.
    pub copied_size: u64,
    /// How many of those bytes it stores as differences from other data.
    pub difference_size: u64,
    /// The size of its body, with the list of what it takes from other blocks.
    pub compressed_size: u64,
    /// The CRC-32 of its file data, without the files that were unchanged since a base.
    pub checksum: u32,
    /// The codecs that it went through, in order; just `Store` if there were none.
    pub stages: Vec<Codec>,
    /// The size of its elements, if it was read as an array.
    pub element_width: Option<usize>,
    /// How many splits its first stage cut it into.
    pub splits: usize,
}

/// An archive as a whole.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ArchiveInfo {
    /// The version of its format.
    pub format_version: u32,
    /// The most file data in one block.
    pub block_size: u64,
    /// The number of its entries.
    pub entries: u64,
    /// The total size of its files, links and duplicates included.
    pub data_size: u64,
    /// The size of the archive itself.
    pub archive_size: u64,
    /// How many zeros follow it on its medium.
    pub padding: u64,
    /// Its identity. Archives that warpack 1.0 wrote have none.
    pub identity: Option<Identity>,
    /// The archives that it may take data from.
    pub bases: Vec<Base>,
    /// How much parity it has.
    pub parity: Option<Parity>,
    /// Whether it is encrypted.
    pub is_encrypted: bool,
    /// The number of its volumes, or 0 if it is not cut into any.
    pub volumes: u64,
}

/// Reads the whole archive, checks its frames, and passes each block to `visit`. Any damage is an error.
///
/// The selection in `options` is not used.
pub fn info(input: Input, options: &ReadOptions, visit: &mut dyn FnMut(&BlockInfo)) -> Result<ArchiveInfo> {
    let source = FrameReader::open(input, options)?;
    // Any damage to the list is met again below, in its turn.
    let bases = source.base_list();
    let held_text = &HeldText::within(options.engine.memory);
    let (mut records, mut body, mut entries, mut data_size) =
        (Records::new(&source, held_text, None), Vec::new(), 0, 0u64);
    while let Some(mut record) = records.next()? {
        if let Record::Damage(damage) = record {
            return Err(Error::Damaged { path: source.name.clone(), damage });
        }
        if let Some(head) = record.block().and_then(|block| block.head) {
            visit(&describe(&head, head.inspect(&source, &mut body)?));
        }
        for member in record.closed() {
            (entries, data_size) = (entries + 1, data_size.saturating_add(member.entry().size));
        }
    }
    if let Some(&damage) = source.mended().first() {
        return Err(Error::Damaged { path: source.name.clone(), damage });
    }
    let (format_version, block_size) = (source.header.version, source.header.block_size as u64);
    let (archive_size, padding, identity) = (source.known_size(), source.padding(), records.identity());
    Ok(ArchiveInfo {
        format_version,
        block_size,
        entries,
        data_size,
        archive_size,
        padding,
        identity,
        bases: bases?,
        parity: source.header.parity(),
        is_encrypted: source.header.is_encrypted(),
        volumes: source.volumes.as_ref().map_or(0, |volumes| volumes.count() as u64),
    })
}

fn describe(block: &BlockHead, (recipe, layout): (Recipe, Option<Layout>)) -> BlockInfo {
    let size_of = |counts: &dyn Fn(&Run) -> bool| {
        recipe.runs().iter().filter(|run| counts(run)).map(|run| run.length as u64).sum()
    };
    let is_own = |run: &Run| run.blocks().any(|source| source == block.id());
    let transform = layout.as_ref().and_then(Layout::transform);
    let mut stages = Vec::from_iter(transform.map(|transform| match transform {
        Transform::Bitpack(..) => Codec::Bitpack,
        Transform::Planes(..) => Codec::Planes,
        Transform::MachineCode(_) => Codec::MachineCode,
    }));
    stages.extend(match block.prefix.header.coding.stages {
        Stages::Stored if transform.is_none() => &[Codec::Store][..],
        Stages::Stored => &[],
        Stages::Symbols => &[Codec::Symbols],
        Stages::Huffman => &[Codec::Huffman],
        Stages::Lz => &[Codec::Lz, Codec::Huffman],
    });
    BlockInfo {
        offset: block.place.offset,
        original_size: block.place.original_size as u64,
        copied_size: size_of(&|run| !is_own(run)),
        difference_size: size_of(&|run| run.is_sum() && is_own(run)),
        compressed_size: (block.prefix.recipe_size() + block.body_size()) as u64,
        checksum: block.prefix.checked_crc(),
        stages,
        element_width: transform.and_then(Transform::array).map(|array| array.width),
        splits: layout.as_ref().map_or(1, splits_of),
    }
}

fn splits_of(layout: &Layout) -> usize {
    match layout {
        Layout::Transformed { transform, .. } => match transform.array() {
            Some(array) => array.count().div_ceil(SPLIT_ELEMENTS),
            None => transform.original_size().div_ceil(CODE_SPLIT_SIZE),
        },
        Layout::Symbols { original_size, .. } => original_size.div_ceil(symbols::SPLIT_SIZE),
        Layout::Plain { original_size, inner } if inner.lz.is_some() => original_size.div_ceil(lz::SPLIT_SIZE),
        Layout::Plain { original_size, inner } => original_size.div_ceil(inner.geometry.split_size()),
    }
}
