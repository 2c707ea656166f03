//! Steps through an archive's frames in order, and finds the next sound one after damage.

use std::mem;

use super::block::{BlockHead, MAX_HEAD_SIZE};
use super::identity;
use super::prefetch::Prefetched;
use super::reader::FrameReader;
use crate::api::{Identity, Result};
use crate::format::frame::{FrameHeader, FrameKind};
use crate::format::header::Header;
use crate::format::identity::FrameLog;
use crate::format::require;

/// A position in an archive's sequence of frames.
pub(crate) struct FrameCursor<'a> {
    pub source: &'a FrameReader<'a>,
    /// Where the next frame starts.
    offset: u64,
    /// The first bytes of the last frame, read together with its header.
    ahead: Prefetched<'static>,
    /// Whether the last step found no sound frame header at `offset`.
    is_lost: bool,
    log: FrameLog,
    /// The archive's identity, once the frames have been found to match it.
    identity: Option<Identity>,
    /// The number that the next frame of an encrypted archive must have, unless damage has made that unknown.
    next_number: Option<u64>,
}

impl<'a> FrameCursor<'a> {
    pub fn new(source: &'a FrameReader) -> Self {
        let (offset, log) = (source.first_frame, FrameLog::new(source.header));
        source.will_read(offset..u64::MAX);
        Self { source, offset, ahead: Prefetched::default(), is_lost: false, log, identity: None, next_number: Some(0) }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn identity(&self) -> Option<Identity> {
        self.identity
    }

    pub(super) fn into_log(self) -> FrameLog {
        self.log
    }

    /// The next frame that is not optional. Optional ones are checked and passed over.
    pub fn next(&mut self) -> Result<FrameHeader> {
        loop {
            let frame = self.next_of_any_kind()?;
            match frame.kind {
                FrameKind::Optional(_) => drop(self.source.payload(&frame)?),
                _ => return Ok(frame),
            }
        }
    }

    pub(super) fn next_of_any_kind(&mut self) -> Result<FrameHeader> {
        let (source, offset) = (self.source, self.offset);
        self.ahead = source.prefetch(offset..offset + MAX_HEAD_SIZE as u64);
        let mut frame = source.frame(&self.ahead, offset).inspect_err(|_| self.is_lost = true)?;
        if frame.kind.is_sealed(source.header) {
            // An unsealed frame in the place of a block would otherwise pass for a hole.
            frame = source.mending(offset, || {
                let frame = source.frame(&self.ahead, offset)?;
                let follows = self.next_number.is_none_or(|next| next == frame.number);
                source.check(offset, require(follows, "a frame is missing or repeated")).map(|()| frame)
            })?;
            self.next_number = Some(frame.number.wrapping_add(1));
        } else if frame.kind == FrameKind::Key {
            self.next_number = self.next_number.map(|next| next.wrapping_add(1));
        }
        self.offset = frame.end();
        self.log.add(&frame);
        Ok(frame)
    }

    /// Reads the head of `frame`, the block frame that `next` has just returned.
    pub fn block_head(&self, frame: FrameHeader) -> Result<BlockHead> {
        BlockHead::read(self.source, &self.ahead, frame)
    }

    /// Moves to the next sound frame header if the last step met none. Returns false if there is no other.
    pub fn resynchronise(&mut self) -> Result<bool> {
        self.next_number = None;
        if mem::take(&mut self.is_lost) {
            let Some(frame) = self.source.find_frame(self.offset + 1..u64::MAX)? else { return Ok(false) };
            self.offset = frame.offset;
        }
        Ok(true)
    }

    /// Checks all frames so far against the archive's identity or its second key frame. Call this right after the
    /// directory.
    pub fn check_identity(&mut self) -> Result<()> {
        if let Some(record) = &self.source.key_record {
            let frame = self.next()?;
            self.source.check_spare_key(&frame)?;
            self.identity = Some(Identity(record.commitment));
        } else if self.source.header.has(Header::HAS_IDENTITY) {
            self.offset = identity::check(self.source, &self.log, self.offset)?;
            self.identity = Some(self.log.identity());
        }
        Ok(())
    }
}
