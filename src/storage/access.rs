//! Gives the layers above one way to read all storage: by offset, and always as much as was asked for.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Mutex;

use rustix::io::Errno;

use super::Storage;
use super::input::fill;
use crate::api::{Control, Result};
use crate::sys::file::holes::{self, ZEROS};
use crate::sys::threads::locked;

const SECTOR_SIZE: u64 = 512;

/// Whether the error is that of a bad sector, which spoils only some bytes.
pub(crate) fn is_unreadable(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::IO)
}

/// Reads at an offset, and returns how much it has read, or `None` if a sector is unreadable.
type FallibleRead<'a> = &'a dyn Fn(u64, &mut [u8]) -> Result<Option<usize>>;

/// Fills `out`, with zeros for unreadable sectors and for what lies beyond the end.
pub(crate) fn read_around_errors(offset: u64, out: &mut [u8], read: FallibleRead) -> Result<()> {
    let sectors = offset / SECTOR_SIZE..(offset + out.len() as u64).div_ceil(SECTOR_SIZE);
    match read(offset, out)? {
        None if sectors.end - sectors.start > 1 => {
            let middle = sectors.start.midpoint(sectors.end) * SECTOR_SIZE;
            let (first, second) = out.split_at_mut((middle - offset) as usize);
            read_around_errors(offset, first, read)?;
            read_around_errors(middle, second, read)?;
        }
        size => out[size.unwrap_or(0)..].fill(0),
    }
    Ok(())
}

/// Adapts storage to [`Read`], starting at `offset`.
pub(crate) struct ReadFrom<S> {
    pub storage: S,
    pub offset: u64,
}

impl<S: Storage> Read for ReadFrom<S> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let size = self.storage.read_at(self.offset, out)?;
        if size > out.len() {
            return Err(io::Error::other("the storage claims to have read more than was asked for"));
        }
        self.offset += size as u64;
        Ok(size)
    }
}

impl<S: Storage> Seek for ReadFrom<S> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let offset = match target {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(distance) => self.offset.checked_add_signed(distance),
            SeekFrom::End(distance) => self.storage.size().and_then(|size| size.checked_add_signed(distance)),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

/// Storage whose reads fail once a job is cancelled, for a reader that may go on for long without a check of its own.
#[cfg(feature = "tar")]
pub(crate) struct Cancellable<S>(pub S, pub Control);

#[cfg(feature = "tar")]
impl<S: Storage> Storage for Cancellable<S> {
    fn size(&self) -> Option<u64> {
        self.0.size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        self.1.check()?;
        self.0.read_at(offset, out)
    }
}

/// Reads random-access storage and streams through one interface.
pub(crate) struct StorageReader<'a> {
    storage: Box<dyn Storage + 'a>,
    access: Access,
}

enum Access {
    /// The archive ends at `size`, which differs from the medium's if that is padded or damaged.
    Random {
        size: u64,
        medium_size: u64,
    },
    Stream(Mutex<Lookahead>),
}

impl<'a> StorageReader<'a> {
    pub fn new(storage: Box<dyn Storage + 'a>) -> Self {
        let access = storage
            .size()
            .map_or_else(|| Access::Stream(Mutex::default()), |size| Access::Random { size, medium_size: size });
        Self { storage, access }
    }

    /// The size of the storage, or `None` for a stream.
    pub fn size(&self) -> Option<u64> {
        if let Access::Random { size, .. } = self.access { Some(size) } else { None }
    }

    /// The size, or how much of a stream has been consumed.
    pub fn known_size(&self) -> u64 {
        match &self.access {
            Access::Random { size, .. } => *size,
            Access::Stream(lookahead) => locked(lookahead).offset,
        }
    }

    /// The size that the storage itself has; 0 for a stream.
    pub fn medium_size(&self) -> u64 {
        if let Access::Random { medium_size, .. } = self.access { medium_size } else { 0 }
    }

    /// Sets the archive's size, and hides any bytes after that. The storage must not be a stream.
    pub fn set_size(&mut self, size: u64) {
        self.access = Access::Random { size, medium_size: self.medium_size() };
    }

    /// Fills as much of `out` as the storage has, whatever the archive's size. It must not be a stream.
    pub fn read_medium(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let size = self.medium_size().saturating_sub(offset).min(out.len() as u64) as usize;
        fill(&mut ReadFrom { storage: &self.storage, offset }, &mut out[..size])
    }

    pub fn will_read(&self, range: Range<u64>) {
        if let Some(size) = self.size().filter(|&size| range.start < size) {
            self.storage.will_read(range.start..range.end.min(size));
        }
    }

    pub fn has_changed(&self) -> bool {
        self.storage.has_changed()
    }

    /// Fills as much of `out` as there is.
    ///
    /// On a stream, no later call may start before the end of this one, unless this one `is_peek`.
    pub fn read_at(&self, offset: u64, out: &mut [u8], is_peek: bool) -> io::Result<usize> {
        match &self.access {
            Access::Stream(lookahead) => locked(lookahead).read_at(&*self.storage, offset, out, is_peek),
            Access::Random { size, .. } => {
                let size = size.saturating_sub(offset).min(out.len() as u64) as usize;
                self.read_medium(offset, &mut out[..size])
            }
        }
    }

    /// The offset after the last byte that is not zero. The storage must not be a stream.
    pub fn end_of_nonzero_bytes(&self, control: &Control) -> io::Result<u64> {
        let (mut end, mut bytes) =
            (self.storage.end_of_data().unwrap_or(u64::MAX).min(self.known_size()), ZEROS.to_vec());
        while end > 0 {
            control.check()?;
            let start = end.saturating_sub(bytes.len() as u64);
            let size = self.read_at(start, &mut bytes, false)?;
            if !holes::is_zero(&bytes[..size]) {
                let zeros = bytes[..size].iter().rev().take_while(|&&byte| byte == 0).count();
                return Ok(start + (size - zeros) as u64);
            }
            end = start;
        }
        Ok(0)
    }
}

/// The read position in a stream, with the bytes that were read beyond it.
#[derive(Default)]
struct Lookahead {
    /// Bytes that were only peeked at, and so may be asked for again.
    held: Vec<u8>,
    /// The offset of the first byte that has not been consumed. `held` starts there.
    offset: u64,
}

impl Lookahead {
    fn read_at(&mut self, storage: &dyn Storage, offset: u64, out: &mut [u8], is_peek: bool) -> io::Result<usize> {
        if offset < self.offset {
            return Err(io::Error::other("a stream cannot go back"));
        }
        let mut rest = ReadFrom { storage, offset: self.offset + self.held.len() as u64 };
        self.offset += self.held.drain(..(offset - self.offset).min(self.held.len() as u64) as usize).len() as u64;
        if self.offset < offset {
            self.offset += io::copy(&mut (&mut rest).take(offset - self.offset), &mut io::sink())?;
        }
        if self.offset < offset {
            return Ok(0);
        }
        let reused = self.held.len().min(out.len());
        out[..reused].copy_from_slice(&self.held[..reused]);
        let size = reused + fill(&mut rest, &mut out[reused..])?;
        if is_peek {
            self.held.extend(&out[reused..size]);
        } else {
            self.held.drain(..reused);
            self.offset += size as u64;
        }
        Ok(size)
    }
}
