//! Reads and writes recipes, which build the originals of assembled blocks, as `spec/shared-data.md` defines them.

use std::collections::BTreeSet;
use std::ops::Range;

use super::fields::{Fields, put_signed_varint, put_varint};
use super::run::{BlockId, MAX_TERMS, Run, Term};
use super::{Flaw, MAX_DATA_SIZE, require};
use crate::api::BLOCK_SIZES;

pub(crate) const MAX_SOURCES: usize = 256;
pub(crate) const MAX_RUNS: usize = 65_536;
pub(super) const MAX_RECIPE_SIZE: usize = 4 << 20;
pub(crate) const TERM_OUT_OF_RANGE: Flaw = Flaw("a run refers to bytes that its source does not store");
const WRONG_LENGTH: &str = "a recipe's runs do not add up to its block";
const UNCHECKED_BIT: u8 = 0x80;

/// Runs that follow one another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Recipe {
    runs: Vec<Run>,
    /// Where each run ends.
    ends: Vec<usize>,
}

impl Recipe {
    /// The recipe of a plain block, whose stored bytes are its original.
    pub fn plain(block: BlockId, size: usize) -> Self {
        Self::from_iter([Run::copy(Term { block, start: 0 }, size)])
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub fn size(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Appends a run, as part of the last one if it goes on from that.
    pub fn push(&mut self, run: Run) {
        match self.runs.last_mut().zip(self.ends.last_mut()) {
            _ if run.length == 0 => {}
            Some((last, end)) if last.goes_on_with(&run) => {
                (last.length, *end) = (last.length + run.length, *end + run.length)
            }
            _ => {
                self.ends.push(self.size() + run.length);
                self.runs.push(run);
            }
        }
    }

    /// Appends a copy of `term`, or zeros. This allocates nothing if it only lengthens the last run, as most chunks do.
    pub fn push_copy(&mut self, term: Option<Term>, length: usize) {
        match self.runs.last_mut().zip(self.ends.last_mut()) {
            Some((last, end)) if last.is_checked && last.terms.iter().map(|own| own.after(last.length)).eq(term) => {
                (last.length, *end) = (last.length + length, *end + length)
            }
            _ => self.push(Run { terms: Vec::from_iter(term), ..Run::zeros(length) }),
        }
    }

    /// The runs that overlap `part`, each whole and with the range that it gives.
    pub fn around(&self, part: Range<usize>) -> impl Iterator<Item = (Range<usize>, &Run)> {
        let first = self.ends.partition_point(|&end| end <= part.start);
        let placed = self.runs[first..].iter().zip(&self.ends[first..]).map(|(run, &end)| (end - run.length..end, run));
        placed.take_while(move |(range, _)| range.start < part.end && !part.is_empty())
    }

    pub fn placed(&self) -> impl Iterator<Item = (Range<usize>, &Run)> {
        self.around(0..usize::MAX)
    }

    /// The runs that give exactly `part`.
    pub fn slice(&self, part: Range<usize>) -> impl Iterator<Item = Run> {
        self.around(part.clone()).map(move |(range, run)| {
            run.slice(part.start.max(range.start) - range.start..part.end.min(range.end) - range.start)
        })
    }

    pub fn blocks(&self) -> impl Iterator<Item = BlockId> {
        self.runs.iter().flat_map(Run::blocks)
    }

    /// The blocks that the recipe of `own` takes bytes from, apart from `own` itself.
    pub fn sources(&self, own: BlockId) -> BTreeSet<BlockId> {
        self.blocks().filter(|&block| block != own).collect()
    }

    /// Whether the format allows this recipe for the block `own`.
    pub fn is_within_limits(&self, own: BlockId) -> bool {
        self.runs.len() <= MAX_RUNS && self.sources(own).len() <= MAX_SOURCES
    }

    /// The CRC of the checked runs in `original`, which the recipe gives.
    pub fn checked_crc(&self, original: &[u8]) -> u32 {
        let mut crc = crc32fast::Hasher::new();
        self.placed().filter(|(_, run)| run.is_checked).for_each(|(range, _)| crc.update(&original[range]));
        crc.finalize()
    }

    /// Encodes the recipe of the block `own`.
    pub fn to_bytes(&self, own: BlockId) -> Vec<u8> {
        let (sources, mut out) = (Vec::from_iter(self.sources(own)), Vec::new());
        put_varint(&mut out, sources.len() as u64);
        for source in &sources {
            put_varint(&mut out, source.archive.into());
            put_varint(&mut out, source.offset);
        }
        put_varint(&mut out, self.runs.len() as u64);
        let mut reached = vec![0; 1 + sources.len()];
        for run in &self.runs {
            put_varint(&mut out, run.length as u64);
            out.push(run.terms.len() as u8 | if run.is_checked { 0 } else { UNCHECKED_BIT });
            out.extend(run.is_sum().then_some([run.width as u8, run.padding as u8]).into_iter().flatten());
            for term in &run.terms {
                let number = sources.binary_search(&term.block).map_or(0, |index| index + 1);
                put_varint(&mut out, number as u64);
                put_signed_varint(&mut out, term.start as i64 - reached[number] as i64);
                reached[number] = term.start + run.span();
            }
        }
        out
    }

    /// Reads the recipe of the block `own`. Whether a term lies within a source shows only once that is read.
    pub fn from_bytes(bytes: &[u8], own: BlockId, stored_size: usize, original_size: usize) -> Result<Self, Flaw> {
        let mut fields = Fields(bytes);
        let blocks = read_blocks(&mut fields, own)?;
        let (mut recipe, mut reached) = (Self::default(), vec![0; blocks.len()]);
        for _ in 0..fields.varint_up_to(MAX_RUNS, "a recipe has too many runs")? {
            let length = fields.varint_up_to(original_size - recipe.size(), WRONG_LENGTH)?;
            require(length > 0, "a run is empty")?;
            let (mut run, term_count) = read_form(&mut fields, length)?;
            for _ in 0..term_count {
                let number = fields.varint_up_to(blocks.len() - 1, "a run's source is not listed")?;
                let room = if number == 0 { stored_size } else { *BLOCK_SIZES.end() };
                let start = usize::try_from(fields.signed_varint()?.saturating_add(reached[number] as i64)).ok();
                let start = start.filter(|start| start.saturating_add(run.span()) <= room).ok_or(TERM_OUT_OF_RANGE)?;
                reached[number] = start + run.span();
                run.terms.push(Term { block: blocks[number], start });
            }
            recipe.push(run);
        }
        require(recipe.size() == original_size, WRONG_LENGTH)?;
        fields.finish().map(|()| recipe)
    }
}

impl Extend<Run> for Recipe {
    fn extend<Runs: IntoIterator<Item = Run>>(&mut self, runs: Runs) {
        runs.into_iter().for_each(|run| self.push(run));
    }
}

impl FromIterator<Run> for Recipe {
    fn from_iter<Runs: IntoIterator<Item = Run>>(runs: Runs) -> Self {
        let mut recipe = Self::default();
        recipe.extend(runs);
        recipe
    }
}

impl IntoIterator for Recipe {
    type Item = Run;
    type IntoIter = std::vec::IntoIter<Run>;

    fn into_iter(self) -> Self::IntoIter {
        self.runs.into_iter()
    }
}

/// Returns `own` and then the sources, so that a term's number is an index.
fn read_blocks(fields: &mut Fields, own: BlockId) -> Result<Vec<BlockId>, Flaw> {
    let mut blocks = vec![own];
    for _ in 0..fields.varint_up_to(MAX_SOURCES, "a block refers to too many others")? {
        let source = BlockId { archive: fields.varint_u32()?, offset: fields.varint()? };
        require(source.archive > 0 || source.offset < own.offset, "a block refers to itself or to a later one")?;
        require(source.offset <= MAX_DATA_SIZE, "a source's offset is out of range")?;
        blocks.push(source);
    }
    require(blocks[1..].is_sorted_by(|a, b| a < b), "a block's sources are out of order").map(|()| blocks)
}

/// Returns a run without its terms, and their count.
fn read_form(fields: &mut Fields, length: usize) -> Result<(Run, usize), Flaw> {
    let form = fields.u8()?;
    let term_count = usize::from(form & !UNCHECKED_BIT);
    require(term_count < 16, "a run has unknown flags")?;
    require(term_count <= MAX_TERMS, "a run's differences are too deep")?;
    let [width, padding] = if term_count > 1 { fields.array()?.map(usize::from) } else { [1, 0] };
    require(matches!(width, 1 | 2 | 4 | 8) && padding < width, "a run's elements are malformed")?;
    let terms = Vec::with_capacity(term_count);
    Ok((Run { length, width, padding, is_checked: form & UNCHECKED_BIT == 0, terms }, term_count))
}
