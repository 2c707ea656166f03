//! The maps of sparse files, in each of GNU tar's four forms.

use std::ops::Range;

use ::tar::{GnuExtSparseHeader, GnuHeader, GnuSparseHeader};

use super::content::TarBytes;
use super::pax::{Records, decimal};
use super::reader::unsigned;
use super::{BLOCK, padding};
use crate::Result;
use crate::format::MAX_DATA_SIZE;

const MALFORMED: &str = "a sparse file's map is malformed";
/// Keeps a map under 256 MiB.
const MOST_NUMBERS: usize = 32 << 20;

/// Where a file's stored bytes belong.
pub(super) struct Map {
    pub size: u64,
    /// In order, and none of them empty.
    pub extents: Vec<Range<u64>>,
}

impl Map {
    pub fn dense(size: u64) -> Self {
        Self { size, extents: Vec::from_iter((size > 0).then_some(0..size)) }
    }

    /// `numbers` are offsets and lengths in turn, and the lengths must add up to `stored_size`.
    fn new(size: Option<u64>, numbers: Option<Vec<u64>>, stored_size: u64) -> Option<Self> {
        let (mut map, mut reached) =
            (Self { size: size.filter(|&size| size <= MAX_DATA_SIZE)?, extents: Vec::new() }, 0);
        let numbers = numbers?;
        let (pairs, []) = numbers.as_chunks() else { return None };
        for &[offset, length] in pairs.iter().filter(|pair| pair[1] > 0) {
            reached = offset.checked_add(length).filter(|&end| offset >= reached && end <= map.size)?;
            map.extents.push(offset..reached);
        }
        (map.stored_size() == stored_size).then_some(map)
    }

    pub fn stored_size(&self) -> u64 {
        self.extents.iter().map(|extent| extent.end - extent.start).sum()
    }

    /// The old form: in the header, and in blocks that follow it.
    pub fn read_gnu(bytes: &mut TarBytes, header: &GnuHeader, stored_size: u64) -> Result<Self> {
        let numbers_of = |slots: &[GnuSparseHeader]| {
            Vec::from_iter(
                slots
                    .iter()
                    .filter(|slot| !slot.is_empty())
                    .flat_map(|slot| [unsigned(&slot.offset), unsigned(&slot.numbytes)]),
            )
        };
        let (mut numbers, mut is_extended) = (numbers_of(&header.sparse), header.is_extended());
        while is_extended && numbers.len() < MOST_NUMBERS {
            let mut more = GnuExtSparseHeader::new();
            bytes.read(more.as_mut_bytes())?;
            numbers.extend(numbers_of(more.sparse()));
            is_extended = more.is_extended();
        }
        let numbers = numbers.into_iter().collect::<Option<_>>().filter(|_| !is_extended);
        Self::new(unsigned(&header.realsize), numbers, stored_size).ok_or_else(|| bytes.damaged(MALFORMED))
    }

    /// The PAX forms, or a dense file. `None`, with nothing read, for a later form than 1.0.
    pub fn read_pax(bytes: &mut TarBytes, records: &Records, mut stored_size: u64) -> Result<Option<Self>> {
        let size = records.get("GNU.sparse.realsize").or(records.get("GNU.sparse.size"));
        let numbers =
            match (records.get("GNU.sparse.major"), records.get("GNU.sparse.minor"), records.get("GNU.sparse.map")) {
                (Some(b"1"), Some(b"0"), _) => read_leading_numbers(bytes, &mut stored_size)?,
                (Some(major), ..) if major != b"0" => return Ok(None),
                (.., Some(list)) => list.split(|&byte| byte == b',').map(decimal).collect(),
                _ if size.is_none() => return Ok(Some(Self::dense(stored_size))),
                _ => {
                    let is_part = |key: &[u8]| matches!(key, b"GNU.sparse.offset" | b"GNU.sparse.numbytes");
                    records.0.iter().filter(|record| is_part(&record.0)).map(|record| decimal(&record.1)).collect()
                }
            };
        Self::new(size.and_then(decimal), numbers, stored_size).map(Some).ok_or_else(|| bytes.damaged(MALFORMED))
    }

    /// Joins extents and widens them to whole blocks, since GNU tar pads each and bsdtar does not.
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

    /// Form 1.0, which goes in front of the data. An empty extent marks the file's end.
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

/// A count of extents and then their numbers, one a line, padded to whole blocks.
fn read_leading_numbers(bytes: &mut TarBytes, stored_size: &mut u64) -> Result<Option<Vec<u64>>> {
    let (mut numbers, mut digits, mut block) = (Vec::<u64>::new(), Vec::new(), [0; BLOCK]);
    while *stored_size >= BLOCK as u64 && numbers.len() < MOST_NUMBERS && digits.len() < BLOCK {
        bytes.read(&mut block)?;
        *stored_size -= BLOCK as u64;
        for byte in block {
            if byte != b'\n' {
                digits.push(byte);
                continue;
            }
            let Some(number) = decimal(&std::mem::take(&mut digits)) else { return Ok(None) };
            numbers.push(number);
            if numbers[0].checked_mul(2) == Some(numbers.len() as u64 - 1) {
                return Ok(Some(numbers.split_off(1)));
            }
        }
    }
    Ok(None)
}
