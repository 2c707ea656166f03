//! Reads frames from a file, at any offset and on any thread, or from a stream, in order.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::io::Errno;

use super::identity::Checksums;
use crate::api::{Control, Damage, Error, Notice, NoticeKind, Result};
use crate::api::{IoContext, survive};
use crate::format::frame::{self, FrameHeader, FrameKind};
use crate::format::header::{self, Header, TRAILER_SIZE, Trailer};
use crate::format::index::INDEX_DISAGREES;
use crate::format::{Flaw, require};
use crate::reader::held_text::HeldText;
use crate::storage::file::ArchiveFile;
use crate::storage::pipe::Pipe;
use crate::sys::file::holes::{self, ZEROS};
use crate::sys::file::known_file::KnownFile;

pub(crate) const CUT_SHORT: Flaw = Flaw("the archive is cut short");
pub(crate) const OVERWRITTEN: Flaw = Flaw("the archive was written to while it was being read");
const UNREADABLE: Flaw = Flaw("the disk cannot read it");
const NO_TRAILER: Flaw = Flaw("no trailer ends the archive; it is cut short, damaged or followed by other data");
/// How much is searched at a time for a frame after damage; also what an unreadable sector costs the search.
const SEARCH_STEP: usize = 4096;

pub(super) enum Bytes<'a> {
    File(ArchiveFile),
    Pipe(Box<dyn Pipe + 'a>),
}

/// An archive whose header has been read.
pub(crate) struct FrameReader<'a> {
    pub name: PathBuf,
    /// The file or disk that it comes from, if there is one.
    pub place: Option<KnownFile>,
    pub(super) bytes: Bytes<'a>,
    pub header: Header,
    /// If this is set, `header` is the trailer's copy, or a guess that suits any archive.
    pub header_damage: Option<Damage>,
    /// Where a scan starts: right after the header, unless the frames there are lost too.
    pub first_frame: u64,
    /// What a file's frames must match, or why that is lost. `None` for a stream, and without an identity.
    pub(super) checksums: Option<Result<Checksums, Damage>>,
    /// How many zeros follow the trailer. Of a stream, that is known only at its end.
    pub(super) padding: AtomicU64,
    pub held_text: HeldText,
    pub control: Control,
}

impl<'a> FrameReader<'a> {
    pub(super) fn new(name: PathBuf, bytes: Bytes<'a>, header: Header, control: &Control) -> Self {
        Self {
            name,
            place: None,
            bytes,
            header,
            header_damage: None,
            first_frame: header::HEADER_SIZE as u64,
            checksums: None,
            padding: 0.into(),
            held_text: HeldText::unlimited(),
            control: control.clone(),
        }
    }

