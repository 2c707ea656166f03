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
use crate::api::{Damage, Error, Result};
use crate::format::parity::{MAX_STRIPE_SIZE, StripeLayout, StripeMap};
use crate::frames::reader::FrameReader;
use crate::storage::access::StorageReader;
use crate::sys::threads::locked;

/// The latest stripes are kept while they take this much memory. One that was dropped is mended again if it is needed.
const MAX_KEPT_SIZE: usize = 128 << 20;
const KEPT_STRIPES: RangeInclusive<usize> = 2..=256;
/// A stripe's parity frames take less than this.
pub(super) const MAX_PARITY_SIZE: u64 = 132 << 20;

#[derive(Default)]
pub(in crate::frames) struct Mender {
    /// The start CRC of the archive's own maps, if it is known. Any other archive's frames are out of place.
    pub(super) start_crc: Option<u32>,
    /// The shift at the archive's end.
    pub(super) end_shift: i64,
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
    pub(super) fn note_mended(&self, damage: Damage) {
        locked(&self.findings).mended.insert(damage.offset, damage);
    }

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

    /// The layout of the stripe, if the sighting is of one of the archive's own maps.
    pub(super) fn own_layout(&self, sighting: &Sighting) -> Option<StripeLayout> {
        let (layout, crc) = sighting.claim?;
        self.start_crc.map_or(sighting.shift == 0, |own| own == crc).then_some(layout)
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
                let Some(span) = self.own_layout(sighting).map(|layout| layout.span()) else { return SearchStep::Pass };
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
    pub(in crate::frames) fn medium(&self) -> Medium<'_> {
        let threads = self.mender.as_ref().and_then(|mender| mender.threads.get().cloned()).unwrap_or_default();
        Medium { storage: &self.storage, name: &self.name, control: &self.control, threads }
    }

    /// Until this is called, mending uses only the thread that meets the damage.
    pub fn mend_on(&self, threads: ParityThreads) {
        if let Some(mender) = &self.mender {
            mender.threads.get_or_init(|| threads);
        }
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
}
