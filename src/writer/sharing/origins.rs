//! Decides which of a block's chunks are copies.
//!
//! A reader decodes a whole source for any part of it, and loses that part if the source is damaged. So a block of this
//! archive must give enough bytes. A base may give few, since a small file is not to be stored again.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::chunks::Chunks;
use super::room::Room;
use crate::format::run::{BlockId, Term};

const MIN_GAIN: usize = 8 << 10;
/// This fraction of a small block is enough too.
const MIN_SHARE: usize = 8;

/// Where a chunk's bytes come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ChunkOrigin {
    New,
    Zeros,
    Earlier(Term),
    /// The chunk with this number, which comes earlier in the block.
    Twin(usize),
}

/// What one source can give.
#[derive(Default)]
struct Supply {
    size: usize,
    chunks: usize,
    is_taken: bool,
}

/// `found` tells where earlier blocks store each chunk.
pub(super) fn choose(chunks: &Chunks, found: &[Option<Term>], room: &mut Room) -> Vec<ChunkOrigin> {
    // The block's own chunks are the source `None`.
    let mut supplies = BTreeMap::<Option<BlockId>, Supply>::new();
    for (chunk, term) in chunks.list.iter().zip(found).filter(|(chunk, term)| term.is_some() || chunk.twin.is_some()) {
        let supply = supplies.entry(term.map(|term| term.block)).or_default();
        (supply.size, supply.chunks) = (supply.size + chunk.range.len(), supply.chunks + 1);
    }
    let min_gain = MIN_GAIN.min(chunks.list.last().map_or(0, |last| last.range.end) / MIN_SHARE);
    let mut largest_first = Vec::from_iter(&mut supplies);
    largest_first.sort_by_key(|(_, supply)| Reverse(supply.size));
    for (&source, supply) in largest_first {
        let is_cheap = source.is_some_and(|block| block.archive > 0 || room.has(block));
        supply.is_taken = (is_cheap || supply.size >= min_gain) && room.admit_from(source, supply.chunks);
    }

    // Zeros compress to nothing, but a block that is all copies otherwise needs no body.
    let zeros = chunks.list.iter().filter(|chunk| chunk.is_zero).count();
    let omits_zeros = supplies.values().any(|supply| supply.is_taken) && room.admit_from(None, zeros);
    let is_taken = |source| supplies.get(&source).is_some_and(|supply| supply.is_taken);
    let origins = chunks.list.iter().zip(found).map(|(chunk, term)| match (*term, chunk.twin) {
        _ if chunk.is_zero && omits_zeros => ChunkOrigin::Zeros,
        (Some(term), _) if is_taken(Some(term.block)) => ChunkOrigin::Earlier(term),
        (None, Some(twin)) if is_taken(None) => ChunkOrigin::Twin(twin),
        _ => ChunkOrigin::New,
    });
    origins.collect()
}
