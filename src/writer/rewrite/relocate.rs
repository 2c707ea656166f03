//! Turns runs of an old archive into runs of the new one.
//!
//! Stored bytes go into the first new block that needs them, and later blocks refer to them there. A difference is only
//! ever added to a value that is some remaining file's. Otherwise a deleted file would live on in it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::copied::{CopiedBlock, CopiedBytes, GatheredBytes, Subtraction};
use crate::api::Result;
use crate::format::index::BlockPlace;
use crate::format::recipe::Recipe;
use crate::format::run::{BlockId, Run, Term};
use crate::reader::indexed::IndexedArchive;
use crate::writer::block_names::BlockNames;
use crate::writer::sharing::layout::StoredLayout;

pub(super) struct Relocator {
    archive: Arc<IndexedArchive>,
    pub names: BlockNames,
    /// The old runs whose bytes are in blocks that were encoded again, by their `key`, each with its new run.
    moved: BTreeMap<Term, (Run, Run)>,
}

/// Where the run's first byte is in its last term. Runs with the same bytes agree in that.
fn key(run: &Run) -> Option<Term> {
    Some(run.terms.last()?.after(run.padding))
}

/// A part of an old run.
enum RunPart {
    /// The new archive has these bytes as this run.
    Present(Run),
    /// It lacks this old run.
    Lacking(Run),
}

impl RunPart {
    fn present(self) -> Option<Run> {
        if let Self::Present(run) = self { Some(run) } else { None }
    }
}

/// A new block whose stored bytes are gathered from the old archive.
struct Gathering {
    layout: StoredLayout,
    stored: GatheredBytes,
    /// The keys that it has added to `moved`.
    keys: Vec<Term>,
}

impl Gathering {
    fn new(own: BlockId) -> Self {
        Self { layout: StoredLayout::new(own), stored: GatheredBytes::default(), keys: Vec::new() }
    }

    /// Stores the bytes of an old run for the original's next bytes, and returns where.
    fn store(&mut self, old: Run) -> Term {
        let term = self.layout.store(old.length);
        self.stored.runs.extend([Run::zeros(term.start - self.stored.runs.size()), old]);
        term
    }
}

impl Relocator {
    pub fn new(archive: Arc<IndexedArchive>, names: BlockNames) -> Self {
        Self { archive, names, moved: BTreeMap::new() }
    }

    /// Works out the new block `own`, which is to hold these ranges of the old block at `place`.
    pub fn copy(&mut self, place: BlockPlace, data: &[Range<u64>], own: BlockId) -> Result<CopiedBlock> {
        let whole = self.archive.blocks.recipe(&self.archive.source, place)?;
        let old = Recipe::from_iter(data.iter().flat_map(|data| whole.slice(place.part(data))));
        let with_body = self.body_to_copy(place, &old)?.and_then(|body| {
            self.names.copied.insert(body, own);
            let new = self.find_all(old.runs()).filter(|new| new.is_within_limits(own));
            if new.is_none() {
                self.names.copied.remove(&body);
            }
            Some((new?, CopiedBytes::Body(body)))
        });
        let (new, stored) = with_body.unwrap_or_else(|| self.gather(&old, own));
        Ok(CopiedBlock { archive: Arc::clone(&self.archive), place, old, new, stored })
    }

    /// The old block whose stored bytes are just those that `runs` would add to the new archive, if there is one.
    fn body_to_copy(&self, place: BlockPlace, runs: &Recipe) -> Result<Option<BlockId>> {
        let is_lacking = |run: &&Run| self.find_all(std::slice::from_ref(run)).is_none();
        let Some(Term { block, .. }) = runs.runs().iter().find(is_lacking).and_then(key) else { return Ok(None) };
        // The new archive must not begin a sum with bytes that are no file's.
        if self.names.of(block).is_some()
            || runs.runs().iter().any(|run| run.blocks().rev().skip(1).any(|of| of == block))
        {
            return Ok(None);
        }
        if block == BlockId::own(place.offset) && runs.size() == place.original_size {
            return Ok(Some(block));
        }

        let IndexedArchive { source, blocks, .. } = &*self.archive;
        let size = blocks.frames_of(source, block, place.offset)?.block_head(block.offset)?.stored_size();
        let used =
            runs.runs().iter().filter_map(|run| Some((key(run).filter(|key| key.block == block)?.start, run.length)));
        let mut used = Vec::from_iter(used);
        used.sort_unstable();
        let covered =
            used.into_iter().try_fold(0, |end, (start, length)| (start <= end).then(|| end.max(start + length)));
        Ok((covered == Some(size)).then_some(block))
    }

