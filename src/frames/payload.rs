//! Reads, checks and opens the payloads of frames other than blocks.

use std::ops::Range;

use super::encryption::cipher::FrameCipher;
use super::prefetch::Prefetched;
use super::reader::FrameReader;
use crate::api::{Result, catch_damage};
use crate::format::frame::{self, FrameHeader, FrameKind};
use crate::format::header::Trailer;
use crate::format::index::INDEX_DISAGREES;
use crate::format::{Flaw, require};

const NO_TRAILER: Flaw = Flaw("no trailer ends the archive; it is cut short, damaged or followed by other data");

impl FrameReader<'_> {
    /// Reads and checks the payload of the frame whose header was just read.
    pub fn payload(&self, frame: &FrameHeader) -> Result<Vec<u8>> {
        self.payload_from(&self.tail, frame)
    }

    /// Like `payload`, but a stream stays at the frame's start.
    pub(super) fn peek_payload(&self, frame: &FrameHeader) -> Result<Vec<u8>> {
        self.mending(frame.offset, || {
            let mut bytes = vec![0; frame::HEADER_SIZE + frame.payload_size];
            self.peek(frame.offset, &mut bytes)?;
            self.check(frame.offset, self.open_payload(frame, bytes.split_off(frame::HEADER_SIZE)))
        })
    }

    fn payload_from(&self, ahead: &Prefetched, frame: &FrameHeader) -> Result<Vec<u8>> {
        self.mending(frame.offset, || {
            self.check(frame.offset, self.open_payload(frame, self.stored_payload(ahead, frame)?))
        })
    }

    /// Reads a payload without checking it.
    pub(super) fn stored_payload(&self, ahead: &Prefetched, frame: &FrameHeader) -> Result<Vec<u8>> {
        let mut payload = vec![0; frame.payload_size];
        self.read(ahead, frame.offset + frame::HEADER_SIZE as u64, &mut payload).map(|()| payload)
    }

    fn open_payload(&self, frame: &FrameHeader, mut stored: Vec<u8>) -> Result<Vec<u8>, Flaw> {
        frame.check_crc(crc32fast::hash(&stored))?;
        if !frame.kind.is_sealed(self.header) {
            return Ok(stored);
        }
        self.frame_cipher()?.open_payload(frame, &mut stored).map(Vec::from)
    }

    pub(super) fn frame_cipher(&self) -> Result<&FrameCipher, Flaw> {
        self.cipher.as_deref().ok_or(Flaw("a frame is sealed, and there is no key"))
    }

    /// The payload of the frame that starts `extent`. The index says that it is of this kind and ends within that.
    pub(super) fn payload_at(&self, ahead: &Prefetched, extent: Range<u64>, kind: FrameKind) -> Result<Vec<u8>> {
        self.mending(extent.start, || {
            let frame = self.frame(ahead, extent.start)?;
            // If frames could overlap, a few forged bytes would stand for any amount of payload.
            self.check(extent.start, require(frame.kind == kind && frame.end() <= extent.end, INDEX_DISAGREES))?;
            self.payload_from(ahead, &frame)
        })
    }

    /// The payload of the index's directory.
    pub fn directory(&self, trailer: &Trailer) -> Result<Vec<u8>> {
        self.payload_at(&self.tail, trailer.directory_offset..u64::MAX, FrameKind::Directory)
    }

    /// Reads and checks the trailer. The storage must not be a stream.
    pub fn trailer(&self) -> Result<Trailer> {
        let size = self.size().unwrap_or(0);
        let offset = size.saturating_sub(self.header.trailer_size() as u64);
        let Ok(payload) = catch_damage(self.payload_at(&self.tail, offset..u64::MAX, FrameKind::Trailer))? else {
            return self.check(offset, Err(NO_TRAILER));
        };
        let trailer = self.check(offset, Trailer::from_payload(&payload))?;
        let agrees = trailer.archive_size == size && (self.header_is_guessed || trailer.header == self.header);
        self.check(offset, require(agrees, "the trailer does not match the archive")).map(|()| trailer)
    }
}
