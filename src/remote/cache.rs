//! Keeps the pieces of objects that have been asked for, within one limit for the whole process.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SetOnce};
use tokio::task::AbortHandle;

use super::failure::Failure;
use super::read_ahead::ReadAhead;

/// This many requests fetch ahead at once. A read that is waited for does not queue behind them.
const MAX_REQUESTS: usize = 16;
/// A failure is remembered this long, so that a job which reads the same bytes again does not sit out the retries twice.
const FAILURE_LIFE: Duration = Duration::from_secs(2);
const PIECE_OVERHEAD: u64 = 512;

pub type PieceContent = SetOnce<Result<Vec<u8>, (Failure, Instant)>>;

/// Bytes that have come, or are on their way. Dropping the piece ends its request.
pub struct FetchedPiece {
    pub range: Range<u64>,
    pub content: Arc<PieceContent>,
    pub request: Option<AbortHandle>,
}

impl FetchedPiece {
    fn cost(&self) -> u64 {
        self.range.end - self.range.start + PIECE_OVERHEAD
    }
}

impl Drop for FetchedPiece {
    fn drop(&mut self) {
        self.request.iter().for_each(AbortHandle::abort);
    }
}

/// An object's number, and an offset in it.
type PieceKey = (u64, u64);

/// The pieces of all objects. The oldest is evicted first: going by last use would keep a piece that has just been read
/// over one that is about to be.
pub struct PieceCache {
    /// Each piece and its age. Those of one object do not overlap.
    pieces: BTreeMap<PieceKey, (Arc<FetchedPiece>, u64)>,
    by_age: BTreeMap<u64, PieceKey>,
    size: u64,
    pub read_ahead: HashMap<u64, ReadAhead>,
    pub requests: Arc<Semaphore>,
}

impl Default for PieceCache {
    fn default() -> Self {
        let (pieces, by_age, size, read_ahead) = Default::default();
        Self { pieces, by_age, size, read_ahead, requests: Arc::new(Semaphore::new(MAX_REQUESTS)) }
    }
}

impl PieceCache {
    /// The piece that holds the start of `range`, or else the part of `range` before the next piece.
    pub fn find(&mut self, object: u64, range: Range<u64>) -> Result<Arc<FetchedPiece>, Range<u64>> {
        let before = self.pieces.range((object, 0)..=(object, range.start)).next_back();
        if let Some((&key, (piece, _))) = before.filter(|(_, (piece, _))| piece.range.end > range.start) {
            if !matches!(piece.content.get(), Some(Err((_, time))) if time.elapsed() > FAILURE_LIFE) {
                return Ok(Arc::clone(piece));
            }
            self.remove(key);
        }
        let next = self.pieces.range((object, range.start)..(object, range.end)).next();
        Err(range.start..next.map_or(range.end, |(&(_, start), _)| start))
    }

    pub fn insert(&mut self, object: u64, piece: FetchedPiece, capacity: u64) -> Arc<FetchedPiece> {
        while self.size + piece.cost() > capacity
            && let Some((_, &oldest)) = self.by_age.first_key_value()
        {
            self.remove(oldest);
        }
        let (key, age) = ((object, piece.range.start), self.by_age.last_key_value().map_or(0, |(age, _)| age + 1));
        let piece = Arc::new(piece);
        self.size += piece.cost();
        self.by_age.insert(age, key);
        self.pieces.insert(key, (Arc::clone(&piece), age));
        piece
    }

    fn remove(&mut self, key: PieceKey) {
        if let Some((piece, age)) = self.pieces.remove(&key) {
            self.size -= piece.cost();
            self.by_age.remove(&age);
        }
    }

    pub fn forget(&mut self, object: u64) {
        self.read_ahead.remove(&object);
        while let Some((&key, _)) = self.pieces.range((object, 0)..=(object, u64::MAX)).next() {
            self.remove(key);
        }
    }
}
