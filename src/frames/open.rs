//! Opens an archive: finds where it starts and ends, also when its header is lost or its medium is padded.

use std::path::Path;

use super::identity;
use super::prefetch::Prefetched;
use super::reader::{CUT_SHORT, FrameReader};
use crate::api::{BLOCK_SIZES, Control, Damage, Error, ReadOptions, Result, catch_damage};
use crate::format::frame::FrameKind;
use crate::format::header::{self, Header, TRAILER_SIZE};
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
        let (control, (name, opened)) = (&options.control.begin_job(), input.open()?);
        Self::of_opened(opened, &name, control)
    }

    pub fn of_opened(opened: Opened<'a>, name: &Path, control: &Control) -> Result<Self> {
        let known_file = opened.known_file();
        Ok(Self { known_file, ..Self::of(opened.into_storage(name, control)?, control)? })
    }

    /// Reads the header, and unless the storage is a stream, also the trailer and the identity.
    pub fn of(storage: Box<dyn Storage + 'a>, control: &Control) -> Result<Self> {
        let guess = Header {
            required_features: Header::KNOWN_FEATURES,
            ..Header::new(*BLOCK_SIZES.end(), Header::NAMES_MAY_REPEAT)
        };
        let mut source = Self::new(storage, guess, control);
        source.keep_tail(FIRST_TAIL_SIZE);
        source.cut_off_padding()?;
        source.read_header()?;
        if let Some(needs) = source.header.missing_support() {
            return Err(Error::Unsupported { path: source.name, needs });
        }
        if !source.is_stream() {
            source.extend_tail_to_directory()?;
            if source.header.has(Header::HAS_IDENTITY) {
                source.checksums = Some(catch_damage(identity::read_checksums(&source))?);
            }
        }
        Ok(source)
    }

    fn keep_tail(&mut self, size: u64) {
        let end = self.size().unwrap_or(0);
        self.tail = self.prefetch(end.saturating_sub(size)..end);
    }

    /// Reads more of the tail if the directory starts before it. The block pages lie just before the directory and are
    /// smaller than all that follows them, so reading twice that much brings them too.
    fn extend_tail_to_directory(&mut self) -> Result<()> {
        let Ok(trailer) = catch_damage(self.trailer())? else { return Ok(()) };
        let needed = trailer.archive_size.saturating_sub(trailer.directory_offset);
        if needed > FIRST_TAIL_SIZE {
            self.keep_tail(needed.saturating_mul(2).min(MAX_TAIL_SIZE));
        }
        Ok(())
    }

    /// Ends the archive at its trailer, if only zeros follow that.
    fn cut_off_padding(&mut self) -> Result<()> {
        let Some(size) = self.size() else { return Ok(()) };
        let trailer_end = |offset| {
            let frame = self.frame(&self.tail, offset).ok().filter(|frame| frame.kind == FrameKind::Trailer)?;
            Some(frame.end()).filter(|&end| end == offset + TRAILER_SIZE as u64 && end <= size)
        };
        if trailer_end(size.saturating_sub(TRAILER_SIZE as u64)).is_some() {
            return Ok(());
        }
        // What cannot be read here is reported when it is needed.
        let Ok(nonzero_end) = self.storage.end_of_nonzero_bytes(&self.control) else { return self.control.check() };
        // A trailer itself ends in zeros, so it may start anywhere in this range.
        if let Some(end) = (nonzero_end.saturating_sub(TRAILER_SIZE as u64)..nonzero_end).find_map(trailer_end) {
            self.storage.truncate(end);
            (self.padding, self.tail) = ((size - end).into(), Prefetched::default());
            self.keep_tail(FIRST_TAIL_SIZE);
        }
        Ok(())
    }

    fn read_header(&mut self) -> Result<()> {
        let mut bytes = [0; header::HEADER_SIZE];
        let read = catch_damage(self.peek(0, &mut bytes))?;
        let size = read.unwrap_or(0);
        let reason = match Header::from_bytes(&bytes) {
            Ok(header) if size == bytes.len() => {
                self.header = header;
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
            self.header = trailer.header;
        } else if !bytes.starts_with(&header::MAGIC) {
            self.first_frame = match (self.find_first_frame(), read) {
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
            _ if catch_damage(self.frame(&self.tail, first))?.is_ok() => Some(first),
            None => self.find_frame(first..MAX_LOST_START)?,
            Some(_) => None,
        };
        frame.ok_or_else(|| Error::NotAnArchive { path: self.name.clone(), expected: "warpack", found })
    }
}
