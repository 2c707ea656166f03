//! Opens an archive: finds where it starts and ends, also when its header is lost or its medium is padded.

use std::path::Path;
use std::sync::Arc;

use super::identity;
use super::prefetch::Prefetched;
use super::reader::{CUT_SHORT, FrameReader};
use crate::api::{BLOCK_SIZES, Control, Damage, Error, Keys, ReadOptions, Result, catch_damage};
use crate::format::header::{self, Header, SEALED_TRAILER_SIZE};
use crate::format::parity::START_SIZE;
use crate::format::{Flaw, signature};
use crate::storage::input::Opened;
use crate::storage::{Input, Storage};

/// An input with neither a header nor a trailer is searched this far for a frame, and then refused. That is the size of
/// about two of the largest frames.
const MAX_LOST_START: u64 = 32 << 20;
/// This much of the archive's end is read first, which is enough to open most archives of up to a few gigabytes.
const FIRST_TAIL_SIZE: u64 = 64 << 10;
/// At most this much of the archive's end is kept. The rest of a larger index is read frame by frame.
const MAX_TAIL_SIZE: u64 = 32 << 20;

impl<'a> FrameReader<'a> {
    /// Opens an input for the job that `options` describe, which begins here.
    pub fn open(input: Input<'a>, options: &ReadOptions) -> Result<Self> {
        Self::open_locked(input, options)?.unlocked(&options.keys)
    }

    /// Like `open`, but `unlock` must follow before any sealed frame is read.
    pub fn open_locked(input: Input<'a>, options: &ReadOptions) -> Result<Self> {
        let control = &options.control.begin_job();
        let (name, opened) = input.open_archive(&options.remote, control)?;
        Self::locked(opened, &name, control)
    }

    /// Opens storage that needs no key.
    #[cfg(test)]
    pub fn of(storage: impl Storage + 'a) -> Result<Self> {
        Self::locked(Opened::Storage(Box::new(storage)), "".as_ref(), &Control::default())
    }

    pub fn unlocked(mut self, keys: &Keys) -> Result<Self> {
        self.unlock(keys).map(|()| self)
    }

    /// Reads the header and any key frame, and unless the input is a stream, also the trailer and the identity.
    pub fn locked(opened: Opened<'a>, name: &Path, control: &Control) -> Result<Self> {
        let (places, volumes) = (opened.places(), opened.volumes());
        let mut source = Self { places, volumes, ..Self::unread(opened.into_storage(name, control)?, control) };
        source.read_ends()?;
        match source.own_volumes()? {
            Some(own) => Self::locked(Opened::Volumes(Arc::new(own)), name, control),
            None => Ok(source),
        }
    }

    pub(super) fn unread(storage: Box<dyn Storage + 'a>, control: &Control) -> Self {
        let guess = Header {
            required_features: Header::PERMISSIONS,
            ..Header::new(*BLOCK_SIZES.end(), Header::NAMES_MAY_REPEAT)
        };
        Self { header_is_guessed: true, ..Self::new(storage, guess, control) }
    }

    pub(super) fn read_ends(&mut self) -> Result<()> {
        self.keep_tail(FIRST_TAIL_SIZE);
        self.cut_off_padding()?;
        let mut start = [0; START_SIZE];
        let mut read = catch_damage(self.peek(0, &mut start))?;
        if self.prepare_mending(&start)? {
            read = catch_damage(self.peek(0, &mut start))?;
        }
        self.read_header(&start, read)?;
        self.check_support()?;
        self.find_key_frame()?;
        if !self.is_stream() && !self.header.is_encrypted() {
            self.extend_tail_to_directory()?;
            if self.header.has(Header::HAS_IDENTITY) {
                self.checksums = Some(catch_damage(identity::read_checksums(self))?);
            }
        }
        Ok(())
    }

    pub(super) fn check_support(&self) -> Result<()> {
        self.header.missing_support().map_or(Ok(()), |needs| Err(Error::Unsupported { path: self.name.clone(), needs }))
    }

    fn keep_tail(&mut self, size: u64) {
        let end = self.size().unwrap_or(0);
        self.tail = self.prefetch(end.saturating_sub(size)..end);
    }