    fn find_all(&self, runs: &[Run]) -> Option<Recipe> {
        runs.iter().flat_map(|run| self.find(run)).map(RunPart::present).collect()
    }

    /// Cuts an old run into the parts that the new archive has, and those that it lacks.
    fn find(&self, run: &Run) -> Vec<RunPart> {
        let first = match (self.names.rename(run), key(run)) {
            (None, Some(first)) => first,
            (renamed, _) => return Vec::from_iter(renamed.map(RunPart::Present)),
        };
        let (mut parts, mut reached) = (Vec::new(), 0);
        let before = self.moved.range(Term { start: 0, ..first }..first).next_back();
        for (from, (old, new)) in before.into_iter().chain(self.moved.range(first..first.after(run.length))) {
            let common = from.start.max(first.start + reached)..(from.start + old.length).min(first.start + run.length);
            if common.is_empty() {
                continue;
            }
            let within = |term: &Term| common.start - term.start..common.end - term.start;
            if (Run { is_checked: run.is_checked, ..old.slice(within(from)) }) == run.slice(within(&first)) {
                parts.extend(self.find_by_difference(run.slice(reached..within(&first).start)));
                parts.push(RunPart::Present(Run { is_checked: run.is_checked, ..new.slice(within(from)) }));
                reached = within(&first).end;
            }
        }
        parts.extend(self.find_by_difference(run.slice(reached..run.length)));
        parts
    }

    /// Like `find`, for a run that has not moved itself. It is present if its last difference is in a body that was
    /// copied, and the value before that is present.
    fn find_by_difference(&self, run: Run) -> Vec<RunPart> {
        let difference = key(&run).and_then(|last| Some(Term { block: self.names.of(last.block)?, ..last }));
        let start = |difference| Some((self.as_start(&run.earlier_values().next()?, run.width)?, difference));
        match difference.and_then(start) {
            _ if run.length == 0 => Vec::new(),
            Some((start, difference)) => plus(&start, difference, run.width).map(RunPart::Present).collect(),
            None => vec![RunPart::Lacking(run)],
        }
    }

    /// The new runs of an old value, if it is present and a difference of this width can be added to it.
    fn as_start(&self, value: &Run, width: usize) -> Option<Recipe> {
        let start = self.find_all(std::slice::from_ref(value))?;
        start.runs().iter().all(|part| part.takes_difference(width)).then_some(start)
    }

    /// Returns the recipe of a block that stores what the new archive lacks of `runs`, and those bytes.
    fn gather(&mut self, runs: &Recipe, own: BlockId) -> (Recipe, CopiedBytes) {
        let mut block = Gathering::new(own);
        for run in runs.runs() {
            for part in self.find(run) {
                match part {
                    RunPart::Present(new) => block.layout.recipe.push(new),
                    RunPart::Lacking(old) => self.store(old, &mut block),
                }
            }
        }
        if block.layout.recipe.is_within_limits(own) {
            return (block.layout.recipe, CopiedBytes::Gathered(block.stored));
        }
        block.keys.iter().for_each(|key| _ = self.moved.remove(key));
        (
            Recipe::plain(own, runs.size()),
            CopiedBytes::Gathered(GatheredBytes { runs: runs.clone(), subtractions: Vec::new() }),
        )
    }

    /// Stores a run that is lacking: as a difference from the last of its earlier values that is present, or else whole.
    fn store(&mut self, old: Run, block: &mut Gathering) {
        let term = block.store(old.clone());
        let new = match old.earlier_values().find_map(|value| Some((self.as_start(&value, old.width)?, value))) {
            Some((start, subtrahend)) => {
                block.stored.subtractions.push(Subtraction { start: term.start, width: old.width, subtrahend });
                plus(&start, term, old.width).collect()
            }
            None => vec![Run { is_checked: old.is_checked, ..Run::copy(term, old.length) }],
        };
        let mut reached = 0;
        for new in new {
            let part = old.slice(reached..reached + new.length);
            reached += new.length;
            block.layout.recipe.push(new.clone());
            if let Some(key) = key(&part).filter(|_| self.archive.source.header.shares_data()) {
                self.moved.entry(key).or_insert_with(|| {
                    block.keys.push(key);
                    (part, new)
                });
            }
        }
    }
}

/// Adds one difference to consecutive runs.
fn plus(start: &Recipe, difference: Term, width: usize) -> impl Iterator<Item = Run> {
    start.placed().map(move |(range, run)| run.clone().plus(difference.after(range.start), width))
}
