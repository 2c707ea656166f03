//! Cuts data into chunks by its content, so that equal data gives equal chunks wherever it lies.

use std::ops::Range;

use super::keyed_hash::{KeyedHash, KeyedHashMap, KeyedHasher};
use crate::codec::cuts;
use crate::sys::file::holes;

/// Chunks have about 1.5 KiB on average. Smaller ones find little more, and larger ones save little time.
const MIN_CHUNK: usize = 1 << 10;
const MAX_CHUNK: usize = 16 << 10;
/// A smaller remainder costs less to store than to refer to.
pub(crate) const MIN_SHARED: usize = 128;
/// A series in tier 0 is one chunk. One in each further tier has eight times as many, on average.
pub(super) const TIERS: usize = 4;
const TIER_BITS: u32 = 3;

pub(super) struct ContentChunk {
    pub range: Range<usize>,
    pub is_zero: bool,
    /// The number of the first chunk of the block with the same bytes, unless that is this one.
    pub twin: Option<usize>,
}

/// Consecutive chunks, whose end is defined by content too.
pub(super) struct Series {
    pub chunks: Range<usize>,
    pub hash: KeyedHash,
    /// Whether it is among the few by which its block can be found: about one in eight, and those at a file's ends.
    pub is_anchor: bool,
}

/// A block's series in one tier.
#[derive(Default)]
pub(super) struct SeriesList {
    pub all: Vec<Series>,
    /// The first chunk of the first series with each hash.
    pub firsts: KeyedHashMap<usize>,
}

/// The chunks of some ranges of one block.
#[derive(Default)]
pub(crate) struct Chunks {
    pub(super) list: Vec<ContentChunk>,
    pub(super) tiers: [SeriesList; TIERS],
}

impl Chunks {
    /// Adds the chunks of one range, and returns their numbers.
    pub fn cut(&mut self, block: &[u8], range: Range<usize>, hasher: &KeyedHasher) -> Range<usize> {
        let first = self.list.len();
        // A short range would be the same series in every tier.
        let tiers =
            (0..TIERS).take_while(|&tier| tier == 0 || range.len() >= MIN_CHUNK << (TIER_BITS as usize * tier) >> 2);
        let (mut starts, mut hashes) = (Vec::from_iter(tiers.map(|_| first)), Vec::new());
        self.tiers[0].firsts.reserve(range.len() / MIN_CHUNK);
        let mut reached = range.start;
        while reached < range.end {
            let chunk = reached..reached + cuts::chunk_size(&block[reached..range.end], MIN_CHUNK..=MAX_CHUNK);
            reached = chunk.end;
            let (bytes, is_last, end) = (&block[chunk.clone()], chunk.end == range.end, self.list.len() + 1);
            let (hash, is_zero, mut twin) = (hasher.of(bytes), holes::is_zero(bytes), None);
            hashes.push(hash);

            let rank = if is_last { TIERS } else { rank_of(bytes) };
            for (tier, start) in starts.iter_mut().enumerate().take(rank + 1) {
                let chunks = std::mem::replace(start, end)..end;
                if tier == 0 && (is_zero || bytes.len() < MIN_SHARED) {
                    continue;
                }
                let hash = if tier == 0 { hash } else { hasher.of_series(&hashes[chunks.start - first..]) };
                let earlier = *self.tiers[tier].firsts.entry(hash).or_insert(chunks.start);
                twin = twin.or(Some(earlier).filter(|&earlier| tier == 0 && earlier != chunks.start));
                self.tiers[tier].all.push(Series { is_anchor: rank > tier || chunks.start == first, chunks, hash });
            }
            self.list.push(ContentChunk { range: chunk, is_zero, twin });
        }
        first..self.list.len()
    }

    /// How far into `series` its chunk with this number starts.
    pub(super) fn distance(&self, series: &Series, number: usize) -> usize {
        self.list[number].range.start - self.list[series.chunks.start].range.start
    }
}

/// The highest tier in which a series ends with this chunk. Its keyed hash cannot decide that, as it differs from job
/// to job.
fn rank_of(chunk: &[u8]) -> usize {
    const WORDS: usize = 8;
    let words = chunk.as_rchunks().1.iter().rev().take(WORDS).map(|&word| u64::from_le_bytes(word));
    let hash = words.fold(1, |hash: u64, word| (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    (hash.leading_zeros() / TIER_BITS) as usize
}
