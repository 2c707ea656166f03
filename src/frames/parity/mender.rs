//! Mends a stripe when a read in it meets damage, so that the read can be tried again.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::medium::{Medium, SearchStep, Sighting};
use super::stripe::MendedStripe;
use super::threads::ParityThreads;
use crate::api::{Damage, Error, Result, catch_damage};
use crate::format::frame::{FrameHeader, FrameKind};
use crate::format::header::{HEADER_SIZE, Header, MAGIC};
use crate::format::parity::{self, MAX_STRIPE_SIZE, START_SIZE, StripeMap};
use crate::frames::reader::FrameReader;
use crate::storage::access::StorageReader;
use crate::sys::threads::locked;

/// The latest stripes are kept while they take this much memory. One that was dropped is mended again if it is needed.
const MAX_KEPT_SIZE: usize = 128 << 20;
const KEPT_STRIPES: RangeInclusive<usize> = 2..=256;
/// A stripe's parity frames take less than this.
const MAX_PARITY_SIZE: u64 = 132 << 20;
/// What may be no archive at all is searched only this far from its end.
const MAX_BLIND_SEARCH: u64 = 32 << 20;
/// More than this after the trailer is not taken for damage, since it may be someone's data.
const MAX_JUNK: u64 = 64 << 10;

pub(in crate::frames) struct Mender {
    /// The start CRC of the archive's own maps, if it is known. Any other archive's frames are out of place.
    start_crc: Option<u32>,
    /// The shift at the archive's end.
    end_shift: i64,
    threads: OnceLock<ParityThreads>,
    is_in_use: AtomicBool,
    /// The stripes that anyone still holds.
    stripes: Mutex<Vec<Weak<MendedStripe>>>,
    /// One thread at a time holds this while it examines a stripe.
    findings: Mutex<MenderFindings>,
}

#[derive(Default)]
struct MenderFindings {
    recent: VecDeque<Arc<MendedStripe>>,
    /// The offsets for which no map was found.
    unmapped: Vec<Range<u64>>,
    mended: BTreeMap<u64, Damage>,
}

impl Mender {
    /// Whether any stripe differs from the medium.
    pub fn is_in_use(&self) -> bool {
        self.is_in_use.load(Acquire)
    }

    /// Fills as much of `out` as there is, from mended stripes where there are any.
    pub fn read_at(&self, storage: &StorageReader, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let (wanted, mut filled) = (storage.known_size().saturating_sub(offset).min(out.len() as u64) as usize, 0);
        while filled < wanted {
            let (next, rest) = (offset + filled as u64, &mut out[filled..wanted]);
            let size = match self.stripe_at(next) {
                Some(stripe) => stripe.read_at(storage, next, rest)?,
                None => storage.read_medium(next, rest)?,
            };
            if size == 0 {
                break;
            }
            filled += size;
        }
        Ok(filled)
    }

    fn stripe_at(&self, offset: u64) -> Option<Arc<MendedStripe>> {
        locked(&self.stripes).iter().filter_map(Weak::upgrade).find(|stripe| stripe.span.contains(&offset))
    }

    fn examine(&self, medium: &Medium, offset: u64) -> Result<Option<Arc<MendedStripe>>> {
        let mut findings = locked(&self.findings);
        let known = self.stripe_at(offset);
        if known.is_some() || findings.unmapped.iter().any(|range| range.contains(&offset)) {
            return Ok(known);
        }
        let (mut shifts, mut unmapped) = (vec![0, self.end_shift], offset..offset.saturating_add(MAX_STRIPE_SIZE / 2));
        let Some((map, shift)) = self.find_map(medium, &mut unmapped, &mut shifts)? else {
            findings.unmapped.push(unmapped);
            return Ok(None);
        };
        shifts.extend(findings.recent.front().map(|stripe| stripe.shift));
        shifts.sort_unstable();
        shifts.dedup();
        let stripe = Arc::new(MendedStripe::examine(medium, &map, shift, &shifts)?);
        findings.mended.extend(stripe.damage.iter().filter(|_| stripe.is_whole).map(|damage| (damage.offset, *damage)));
        findings.recent.push_front(Arc::clone(&stripe));
        let room_after =
            |room: &mut usize, stripe: &Arc<MendedStripe>| room.checked_sub(stripe.memory()).map(|rest| *room = rest);
        let kept = findings.recent.iter().scan(MAX_KEPT_SIZE, room_after).count();
        findings.recent.truncate(kept.clamp(*KEPT_STRIPES.start(), *KEPT_STRIPES.end()));
        let mut stripes = locked(&self.stripes);
        stripes.retain(|stripe| stripe.strong_count() > 0);
        stripes.push(Arc::downgrade(&stripe));
        self.is_in_use.fetch_or(!stripe.damage.is_empty(), Release);
        Ok(Some(stripe))
    }

