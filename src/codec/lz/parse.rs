//! Chooses a split's matches from the candidates that a finder offers.

use super::choice::{Choice, Comparer};
use super::sequence::{MIN_MATCH, Match};
use super::vector::MatchVector;
use super::{Parameters, SPLIT_SIZE};

/// A span is this many splits. A finder gets a whole span, so that it can work on one split while the data of another
/// is being fetched.
pub(super) const SPAN_SPLITS: usize = 2;
pub(super) const SPAN_SIZE: usize = SPAN_SPLITS * SPLIT_SIZE;

pub(super) type Matches = [Vec<Match>; SPAN_SPLITS];

/// Finds matches through a hash table. The candidates of a position are the latest `depth` earlier positions in its
/// slot.
pub(super) trait Finder {
    fn begin_block(&mut self, parameters: Parameters, block_size: usize);
    /// Appends the matches of each split in the span from `start`. The matches are not yet extended backwards.
    fn parse(
        &mut self,
        vector: impl MatchVector,
        block: &[u8],
        parameters: Parameters,
        start: usize,
        matches: &mut Matches,
    );
    /// Returns the best match at a new offset. Within a block, each call must be for a later position.
    fn best(&mut self, comparer: Comparer<impl MatchVector>, position: usize, limit: usize) -> Choice;
}

/// How far a split has been parsed.
pub(super) struct ParseProgress {
    pub position: usize,
    pub last_offset: usize,
}

impl ParseProgress {
    pub fn new(start: usize) -> Self {
        Self { position: start.max(1), last_offset: 1 }
    }

    #[inline(always)]
    pub fn can_match(&self, data: &[u8]) -> bool {
        self.position + MIN_MATCH <= data.len()
    }

    /// Records a match at the current position. A match that reached `limit` is first followed to its end.
    #[inline(always)]
    pub fn take(
        &mut self,
        choice: Choice,
        comparer: Comparer<impl MatchVector>,
        limit: usize,
        matches: &mut Vec<Match>,
    ) {
        let (mut end, offset) = (self.position + choice.length(), self.position - choice.source());
        if choice.length() == limit {
            end += comparer.common(end, end - offset, SPLIT_SIZE);
        }
        matches.push(Match { start: self.position as u32, end: end as u32, offset: offset as u32 });
        (self.position, self.last_offset) = (end, offset);
    }

    /// Advances past one literal or one match.
    #[inline(always)]
    pub fn step(
        &mut self,
        finder: &mut impl Finder,
        comparer: Comparer<impl MatchVector>,
        parameters: Parameters,
        matches: &mut Vec<Match>,
    ) {
        let (limit, mut choice) = (parameters.compared_bytes, Choice::NONE);
        for position in self.position..self.position + parameters.lazy_steps + 1 {
            let source = position - self.last_offset;
            let next =
                finder.best(comparer, position, limit).or_repeat(comparer.common(position, source, limit), source);
            if next == Choice::NONE || (choice != Choice::NONE && !choice.is_beaten_by(next)) {
                break;
            }
            (choice, self.position) = (next, position);
        }
        if choice == Choice::NONE {
            self.position += 1;
        } else {
            self.take(choice, comparer, limit, matches);
        }
    }
}
