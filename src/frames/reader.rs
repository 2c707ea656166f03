//! Reads and checks frames: at any offset and on any thread, or in order if the storage is a stream.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::io::Errno;

use super::identity::Checksums;
use super::prefetch::Prefetched;
use crate::api::{Control, Damage, Error, IoContext, Notice, NoticeKind, Result, catch_damage};
use crate::format::frame::{self, FrameHeader, FrameKind};
use crate::format::header::{self, Header, TRAILER_SIZE, Trailer};
use crate::format::index::INDEX_DISAGREES;
use crate::format::{Flaw, require};
use crate::storage::Storage;
use crate::storage::access::StorageReader;
use crate::sys::file::holes::{self, ZEROS};
use crate::sys::file::known_file::KnownFile;

pub(crate) const CUT_SHORT: Flaw = Flaw("the archive is cut short");
pub(crate) const OVERWRITTEN: Flaw = Flaw("the archive was written to while it was being read");
const UNREADABLE: Flaw = Flaw("the disk cannot read it");
const NO_TRAILER: Flaw = Flaw("no trailer ends the archive; it is cut short, damaged or followed by other data");
/// The search for a frame after damage reads this much at a time, and skips this much at an unreadable sector.
const SEARCH_STEP: usize = 4096;

/// An archive whose header has been read.
pub(crate) struct FrameReader<'a> {
    pub name: PathBuf,
    /// The file or disk that the archive comes from, if there is one.
    pub known_file: Option<KnownFile>,
    pub(super) storage: StorageReader<'a>,
    /// The end of the archive, which holds the trailer, the identity and the index's directory.
    pub(super) tail: Prefetched<'static>,
    pub header: Header,
    /// The damage to the header, if any. `header` is then the trailer's copy, or a guess that suits any archive.
    pub header_damage: Option<Damage>,
    /// Where a scan starts: right after the header, unless the frames there are lost too.
    pub first_frame: u64,
    /// The checksums that the frames must match, or the damage that made them unreadable. `None` for a stream, and for
    /// an archive without an identity.
    pub(super) checksums: Option<Result<Checksums, Damage>>,
    /// How many zeros follow the trailer. For a stream, this is known only at its end.
    pub(super) padding: AtomicU64,

    pub control: Control,
}

impl<'a> FrameReader<'a> {
    /// Makes a reader with the given header, without reading or checking anything.
    pub(super) fn new(storage: Box<dyn Storage + 'a>, header: Header, control: &Control) -> Self {
        Self {
            name: storage.name(),
            known_file: None,
            storage: StorageReader::new(storage),
            tail: Prefetched::default(),
            header,
            header_damage: None,
            first_frame: header::HEADER_SIZE as u64,
            checksums: None,
            padding: 0.into(),
            control: control.clone(),
        }
    }

