//! Reads the maps of sparse files in each of GNU tar's four forms, and writes form 1.0.

use std::ops::Range;

use tar::{GnuExtSparseHeader, GnuHeader, GnuSparseHeader};

use super::pax::decimal;
use super::read::content::TarBytes;
use super::read::extensions::Overrides;
use super::read::fields::{HeaderFields, unsigned};
use super::{BLOCK, padding};
use crate::api::Result;
use crate::format::MAX_DATA_SIZE;

const MALFORMED: &str = "a sparse file's map is malformed";
/// This limit keeps a map under 256 MiB of memory.
const MAX_EXTENTS: usize = 16 << 20;
/// The header field that holds the file's size in the sparse form of the `star` program, which is not supported.
const STAR_SIZE_FIELD: Range<usize> = 452..464;

/// A file's size, and the ranges of it whose bytes the tar stores. The rest is holes.
pub(crate) struct SparseMap {
    pub size: u64,
    /// The extents are in order, and none is empty.
    pub extents: Vec<Range<u64>>,
}

impl SparseMap {
    pub fn dense(size: u64) -> Self {
        Self { size, extents: Vec::from_iter((size > 0).then_some(0..size)) }
    }

    pub fn stored_size(&self) -> u64 {
        self.extents.iter().map(|extent| extent.end - extent.start).sum()
    }

    /// Widens extents to whole blocks and merges them, since GNU tar expects each to be padded and bsdtar does not.
    pub fn aligned(size: u64, exact: impl IntoIterator<Item = Range<u64>>) -> Self {
        let mut extents = Vec::<Range<u64>>::new();
        for Range { start, end } in exact {
            let wide = start - start % BLOCK as u64..end.next_multiple_of(BLOCK as u64).min(size);
            match extents.last_mut().filter(|last| last.end >= wide.start) {
                Some(last) => last.end = wide.end,
                None => extents.push(wide),
            }
        }
        Self { size, extents }
    }

    /// Encodes the map in form 1.0, which goes in front of the data. An empty extent marks the file's end.
    pub fn to_leading_numbers(&self) -> Vec<u8> {
        let end = self.size..self.size;
        let lines = self
            .extents
            .iter()
            .chain([&end])
            .map(|extent| format!("{}\n{}\n", extent.start, extent.end - extent.start));
        let mut text = format!("{}\n{}", self.extents.len() + 1, String::from_iter(lines)).into_bytes();
        text.resize(text.len() + padding(text.len() as u64), 0);
        text
    }
}

/// Reads the map of a regular file, sparse or not, that has `stored_size` bytes in the tar. Returns `None`, and reads
/// nothing, for an unknown sparse form. `extension_size` is the memory that the file's extended headers already take.
pub(super) fn read(
    bytes: &mut TarBytes,
    fields: &HeaderFields,
    stored_size: u64,
    extension_size: u64,
) -> Result<Option<SparseMap>> {
    let HeaderFields { header, overrides } = *fields;
    let max_extents = stored_size.min(MAX_EXTENTS as u64) as usize;
    let mut reader =
        SparseMapReader { bytes, stored_size, extension_size, extents: Vec::new(), max_extents, offset: None };
    let is_sparse_type = fields.flag() == b'S';
    if let Some(gnu) = header.as_gnu().filter(|_| is_sparse_type) {
        reader.read_old_form(gnu)?;
        return reader.finish(unsigned(&gnu.realsize)).map(Some);
    }
    match (overrides.sparse_major, overrides.sparse_minor, overrides.sparse_map) {
        (Some(b"1"), Some(b"0") | None, _) => reader.read_leading_numbers()?,
        (Some(major), ..) if major != b"0" => return Ok(None),
        (.., Some(list)) => list.split(|&byte| byte == b',').try_for_each(|text| reader.push(decimal(text)))?,
        _ if overrides.sparse_size.is_some() => reader.read_records(overrides)?,
        _ if is_sparse_type && header.as_bytes()[STAR_SIZE_FIELD].iter().any(|&byte| byte != 0) => return Ok(None),
        _ => return Ok(Some(SparseMap::dense(stored_size))),
    }
    reader.finish(overrides.sparse_size.and_then(decimal)).map(Some)
}

/// Builds a map from alternating offsets and lengths, which is how every form gives it.
struct SparseMapReader<'a, 'b> {
    bytes: &'a mut TarBytes<'b>,
    /// How much of the member is still unread.
    stored_size: u64,
    extension_size: u64,
    extents: Vec<Range<u64>>,
    /// The most extents that a valid map can have, from what is known so far.
    max_extents: usize,
    /// An offset that waits for its length.
    offset: Option<u64>,
}