    /// Finds the map that covers the start of `offsets`, and ends them where a later map takes over. If it meets the
    /// stripe before, it notes that one's shift.
    fn find_map(
        &self,
        medium: &Medium,
        offsets: &mut Range<u64>,
        shifts: &mut Vec<i64>,
    ) -> Result<Option<(StripeMap, i64)>> {
        let (offset, mut earlier_shift) = (offsets.start, None);
        let position = offset.saturating_add_signed(self.end_shift.min(0));
        let mut search = |positions, backwards| {
            medium.find_map(positions, backwards, &mut |sighting| {
                let is_own = |(_, crc): &(_, u32)| sighting.shift == 0 || self.start_crc == Some(*crc);
                let Some(span) = sighting.claim.filter(is_own).map(|(layout, _)| layout.span()) else {
                    return SearchStep::Pass;
                };
                if span.contains(&offset) {
                    return SearchStep::Take;
                }
                let is_later = span.start > offset;
                if is_later {
                    offsets.end = offsets.end.min(span.start)
                } else {
                    earlier_shift = Some(sighting.shift)
                }
                if is_later == backwards { SearchStep::Pass } else { SearchStep::GiveUp }
            })
        };
        let farthest = offset.saturating_add(self.end_shift.max(0) as u64 + MAX_STRIPE_SIZE + MAX_PARITY_SIZE);
        let found = match search(position..farthest, false)? {
            // The offset may be in the parity, after the last sound map.
            None => search(position.saturating_sub(MAX_PARITY_SIZE)..position, true)?,
            found => found,
        };
        shifts.extend(earlier_shift);
        Ok(found)
    }
}

impl FrameReader<'_> {
    fn medium(&self) -> Medium<'_> {
        let threads = self.mender.as_ref().and_then(|mender| mender.threads.get().cloned()).unwrap_or_default();
        Medium { storage: &self.storage, name: &self.name, control: &self.control, threads }
    }

    /// Until this is called, mending uses only the thread that meets the damage.
    pub fn mend_on(&self, threads: ParityThreads) {
        self.mender.as_ref().map(|mender| mender.threads.get_or_init(|| threads));
    }

    /// Runs `attempt`, which reads the frame at `offset`. If that meets damage, it mends the stripe and tries again.
    pub fn mending<T>(&self, offset: u64, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error @ Error::Damaged { .. }) => match self.examined_stripe(offset)? {
                Some(stripe) if !stripe.damage.is_empty() => attempt(),
                _ => Err(error),
            },
            other => other,
        }
    }

    /// The stripe that `offset` is in, checked against its map. Reads give its mended bytes while the result is held.
    pub(in crate::frames) fn examined_stripe(&self, offset: u64) -> Result<Option<Arc<MendedStripe>>> {
        let mender = self.mender.as_ref().filter(|_| offset < self.known_size());
        mender.map_or(Ok(None), |mender| mender.examine(&self.medium(), offset))
    }

    /// The damage that parity has made up for so far, in the order of its offsets.
    pub fn mended(&self) -> Vec<Damage> {
        self.mender.as_ref().map_or(Vec::new(), |mender| locked(&mender.findings).mended.values().copied().collect())
    }

    /// Gets ready to mend, if the archive that begins with `start` may have parity. If either end is damaged, the
    /// parity tells where they are. Returns whether the start must be read again.
    pub(in crate::frames) fn prepare_mending(&mut self, start: &[u8; START_SIZE]) -> Result<bool> {
        let Some(size) = self.size() else { return Ok(false) };
        let header = start.first_chunk().and_then(|bytes| Header::from_bytes(bytes).ok());
        let copy = || catch_damage(self.trailer()).map(|trailer| trailer.ok().map(|trailer| trailer.header));
        let known = header.map_or_else(copy, |header| Ok(Some(header)))?;
        let has_trailer = self.has_trailer_before(size);
        if known.is_some_and(|header| header.parity().is_none()) {
            return Ok(false);
        }

        let first_frame = start.last_chunk().and_then(|bytes| FrameHeader::from_bytes(bytes, HEADER_SIZE as u64).ok());
        let mut mender = Mender {
            start_crc: header.and(first_frame).map(|_| parity::start_crc(start)),
            end_shift: 0,
            threads: OnceLock::new(),
            is_in_use: false.into(),
            stripes: Mutex::default(),
            findings: Mutex::default(),
        };
        if !has_trailer {
            self.find_end(&mut mender, if known.is_some() { MAX_PARITY_SIZE } else { MAX_BLIND_SEARCH })?;
        }
        if known.is_none() && !has_trailer && mender.start_crc.is_none() && !start.starts_with(&MAGIC) {
            return Ok(false);
        }
        self.mender = Some(mender);
        Ok(header.is_none() && self.examined_stripe(0)?.is_some())
    }

    /// Takes the archive's size from its last map, which must be within `reach` of the medium's end.
    fn find_end(&mut self, mender: &mut Mender, reach: u64) -> Result<()> {
        let end = self.storage.end_of_nonzero_bytes(&self.control).unwrap_or(self.known_size());
        let mut judge = |sighting: &Sighting| match sighting.claim {
            Some((_, crc)) if sighting.shift == 0 || mender.start_crc.is_none_or(|own| own == crc) => SearchStep::Take,
            // Any map before a frame that is in its place is of an earlier stripe, or of an archive inside this one.
            None if sighting.shift == 0 && ![FrameKind::PARITY, FrameKind::Trailer].contains(&sighting.kind) => {
                SearchStep::GiveUp
            }
            _ => SearchStep::Pass,
        };
        let Some((map, shift)) = self.medium().find_map(end.saturating_sub(reach)..end, true, &mut judge)? else {
            return Ok(());
        };
        (mender.start_crc, mender.end_shift) = (Some(map.start_crc), shift);
        let size = map.layout.span().end;
        let junk = end.saturating_sub(size.saturating_add_signed(shift));
        if !map.trailer.is_empty() && junk <= MAX_JUNK {
            self.storage.set_size(size);
            let damage = Damage { offset: size, reason: "there is data after the end of the archive" };
            locked(&mender.findings).mended.extend((junk > 0).then_some((size, damage)));
        }
        Ok(())
    }
}
