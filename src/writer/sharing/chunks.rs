//! Cuts data into chunks by its content, so that equal data gives equal chunks wherever it lies.

use std::ops::Range;

use fastcdc::v2020::FastCDC;

use super::keyed_hash::{KeyedHash, KeyedHashMap, KeyedHasher};
use crate::sys::file::holes;

/// Chunks are in tier 0. A series in each further tier has eight times as many chunks, on average, as one in the tier
/// below.
pub(super) const TIERS: usize = 4;
const TIER_BITS: u32 = 3;
/// A smaller remainder costs less to store than to refer to.
pub(crate) const MIN_SHARED: usize = 128;

pub(crate) fn knob(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}
static SIZES: std::sync::LazyLock<[usize; 3]> =
    std::sync::LazyLock::new(|| [knob("K_MIN", 1024), knob("K_AVG", 1024), knob("K_MAX", 16384)]);

pub(super) struct ContentChunk {
    pub range: Range<usize>,
    pub kind: ChunkKind,
    /// The number of the first chunk of the block with the same bytes, unless that is this one.
    pub twin: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) enum ChunkKind {
    Short,
    Zeros,
    Hashed(KeyedHash),
}

/// Consecutive chunks whose ends are defined by content too. It stands in for them once they are forgotten.
pub(super) struct Series {
    pub tier: usize,
    pub chunks: Range<usize>,
    pub hash: KeyedHash,
}

/// The chunks of some ranges of one block.
#[derive(Default)]
pub(crate) struct Chunks {
    pub(super) list: Vec<ContentChunk>,
    pub(super) series: Vec<Series>,
    firsts: KeyedHashMap<usize>,
}

impl Chunks {
    /// Adds the chunks of one range, and returns their numbers.
    pub fn cut(&mut self, block: &[u8], range: Range<usize>, hasher: &KeyedHasher) -> Range<usize> {
        let first = self.list.len();
        let (mut starts, mut hashes) = ([0; TIERS], Vec::new());
        for cut in FastCDC::new(&block[range.clone()], SIZES[0], SIZES[1], SIZES[2]) {
            let chunk = range.start + cut.offset..range.start + cut.offset + cut.length;
            let (bytes, is_last) = (&block[chunk.clone()], chunk.end == range.end);
            let hash = hasher.of(bytes);
            let kind = match bytes {
                _ if bytes.len() < MIN_SHARED => ChunkKind::Short,
                _ if holes::is_zero(bytes) => ChunkKind::Zeros,
                _ => ChunkKind::Hashed(hash),
            };
            let number = self.list.len();
            let twin = matches!(kind, ChunkKind::Hashed(_)).then(|| *self.firsts.entry(hash).or_insert(number));
            self.list.push(ContentChunk { range: chunk, kind, twin: twin.filter(|&twin| twin != number) });
            hashes.push(hash);

            // The keyed hash differs from job to job, so the rolling one must decide where a series ends.
            let rank = (cut.hash.wrapping_mul(0x9e37_79b9_7f4a_7c15).leading_zeros() / TIER_BITS) as usize;
            for tier in (1..TIERS).take_while(|&tier| is_last || tier <= rank) {
                let members = std::mem::replace(&mut starts[tier], hashes.len())..hashes.len();
                if hashes.len() > 1 || !is_last {
                    let hash = hasher.of_series(hashes[members.clone()].iter().copied());
                    self.series.push(Series { tier, chunks: first + members.start..first + members.end, hash });
                }
            }
        }
        first..self.list.len()
    }
}