    /// A reader of frames that were copied from this archive to the same offsets in `storage`.
    pub fn with_storage(&self, storage: impl Storage + 'static) -> FrameReader<'static> {
        FrameReader::new(Box::new(storage), self.header, &self.control)
    }

    /// The archive's size, or `None` for a stream.
    pub fn size(&self) -> Option<u64> {
        self.storage.size()
    }

    pub fn is_stream(&self) -> bool {
        self.size().is_none()
    }

    /// The archive's size, or how much of it has been read if it is a stream.
    pub fn known_size(&self) -> u64 {
        self.size().unwrap_or_else(|| self.storage.known_size().saturating_sub(self.padding()))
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

    /// Fails unless all that was read so far came from one version of the storage.
    pub fn check_unchanged(&self, offset: u64) -> Result<()> {
        let has_changed = self.storage.has_changed();
        self.check(offset, require(!has_changed || self.still_has_identity(), OVERWRITTEN.0))
    }

    /// A new modification time alone does no harm, since each frame is checked against the identity.
    fn still_has_identity(&self) -> bool {
        let Some(Ok(Checksums { identity_frame: Some(frame), .. })) = &self.checksums else { return false };
        let mut bytes = [0; frame::HEADER_SIZE];
        self.storage.read_at(frame.offset, &mut bytes, true).is_ok()
            && FrameHeader::from_bytes(&bytes, frame.offset) == Ok(*frame)
    }

    /// Fails if the archive has checksums for its frames, and they cannot be read.
    pub fn check_identity_is_readable(&self) -> Result<()> {
        let Some(Err(damage)) = self.checksums else { return Ok(()) };
        Err(Error::Damaged { path: self.name.clone(), damage })
    }

    fn read_some(&self, ahead: &Prefetched, offset: u64, out: &mut [u8], is_peek: bool) -> Result<usize> {
        if let Some(bytes) = ahead.get(offset, out.len()).or_else(|| self.tail.get(offset, out.len())) {
            out.copy_from_slice(bytes);
            return Ok(out.len());
        }
        match self.storage.read_at(offset, out, is_peek) {
            read if self.is_stream() => read.or_cannot("read", &self.name),
            // The storage has shrunk since it gave its size.
            Ok(size) if size < out.len() && offset + (size as u64) < self.known_size() => {
                self.check(offset, Err(CUT_SHORT))
            }
            // A bad sector counts as damage, so that the job can go on past it.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => self.check(offset, Err(UNREADABLE)),
            read => read.or_cannot("read", &self.name),
        }
    }

    /// Fills as much of `out` as there is, without consuming the bytes of a stream.
    pub(super) fn peek(&self, offset: u64, out: &mut [u8]) -> Result<usize> {
        self.read_some(&self.tail, offset, out, true)
    }

    pub(super) fn read(&self, ahead: &Prefetched, offset: u64, out: &mut [u8]) -> Result<()> {
        let size = self.read_some(ahead, offset, out, false);
        self.check_unchanged(offset)?;
        self.check(offset, require(size? == out.len(), CUT_SHORT.0))
    }

    /// Checks that nothing but zeros follows the trailer, which ends at `end`.
    pub fn read_padding(&self, end: u64) -> Result<()> {
        let (mut offset, mut bytes) = (end, vec![0; ZEROS.len()]);
        while let size @ 1.. = self.read_some(&self.tail, offset, &mut bytes, false)? {
            self.control.check()?;
            self.check(end, require(holes::is_zero(&bytes[..size]), "there is data after the end of the archive"))?;
            offset += size as u64;
        }
        self.padding.fetch_add(offset - end, Relaxed);
        Ok(())
    }

    /// Reads and checks the header of the frame at `offset`.
    pub(super) fn frame(&self, ahead: &Prefetched, offset: u64) -> Result<FrameHeader> {
        let mut bytes = [0; frame::HEADER_SIZE];
        let size = self.read_some(ahead, offset, &mut bytes, true)?;
        let frame = require(size == bytes.len(), CUT_SHORT.0)
            .and_then(|()| FrameHeader::from_bytes(&bytes, offset))
            .and_then(|frame| {
                frame.kind.check_feature(self.header)?;
                require(
                    self.identity_covers(&frame),
                    "a frame does not match the archive's identity; it may come from another archive",
                )
                .map(|()| frame)
            });
        // Whatever is wrong with the frame, a change to the file is the more useful thing to say.
        self.check(offset, frame).or_else(|error| self.check_unchanged(offset).and(Err(error)))
    }

    fn identity_covers(&self, frame: &FrameHeader) -> bool {
        !matches!(&self.checksums, Some(Ok(checksums)) if !checksums.accepts_frame(frame))
    }

    /// Reads and checks the payload of the frame whose header was just read.
    pub fn payload(&self, frame: &FrameHeader) -> Result<Vec<u8>> {
        self.payload_from(&self.tail, frame)
    }

    fn payload_from(&self, ahead: &Prefetched, frame: &FrameHeader) -> Result<Vec<u8>> {
        let mut payload = vec![0; frame.payload_size];
        self.read(ahead, frame.offset + frame::HEADER_SIZE as u64, &mut payload)?;
        self.check(frame.offset, frame.check_crc(crc32fast::hash(&payload))).map(|()| payload)
    }

    /// The payload of the frame that starts `extent`. The index says that it is of this kind and ends within that.
    pub(super) fn payload_at(&self, ahead: &Prefetched, extent: Range<u64>, kind: FrameKind) -> Result<Vec<u8>> {
        let frame = self.frame(ahead, extent.start)?;
        // If frames could overlap, a few forged bytes would stand for any amount of payload.
        self.check(extent.start, require(frame.kind == kind && frame.end() <= extent.end, INDEX_DISAGREES))?;
        self.payload_from(ahead, &frame)
    }

    /// The payload of the index's directory.
    pub fn directory(&self, trailer: &Trailer) -> Result<Vec<u8>> {
        self.payload_at(&self.tail, trailer.directory_offset..u64::MAX, FrameKind::Directory)
    }

    /// The offset of the first frame whose header is sound. The search ends within a step of the end of `offsets`.
    pub(super) fn find_frame(&self, offsets: Range<u64>) -> Result<Option<u64>> {
        let mut bytes = [0; SEARCH_STEP + frame::HEADER_SIZE - 1];
        for offset in offsets.step_by(SEARCH_STEP) {
            self.control.check()?;
            let Ok(size) = catch_damage(self.peek(offset, &mut bytes))? else { continue };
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

    /// Reads and checks the trailer. The storage must not be a stream.
    pub fn trailer(&self) -> Result<Trailer> {
        let size = self.size().unwrap_or(0);
        let offset = size.saturating_sub(TRAILER_SIZE as u64);
        let Ok(payload) = catch_damage(self.payload_at(&self.tail, offset..u64::MAX, FrameKind::Trailer))? else {
            return self.check(offset, Err(NO_TRAILER));
        };
        let trailer = self.check(offset, Trailer::from_payload(&payload))?;
        let agrees = trailer.archive_size == size && (self.header_damage.is_some() || trailer.header == self.header);
        self.check(offset, require(agrees, "the trailer does not match the archive")).map(|()| trailer)
    }
}