    /// `None` for a stream.
    pub fn into_file(self) -> Option<FrameReader<'static>> {
        let Bytes::File(file) = self.bytes else { return None };
        let Self { name, place, header, header_damage, first_frame, checksums, padding, held_text, control, .. } = self;
        let bytes = Bytes::File(file);
        Some(FrameReader {
            name,
            place,
            bytes,
            header,
            header_damage,
            first_frame,
            checksums,
            padding,
            held_text,
            control,
        })
    }

    /// Frames that were set aside in `file` at the offsets that they have in this archive.
    pub fn spool(&self, file: File, name: PathBuf) -> FrameReader<'static> {
        FrameReader::new(name, Bytes::File(ArchiveFile::growing(file)), self.header, &self.control)
    }

    /// The size of a file; `None` for a stream.
    pub fn size(&self) -> Option<u64> {
        match &self.bytes {
            Bytes::File(file) => Some(file.size),
            Bytes::Pipe(_) => None,
        }
    }

    pub fn is_stream(&self) -> bool {
        self.size().is_none()
    }

    /// The size of a file, or what has been read of a stream.
    pub fn known_size(&self) -> u64 {
        match &self.bytes {
            Bytes::File(file) => file.size,
            Bytes::Pipe(stream) => stream.offset().saturating_sub(self.padding()),
        }
    }

    pub fn padding(&self) -> u64 {
        self.padding.load(Relaxed)
    }

    pub fn padding_notice(&self) -> Option<Notice> {
        (self.padding() > 0).then(|| Notice::new(&self.name, NoticeKind::Padded))
    }

    /// Turns a flaw in the part at `offset` into an error.
    pub fn check<T>(&self, offset: u64, result: Result<T, Flaw>) -> Result<T> {
        result.map_err(|Flaw(reason)| Error::Damaged { path: self.name.clone(), damage: Damage { offset, reason } })
    }

    /// What was read before this passed was all read from one version of the file.
    pub fn check_unchanged(&self, offset: u64) -> Result<()> {
        let has_changed = matches!(&self.bytes, Bytes::File(file) if file.has_changed());
        self.check(offset, require(!has_changed || self.still_has_identity(), OVERWRITTEN.0))
    }

    /// A new time alone does no harm, since each frame is held against the identity.
    fn still_has_identity(&self) -> bool {
        let Some(Ok(Checksums { identity_frame: frame, .. })) = &self.checksums else { return false };
        let mut bytes = [0; frame::HEADER_SIZE];
        self.peek(frame.offset, &mut bytes).is_ok() && FrameHeader::from_bytes(&bytes, frame.offset) == Ok(*frame)
    }

    /// Fails if the archive has checksums for its frames, and they cannot be read.
    pub fn check_identity_is_readable(&self) -> Result<()> {
        let Some(Err(damage)) = self.checksums else { return Ok(()) };
        Err(Error::Damaged { path: self.name.clone(), damage })
    }

    fn read_some(&self, offset: u64, out: &mut [u8], is_peek: bool) -> Result<usize> {
        match &self.bytes {
            Bytes::Pipe(stream) => stream.read_at(offset, out, is_peek).or_cannot("read", &self.name),
            Bytes::File(file) => match file.read_at(offset, out) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => self.check(offset, Err(CUT_SHORT)),
                // A bad sector is damage like any other.
                Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => self.check(offset, Err(UNREADABLE)),
                read => read.or_cannot("read", &self.name),
            },
        }
    }

    /// Fills as much of `out` as there is. A stream can give the same bytes again.
    pub(super) fn peek(&self, offset: u64, out: &mut [u8]) -> Result<usize> {
        self.read_some(offset, out, true)
    }

    pub(super) fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let size = self.read_some(offset, out, false);
        self.check_unchanged(offset)?;
        self.check(offset, require(size? == out.len(), CUT_SHORT.0))
    }

    /// Checks that nothing but zeros follows the trailer, which ends at `end`.
    pub fn read_padding(&self, end: u64) -> Result<()> {
        let (mut offset, mut bytes) = (end, vec![0; ZEROS.len()]);
        while let size @ 1.. = self.read_some(offset, &mut bytes, false)? {
            self.control.check()?;
            self.check(end, require(holes::is_zero(&bytes[..size]), "there is data after the end of the archive"))?;
            offset += size as u64;
        }
        self.padding.fetch_add(offset - end, Relaxed);
        Ok(())
    }

    pub fn frame(&self, offset: u64) -> Result<FrameHeader> {
        let mut bytes = [0; frame::HEADER_SIZE];
        let size = self.peek(offset, &mut bytes)?;
        let frame = require(size == bytes.len(), CUT_SHORT.0)
            .and_then(|()| FrameHeader::from_bytes(&bytes, offset))
            .and_then(|frame| {
                require(
                    self.owns(&frame),
                    "a frame does not match the archive's identity; it may come from another archive",
                )
                .map(|()| frame)
            });
        // Whatever is wrong with the frame, a change to the file is the more useful thing to say.
        self.check(offset, frame).or_else(|error| self.check_unchanged(offset).and(Err(error)))
    }

    fn owns(&self, frame: &FrameHeader) -> bool {
        !matches!(&self.checksums, Some(Ok(checksums)) if !checksums.vouch_for(frame))
    }

    /// Reads and checks the payload of the frame whose header was just read.
    pub fn payload(&self, frame: &FrameHeader) -> Result<Vec<u8>> {
        let mut payload = vec![0; frame.payload_size];
        self.read(frame.offset + frame::HEADER_SIZE as u64, &mut payload)?;
        self.check(frame.offset, frame.check_payload(&[&payload])).map(|()| payload)
    }

    /// The payload of the frame at `offset`, which the index says is of this kind.
    pub fn payload_at(&self, offset: u64, kind: FrameKind) -> Result<Vec<u8>> {
        let frame = self.frame(offset)?;
        self.check(offset, require(frame.kind == kind, INDEX_DISAGREES))?;
        self.payload(&frame)
    }

    /// The offset of the first frame whose header is sound. The search ends within a step of the end of `offsets`.
    pub fn find_frame(&self, offsets: Range<u64>) -> Result<Option<u64>> {
        let mut bytes = [0; SEARCH_STEP + frame::HEADER_SIZE - 1];
        for offset in offsets.step_by(SEARCH_STEP) {
            self.control.check()?;
            let Ok(size) = survive(self.peek(offset, &mut bytes))? else { continue };
            let is_frame = |&place: &usize| {
                bytes[place..size]
                    .first_chunk()
                    .is_some_and(|bytes| FrameHeader::from_bytes(bytes, offset + place as u64).is_ok())
            };
            match memchr::memmem::find_iter(&bytes[..size], &frame::MARKER).find(is_frame) {
                Some(place) => return Ok(Some(offset + place as u64)),
                None if size < bytes.len() => break,
                None => {}
            }
        }
        Ok(None)
    }

    /// Of a file.
    pub fn trailer(&self) -> Result<Trailer> {
        let size = self.size().unwrap_or(0);
        let offset = size.saturating_sub(TRAILER_SIZE as u64);
        let Ok(payload) = survive(self.payload_at(offset, FrameKind::Trailer))? else {
            return self.check(offset, Err(NO_TRAILER));
        };
        let trailer = self.check(offset, Trailer::from_payload(&payload))?;
        let agrees = trailer.archive_size == size && (self.header_damage.is_some() || trailer.header == self.header);
        self.check(offset, require(agrees, "the trailer does not match the archive")).map(|()| trailer)
    }
}
