//! The bytes of a tar, and of one file in it.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use super::decompress::Decompressed;
use crate::fs::holes;
use crate::fs::pipe::fill;
use crate::write::plan::Stream;
use crate::{Damage, Error, Result};

pub(super) const CUT_SHORT: &str = "the tar is cut short";

pub(super) struct TarBytes<'a> {
    reader: BufReader<Decompressed<'a>>,
    pub name: &'a Path,
    /// Counts uncompressed bytes.
    offset: u64,
}

impl<'a> TarBytes<'a> {
    pub fn new(reader: Box<dyn Read + Send + 'a>, name: &'a Path) -> Result<Self> {
        let decompressed = Decompressed::new(reader, name).map_err(|error| failure(error, name, 0))?;
        Ok(Self { reader: BufReader::with_capacity(128 << 10, decompressed), name, offset: 0 })
    }

    pub fn damaged(&self, reason: &'static str) -> Error {
        Error::Damaged { path: self.name.into(), damage: Damage { offset: self.offset, reason } }
    }

    pub fn read_some(&mut self, out: &mut [u8]) -> Result<usize> {
        let size = fill(&mut self.reader, out).map_err(|error| failure(error, self.name, self.offset))?;
        self.offset += size as u64;
        Ok(size)
    }

    pub fn read(&mut self, out: &mut [u8]) -> Result<()> {
        if self.read_some(out)? == out.len() { Ok(()) } else { Err(self.damaged(CUT_SHORT)) }
    }

    pub fn skip(&mut self, size: u64) -> Result<()> {
        let skipped = io::copy(&mut (&mut self.reader).take(size), &mut io::sink());
        let skipped = skipped.map_err(|error| failure(error, self.name, self.offset))?;
        self.offset += skipped;
        if skipped == size { Ok(()) } else { Err(self.damaged(CUT_SHORT)) }
    }

    pub fn skip_padding(&mut self) -> Result<()> {
        self.skip(super::padding(self.offset) as u64)
    }

    /// Reads to the very end, so that the last checksum of any compression is checked.
    pub fn has_trailing_data(&mut self) -> Result<bool> {
        let (mut bytes, mut has_any) = ([0; 16 << 10], false);
        while let size @ 1.. = self.read_some(&mut bytes)? {
            has_any |= !holes::is_zero(&bytes[..size]);
        }
        Ok(has_any || self.reader.get_ref().has_trailing_data)
    }
}

fn failure(error: io::Error, name: &Path, offset: u64) -> Error {
    error.downcast().unwrap_or_else(|error| {
        let reason =
            if error.kind() == io::ErrorKind::UnexpectedEof { CUT_SHORT } else { "its compression is damaged" };
        Error::Damaged { path: name.into(), damage: Damage { offset, reason } }
    })
}

/// A file whose extents come one after another in the tar, with holes between them.
pub(super) struct FileContent<'a, 'b> {
    pub bytes: &'a mut TarBytes<'b>,
    /// Those still to come; none is empty.
    pub extents: &'a [Range<u64>],
    pub size: u64,
    pub offset: u64,
}

impl Stream for FileContent<'_, '_> {
    fn fill(&mut self, out: &mut [u8]) -> Result<usize> {
        let size = (self.size - self.offset).min(out.len() as u64) as usize;
        let mut rest = &mut out[..size];
        while !rest.is_empty() {
            let extent = self.extents.first().cloned().unwrap_or(self.size..self.size);
            let is_data = extent.start <= self.offset;
            let end = if is_data { extent.end } else { extent.start };
            let part;
            (part, rest) = rest.split_at_mut((end - self.offset).min(rest.len() as u64) as usize);
            if is_data {
                self.bytes.read(part)?
            } else {
                part.fill(0)
            }
            self.offset += part.len() as u64;
            if is_data && self.offset == extent.end {
                self.extents = &self.extents[1..];
            }
        }
        Ok(size)
    }

    fn skip_zeros(&mut self, unit: u64) -> u64 {
        let zeros = self.extents.first().map_or(self.size, |extent| extent.start).saturating_sub(self.offset);
        self.offset += zeros - zeros % unit;
        zeros - zeros % unit
    }
}
