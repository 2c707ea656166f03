//! Builds a block's recipe from its stretches, and moves the bytes that it stores together.

use std::ops::Range;

use super::Divider;
use super::manifest::Resemblances;
use super::origins::{self, ChunkOrigin};
use crate::format::recipe::Recipe;
use crate::format::run::{BlockId, Run, Term};

/// Stored bytes keep their offset modulo this, so that the elements of arrays stay in line.
const ALIGNMENT: usize = 8;

/// A stretch of a block's original.
pub(super) enum Stretch {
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

    /// Decides where the block's chunks come from, and tells later blocks.
    pub(super) fn of(own: BlockId, block: Divider, resemblances: Resemblances) -> Self {
        let Divider { stretches, chunks, mut room, .. } = block;
        let origins = origins::choose(&chunks, &resemblances.find(&chunks), &mut room);
        let (mut layout, mut terms) = (Self::new(own), vec![None; chunks.list.len()]);
        for stretch in stretches {
            match stretch {
                Stretch::Known(run) => layout.recipe.push(run),
                Stretch::Difference(run, width) => {
                    let difference = layout.store(run.length);
                    layout.recipe.push(run.plus(difference, width));
                }
                Stretch::Chunks(numbers) => {
                    for number in numbers {
                        let length = chunks.list[number].range.len();
                        let term = match origins[number] {
                            ChunkOrigin::Zeros => None,
                            ChunkOrigin::Earlier(term) => Some(term),
                            ChunkOrigin::Twin(twin) => terms[twin],
                            ChunkOrigin::New => Some(layout.store(length)),
                        };
                        terms[number] = term;
                        layout.recipe.push_copy(term, length);
                    }
                }
            }
        }
        resemblances.publish(&chunks, &terms);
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
