//! Reads frames from a file, at any offset and on any thread, or from a stream, in order.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::io::Errno;

use super::stream::{self, Stream};
use crate::error::{IoContext, survive};
use crate::format::frame::{self, FrameHeader, Kind};
use crate::format::header::{self, Header, TRAILER_SIZE, Trailer};
use crate::format::{BLOCK_SIZES, Flaw, foreign, require};
use crate::fs::FileId;
use crate::fs::pipe::Opened;
use crate::{Control, Damage, Error, Input, Result};

pub(crate) const CUT_SHORT: Flaw = Flaw("the archive is cut short");
const UNREADABLE: Flaw = Flaw("the disk cannot read it");
const NO_TRAILER: Flaw = Flaw("no trailer ends the archive; it is cut short, damaged or followed by other data");
/// How much is searched at a time for a frame after damage; also what an unreadable sector costs the search.
const SEARCH_STEP: usize = 4096;

enum Bytes<'a> {
    File(File, u64),
    Stream(Box<dyn Stream + 'a>),
}

/// An archive whose header has been read.
pub(crate) struct Source<'a> {
    pub name: PathBuf,
    bytes: Bytes<'a>,
    pub header: Header,
    /// If this is set, `header` is the trailer's copy, or a guess that suits any archive.
    pub header_damage: Option<Damage>,
    pub control: Control,
}

impl<'a> Source<'a> {
    pub fn open(input: Input<'a>, control: &Control) -> Result<Self> {
        let (name, opened) = input.open()?;
        let bytes = match opened {
            Opened::File(file) if is_whole_file(&file) => {
                let size = file.metadata().or_cannot("read", name)?.len();
                Bytes::File(file, size)
            }
            other => Bytes::Stream(stream::new(other.into_reader(control))),
        };
        let guess = Header::new(*BLOCK_SIZES.end(), Header::NAMES_MAY_REPEAT);
        let mut source =
            Self { name: name.to_owned(), bytes, header: guess, header_damage: None, control: control.clone() };
        source.read_header()?;
        match source.header.missing_support() {
            Some(needs) => Err(Error::Unsupported { path: source.name, needs }),
            None => Ok(source),
        }
    }

