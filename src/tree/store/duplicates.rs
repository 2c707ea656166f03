//! Finds hard links and equal files before anything is written, so that the archive can mark exactly
//! the entries that are referred to again.
//!
//! Only files that agree in size and in a few sampled bytes are hashed, so a tree without duplicates pays little. The
//! first file with each hash is hashed again as it is stored, and its duplicates refer to it only if the stored bytes
//! still match.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use blake3::Hash;

use super::hard_links;
use super::increment::Increment;
use crate::api::{Control, CreateOptions, Result};
use crate::codec::block_size_of;
use crate::format::row::Origin;
use crate::pipeline::JobResources;
use crate::sys::file::holes;
use crate::tree::scan::item::{FolderOpener, Item};
use crate::tree::scan::same_file::InodeNumbers;
use crate::tree::scan::source_file::SourceFile;
use crate::writer::content::PieceHashes;
use crate::writer::entries::MIN_DUPLICATE;

/// A file up to this size is sampled whole.
const WHOLE_SAMPLE: usize = 4096;
const SAMPLE_SIZE: usize = 256;
/// Files that were sampled whole are kept in memory up to this total, which saves opening them again.
const MAX_KEPT: usize = 48 << 20;
/// The memory that a kept sample takes besides its bytes.
const KEEPING_COST: usize = 160;

/// How an item is related to others. Its origin is an index into the items, not yet an entry number.
#[derive(Default)]
pub(super) struct Relation {
    pub origin: Option<Origin>,
    pub is_shared: bool,
    /// The hash that the item's duplicates were found to have.
    pub expected: Option<Box<Hash>>,
    /// Its content, if that has been read already.
    pub content: Option<Vec<u8>>,
    /// The data of the base that is its content.
    pub inherited: Option<Range<u64>>,
}

/// The relation of each item, by its index.
pub(super) struct Relations {
    /// Most items have no relation, so each one is boxed.
    relations: Vec<Option<Box<Relation>>>,
    /// Whether each item was seen to have no extended attributes while it was open for sampling.
    pub lacks_attributes: Vec<bool>,
}

impl Relations {
    fn get(&self, number: usize) -> Option<&Relation> {
        self.relations[number].as_deref()
    }

    fn of(&mut self, number: usize) -> &mut Relation {
        self.relations[number].get_or_insert_default()
    }

    pub fn has_origin(&self, number: usize) -> bool {
        self.get(number).is_some_and(|relation| relation.origin.is_some())
    }

    /// Whether the item's content, if it has any, must be read.
    pub fn is_new(&self, number: usize) -> bool {
        self.get(number).is_none_or(|relation| relation.origin.is_none() && relation.inherited.is_none())
    }

    /// Marks the items whose content the base has. Those with the same data there are duplicates.
    fn inherit(&mut self, unchanged: impl Iterator<Item = (usize, Range<u64>)>, options: &CreateOptions) {
        let mut firsts = HashMap::new();
        for (number, data) in unchanged {
            match *firsts.entry(data.start).or_insert(number) {
                first if first == number || options.no_dedup => self.of(number).inherited = Some(data),
                first => (self.of(first).is_shared, self.of(number).origin) = (true, Some(Origin::Copy(first as u64))),
            }
        }
    }

    pub fn into_each(self) -> impl Iterator<Item = Relation> {
        self.relations.into_iter().map(|relation| relation.map_or_else(Relation::default, |relation| *relation))
    }
}

pub(super) fn find(
    items: &[Item],
    base: Option<&mut Increment>,
    options: &CreateOptions,
    resources: &JobResources,
) -> Result<Relations> {
    let mut relations =
        Relations { relations: items.iter().map(|_| None).collect(), lacks_attributes: vec![false; items.len()] };
    for (first, further) in find_hard_links(items, options, resources)? {
        relations.of(first).is_shared = true;
        relations.of(further).origin = Some(Origin::Link(first as u64));
    }
    if let Some(base) = base {
        let files = (0..items.len()).filter(|&number| items[number].is_file() && !relations.has_origin(number));
        let unchanged = base.find_unchanged(items, files.collect(), options, resources)?;
        relations.inherit(unchanged.into_iter(), options);
    }
    if options.no_dedup {
        return Ok(relations);
    }

    let size = |number: usize| items[number].status.size;
    let files = (0..items.len())
        .filter(|&number| items[number].is_file() && size(number) >= MIN_DUPLICATE && relations.is_new(number));
    let sizes = files.map(|number| (size(number), number)).collect();
    let (mut samples, room) = (Vec::new(), AtomicUsize::new(MAX_KEPT.min(resources.spare_bytes)));
    for (sample, number) in narrow(sizes, resources, |opener, _, number| sample(opener, &items[number], &room))? {
        samples.push(((size(number), sample.crc), number));
        relations.lacks_attributes[number] = sample.lacks_attributes;
        sample.content.into_iter().for_each(|content| relations.of(number).content = Some(content));
    }
    // Names of one file that are not stored as hard links are hashed only once.
    let (mut inode_numbers, candidates) = (InodeNumbers::default(), samples.iter().map(|&(_, number)| &items[number]));
    let aliases = candidates.filter(|item| inode_numbers.can_reveal_aliases_of(item));
    let known_hashes: HashMap<_, _> = aliases.map(|item| (item.status, OnceLock::new())).collect();
    let mut hashes = narrow(samples, resources, |opener, buffer, number| {
        let kept = relations.get(number).and_then(|relation| relation.content.as_deref()).map(blake3::hash);
        let read = || match known_hashes.get(&items[number].status) {
            Some(known) => *known.get_or_init(|| hash(opener, buffer, &items[number], options, &resources.control)),
            None => hash(opener, buffer, &items[number], options, &resources.control),
        };
        kept.or_else(read).map(<[u8; 32]>::from)
    })?;
    hashes.sort_unstable();
    for equals in hashes.chunk_by(|a, b| a.0 == b.0).filter(|equals| equals.len() > 1) {
        let (hash, first) = equals[0];
        let origin = relations.of(first);
        (origin.is_shared, origin.expected) = (true, Some(Box::new(hash.into())));
        for &(_, copy) in &equals[1..] {
            let copy = relations.of(copy);
            (copy.origin, copy.content) = (Some(Origin::Copy(first as u64)), None);
        }
    }
    Ok(relations)
}

