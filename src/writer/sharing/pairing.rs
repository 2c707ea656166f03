//! Compares a block's part of a file with the file's partner. What is equal becomes a copy, and what is close becomes a
//! difference.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::keyed_hash::KeyedHasher;
use super::layout::Stretch;
use super::partner::{OpenPartner, Partner};
use super::room::Room;
use crate::api::Result;
use crate::codec::CpuEngine;
use crate::codec::difference::{self, Elements};
use crate::format::recipe::Recipe;
use crate::format::run::Run;
use crate::writer::content::ContentSource;

/// Equal stretches are looked for in steps of this size. A shorter one costs less as part of a difference.
const STEP: usize = 32 << 10;
/// A shorter run is not worth its place in a recipe.
const MIN_RUN: usize = 64;

/// A range of a file, and where its counterpart starts in the partner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Counterpart {
    pub own: Range<u64>,
    pub start: u64,
}

impl Counterpart {
    pub fn within(&self, range: &Range<u64>) -> Option<Self> {
        let own = self.own.start.max(range.start)..self.own.end.min(range.end);
        (!own.is_empty()).then(|| Self { start: self.start + (own.start - self.own.start), own })
    }

    pub fn size(&self) -> u64 {
        self.own.end - self.own.start
    }
}

/// A file's partner, and how the two line up.
pub(crate) struct Pairing<S> {
    pub partner: Arc<Partner<S>>,
    /// These are in order, and do not overlap.
    pub counterparts: Vec<Counterpart>,
}

thread_local! {
    static PARTNER_BYTES: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

impl<S: ContentSource> Pairing<S> {
    /// Replaces some of `bytes`, which are at `offset` in the file, by differences. Returns the stretches that it has
    /// found, in order, each with its start in `bytes`.
    pub(super) fn apply(
        &self,
        (offset, bytes): (u64, &mut [u8]),
        room: &mut Room,
        (hasher, engine): (&KeyedHasher, &mut CpuEngine),
    ) -> Result<Vec<(usize, Stretch)>> {
        let (range, partner) = (offset..offset + bytes.len() as u64, OpenPartner::new(&self.partner));
        let later =
            &self.counterparts[self.counterparts.partition_point(|counterpart| counterpart.own.end <= offset)..];
        let mut differ = Differ { room, engine, stretches: Vec::new() };
        for counterpart in later.iter().map_while(|counterpart| counterpart.within(&range)) {
            let Counterpart { own, start } = &counterpart;
            let visit = &mut |found: u64, old: &[u8], runs: &Recipe| {
                let at = (own.start - offset + (found - start)) as usize;
                differ.compare(at, &mut bytes[at..][..old.len()], old, runs);
            };
            let range = *start..start + counterpart.size();
            PARTNER_BYTES.with_borrow_mut(|buffer| partner.read(range, (hasher, buffer), visit))?;
        }
        Ok(differ.stretches)
    }
}

struct Differ<'a> {
    room: &'a mut Room,
    engine: &'a mut CpuEngine,
    stretches: Vec<(usize, Stretch)>,
}

impl Differ<'_> {
    /// `at` is where `new` starts, and `runs` give `old`.
    fn compare(&mut self, at: usize, new: &mut [u8], old: &[u8], runs: &Recipe) {
        let mut reached = 0;
        for changed in changed_ranges(new, old).into_iter().chain(std::iter::once(new.len()..new.len())) {
            for run in runs.slice(reached..changed.start) {
                reached += run.length;
                if self.admits(&run) {
                    self.stretches.push((at + reached - run.length, Stretch::Known(run)));
                }
            }
            reached = changed.end;
            let (new, old) = (&mut new[changed.clone()], &old[changed.clone()]);
            self.subtract(at + changed.start, new, old, &runs.slice(changed).collect());
        }
    }

    fn admits(&mut self, run: &Run) -> bool {
        run.length >= MIN_RUN && self.room.admit(std::slice::from_ref(run))
    }

    fn subtract(&mut self, at: usize, new: &mut [u8], old: &[u8], runs: &Recipe) {
        // A difference can only be added to a sum in the elements of that.
        let longest = runs.placed().max_by_key(|(range, _)| range.len()).filter(|(_, run)| run.is_sum());
        let fixed = longest.map(|(range, run)| Elements {
            width: run.width,
            lead: (range.start + run.width - run.padding) % run.width,
        });
        let choices = Elements::all().filter(|&elements| fixed.is_none_or(|fixed| fixed == elements));
        let Some((Elements { width, lead }, _)) = self.engine.choose_difference((new, old), choices) else { return };

        for (range, run) in runs.placed() {
            let whole = Elements { width, lead: (lead + width - range.start % width) % width }.within(range.len());
            let (part, run) = (range.start + whole.start..range.start + whole.end, run.slice(whole));
            if run.takes_difference(width) && self.admits(&run) {
                difference::subtract(width, &mut new[part.clone()], &old[part.clone()]);
                self.stretches.push((at + part.start, Stretch::Difference(run, width)));
            }
        }
    }
}

/// The ranges outside which `new` and `old` are equal. Their ends are at multiples of 8, so that they cut few elements.
fn changed_ranges(new: &[u8], old: &[u8]) -> Vec<Range<usize>> {
    let mut ranges = Vec::<Range<usize>>::new();
    for step in (0..new.len()).step_by(STEP).map(|start| start..new.len().min(start + STEP)) {
        if new[step.clone()] != old[step.clone()] {
            let start = ranges.pop_if(|last| last.end == step.start).map_or(step.start, |last| last.start);
            ranges.push(start..step.end);
        }
    }
    for range in &mut ranges {
        let words = || new[range.clone()].chunks(8).zip(old[range.clone()].chunks(8));
        let [first, last] = [words().position(|(new, old)| new != old), words().rposition(|(new, old)| new != old)];
        *range = range.start + 8 * first.unwrap_or(0)..range.end.min(range.start + 8 * (last.unwrap_or(0) + 1));
    }
    ranges
}
