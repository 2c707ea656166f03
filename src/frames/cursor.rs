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
}

impl<'a> FrameCursor<'a> {
    pub fn new(source: &'a FrameReader) -> Self {
        let (offset, log) = (source.first_frame, FrameLog::new(source.header));
        Self { source, offset, ahead: Prefetched::default(), is_lost: false, log, identity: None }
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
            self.ahead = self.source.prefetch(self.offset..self.offset + MAX_HEAD_SIZE as u64);
            let frame = self.source.frame(&self.ahead, self.offset).inspect_err(|_| self.is_lost = true)?;
            self.offset = frame.end();
            self.log.add(&frame);
            match frame.kind {
                FrameKind::Optional(_) => drop(self.source.payload(&frame)?),
                _ => return Ok(frame),
            }
        }
    }

    /// Reads the head of `frame`, the block frame that `next` has just returned.
    pub fn block_head(&self, frame: FrameHeader) -> Result<BlockHead> {
        BlockHead::read(self.source, &self.ahead, frame)
    }

    /// Moves to the next sound frame header if the last step met none. Returns false if there is no other.
    pub fn resynchronise(&mut self) -> Result<bool> {
        if mem::take(&mut self.is_lost) {
            let Some(offset) = self.source.find_frame(self.offset + 1..u64::MAX)? else { return Ok(false) };
            self.offset = offset;
        }
        Ok(true)
    }

    /// Checks all frames so far against the archive's identity, if it has one. Call this right after the directory.
    pub fn check_identity(&mut self) -> Result<()> {
        if self.source.header.has(Header::HAS_IDENTITY) {
            self.offset = identity::check(self.source, &self.log, self.offset)?;
            self.identity = Some(self.log.identity());
        }
        Ok(())
    }
}
