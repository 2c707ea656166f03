//! Reads one file of an open archive, at any offset.

use std::fmt;
use std::io::{self, Read, Seek, SeekFrom};
use std::marker::PhantomData;
use std::ops::Range;

use super::{Archive, OpenArchive};
use crate::api::{Entry, Result};
use crate::format::index::BlockPlace;
use crate::format::row::Origin;
use crate::format::run::BlockId;
use crate::reader::content::cache::CachedData;
use crate::reader::content::span::{Span, stored_parts};
use crate::reader::records::record::Member;

/// The content of one entry. Only the blocks that are read get decoded, on the calling thread.
///
/// [`read_at`](Self::read_at) may be called from several threads at once. [`Read`] and [`Seek`] use a position of this
/// reader's own, and hold on to the block at that position even if the archive's cache drops it.
pub struct MemberReader<'a> {
    pub(super) archive: Archive,
    member: Member,
    /// The number of the first entry of the file.
    file_number: u64,
    /// The data offsets of the file's content.
    pub(super) data: Range<u64>,
    /// Whether another entry has the same content.
    is_reused: bool,
    position: u64,
    current: Option<CachedData>,
    /// The lifetime is part of this type's released signature, though the reader borrows nothing.
    lifetime: PhantomData<&'a ()>,
}

impl MemberReader<'_> {
    pub(super) fn new(archive: Archive, member: Member) -> Result<Self> {
        let OpenArchive { source, catalog, reused, .. } = &*archive.0;
        let may_be_reused = member.row.is_shared || member.row.origin.is_some();
        let data = catalog.data_of(source, &member)?;
        let is_reused = reused.get().map_or(may_be_reused, |reused| reused.contains(&data.start));

        let is_link = matches!(member.row.origin, Some(Origin::Link(_)));
        let file_number = if is_link { catalog.first_name(source, member.clone())?.number } else { member.number };
        Ok(Self { archive, member, file_number, data, is_reused, position: 0, current: None, lifetime: PhantomData })
    }

    /// The file's metadata, without [`hard_link`](Entry::hard_link). Check its `state`: what could not be read of an
    /// incomplete file reads as zeros.
    pub fn entry(&self) -> &Entry {
        self.member.entry()
    }

    /// A number that all the names of this file have, and no other entry of the archive, like an inode number.
    pub fn file_number(&self) -> u64 {
        self.file_number
    }

    /// How many names the file has. The first call for a file that may have several reads the whole index.
    pub fn link_count(&self) -> Result<u64> {
        let OpenArchive { source, catalog, link_counts, .. } = &*self.archive.0;
        link_counts.of(source, catalog, &catalog.first_name(source, self.member.clone())?)
    }

    /// The ranges of the file from `offset` on that are not holes, in order. No two of them touch.
    pub fn stored_ranges(&self, offset: u64) -> impl Iterator<Item = Range<u64>> {
        let Range { start, end } = self.data;
        let parts = stored_parts(&self.archive.0.catalog.index.blocks, start.saturating_add(offset).min(end)..end);
        let mut parts =
            parts.map(move |(_, part)| part.start - start..part.end - start).filter(|part| !part.is_empty()).peekable();
        std::iter::from_fn(move || {
            let mut range = parts.next()?;
            while let Some(next) = parts.next_if(|next| next.start == range.end) {
                range.end = next.end;
            }
            Some(range)
        })
    }

    /// Fills `out` from `offset` in the file, and returns how many bytes that took: fewer only at the file's end.
    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while let size @ 1.. = self.read_span(offset + filled as u64, &mut out[filled..], &mut None)? {
            filled += size;
        }
        Ok(filled)
    }

    /// Reads from one run or one hole. `current` is tried before the cache, and is left with the block.
    fn read_span(&self, offset: u64, out: &mut [u8], current: &mut Option<CachedData>) -> Result<usize> {
        let [start, end] = [offset, offset.saturating_add(out.len() as u64)]
            .map(|offset| self.data.start + offset.min(self.entry().size));
        let span = Span::first(&self.archive.0.catalog.index.blocks, &(start..end));
        let out = &mut out[..span.size() as usize];
        let Some(place) = span.block else {
            out.fill(0);
            return Ok(out.len());
        };
        let cached = match current.take().filter(|cached| cached.holds(start)) {
            Some(cached) => cached,
            None => self.fetch(place, start)?,
        };
        let bytes = current.insert(cached).rest(start);
        let size = bytes.len().min(out.len());
        out[..size].copy_from_slice(&bytes[..size]);
        Ok(size)
    }

    /// Returns this file's part of the run that holds the data offset `offset`. A plain block is one run.
    fn fetch(&self, place: BlockPlace, offset: u64) -> Result<CachedData> {
        let OpenArchive { source, catalog, blocks, .. } = &*self.archive.0;
        let recipe = blocks.recipe(source, place)?;
        let around =
            recipe.around(place.part(&(offset..offset + 1))).next().map(|(range, _)| range).unwrap_or_default();
        let [start, end] = [around.start, around.end].map(|offset| place.data_offset + offset as u64);
        let data = start.max(self.data.start)..end.min(self.data.end);
        if let Some(part) = blocks.cache.part(&data) {
            return Ok(part);
        }
        if source.header.shares_data() {
            let mut bytes = vec![0; place.part(&data).len()];
            blocks.read(source, place, place.part(&data), &mut bytes)?;
            return Ok(blocks.cache.keep_part(data, bytes));
        }

        let decode = |engine: &mut _| source.decode_block(place, Some(catalog.index.offset_after(place)), engine);
        let bytes = blocks.cache.block(BlockId::own(place.offset), decode)?;
        if self.is_reused && blocks.cache.has_room_for(&self.data) {
            blocks.cache.keep_part(data.clone(), bytes[place.part(&data)].to_vec());
        }
        Ok(CachedData { data: place.data(), bytes })
    }
}

impl Read for MemberReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut current = self.current.take();
        let size = self.read_span(self.position, out, &mut current)?;
        (self.position, self.current) = (self.position + size as u64, current);
        Ok(size)
    }
}

impl Seek for MemberReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.entry().size.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl fmt::Debug for MemberReader<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("MemberReader").field("path", &self.entry().path()).finish_non_exhaustive()
    }
}