    /// Reads more of the tail if the directory starts before it. The block pages lie just before the directory and are
    /// smaller than all that follows them, so reading twice that much brings them too.
    pub(super) fn extend_tail_to_directory(&mut self) -> Result<()> {
        // A stream has no tail, and a base has dropped its own on purpose.
        if self.tail.bytes.is_empty() {
            return Ok(());
        }
        let Ok(trailer) = catch_damage(self.trailer())? else { return Ok(()) };
        let (directory, needed) =
            (trailer.directory_offset, trailer.archive_size.saturating_sub(trailer.directory_offset));
        if needed <= FIRST_TAIL_SIZE {
            return Ok(());
        }
        if self.header.parity().is_some() {
            // Nearly all that follows the directory is parity, which a sound archive does not need.
            self.tail = self.prefetch(directory.saturating_sub(FIRST_TAIL_SIZE)..directory + FIRST_TAIL_SIZE);
        } else {
            self.keep_tail(needed.saturating_mul(2).min(MAX_TAIL_SIZE));
        }
        Ok(())
    }

    /// Whether a trailer ends at `end`, as far as its frame header tells.
    pub(super) fn has_trailer_before(&self, end: u64) -> bool {
        let bytes = &mut [0; SEALED_TRAILER_SIZE][..end.min(SEALED_TRAILER_SIZE as u64) as usize];
        self.peek(end - bytes.len() as u64, bytes).is_ok_and(|size| size == bytes.len())
            && header::size_by_trailer(bytes) == Some(end)
    }

    /// Ends the archive at its trailer, if only zeros follow that.
    fn cut_off_padding(&mut self) -> Result<()> {
        let Some(size) = self.size().filter(|&size| !self.has_trailer_before(size)) else { return Ok(()) };
        // What cannot be read here is reported when it is needed.
        let Ok(nonzero_end) = self.storage.end_of_nonzero_bytes(&self.control) else { return self.control.check() };
        // A trailer itself ends in zeros, so it may end anywhere in this range.
        let mut ends = nonzero_end..size.min(nonzero_end.saturating_add(SEALED_TRAILER_SIZE as u64));
        if let Some(end) = ends.find(|&end| self.has_trailer_before(end)) {
            self.storage.set_size(end);
            (self.padding, self.tail) = ((size - end).into(), Prefetched::default());
            self.keep_tail(FIRST_TAIL_SIZE);
        }
        Ok(())
    }

    /// `read` is how much of `start` could be read.
    fn read_header(&mut self, start: &[u8; START_SIZE], read: Result<usize, Damage>) -> Result<()> {
        let bytes: [u8; header::HEADER_SIZE] = std::array::from_fn(|place| start[place]);
        let size = read.unwrap_or(0).min(bytes.len());
        let reason = match Header::from_bytes(&bytes) {
            Ok(header) if size == bytes.len() => {
                (self.header, self.header_is_guessed) = (header, false);
                return Ok(());
            }
            _ if (1..bytes.len()).contains(&size)
                && header::MAGIC.starts_with(&bytes[..size.min(header::MAGIC.len())]) =>
            {
                return self.check(0, Err(CUT_SHORT));
            }
            Ok(_) => CUT_SHORT.0,
            Err(Flaw(reason)) => reason,
        };
        self.header_damage = Some(Damage { offset: 0, reason });
        if let Some(trailer) = self.size().map(|_| catch_damage(self.trailer())).transpose()?.and_then(Result::ok) {
            (self.header, self.header_is_guessed) = (trailer.header, false);
        } else if !bytes.starts_with(&header::MAGIC) {
            self.first_frame = match (self.find_first_frame(), read) {
                // A sealed trailer cannot be read yet, but shows that this is an archive.
                (Err(Error::NotAnArchive { .. }), _)
                    if self.size().is_some_and(|size| self.has_trailer_before(size)) =>
                {
                    self.first_frame
                }
                // What cannot be read may well be an archive.
                (Err(Error::NotAnArchive { path, .. }), Err(damage)) => return Err(Error::Damaged { path, damage }),
                (found, _) => found?,
            };
        }
        Ok(())
    }

    /// Without a magic number or a trailer, only a frame that states its own offset shows that this is an archive.
    fn find_first_frame(&self) -> Result<u64> {
        let mut start = [0; signature::SAMPLE_SIZE];
        let size = catch_damage(self.peek(0, &mut start))?.unwrap_or(0);
        let (found, first) = (signature::recognise(&start[..size]), header::HEADER_SIZE as u64);
        let frame = match found {
            _ if catch_damage(self.bare_frame(&self.tail, first))?.is_ok() => Some(first),
            None => self.find_frame(first..MAX_LOST_START)?.map(|frame| frame.offset),
            Some(_) => None,
        };
        frame.ok_or_else(|| Error::NotAnArchive { path: self.name.clone(), expected: "warpack", found })
    }
}
