//! Trains a symbol table on a sample of a block. Each round encodes the sample, counts the symbols that it used and the
//! pairs of neighbouring symbols, and keeps those that cover the most bytes.

use super::table::{BUCKET_FACTOR, Symbol, Table, word_at};
use super::{ESCAPE, LONGEST};

pub(crate) const ROUNDS: usize = 8;
pub(crate) const SAMPLE_WINDOWS: usize = 256;
pub(crate) const SAMPLE_WINDOW: usize = 64;
/// A one-byte symbol is scored as if it had this length, since leaving it out costs an escape.
pub(crate) const SINGLE_BYTE_WEIGHT: usize = 4;

pub(super) fn train(block: &[u8]) -> Table {
    let windows = block.len().div_ceil(SAMPLE_WINDOW).min(SAMPLE_WINDOWS);
    let stride = (block.len() / windows).max(SAMPLE_WINDOW);
    let (mut table, mut seen) = (Table::new(Vec::new()), Vec::new());
    for round in 0..ROUNDS {
        seen.clear();
        for window in 0..windows {
            let mut position = window * stride + (round + window) * SAMPLE_WINDOW % (stride - SAMPLE_WINDOW + 1);
            let (end, mut previous) = (block.len().min(position + SAMPLE_WINDOW), LONGEST);
            while position < end {
                let word = word_at(block, position);
                let length = table.longest(word, block.len() - position).1;
                seen.push(Symbol::first_of(word, length));
                // The last round adds no pairs, and only drops the symbols that went unused.
                if previous + length <= LONGEST && round + 1 < ROUNDS {
                    seen.push(Symbol::first_of(word_at(block, position - previous), previous + length));
                }
                (position, previous) = (position + length, length);
            }
        }
        seen.sort_unstable();
        let mut scored: Vec<_> = seen.chunk_by(Symbol::eq).map(|same| (score(same[0], same.len()), same[0])).collect();
        // Symbols with equal scores are kept or dropped together, so the order in which they were found does not
        // matter.
        let best_dropped = match scored.len().checked_sub(usize::from(ESCAPE) + 1) {
            Some(place) => scored.select_nth_unstable(place).1.0,
            None => 0,
        };
        table =
            Table::new(scored.into_iter().filter(|scored| scored.0 > best_dropped).map(|scored| scored.1).collect());
    }
    table
}

/// Scores a symbol by the bytes that it covers, with a hash to break ties. A symbol of several bytes that was seen only
/// once scores 0.
fn score(symbol: Symbol, count: usize) -> u32 {
    let weight = if symbol.length == 1 { SINGLE_BYTE_WEIGHT } else { symbol.length * usize::from(count > 1) };
    let tie_break = (symbol.bytes as u32 ^ (symbol.bytes >> 32) as u32).wrapping_mul(BUCKET_FACTOR) >> 20;
    if weight == 0 { 0 } else { ((count * weight) as u32) << 12 | tie_break }
}
