//! Describes a stretch of data by the stored bytes that it is made of.

use std::ops::Range;

/// The most stored ranges that one byte is added up from.
pub(crate) const MAX_TERMS: usize = 8;

/// A block of this archive or of a base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BlockId {
    /// 0 for this archive, or N for its Nth base.
    pub archive: u32,
    /// The offset of the block's frame. A writer has the block's label here until that offset is known.
    pub offset: u64,
}

impl BlockId {
    /// A block of this archive.
    pub fn own(offset: u64) -> Self {
        Self { archive: 0, offset }
    }
}

/// Where a range of stored bytes starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Term {
    pub block: BlockId,
    pub start: usize,
}

impl Term {
    pub fn after(self, size: usize) -> Self {
        Self { start: self.start + size, ..self }
    }
}

/// Consecutive bytes that are zeros, a copy of one term, or the sum of a term and some differences.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub length: usize,
    /// The size of a sum's elements; 1 for any other run.
    pub width: usize,
    /// How many bytes of the first element come before the run.
    pub padding: usize,
    /// Whether the block's checked CRC covers these bytes.
    pub is_checked: bool,
    pub terms: Vec<Term>,
}

impl Run {
    pub fn zeros(length: usize) -> Self {
        Self { length, width: 1, padding: 0, is_checked: true, terms: Vec::new() }
    }

    pub fn copy(term: Term, length: usize) -> Self {
        Self { terms: vec![term], ..Self::zeros(length) }
    }

    pub fn is_sum(&self) -> bool {
        self.terms.len() > 1
    }

    /// The size of each term.
    pub fn span(&self) -> usize {
        (self.padding + self.length).next_multiple_of(self.width)
    }

    /// Whether the run is made of whole elements.
    pub fn is_aligned(&self) -> bool {
        self.span() == self.length
    }

    pub fn slice(&self, part: Range<usize>) -> Self {
        let (start, padding) = (self.padding + part.start, (self.padding + part.start) % self.width);
        let terms = self.terms.iter().map(|term| term.after(start - padding)).collect();
        Self { length: part.len(), padding, terms, ..*self }
    }

    /// Whether a difference of elements of this width, which begin with the run, can be added to it.
    pub fn takes_difference(&self, width: usize) -> bool {
        let has_same_elements = !self.is_sum() || self.width == width && self.padding == 0;
        (1..MAX_TERMS).contains(&self.terms.len()) && has_same_elements && self.length.is_multiple_of(width)
    }

    /// This run with a further difference. `takes_difference` must be true.
    pub fn plus(mut self, difference: Term, width: usize) -> Self {
        self.terms.push(difference);
        Self { width, ..self }
    }

    /// The values that a sum of whole elements goes through before its own, the last first.
    pub fn earlier_values(&self) -> impl Iterator<Item = Self> {
        let counts = (1..self.terms.len()).rev().filter(|_| self.is_aligned());
        counts.map(|count| Self {
            width: if count > 1 { self.width } else { 1 },
            terms: self.terms[..count].into(),
            ..*self
        })
    }

    /// Whether `next` is just what a longer form of this run would go on with.
    pub fn goes_on_with(&self, next: &Self) -> bool {
        let (end, padding) = (self.padding + self.length, (self.padding + self.length) % self.width);
        (self.width, padding, self.is_checked) == (next.width, next.padding, next.is_checked)
            && self.terms.iter().map(|term| term.after(end - padding)).eq(next.terms.iter().copied())
    }

    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = BlockId> {
        self.terms.iter().map(|term| term.block)
    }

    /// The same run with other names for its blocks, or `None` if one of them has none.
    pub fn renamed(&self, rename: impl Fn(BlockId) -> Option<BlockId>) -> Option<Self> {
        let terms = self.terms.iter().map(|term| Some(Term { block: rename(term.block)?, ..*term }));
        Some(Self { terms: terms.collect::<Option<_>>()?, ..*self })
    }
}
