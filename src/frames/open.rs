//! Opens an archive: finds where it starts and ends, also when its header is lost or its medium is padded.

use super::identity;
use super::reader::{Bytes, CUT_SHORT, FrameReader};
use crate::api::{BLOCK_SIZES, Damage, Error, ReadOptions, Result};
use crate::api::{IoContext, survive};
use crate::format::frame::FrameKind;
use crate::format::header::{self, Header, TRAILER_SIZE};
use crate::format::{Flaw, foreign};
use crate::reader::held_text::HeldText;
use crate::storage::file::ArchiveFile;
use crate::storage::input::Opened;
use crate::storage::{Input, pipe};

/// How far a frame is looked for in an input that has neither a header nor a trailer. It is about two of the largest
/// frames, and other inputs are refused after that much.
const MAX_LOST_START: u64 = 32 << 20;

impl<'a> FrameReader<'a> {
    /// This begins the job that `options` describe.
    pub fn open(input: Input<'a>, options: &ReadOptions) -> Result<Self> {
        let (control, (name, opened)) = (&options.control.begin_job(), input.open()?);
        let (place, held_text) = (opened.place(), HeldText::within(options.engine.memory));
        let bytes = match opened {
            Opened::File(file) if ArchiveFile::can_be(&file) => {
                Bytes::File(ArchiveFile::open(file).or_cannot("read", name)?)
            }
            other => Bytes::Pipe(pipe::new(other.into_reader(control))),
        };
        let guess = Header::new(*BLOCK_SIZES.end(), Header::NAMES_MAY_REPEAT);
        let mut source = Self { place, held_text, ..Self::new(name.to_owned(), bytes, guess, control) };
        source.cut_off_padding()?;
        source.read_header()?;
        if let Some(needs) = source.header.missing_support() {
            return Err(Error::Unsupported { path: source.name, needs });
        }
        if !source.is_stream() && source.header.has(Header::HAS_IDENTITY) {
            source.checksums = Some(survive(identity::read_checksums(&source))?);
        }
        Ok(source)
    }

    /// Ends a file at its trailer, if only zeros follow that.
    fn cut_off_padding(&mut self) -> Result<()> {
        let Bytes::File(file) = &self.bytes else { return Ok(()) };
        let trailer_end = |offset| {
            let frame = self.frame(offset).ok().filter(|frame| frame.kind == FrameKind::Trailer)?;
            Some(frame.end()).filter(|&end| end == offset + TRAILER_SIZE as u64 && end <= file.size)
        };
        if trailer_end(file.size.saturating_sub(TRAILER_SIZE as u64)).is_some() {
            return Ok(());
        }
        // What cannot be read here is reported when it is needed. A trailer itself ends in zeros.
        let Ok(nonzero_end) = file.end_of_nonzero_bytes(&self.control) else { return self.control.check() };
        let end = (nonzero_end.saturating_sub(TRAILER_SIZE as u64)..nonzero_end).find_map(trailer_end);
        if let (Some(end), Bytes::File(file)) = (end, &mut self.bytes) {
            *self.padding.get_mut() = std::mem::replace(&mut file.size, end) - end;
        }
        Ok(())
    }

    fn read_header(&mut self) -> Result<()> {
        let mut bytes = [0; header::HEADER_SIZE];
        let size = survive(self.peek(0, &mut bytes))?.unwrap_or(0);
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
        if let Some(trailer) = self.size().map(|_| survive(self.trailer())).transpose()?.and_then(Result::ok) {
            self.header = trailer.header;
        } else if !bytes.starts_with(&header::MAGIC) {
            self.first_frame = self.find_first_frame()?;
        }
        Ok(())
    }

    /// Without a magic number or a trailer, only a frame that states its own offset shows that this is an archive.
    fn find_first_frame(&self) -> Result<u64> {
        let mut start = [0; foreign::SAMPLE_SIZE];
        let size = survive(self.peek(0, &mut start))?.unwrap_or(0);
        let (found, first) = (foreign::recognise(&start[..size]), header::HEADER_SIZE as u64);
        let frame = match found {
            _ if survive(self.frame(first))?.is_ok() => Some(first),
            None => self.find_frame(first..MAX_LOST_START)?,
            Some(_) => None,
        };
        frame.ok_or_else(|| Error::NotAnArchive { path: self.name.clone(), expected: "warpack", found })
    }
}
