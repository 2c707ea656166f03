//! Decides what to fetch before it is asked for, from the reads so far and from hints.

use std::ops::Range;

const MAX_SEQUENCES: usize = 8;
/// A sequence fetches this many times as far ahead as it has read, unless that is less than `MIN_WINDOW`.
const GROWTH: u64 = 4;
const MIN_WINDOW: u64 = 256 << 10;
/// A scan jumps over the bodies that other threads are about to read.
const MAX_JUMP: u64 = 32 << 20;
/// Requests start small, so that the first bytes come soon.
const FIRST_PIECE_SIZE: u64 = 1 << 20;
pub const MAX_PIECE_SIZE: u64 = 8 << 20;

/// Reads that go through a range roughly in order.
struct ReadSequence {
    range: Range<u64>,
    /// The end of the furthest read.
    reached: u64,
    /// The end of what has been fetched ahead.
    fetched: u64,
    /// How much has been read, or is promised to be.
    credit: u64,
}

/// The sequences of one object, the latest last.
#[derive(Default)]
pub struct ReadAhead(Vec<ReadSequence>);

impl ReadAhead {
    /// Notes a promise to read `range`, and returns the pieces to fetch now, at most about `window` bytes.
    pub fn promise(&mut self, range: Range<u64>, window: u64) -> Vec<Range<u64>> {
        let mut sequence = ReadSequence { reached: range.start, fetched: range.start, credit: u64::MAX, range };
        let pieces = sequence.advance(window);
        if sequence.fetched < sequence.range.end {
            self.keep(sequence);
        }
        pieces
    }

    /// Like `promise`, for a read in an object of this size. `is_miss` tells that it had not all been fetched.
    pub fn read(&mut self, read: Range<u64>, is_miss: bool, size: u64, window: u64) -> Vec<Range<u64>> {
        let continues = |sequence: &ReadSequence| {
            let earliest = sequence.range.start.max(sequence.reached.saturating_sub(window.max(MAX_JUMP)));
            let latest = sequence.fetched.saturating_add(sequence.credit.min(MAX_JUMP)).min(sequence.range.end - 1);
            (earliest..=latest).contains(&read.start)
        };
        let best =
            (0..self.0.len()).filter(|&place| continues(&self.0[place])).max_by_key(|&place| self.0[place].credit);
        let new = ReadSequence { range: read.start..size, reached: read.end, fetched: read.end, credit: 0 };
        let mut sequence = best.map_or(new, |place| self.0.remove(place));
        // What was fetched ahead has been evicted, so too many sequences share the cache.
        if is_miss && (sequence.reached..sequence.fetched).contains(&read.start) && read.end <= sequence.fetched {
            (sequence.credit, sequence.fetched) = (sequence.credit.min(window / GROWTH) / 4, read.end);
        }
        (sequence.reached, sequence.fetched) = (sequence.reached.max(read.end), sequence.fetched.max(read.end));
        let pieces = sequence.advance(window);
        sequence.credit = sequence.credit.saturating_add(read.end - read.start);
        self.keep(sequence);
        pieces
    }

    fn keep(&mut self, sequence: ReadSequence) {
        if self.0.len() == MAX_SEQUENCES {
            self.0.remove(0);
        }
        self.0.push(sequence);
    }
}

impl ReadSequence {
    fn advance(&mut self, max_window: u64) -> Vec<Range<u64>> {
        let window = Some(self.credit.saturating_mul(GROWTH).min(max_window)).filter(|&window| window >= MIN_WINDOW);
        let (window, mut pieces) = (window.unwrap_or(0), Vec::new());
        while self.fetched < self.reached.saturating_add(window).min(self.range.end) {
            let size = ((self.fetched - self.range.start) / 2).clamp(FIRST_PIECE_SIZE, MAX_PIECE_SIZE).min(window / 2);
            let end = self.fetched.saturating_add(size).min(self.range.end);
            pieces.push(std::mem::replace(&mut self.fetched, end)..end);
        }
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn fetched_ahead(ahead: &mut ReadAhead, starts: impl Iterator<Item = u64>) -> Vec<Range<u64>> {
        starts.flat_map(|start| ahead.read(start..start + MIB, false, 1 << 40, 64 * MIB)).collect()
    }

    #[test]
    fn scattered_reads_fetch_nothing_ahead() {
        let starts = (1..1000).map(|number| (number * 7919 % 1000) * 100 * MIB);
        assert_eq!(fetched_ahead(&mut ReadAhead::default(), starts), []);
    }

    #[test]
    fn reads_in_order_fetch_each_byte_once_and_stay_within_the_window() {
        let pieces = fetched_ahead(&mut ReadAhead::default(), (0..500).map(|number| number * MIB));
        assert!(pieces.is_sorted_by(|a, b| a.end == b.start) && pieces.len() < 100);
        assert!((564 * MIB..564 * MIB + MAX_PIECE_SIZE).contains(&pieces.last().unwrap().end));
    }

    #[test]
    fn a_promise_fetches_a_whole_window_but_nothing_beyond_its_range() {
        let mut ahead = ReadAhead::default();
        assert_eq!(ahead.promise(5..9, 64 * MIB), [Range { start: 5, end: 9 }]);
        assert!((64 * MIB..72 * MIB).contains(&ahead.promise(0..100 * MIB, 64 * MIB).last().unwrap().end));
        assert_eq!(fetched_ahead(&mut ahead, (0..5).map(|number| number * 20 * MIB)).last().unwrap().end, 100 * MIB);
    }

    #[test]
    fn a_sequence_whose_pieces_are_evicted_fetches_less() {
        let mut ahead = ReadAhead::default();
        ahead.promise(0..1 << 40, 64 * MIB);
        assert!(ahead.read(0..MIB, true, 1 << 40, 64 * MIB).last().unwrap().end < 26 * MIB);
    }
}
