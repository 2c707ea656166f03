//! Finds the earlier file that a new one most resembles: by name and size first, and then by a sample.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use super::array_spool::{ArraySpool, SpoolPlace};
use super::pairing::{Counterpart, Pairing};
use super::partner::{OpenPartner, OwnBytes, Partner, PartnerContent};
use super::safetensors::Tensors;
use crate::api::path::split;
use crate::codec::CpuEngine;
use crate::codec::difference::Elements;
use crate::codec::transform::BlockSample;
use crate::storage::temp_file::TempSpace;
use crate::writer::content::ContentSource;

/// A smaller file gains too little to be given a block of its own.
pub(crate) const MIN_PAIRED_SIZE: u64 = 32 << 10;
const LATEST_PER_KEY: usize = 2;
const MAX_TRIED: usize = 8;
const MAX_NUMBERS: usize = 4;
/// Apart from safetensors files and a path's own earlier version, partners differ in size by at most this fraction.
const SIZE_TOLERANCE: u64 = 64;
const WINDOWS: u64 = 4;
const WINDOW: usize = 2 << 10;
/// The expected size of a difference, in thousandths, where tensors match but none lies within reach of a sample.
const UNSAMPLED: u64 = 999;

/// A file that is about to be stored.
pub(crate) struct Newcomer<'a> {
    pub name: &'a [u8],
    /// `None` for a stream whose end is not known yet.
    pub size: Option<u64>,
    /// How many of its first bytes `peek` can give.
    pub reach: u64,
    /// Fills a buffer from an offset in the file, and returns whether it could.
    pub peek: &'a mut dyn FnMut(u64, &mut [u8]) -> bool,
}

impl Newcomer<'_> {
    fn peek_within_reach(&mut self, offset: u64, out: &mut [u8]) -> bool {
        offset + out.len() as u64 <= self.reach && (self.peek)(offset, out)
    }

    /// Whether the file looks like an array of numbers.
    pub fn is_array(&mut self) -> bool {
        let whole = [Counterpart { own: 0..self.reach, start: 0 }];
        let sample = windows(&whole).and_then(|windows| read_windows(windows.map(|(own, _)| own), self.peek));
        sample.and_then(|sample| BlockSample::of(&sample)).is_some_and(|sample| sample.has_columns())
    }
}

/// The files that later ones may be paired with.
pub(crate) struct Partners<S> {
    /// The latest files with each key, the newest first.
    by_key: HashMap<u64, Vec<Arc<Partner<S>>>>,
    pub spool: ArraySpool,
    engine: CpuEngine,
}

impl<S: ContentSource> Partners<S> {
    pub fn new(temp: TempSpace) -> Self {
        Self { by_key: HashMap::new(), spool: ArraySpool::new(temp), engine: CpuEngine::default() }
    }

    pub fn add(&mut self, name: &[u8], partner: Partner<S>) {
        let partner = Arc::new(partner);
        for (key, _) in keys(name, Some(partner.size)) {
            let latest = self.by_key.entry(key).or_default();
            latest.truncate(LATEST_PER_KEY - 1);
            latest.insert(0, Arc::clone(&partner));
        }
    }

    /// Makes room in the spool for an array of at least this size.
    pub fn begin_spooling(&mut self, size: u64) -> Option<SpoolPlace> {
        self.spool.begin(size, |dropped| {
            let is_dropped = |partner: &Arc<Partner<S>>| {
                matches!(&partner.content, PartnerContent::Own { bytes: OwnBytes::Spooled(place), .. } if Arc::ptr_eq(&place.file, dropped))
            };
            self.by_key.values_mut().for_each(|latest| latest.retain(|partner| !is_dropped(partner)));
        })
    }

    pub fn find(&mut self, file: &mut Newcomer) -> Option<Pairing<S>> {
        let candidates = self.candidates(file);
        let tensors =
            candidates.first().and_then(|_| Tensors::read(&mut |offset, out| file.peek_within_reach(offset, out)));
        let mut best: Option<(u64, Pairing<S>)> = None;
        for partner in candidates {
            let open = OpenPartner::new(&partner);
            let theirs = tensors.as_ref().and_then(|_| Tensors::read(&mut |offset, out| open.peek(offset, out)));
            let (lineups, unsampled) = match tensors.as_ref().zip(theirs) {
                Some((own, theirs)) => (vec![own.counterparts(&theirs, partner.size)], Some(UNSAMPLED)),
                None => (by_their_ends(file.size, partner.size), None),
            };
            for counterparts in lineups.into_iter().filter(|counterparts| !counterparts.is_empty()) {
                let Some(share) = self.sample(file, &open, &counterparts, unsampled) else { continue };
                let gain = counterparts.iter().map(Counterpart::size).sum::<u64>() / 1024 * (1001 - share.min(1000));
                if best.as_ref().is_none_or(|best| gain > best.0) {
                    best = Some((gain, Pairing { partner: Arc::clone(&partner), counterparts }));
                }
            }
        }
        best.map(|(_, pairing)| pairing)
    }

