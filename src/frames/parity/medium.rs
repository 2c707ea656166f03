//! Reads a damaged archive's bytes as they lie, and searches them for the maps of stripes.
//!
//! A *position* is where bytes are found. It is their offset plus their *shift*, which is 0 unless bytes were inserted or
//! removed before them.

use std::ops::Range;
use std::path::Path;

use super::threads::ParityThreads;
use crate::api::{Control, IoContext, Result};
use crate::format::frame::{self, FrameHeader, FrameKind};
use crate::format::parity::{FIXED_MAP_SIZE, MAX_STRIPE_SIZE, StripeLayout, StripeMap};
use crate::storage::access::{StorageReader, is_unreadable, read_around_errors};

const READ_SIZE: u64 = 1 << 20;
/// A frame is known by this much of its start.
const LEAD_SIZE: usize = frame::HEADER_SIZE + FIXED_MAP_SIZE;

/// An archive's storage, without any mending.
pub(in crate::frames) struct Medium<'a> {
    pub storage: &'a StorageReader<'a>,
    pub name: &'a Path,
    pub control: &'a Control,
    pub threads: ParityThreads,
}

/// A sound frame header that a search has met.
pub(super) struct Sighting {
    position: u64,
    pub shift: i64,
    pub frame: FrameHeader,
    /// If it is that of a parity frame, the layout and the start CRC that its map claims.
    pub claim: Option<(StripeLayout, u32)>,
}

/// What a search does with a sighting.
pub(super) enum SearchStep {
    Take,
    Pass,
    GiveUp,
}

impl Medium<'_> {
    /// Returns how much it has read, or `None` if a sector is unreadable.
    fn read(&self, position: u64, out: &mut [u8]) -> Result<Option<usize>> {
        self.control.check()?;
        match self.storage.read_medium(position, out) {
            Err(error) if is_unreadable(&error) => Ok(None),
            read => read.map(Some).or_cannot("read", self.name),
        }
    }

    /// Returns whether it could fill all of `out`.
    pub fn read_shifted(&self, offset: u64, shift: i64, out: &mut [u8]) -> Result<bool> {
        let Some(position) = offset.checked_add_signed(shift) else { return Ok(false) };
        Ok(self.read(position, out)? == Some(out.len()))
    }

    pub fn read_or_zeros(&self, position: u64, out: &mut [u8]) -> Result<()> {
        read_around_errors(position, out, &|position, out| self.read(position, out))
    }

    /// Passes each sound frame header to `visit`, with its shift.
    pub fn visit_frames(&self, visit: &mut dyn FnMut(FrameHeader, i64)) -> Result<()> {
        let mut pass = |sighting: &Sighting| {
            visit(sighting.frame, sighting.shift);
            SearchStep::Pass
        };
        self.find_map(0..u64::MAX, false, &mut pass).map(drop)
    }

    /// The first sound map at `positions` that `judge` takes, or with `backwards` the last. It comes with its shift.
    pub(super) fn find_map(
        &self,
        positions: Range<u64>,
        backwards: bool,
        judge: &mut dyn FnMut(&Sighting) -> SearchStep,
    ) -> Result<Option<(StripeMap, i64)>> {
        let end = positions.end.min(self.storage.medium_size());
        let steps = end.saturating_sub(positions.start).div_ceil(READ_SIZE);
        let (mut bytes, mut unsound) = (Vec::new(), None::<u64>);
        for step in (0..steps).map(|step| if backwards { steps - 1 - step } else { step }) {
            let start = positions.start + step * READ_SIZE;
            bytes.resize((end - start).min(READ_SIZE) as usize + LEAD_SIZE - 1, 0);
            self.read_or_zeros(start, &mut bytes)?;
            let markers = memchr::memmem::find_iter(&bytes, &frame::MARKER);
            let mut sightings =
                Vec::from_iter(markers.filter_map(|place| sight(start + place as u64, &bytes[place..])));
            if backwards {
                sightings.reverse();
            }
            for sighting in sightings {
                let size = match (judge(&sighting), sighting.claim) {
                    (SearchStep::GiveUp, _) => return Ok(None),
                    (SearchStep::Take, Some((layout, _))) => layout.map_size(),
                    _ => continue,
                };
                // Maps do not overlap, so forged ones cannot make the search read the same bytes again and again.
                if unsound.is_some_and(|position| position.abs_diff(sighting.position) < size as u64 / 2) {
                    continue;
                }
                let mut map = vec![0; size];
                self.read_or_zeros(sighting.position + frame::HEADER_SIZE as u64, &mut map)?;
                match StripeMap::from_payload(&map) {
                    Ok(map) => return Ok(Some((map, sighting.shift))),
                    Err(_) => unsound = Some(sighting.position),
                }
            }
        }
        Ok(None)
    }
}

fn sight(position: u64, bytes: &[u8]) -> Option<Sighting> {
    let (header, fields) = bytes.get(..LEAD_SIZE)?.split_first_chunk()?;
    let frame = FrameHeader::anywhere(header).ok()?;
    // A forged offset must not make a small file stand for a vast archive.
    let shift = position.checked_signed_diff(frame.offset).filter(|shift| shift.unsigned_abs() <= MAX_STRIPE_SIZE)?;
    let claim = StripeLayout::from_bytes(fields).ok().filter(|_| frame.kind == FrameKind::PARITY);
    Some(Sighting { position, shift, frame, claim: claim.filter(|(layout, _)| layout.has_frame_at(frame.offset)) })
}
