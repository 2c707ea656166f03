//! Goes through an archive's frames as they are stored, which needs no key.

use super::cursor::FrameCursor;
use super::reader::FrameReader;
use crate::api::{Damage, Result, catch_damage};
use crate::format::frame::{FrameHeader, FrameKind};
use crate::format::header::HEADER_SIZE;
use crate::storage::access::read_around_errors;

/// A copy that cannot go frame by frame takes this much at a time.
const COPY_STEP: usize = 1 << 20;

impl FrameReader<'_> {
    /// Checks the checksums, places and numbers of all frames, and reports the damage that parity cannot make up for.
    pub fn check_frames(&self, report: &mut dyn FnMut(Damage)) -> Result<()> {
        self.header_damage
            .into_iter()
            .chain(catch_damage(self.check_identity_is_readable())?.err())
            .for_each(&mut *report);
        self.control.set_total_bytes(self.size().unwrap_or(0));
        let mut frames = FrameCursor::new(self);
        loop {
            match catch_damage(self.next_stored(&mut frames))? {
                Ok((frame, _)) if frame.kind == FrameKind::Trailer => {
                    return catch_damage(self.read_padding(frame.end())).map(|end| end.unwrap_or_else(report));
                }
                Ok(_) => {}
                Err(damage) => {
                    report(damage);
                    if !frames.resynchronise()? {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Passes all the archive's bytes to `write`, mended. Call this only if `check_frames` has found nothing.
    pub fn copy_frames(&self, write: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        write(&self.header.to_bytes())?;
        if let Some(payload) = self.key_record.as_ref().map(|record| record.to_payload()) {
            write(
                &FrameHeader::new(FrameKind::Key, HEADER_SIZE as u64, payload.len(), crc32fast::hash(&payload))
                    .to_bytes(),
            )?;
            write(&payload)?;
        }
        let mut frames = FrameCursor::new(self);
        loop {
            let (frame, payload) = self.next_stored(&mut frames)?;
            write(&frame.to_bytes()).and_then(|()| write(&payload))?;
            if frame.kind == FrameKind::Trailer {
                return Ok(());
            }
        }
    }

    fn next_stored(&self, frames: &mut FrameCursor) -> Result<(FrameHeader, Vec<u8>)> {
        self.control.check()?;
        let _stripe = self.examined_stripe(frames.offset())?;
        let frame = frames.next_of_any_kind()?;
        self.control.advance_to(frame.end());
        if frame.kind == FrameKind::Key {
            // Without the key, only this shows that both ends are of one archive.
            return self.check_spare_key(&frame).map(|payload| (frame, payload));
        }
        self.mending(frame.offset, || {
            let payload = self.stored_payload(&self.tail, &frame)?;
            self.check(frame.offset, frame.check_crc(crc32fast::hash(&payload))).map(|()| (frame, payload))
        })
    }

    /// Passes all the archive's bytes to `write`, mended where that is possible, and with zeros for unreadable ones.
    pub fn copy_damaged(&self, write: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (mut offset, mut buffer) = (0, vec![0; COPY_STEP]);
        while offset < self.known_size() {
            self.control.check()?;
            let stripe = self.examined_stripe(offset)?;
            let end = stripe.as_ref().map_or(u64::MAX, |stripe| stripe.span.end).min(self.known_size());
            let bytes = &mut buffer[..(end - offset).min(COPY_STEP as u64) as usize];
            self.read_or_zeros(offset, bytes)?;
            write(bytes)?;
            offset += bytes.len() as u64;
        }
        Ok(())
    }

    fn read_or_zeros(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        read_around_errors(offset, out, &|offset, out| catch_damage(self.peek(offset, out)).map(Result::ok))
    }
}