impl SparseMapReader<'_, '_> {
    /// Adds the next offset or length. `number` is `None` if it was malformed.
    fn push(&mut self, number: Option<u64>) -> Result<()> {
        let number = number.ok_or_else(|| self.bytes.damaged(MALFORMED))?;
        let Some(start) = self.offset.take() else {
            self.offset = Some(number);
            return Ok(());
        };
        match (self.extents.last_mut(), start.checked_add(number)) {
            _ if number == 0 => {}
            (Some(last), Some(end)) if last.end == start => last.end = end,
            (last, Some(end)) if last.as_ref().is_none_or(|last| last.end < start) => self.extents.push(start..end),
            _ => return Err(self.bytes.damaged(MALFORMED)),
        }
        if self.extents.len() > MAX_EXTENTS {
            return Err(self.bytes.damaged("a sparse file has more than 16,777,216 extents"));
        }
        if self.check_memory(self.extents.len()).is_ok() {
            return Ok(());
        }
        // The rest of the map is unread, so the error names a limit that is enough for the largest possible map.
        self.check_memory(self.max_extents.max(self.extents.len()))
    }

    fn check_memory(&self, extents: usize) -> Result<()> {
        let size = self.extension_size + (extents * size_of::<Range<u64>>()) as u64;
        self.bytes.check_memory(size, "a sparse file's map")
    }

    fn finish(self, size: Option<u64>) -> Result<SparseMap> {
        let end = self.extents.last().map_or(0, |last| last.end);
        let size = size.filter(|size| (end..=MAX_DATA_SIZE).contains(size) && self.offset.is_none());
        let map = size.map(|size| SparseMap { size, extents: self.extents });
        map.filter(|map| map.stored_size() == self.stored_size).ok_or_else(|| self.bytes.damaged(MALFORMED))
    }

    /// The old form is in the header, and in blocks that follow it.
    fn read_old_form(&mut self, header: &GnuHeader) -> Result<()> {
        self.push_slots(&header.sparse)?;
        let mut is_extended = header.is_extended();
        while is_extended {
            let mut more = GnuExtSparseHeader::new();
            self.bytes.read(more.as_mut_bytes())?;
            self.push_slots(more.sparse())?;
            is_extended = more.is_extended();
        }
        Ok(())
    }

    fn push_slots(&mut self, slots: &[GnuSparseHeader]) -> Result<()> {
        let mut fields = slots.iter().filter(|slot| !slot.is_empty()).flat_map(|slot| [slot.offset, slot.numbytes]);
        fields.try_for_each(|field| self.push(unsigned(&field)))
    }

    /// Form 0.0 has a record for each number. Without any, the data is the start of the file.
    fn read_records(&mut self, overrides: &Overrides) -> Result<()> {
        let is_part = |key: &[u8]| matches!(key, b"GNU.sparse.offset" | b"GNU.sparse.numbytes");
        let mut parts = overrides.own_records().filter(|(key, _)| is_part(key)).peekable();
        if parts.peek().is_none() {
            self.extents = SparseMap::dense(self.stored_size).extents;
        }
        parts.try_for_each(|(_, text)| self.push(decimal(text)))
    }

    /// Form 1.0 has a count of extents and then their numbers, one a line, padded to whole blocks.
    fn read_leading_numbers(&mut self) -> Result<()> {
        let (mut numbers_left, mut digits, mut block) = (None, Vec::new(), [0; BLOCK]);
        while self.stored_size >= BLOCK as u64 && digits.len() < BLOCK {
            self.bytes.read(&mut block)?;
            self.stored_size -= BLOCK as u64;
            for byte in block {
                if byte != b'\n' {
                    digits.push(byte);
                    continue;
                }
                let number = decimal(&digits).ok_or_else(|| self.bytes.damaged(MALFORMED))?;
                digits.clear();
                numbers_left = Some(match numbers_left {
                    Some(left) => self.push(Some(number)).map(|()| left - 1)?,
                    None => {
                        self.max_extents = self.max_extents.min(number.try_into().unwrap_or(usize::MAX));
                        number.saturating_mul(2)
                    }
                });
                if numbers_left == Some(0) {
                    return Ok(());
                }
            }
        }
        Err(self.bytes.damaged(MALFORMED))
    }
}
