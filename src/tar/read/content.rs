//! Reads the bytes of a tar, and the content of one file in it.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::seekable::{MemberContent, SeekableTar};
use crate::api::{Damage, Error, IoContext, Result};
use crate::compressed::memory::ReaderMemory;
use crate::compressed::read::Decompressed;
use crate::storage::Storage;
use crate::storage::access::ReadFrom;
use crate::storage::input::fill;
use crate::sys::file::holes;
use crate::writer::content::SequentialContent;

pub(super) const CUT_SHORT: &str = "the tar is cut short";
/// A member's headers and sparse map may always take this much memory, which is enough for all but odd ones.
const UNCOUNTED_SIZE: u64 = 2 << 20;

/// A seekable tar is read ahead by this much, so there is no gain in passing over less.
const SEEKABLE_BUFFER_SIZE: usize = 64 << 10;

/// The decompressed bytes of a tar, which are read in order.
pub(crate) struct TarBytes<'a> {
    reader: BufReader<Decompressed<'a>>,
    /// If the tar is seekable, its bytes come through this instead.
    seekable: Option<SeekableReader<'a>>,
    pub name: &'a Path,
    /// How many bytes have been read, after decompression.
    offset: u64,
}

/// Reads a tar in order, and can pass over data without reading it.
struct SeekableReader<'a> {
    tar: Arc<SeekableTar<'a>>,
    reader: BufReader<ReadFrom<Arc<dyn Storage + 'a>>>,
}

impl<'a> TarBytes<'a> {
    /// Reads the first bytes at once, so that the size of the decompressor's window is known.
    pub fn new(storage: Box<dyn Storage + 'a>, name: &'a Path, memory: ReaderMemory) -> Result<Self> {
        let (size, storage) = (storage.size(), Arc::<dyn Storage>::from(storage));
        let from_start = || ReadFrom { storage: Arc::clone(&storage), offset: 0 };
        let decompressed =
            Decompressed::new(Box::new(from_start()), name, memory).map_err(|error| failure(error, name, 0))?;
        let mut reader = BufReader::with_capacity(128 << 10, decompressed);
        reader.fill_buf().map_err(|error| failure(error, name, 0))?;
        let seekable = size.filter(|_| reader.get_ref().is_plain()).map(|size| SeekableReader {
            tar: Arc::new(SeekableTar::new(Arc::clone(&storage), name, size)),
            reader: BufReader::with_capacity(SEEKABLE_BUFFER_SIZE, from_start()),
        });
        Ok(Self { reader, seekable, name, offset: 0 })
    }

    pub fn seekable(&self) -> Option<&Arc<SeekableTar<'a>>> {
        self.seekable.as_ref().map(|seekable| &seekable.tar)
    }

    /// Passes over the next `size` bytes if they are better read on another thread, and returns where they are.
    pub fn defer(&mut self, size: u64) -> Result<Option<MemberContent<'a>>> {
        let tar = self.seekable().filter(|_| size >= SEEKABLE_BUFFER_SIZE as u64);
        let Some(content) = tar.map(|tar| MemberContent { tar: Arc::clone(tar), start: self.offset }) else {
            return Ok(None);
        };
        self.skip(size).map(|()| Some(content))
    }

    /// Sets the tar reader's share of the memory aside, and returns how much is left for encoding.
    pub fn divide_memory(&mut self) -> u64 {
        let Decompressed { memory, window_size, .. } = self.reader.get_mut();
        memory.divide(*window_size)
    }

    /// Fails if a member's headers and map may not take `size` bytes beside the decompressor's window.
    pub fn check_memory(&self, size: u64, cause: &str) -> Result<()> {
        let Decompressed { memory, window_size, .. } = self.reader.get_ref();
        memory.check(window_size + size.saturating_sub(UNCOUNTED_SIZE), self.name, cause)
    }

    pub fn damaged(&self, reason: &'static str) -> Error {
        Error::Damaged { path: self.name.into(), damage: Damage { offset: self.offset, reason } }
    }

    pub fn read_some(&mut self, out: &mut [u8]) -> Result<usize> {
        let size = match &mut self.seekable {
            Some(SeekableReader { reader, .. }) => fill(reader, out).or_cannot("read", self.name)?,
            None => fill(&mut self.reader, out).map_err(|error| failure(error, self.name, self.offset))?,
        };
        self.offset += size as u64;
        Ok(size)
    }

    pub fn read(&mut self, out: &mut [u8]) -> Result<()> {
        if self.read_some(out)? == out.len() { Ok(()) } else { Err(self.damaged(CUT_SHORT)) }
    }

    pub fn read_to_vec(&mut self, size: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize).map_err(|error| failure(error.into(), self.name, self.offset))?;
        bytes.resize(size as usize, 0);
        self.read(&mut bytes).map(|()| bytes)
    }

    pub fn skip(&mut self, size: u64) -> Result<()> {
        let skipped = match &mut self.seekable {
            Some(SeekableReader { tar, reader }) => {
                let skipped = size.min(tar.size.saturating_sub(self.offset)).min(i64::MAX as u64);
                reader.seek_relative(skipped as i64).or_cannot("read", self.name).map(|()| skipped)?
            }
            None => io::copy(&mut (&mut self.reader).take(size), &mut io::sink())
                .map_err(|error| failure(error, self.name, self.offset))?,
        };
        self.offset += skipped;
        if skipped == size { Ok(()) } else { Err(self.damaged(CUT_SHORT)) }
    }

    pub fn skip_padding(&mut self) -> Result<()> {
        self.skip(crate::tar::padding(self.offset) as u64)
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
        let reason = match error.kind() {
            io::ErrorKind::OutOfMemory => return Error::io(name, "read", error),
            io::ErrorKind::UnexpectedEof => CUT_SHORT,
            _ => "its compression is damaged",
        };
        Error::Damaged { path: name.into(), damage: Damage { offset, reason } }
    })
}

/// A file whose extents come one after another in the tar, with holes between them.
pub(crate) struct FileContent<'a, 'b> {
    pub bytes: &'a mut TarBytes<'b>,
    /// The extents that are still to come; none is empty.
    pub extents: &'a [Range<u64>],
    pub size: u64,
    pub offset: u64,
}

impl SequentialContent for FileContent<'_, '_> {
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
