//! Reads the frames that describe shared data, and prepares an archive to be a base.

use super::cursor::FrameCursor;
use super::identity::{Checksums, after_directory};
use super::prefetch::Prefetched;
use super::reader::FrameReader;
use crate::api::{Base, Identity, Result, catch_damage};
use crate::format::bases::{self, SPARE_BASE_LIST};
use crate::format::frame::FrameKind;
use crate::format::require;
use crate::format::reuse::{self, REUSE_LIST, Reuse};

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
        self.check(0, require(self.first_frame == self.start, "the start of the archive is lost"))?;
        let frame = self.frame(&self.tail, self.first_frame)?;
        if frame.kind != FrameKind::BaseList {
            return Ok(Vec::new());
        }
        // A scan will read this frame again, so a stream must not be consumed.
        self.check(frame.offset, bases::from_payload(&self.peek_payload(&frame)?))
    }

    fn spare_base_list(&self) -> Result<Vec<Base>> {
        let (frame, payload) = after_directory(self, SPARE_BASE_LIST)?;
        self.check(frame.offset, bases::from_payload(&payload))
    }

    /// The reuse list. It is only a hint, so it is empty if it is missing, damaged or at the end of a stream.
    pub fn reuse_list(&self) -> Result<Vec<(u64, Reuse)>> {
        let found = (!self.is_stream()).then(|| catch_damage(after_directory(self, REUSE_LIST))).transpose()?;
        Ok(found.and_then(|found| reuse::from_payload(&found.ok()?.1).ok()).unwrap_or_default())
    }

    /// The identity, if it is known without reading the frames.
    pub fn stated_identity(&self) -> Option<Identity> {
        match (&self.checksums, &self.key_record) {
            (Some(Ok(checksums)), _) => Some(checksums.identity),
            (_, record) => record.as_ref().map(|record| Identity(record.commitment)),
        }
    }

    /// Prepares the archive for use as a base, and returns its identity. If none can be read, as in an archive of
    /// release 1.0, it is worked out from the headers of all frames. The storage must not be a stream.
    pub fn identify(&mut self) -> Result<Identity> {
        // A job may have thousands of bases.
        self.tail = Prefetched::default();
        if let Some(identity) = self.stated_identity() {
            return Ok(identity);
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
