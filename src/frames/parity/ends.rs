//! Finds out whether an archive has parity, and where it ends if its trailer does not tell.

use super::medium::{SearchStep, Sighting};
use super::mender::{MAX_PARITY_SIZE, Mender};
use crate::api::{Damage, Result, catch_damage};
use crate::format::frame::{FrameHeader, FrameKind};
use crate::format::header::{HEADER_SIZE, Header, MAGIC};
use crate::format::parity::{self, START_SIZE};
use crate::frames::reader::FrameReader;

/// What may be no archive at all is searched only this far from its end.
const MAX_BLIND_SEARCH: u64 = 32 << 20;
/// More than this after the trailer is not taken for damage, since it may be someone's data. The last map is smaller.
const MAX_JUNK: u64 = 64 << 10;

impl FrameReader<'_> {
    /// Gets ready to mend, if the archive that begins with `start` may have parity. If either end is damaged, the
    /// parity tells where they are. Returns whether the start must be read again.
    pub(in crate::frames) fn prepare_mending(&mut self, start: &[u8; START_SIZE]) -> Result<bool> {
        let Some(size) = self.size() else { return Ok(false) };
        let header = start.first_chunk().and_then(|bytes| Header::from_bytes(bytes).ok());
        let copy = || catch_damage(self.trailer()).map(|trailer| trailer.ok().map(|trailer| trailer.header));
        let known = header.map_or_else(copy, |header| Ok(Some(header)))?;
        if known.is_some_and(|header| header.parity().is_none()) {
            return Ok(false);
        }

        let first_frame = start.last_chunk().and_then(|bytes| FrameHeader::from_bytes(bytes, HEADER_SIZE as u64).ok());
        let mut mender = Mender::default();
        mender.start_crc = header.and(first_frame).map(|_| parity::start_crc(start));
        if !self.has_trailer_before(size) {
            self.find_end(&mut mender, if known.is_some() { MAX_PARITY_SIZE } else { MAX_BLIND_SEARCH })?;
            if known.is_none() && mender.start_crc.is_none() && !start.starts_with(&MAGIC) {
                return Ok(false);
            }
        } else if self.volumes.is_some() {
            self.end_at_own_map(&mender)?;
        }
        self.mender = Some(mender);
        Ok(header.is_none() && self.examined_stripe(0)?.is_some())
    }

    /// Takes the archive's size from its last map, which must be within `reach` of the medium's end.
    fn find_end(&mut self, mender: &mut Mender, reach: u64) -> Result<()> {
        let end = self.storage.end_of_nonzero_bytes(&self.control).unwrap_or(self.known_size());
        let mut judge = |sighting: &Sighting| match sighting.claim {
            Some(_) if mender.start_crc.is_none() || mender.own_layout(sighting).is_some() => SearchStep::Take,
            // Any map before a frame that is in its place is of an earlier stripe, or of an archive inside this one.
            None if sighting.shift == 0 && ![FrameKind::PARITY, FrameKind::Trailer].contains(&sighting.frame.kind) => {
                SearchStep::GiveUp
            }
            _ => SearchStep::Pass,
        };
        let found = self.medium().find_map(end.saturating_sub(reach)..end, true, &mut judge)?;
        let Some((map, shift)) = found else { return self.end_at_own_map(mender) };
        if mender.start_crc.is_none() && self.has_archive_inside_at(shift)? {
            return Ok(());
        }
        (mender.start_crc, mender.end_shift) = (Some(map.start_crc), shift);
        let size = map.layout.span().end;
        let junk = end.saturating_sub(size.saturating_add_signed(shift));
        if !map.trailer.is_empty() && junk <= MAX_JUNK {
            self.storage.set_size(size);
            if junk > 0 {
                mender.note_mended(Damage { offset: size, reason: "there is data after the end of the archive" });
            }
        }
        Ok(())
    }

    /// Whether another archive starts at `position`, after a frame of this one.
    fn has_archive_inside_at(&self, position: i64) -> Result<bool> {
        let (mut magic, Ok(position @ 1..)) = ([0; MAGIC.len()], u64::try_from(position)) else { return Ok(false) };
        self.medium().read_or_zeros(position, &mut magic)?;
        Ok(magic == MAGIC && self.find_frame(0..position)?.is_some_and(|frame| frame.offset < position))
    }

    /// The last of a set's volumes may be left over from an older archive. This one then ends with its own last map.
    fn end_at_own_map(&mut self, mender: &Mender) -> Result<()> {
        if self.volumes.is_none() || mender.start_crc.is_none() {
            return Ok(());
        }
        let mut judge =
            |sighting: &Sighting| mender.own_layout(sighting).map_or(SearchStep::Pass, |_| SearchStep::Take);
        // In a sound set, the first and short search finds it.
        let (end, medium) = (self.known_size(), self.medium());
        let near = medium.find_map(end.saturating_sub(MAX_JUNK)..end, true, &mut judge)?;
        let found = if near.is_none() { medium.find_map(0..end, true, &mut judge)? } else { near };
        if let Some((map, 0)) = found.filter(|(map, _)| !map.trailer.is_empty()) {
            self.storage.set_size(map.layout.span().end);
        }
        Ok(())
    }
}
