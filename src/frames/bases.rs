//! Reads the list of an archive's bases, and works out an archive's own identity.

use super::cursor::FrameCursor;
use super::identity::{Checksums, next_of_kind};
use super::prefetch::Prefetched;
use super::reader::FrameReader;
use crate::api::{Base, Identity, Result, catch_damage};
use crate::format::bases::{self, SPARE_BASE_LIST};
use crate::format::frame::{self, FrameKind};
use crate::format::header::HEADER_SIZE;
use crate::format::require;

impl FrameReader<'_> {
    /// The archive's bases, from the spare list if the first one is damaged. Call this before a stream is read.
    pub fn base_list(&self) -> Result<Vec<Base>> {
        if !self.header.shares_data() {
            return Ok(Vec::new());
        }
        self.first_base_list().or_else(|error| {
            let spare = (!self.is_stream()).then(|| catch_damage(self.spare_base_list())).transpose()?;
            spare.and_then(Result::ok).ok_or(error)
        })
    }

    fn first_base_list(&self) -> Result<Vec<Base>> {
        self.check(0, require(self.first_frame == HEADER_SIZE as u64, "the start of the archive is lost"))?;
        let frame = self.frame(&self.tail, self.first_frame)?;
        if frame.kind != FrameKind::BaseList {
            return Ok(Vec::new());
        }
        // A scan will read this frame again, so a stream must not be consumed.
        let mut bytes = vec![0; frame::HEADER_SIZE + frame.payload_size];
        self.peek(frame.offset, &mut bytes)?;
        let payload = &bytes[frame::HEADER_SIZE..];
        self.check(frame.offset, frame.check_crc(crc32fast::hash(payload)).and_then(|()| bases::from_payload(payload)))
    }

    fn spare_base_list(&self) -> Result<Vec<Base>> {
        let directory = self.frame(&self.tail, self.trailer()?.directory_offset)?;
        let (frame, payload) = next_of_kind(self, directory.end(), SPARE_BASE_LIST)?;
        self.check(frame.offset, bases::from_payload(&payload))
    }

    /// Prepares the archive for use as a base, and returns its identity. If none can be read, as in an archive of
    /// release 1.0, it is worked out from the headers of all frames. The storage must not be a stream.
    pub fn identify(&mut self) -> Result<Identity> {
        // A job may have thousands of bases.
        self.tail = Prefetched::default();
        if let Some(Ok(checksums)) = &self.checksums {
            return Ok(checksums.identity);
        }
        let mut frames = FrameCursor::new(self);
        while frames.next()?.kind != FrameKind::Directory {
            self.control.check()?;
        }
        let checksums = Checksums::of_log(frames.into_log());
        let identity = checksums.identity;
        self.checksums = Some(Ok(checksums));
        Ok(identity)
    }
}
