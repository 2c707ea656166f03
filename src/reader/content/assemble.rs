//! Builds runs from stored bytes.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::retained::Slices;
use super::sources::SourceBlocks;
use crate::api::{Damage, Error, Result};
use crate::codec::difference;
use crate::format::index::BlockPlace;
use crate::format::recipe::TERM_OUT_OF_RANGE;
use crate::format::run::{BlockId, Run, Term};
use crate::frames::reader::FrameReader;

/// A part of the output that could not be built, and the damage that is to blame.
#[derive(Clone)]
pub(crate) struct Loss {
    pub part: Range<usize>,
    /// The archive that has the damage, which may be a base.
    pub archive: Arc<Path>,
    pub damage: Damage,
}

impl From<Loss> for Error {
    fn from(Loss { archive, damage, .. }: Loss) -> Self {
        Self::Damaged { path: archive.to_path_buf(), damage }
    }
}

/// The block whose runs are being built.
#[derive(Clone, Copy)]
pub(crate) struct Referrer<'a> {
    pub offset: u64,
    /// Its own stored bytes or their damage, if it has been decoded already.
    pub stored: Option<Result<&'a [u8], Damage>>,
}

/// One block's stored bytes, or the part of them that is needed.
enum Held<'a> {
    Own(&'a [u8]),
    Retained(Arc<Slices>),
    Decoded(Arc<Vec<u8>>),
}

impl Held<'_> {
    fn get(&self, range: Range<usize>) -> Option<&[u8]> {
        match self {
            Self::Own(bytes) => bytes.get(range),
            Self::Retained(slices) => slices.get(range),
            Self::Decoded(bytes) => bytes.get(range),
        }
    }
}

/// A run with its place in the output.
struct PlacedRun {
    part: Range<usize>,
    run: Run,
    /// A sum that starts or ends within an element is added up here, where its elements are whole.
    elements: Vec<u8>,
    loss: Option<(Arc<Path>, Damage)>,
}

impl PlacedRun {
    fn new((start, run): (usize, Run)) -> Self {
        let elements = if run.is_aligned() { Vec::new() } else { vec![0; run.span()] };
        Self { part: start..start + run.length, run, elements, loss: None }
    }

    fn range_of(&self, term: Term) -> Range<usize> {
        term.start..term.start + self.run.span()
    }

    /// Applies the bytes of one term.
    fn apply(&mut self, bytes: &[u8], is_difference: bool, out: &mut [u8]) {
        let values = if self.run.is_aligned() { &mut out[self.part.clone()] } else { &mut self.elements };
        if is_difference {
            difference::add(self.run.width, values, bytes);
        } else {
            values.copy_from_slice(bytes);
        }
    }

    fn finish(self, out: &mut [u8]) -> Option<Loss> {
        if self.loss.is_some() || self.run.terms.is_empty() {
            out[self.part.clone()].fill(0);
        } else if !self.run.is_aligned() {
            out[self.part.clone()].copy_from_slice(&self.elements[self.run.padding..][..self.run.length]);
        }
        self.loss.map(|(archive, damage)| Loss { part: self.part, archive, damage })
    }
}

impl SourceBlocks {
    /// Writes each run to its offset in `out`. Those that are lost to damage become zeros, and are returned.
    pub fn assemble(
        &self,
        source: &FrameReader,
        referrer: Referrer,
        runs: impl Iterator<Item = (usize, Run)>,
        out: &mut [u8],
    ) -> Result<Vec<Loss>> {
        let mut runs = Vec::from_iter(runs.map(PlacedRun::new));
        // Differences may be added in any order. So the terms are taken block by block, which holds one block at a time
        // and decodes none more than twice, however small the cache is.
        let mut steps = Vec::new();
        for (number, placed) in runs.iter().enumerate() {
            steps.extend(placed.run.terms.iter().enumerate().map(|(depth, &term)| (depth > 0, term, number)));
        }
        steps.sort_unstable();

        let out_of_range =
            || (Arc::from(&*source.name), Damage { offset: referrer.offset, reason: TERM_OUT_OF_RANGE.0 });
        for steps in steps.chunk_by(|a, b| a.1.block == b.1.block) {
            let ranges = steps.iter().map(|&(_, term, number)| runs[number].range_of(term));
            let held = match self.hold(source, referrer, steps[0].1.block, ranges) {
                Err(Error::Damaged { path, damage }) => Err((path.into(), damage)),
                held => Ok(held?),
            };
            for &(is_difference, term, number) in steps {
                let placed = &mut runs[number];
                match held
                    .as_ref()
                    .map_err(Clone::clone)
                    .and_then(|held| held.get(placed.range_of(term)).ok_or_else(out_of_range))
                {
                    Ok(bytes) => placed.apply(bytes, is_difference, out),
                    Err(loss) => drop(placed.loss.get_or_insert(loss)),
                }
            }
        }
        Ok(runs.into_iter().filter_map(|placed| placed.finish(out)).collect())
    }

    /// Gets at least these ranges of a block's stored bytes.
    fn hold<'a>(
        &self,
        source: &FrameReader,
        referrer: Referrer<'a>,
        block: BlockId,
        mut ranges: impl Iterator<Item = Range<usize>>,
    ) -> Result<Held<'a>> {
        if let Some(own) = referrer.stored.filter(|_| block == BlockId::own(referrer.offset)) {
            return own.map(Held::Own).map_err(|damage| Error::Damaged { path: source.name.clone(), damage });
        }
        let retained = (block.archive == 0).then(|| self.retained.get(block.offset)).flatten();
        match retained.filter(|slices| ranges.all(|range| slices.get(range).is_some())) {
            Some(slices) => Ok(Held::Retained(slices)),
            None => self.stored_bytes(source, block, referrer.offset).map(Held::Decoded),
        }
    }

    /// Fills `out` with consecutive runs, and fails at any damage. `referrer` is the offset of the block that has them.
    pub fn read_runs(
        &self,
        source: &FrameReader,
        referrer: u64,
        runs: impl Iterator<Item = Run>,
        out: &mut [u8],
    ) -> Result<()> {
        let losses = self.assemble(source, Referrer { offset: referrer, stored: None }, in_a_row(0, runs), out)?;
        losses.into_iter().next().map_or(Ok(()), |loss| Err(loss.into()))
    }

    /// Fills `out` with `part` of a block's original, and decodes only the blocks that this part needs.
    pub fn read(&self, source: &FrameReader, place: BlockPlace, part: Range<usize>, out: &mut [u8]) -> Result<()> {
        self.read_runs(source, place.offset, self.recipe(source, place)?.slice(part), out)
    }
}

/// Gives consecutive runs their offsets, from `start` on.
pub(crate) fn in_a_row(start: usize, runs: impl Iterator<Item = Run>) -> impl Iterator<Item = (usize, Run)> {
    runs.scan(start, |next, run| Some((std::mem::replace(next, *next + run.length), run)))
}