/// Returns pairs of the index of a file's first name and that of a further name. A reproducible archive has none.
pub(crate) fn find_hard_links(
    items: &[Item],
    options: &CreateOptions,
    resources: &JobResources,
) -> Result<Vec<(usize, usize)>> {
    let control = &resources.control;
    let hash_files = |numbers: &[usize]| {
        let hashes =
            resources.map(numbers, |(opener, buffer), &number| hash(opener, buffer, &items[number], options, control));
        control.check().map(|()| hashes)
    };
    if options.reproducible.is_some() { Ok(Vec::new()) } else { hard_links::find(items, hash_files) }
}

/// Gives a finer key to each item that shares its key with another, and drops the rest.
fn narrow<Key: Ord, Finer: Send>(
    mut keyed: Vec<(Key, usize)>,
    resources: &JobResources,
    finer_key: impl Fn(&mut FolderOpener, &mut Vec<u8>, usize) -> Option<Finer> + Sync,
) -> Result<Vec<(Finer, usize)>> {
    keyed.sort_unstable();
    let groups = keyed.chunk_by(|a, b| a.0 == b.0).filter(|equals| equals.len() > 1);
    let mut numbers: Vec<usize> = groups.flatten().map(|&(_, number)| number).collect();
    drop(keyed);
    // In the walk's order, neighbours share a directory.
    numbers.sort_unstable();
    let finer = resources.map(&numbers, |(opener, buffer), &number| {
        resources.control.check().ok().and_then(|()| Some((finer_key(opener, buffer, number)?, number)))
    });
    resources.control.check().map(|()| finer.into_iter().flatten().collect())
}

/// A checksum of a few parts of a file, and what else was learnt while the file was open.
struct FileSample {
    crc: u32,
    lacks_attributes: bool,
    /// The whole content, if the file is small and has not changed since the walk.
    content: Option<Vec<u8>>,
}

/// Samples a file. One that cannot be read counts as having no duplicate, and is reported when it is stored.
fn sample(opener: &mut FolderOpener, item: &Item, room: &AtomicUsize) -> Option<FileSample> {
    let (source, size) = (SourceFile::open(opener, item, false).ok()?, item.status.size);
    let (mut bytes, lacks_attributes) = ([0; WHOLE_SAMPLE], source.lacks_attributes());
    if size <= WHOLE_SAMPLE as u64 {
        let bytes = read_exactly(&source, 0, &mut bytes[..size as usize])?;
        let fits = room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(bytes.len() + KEEPING_COST)).is_ok();
        return Some(FileSample {
            crc: crc32fast::hash(bytes),
            lacks_attributes,
            content: (fits && !source.has_changed()).then(|| bytes.into()),
        });
    }
    // Each read is a system call, so only a larger file is sampled in several places.
    let count = match size >> 10 {
        ..128 => 1,
        128..1024 => 3,
        _ => WHOLE_SAMPLE / SAMPLE_SIZE,
    };
    let (bytes, last_offset) = (&mut bytes[..count * SAMPLE_SIZE], size - SAMPLE_SIZE as u64);
    for (number, part) in (0..).zip(bytes.chunks_mut(SAMPLE_SIZE)) {
        source.read(last_offset.checked_div(count as u64 - 1).map_or(size / 2, |step| step * number), part);
    }
    Some(FileSample { crc: crc32fast::hash(bytes), lacks_attributes, content: None })
}

fn hash(
    opener: &mut FolderOpener,
    buffer: &mut Vec<u8>,
    item: &Item,
    options: &CreateOptions,
    control: &Control,
) -> Option<Hash> {
    control.check().ok()?;
    let (size, block_size, may_map) = (item.status.size, block_size_of(options.compression), !options.no_mmap);
    let is_large = size > block_size as u64;
    let open = if is_large { SourceFile::open_afresh } else { SourceFile::open };
    let source = open(opener, item, may_map).ok().filter(|source| source.expected.is_same_version(&item.status))?;
    buffer.resize(buffer.len().max(size.min(block_size as u64) as usize), 0);
    let hash = if is_large {
        let mut hashes = PieceHashes::default();
        for Range { start: offset, end } in source.pieces(block_size) {
            control.check().ok()?;
            let piece = read_exactly(&source, offset, &mut buffer[..(end - offset) as usize])?;
            let kept = holes::trim(piece);
            if !kept.is_empty() {
                hashes.add(offset + kept.start as u64, blake3::hash(&piece[kept]));
            }
        }
        hashes.finish(size)
    } else {
        blake3::hash(read_exactly(&source, 0, &mut buffer[..size as usize])?)
    };
    (!source.has_changed()).then_some(hash)
}

fn read_exactly<'a>(source: &SourceFile, offset: u64, out: &'a mut [u8]) -> Option<&'a [u8]> {
    (source.read(offset, out).size == out.len()).then_some(out)
}