    /// `None` for a stream.
    pub fn into_file(self) -> Option<Source<'static>> {
        let Self { name, bytes: Bytes::File(file, size), header, header_damage, control } = self else { return None };
        Some(Source { name, bytes: Bytes::File(file, size), header, header_damage, control })
    }

    /// Frames that were set aside in `file` at the offsets that they have in this archive.
    pub(super) fn spool(&self, file: File, name: PathBuf) -> Source<'static> {
        Source {
            name,
            bytes: Bytes::File(file, u64::MAX),
            header: self.header,
            header_damage: None,
            control: self.control.clone(),
        }
    }

    fn read_header(&mut self) -> Result<()> {
        let mut bytes = [0; header::HEADER_SIZE];
        let size = survive(self.read_some(0, &mut bytes, true))?.unwrap_or(0);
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
        let mut start = [0; foreign::SAMPLE_SIZE];
        let size = survive(self.read_some(0, &mut start, true))?.unwrap_or(0);
        if let Some(trailer) = self.size().map(|_| survive(self.trailer())).transpose()?.and_then(Result::ok) {
            self.header = trailer.header;
        } else if !bytes.starts_with(&header::MAGIC) && survive(self.frame(header::HEADER_SIZE as u64))?.is_err() {
            return Err(Error::NotAnArchive {
                path: self.name.clone(),
                expected: "warpack",
                found: foreign::recognise(&start[..size]),
            });
        }
        Ok(())
    }

    /// The size of a file; `None` for a stream.
    pub fn size(&self) -> Option<u64> {
        match self.bytes {
            Bytes::File(_, size) => Some(size),
            Bytes::Stream(_) => None,
        }
    }

    pub fn is_stream(&self) -> bool {
        self.size().is_none()
    }

    /// The size of a file, or what has been read of a stream.
    pub fn known_size(&self) -> u64 {
        match &self.bytes {
            Bytes::File(_, size) => *size,
            Bytes::Stream(stream) => stream.offset(),
        }
    }

    pub fn id(&self) -> Option<FileId> {
        if let Bytes::File(file, _) = &self.bytes { FileId::of_open(file).ok() } else { None }
    }

    /// Turns a flaw in the part at `offset` into an error.
    pub fn check<T>(&self, offset: u64, result: Result<T, Flaw>) -> Result<T> {
        result.map_err(|Flaw(reason)| Error::Damaged { path: self.name.clone(), damage: Damage { offset, reason } })
    }

    fn read_some(&self, offset: u64, out: &mut [u8], is_peek: bool) -> Result<usize> {
        match &self.bytes {
            Bytes::Stream(stream) => stream.read_at(offset, out, is_peek).or_cannot("read", &self.name),
            Bytes::File(file, size) => {
                let size = size.saturating_sub(offset).min(out.len() as u64) as usize;
                match file.read_exact_at(&mut out[..size], offset) {
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => self.check(offset, Err(CUT_SHORT)),
                    // A bad sector is damage like any other.
                    Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => {
                        self.check(offset, Err(UNREADABLE))
                    }
                    read => read.map(|()| size).or_cannot("read", &self.name),
                }
            }
        }
    }

    pub(super) fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let size = self.read_some(offset, out, false)?;
        self.check(offset, require(size == out.len(), CUT_SHORT.0))
    }

    pub(super) fn ends_at(&self, offset: u64) -> Result<bool> {
        self.read_some(offset, &mut [0], true).map(|size| size == 0)
    }

    pub(super) fn frame(&self, offset: u64) -> Result<FrameHeader> {
        let mut bytes = [0; frame::HEADER_SIZE];
        let size = self.read_some(offset, &mut bytes, true)?;
        self.check(
            offset,
            require(size == bytes.len(), CUT_SHORT.0).and_then(|()| FrameHeader::from_bytes(&bytes, offset)),
        )
    }

    /// Reads and checks the payload of the frame whose header was just read.
    pub(super) fn payload(&self, frame: &FrameHeader) -> Result<Vec<u8>> {
        let mut payload = vec![0; frame.payload_size];
        self.read(frame.offset + frame::HEADER_SIZE as u64, &mut payload)?;
        self.check(frame.offset, frame.check_payload(&[&payload])).map(|()| payload)
    }

    /// The payload of the frame at `offset`, which the index says is of this kind.
    pub(super) fn payload_at(&self, offset: u64, kind: Kind) -> Result<Vec<u8>> {
        let frame = self.frame(offset)?;
        self.check(offset, require(frame.kind == kind, super::index_check::INDEX_DISAGREES))?;
        self.payload(&frame)
    }

    /// The offset of the first frame at or after `offset` whose header is sound.
    pub(super) fn find_frame(&self, mut offset: u64) -> Result<Option<u64>> {
        let mut bytes = [0; SEARCH_STEP + frame::HEADER_SIZE - 1];
        loop {
            self.control.check()?;
            if let Ok(size) = survive(self.read_some(offset, &mut bytes, true))? {
                let is_frame = |&place: &usize| {
                    bytes[place..size]
                        .first_chunk()
                        .is_some_and(|bytes| FrameHeader::from_bytes(bytes, offset + place as u64).is_ok())
                };
                match memchr::memmem::find_iter(&bytes[..size], &frame::MARKER).find(is_frame) {
                    Some(place) => return Ok(Some(offset + place as u64)),
                    None if size < bytes.len() => return Ok(None),
                    None => {}
                }
            }
            offset += SEARCH_STEP as u64;
        }
    }

    /// Of a file.
    pub fn trailer(&self) -> Result<Trailer> {
        let size = self.size().unwrap_or(0);
        let offset = size.saturating_sub(TRAILER_SIZE as u64);
        let Ok(payload) = survive(self.payload_at(offset, Kind::Trailer))? else {
            return self.check(offset, Err(NO_TRAILER));
        };
        let trailer = self.check(offset, Trailer::from_payload(&payload))?;
        let agrees = trailer.archive_size == size && (self.header_damage.is_some() || trailer.header == self.header);
        self.check(offset, require(agrees, "the trailer does not match the archive")).map(|()| trailer)
    }
}

fn is_whole_file(mut file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.is_file())
        && file.stream_position().is_ok_and(|position| position == 0)
}
