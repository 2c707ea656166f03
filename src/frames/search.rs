//! Searches for a frame after damage.

use std::ops::Range;

use super::reader::FrameReader;
use crate::api::{Result, catch_damage};
use crate::format::frame::{self, FrameHeader};

/// The search reads this much at a time, and skips this much at an unreadable sector.
const SEARCH_STEP: usize = 4096;
const WINDOW_SIZE: usize = SEARCH_STEP + frame::HEADER_SIZE - 1;

impl FrameReader<'_> {
    /// The first frame header that is sound. The search ends within a step of the end of `offsets`.
    pub(super) fn find_frame(&self, mut offsets: Range<u64>) -> Result<Option<FrameHeader>> {
        let mut buffer = [0; WINDOW_SIZE];
        while !offsets.is_empty() {
            self.control.check()?;
            let offset = offsets.start;
            let gap = self.volumes.as_ref().and_then(|volumes| volumes.next_gap(offset)).unwrap_or(u64::MAX..u64::MAX);
            let bytes = &mut buffer[..gap.start.saturating_sub(offset).min(WINDOW_SIZE as u64) as usize];
            offsets.start = if bytes.len() <= SEARCH_STEP { gap.end } else { offset + SEARCH_STEP as u64 };

            let Ok(size) = catch_damage(self.peek(offset, bytes))? else { continue };
            let frame_at =
                |place: usize| FrameHeader::from_bytes(bytes[place..size].first_chunk()?, offset + place as u64).ok();
            let found = memchr::memmem::find_iter(&bytes[..size], &frame::MARKER).find_map(frame_at);
            if found.is_some() || size < bytes.len() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}