    fn candidates(&self, file: &Newcomer) -> Vec<Arc<Partner<S>>> {
        let is_close =
            |partner: &Partner<S>| file.size.is_none_or(|size| size.abs_diff(partner.size) <= size / SIZE_TOLERANCE);
        let mut candidates = Vec::new();
        for (key, takes_any_size) in keys(file.name, file.size) {
            for partner in self.by_key.get(&key).into_iter().flatten() {
                if (takes_any_size || is_close(partner)) && !candidates.iter().any(|known| Arc::ptr_eq(known, partner))
                {
                    candidates.push(Arc::clone(partner));
                }
            }
        }
        candidates.truncate(MAX_TRIED);
        candidates
    }

    /// The expected size of the difference in thousandths, if it is worthwhile. It is `unsampled` if too little lies
    /// within reach to tell.
    fn sample(
        &mut self,
        file: &mut Newcomer,
        partner: &OpenPartner<S>,
        counterparts: &[Counterpart],
        unsampled: Option<u64>,
    ) -> Option<u64> {
        let near = Vec::from_iter(counterparts.iter().filter_map(|counterpart| counterpart.within(&(0..file.reach))));
        let Some((own, theirs)) = windows(&near).map(Iterator::unzip::<_, _, Vec<_>, Vec<_>>) else { return unsampled };
        let (new, old) =
            (read_windows(own, file.peek)?, read_windows(theirs, &mut |offset, out| partner.peek(offset, out))?);
        self.engine.choose_difference((&new, &old), Elements::all()).map(|(_, share)| share)
    }
}

/// What a file's partner may have in common with it, the most telling first. With each comes whether it makes up for
/// a different size.
fn keys(name: &[u8], size: Option<u64>) -> Vec<(u64, bool)> {
    fn key(value: impl Hash) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
    }
    let holds_tensors = name.ends_with(b".safetensors");
    let mut keys = vec![(key(("path", name)), true)];
    // The members of a series differ in one of the numbers in their paths.
    let mut end = name.len();
    for digits in name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).rev() {
        if digits[0].is_ascii_digit() && keys.len() <= MAX_NUMBERS {
            keys.push((key(("series", &name[..end - digits.len()], &name[end..])), holds_tensors));
        }
        end -= digits.len();
    }
    keys.push((key(("leaf", split(name).1)), holds_tensors));
    keys.extend(size.map(|size| (key(("size", size)), true)));
    keys.extend(holds_tensors.then(|| (key("tensors"), true)));
    keys
}

/// Lines two files up at their starts and, since their headers may differ in size, at their ends.
fn by_their_ends(size: Option<u64>, partner_size: u64) -> Vec<Vec<Counterpart>> {
    let size = size.unwrap_or(partner_size);
    let common = size.min(partner_size);
    let mut lineups = vec![vec![Counterpart { own: 0..common, start: 0 }]];
    if size != partner_size {
        lineups.push(vec![Counterpart { own: size - common..size, start: partner_size - common }]);
    }
    lineups
}

/// Spreads windows evenly over the counterparts. Returns the offset of each in the file and in its partner.
fn windows(counterparts: &[Counterpart]) -> Option<impl Iterator<Item = (u64, u64)>> {
    let count = |counterpart: &Counterpart| counterpart.size() / WINDOW as u64;
    let total = Some(counterparts.iter().map(count).sum::<u64>()).filter(|&total| total >= WINDOWS)?;
    Some((0..WINDOWS).filter_map(move |number| {
        let mut left = total / WINDOWS * number + total / WINDOWS / 2;
        counterparts.iter().find_map(|counterpart| {
            let distance = (left < count(counterpart)).then_some(left * WINDOW as u64);
            left = left.saturating_sub(count(counterpart));
            distance.map(|distance| (counterpart.own.start + distance, counterpart.start + distance))
        })
    }))
}

fn read_windows(
    offsets: impl IntoIterator<Item = u64>,
    peek: &mut dyn FnMut(u64, &mut [u8]) -> bool,
) -> Option<Vec<u8>> {
    let mut sample = vec![0; WINDOWS as usize * WINDOW];
    let is_read = sample.chunks_mut(WINDOW).zip(offsets).all(|(window, offset)| peek(offset, window));
    is_read.then_some(sample)
}
