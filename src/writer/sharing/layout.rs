//! Decides which of a block's chunks are copies, and where all other bytes are stored.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::Segmenter;
use super::chunks::{ChunkKind, Chunks, knob};
use super::room::Room;
use super::table::ChunkTable;
use crate::format::recipe::Recipe;
use crate::format::run::{BlockId, Run, Term};

/// Stored bytes keep their offset modulo this, so that the elements of arrays stay in line.
const ALIGNMENT: usize = 8;

/// A stretch of a block's original.
pub(super) enum Segment {
    /// Its bytes are stored elsewhere.
    Known(Run),
    /// Its bytes have been replaced by their difference from this run, in elements of this width.
    Difference(Run, usize),
    /// These chunks, by their numbers.
    Chunks(Range<usize>),
}

/// A block's recipe, and the ranges of the original that it stores.
pub(crate) struct StoredLayout {
    own: BlockId,
    pub recipe: Recipe,
    /// Each stored range of the original, and where it goes.
    moves: Vec<(Range<usize>, usize)>,
    stored_size: usize,
}

impl StoredLayout {
    pub fn new(own: BlockId) -> Self {
        Self { own, recipe: Recipe::default(), moves: Vec::new(), stored_size: 0 }
    }

    /// Looks the block's chunks up, and adds those that it stores to the table.
    pub(super) fn of(own: BlockId, block: Segmenter, table: &mut ChunkTable) -> Self {
        let Segmenter { segments, chunks, mut room, .. } = block;
        let mut copies = choose_copies(&chunks, table.find(&chunks), &mut room);
        let (mut layout, mut starts) = (Self::new(own), vec![None; chunks.list.len()]);
        let (mut seen, selfm) = (HashMap::new(), knob("K_SELF", 0));
        for segment in segments {
            match segment {
                Segment::Known(run) => layout.recipe.push(run),
                Segment::Difference(run, width) => {
                    let difference = layout.store(run.length);
                    layout.recipe.push(run.plus(difference, width));
                }
                Segment::Chunks(numbers) => {
                    for number in numbers {
                        let length = chunks.list[number].range.len();
                        if selfm > 0
                            && copies[number].is_none()
                            && let ChunkKind::Hashed(print) = chunks.list[number].kind
                        {
                            match seen.get(&print) {
                                Some(&(term, at)) => {
                                    if layout.recipe.size() - at >= selfm {
                                        copies[number] = Some(Run::copy(term, length))
                                    }
                                }
                                None => {}
                            }
                        }
                        let run = copies[number].take().unwrap_or_else(|| {
                            let term = layout.store(length);
                            if selfm > 0
                                && let ChunkKind::Hashed(print) = chunks.list[number].kind
                            {
                                seen.insert(print, (term, layout.recipe.size()));
                            }
                            starts[number] = Some(term.start);
                            Run::copy(term, length)
                        });
                        layout.recipe.push(run);
                    }
                }
            }
        }
        table.add(own, &chunks, |number| starts[number]);
        layout
    }

    /// Stores the original's next bytes. The caller adds their run to the recipe.
    pub fn store(&mut self, length: usize) -> Term {
        let from = self.recipe.size();
        let to = self.stored_size + (from - self.stored_size) % ALIGNMENT;
        match self.moves.last_mut() {
            Some((last, _)) if last.end == from => last.end += length,
            _ => self.moves.push((from..from + length, to)),
        }
        self.stored_size = to + length;
        Term { block: self.own, start: to }
    }

    /// Moves the stored bytes to the front of `original`. Returns the recipe, and their size.
    pub fn compact(self, original: &mut [u8]) -> (Recipe, usize) {
        let mut end = 0;
        for (from, to) in self.moves {
            original[end..to].fill(0);
            end = to + from.len();
            if from.start != to {
                original.copy_within(from, to);
            }
        }
        (self.recipe, self.stored_size)
    }
}

/// Returns the run of each chunk that is not to be stored.
///
/// A reader decodes a whole source for any part of it, and loses that part if the source is damaged. So a block of this
/// archive must give enough bytes. A base may give few, since a small file is not to be stored again.
fn choose_copies(chunks: &Chunks, found: Vec<Option<Term>>, room: &mut Room) -> Vec<Option<Run>> {
    let copies = || chunks.list.iter().zip(&found).map(|(chunk, term)| Some(Run::copy((*term)?, chunk.range.len())));
    let mut offers = BTreeMap::<BlockId, Recipe>::new();
    for run in copies().flatten() {
        offers.entry(run.terms[0].block).or_default().push(run);
    }
    let mut offers = Vec::from_iter(offers);
    offers.sort_by_key(|(_, runs)| Reverse(runs.size()));
    let min = knob("K_GAIN", 16384);
    let is_worthwhile =
        |block: BlockId, runs: &Recipe, room: &Room| block.archive > 0 || room.has(block) || runs.size() >= min;
    let mut chosen = Vec::new();
    for (block, runs) in offers {
        // Runs that follow one another in their source may lie apart in the block.
        let count = copies().flatten().filter(|run| run.terms[0].block == block);
        if is_worthwhile(block, &runs, room) && room.admit(&Vec::from_iter(count)) {
            chosen.push(block);
        }
    }

    let has_sources = !chosen.is_empty();
    let choose = |(chunk, copy): (&super::chunks::Chunk, Option<Run>)| match chunk.kind {
        // Zeros compress to nothing, but a block that is all copies otherwise needs no body.
        ChunkKind::Zeros => {
            Some(Run::zeros(chunk.range.len())).filter(|run| has_sources && room.admit(std::slice::from_ref(run)))
        }
        _ => copy.filter(|run| chosen.contains(&run.terms[0].block)),
    };
    chunks.list.iter().zip(copies()).map(choose).collect()
}
