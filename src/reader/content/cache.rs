//! Caches the decoded data that all readers of one archive share, within a fixed number of bytes.
//!
//! The cache holds the stored bytes of whole blocks. Apart from them it holds the runs that were built from them,
//! and the content of files that have duplicates or hard links: those are read again when their blocks are long evicted.

use std::hash::Hash;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use lru::LruCache;

use crate::api::Result;
use crate::codec::CpuEngine;
use crate::format::run::BlockId;
use crate::sys::threads::locked;

/// Files that are read again may take up to the cache's capacity divided by this.
const REUSED_SHARE: usize = 4;
/// One such file may take up to the capacity divided by this, so that it does not evict all others.
const FILE_SHARE: usize = 16;
/// The memory that a cached item takes besides its bytes.
const ITEM_OVERHEAD: usize = 160;

/// A range of the archive's data, decoded and checked.
#[derive(Clone)]
pub(crate) struct CachedData {
    pub data: Range<u64>,
    pub bytes: Arc<Vec<u8>>,
}

impl CachedData {
    pub fn holds(&self, offset: u64) -> bool {
        self.data.contains(&offset)
    }

    /// The bytes from `offset` on, for which `holds` must be true.
    pub fn rest(&self, offset: u64) -> &[u8] {
        &self.bytes[(offset - self.data.start) as usize..]
    }
}

/// A block's stored bytes. The thread that decodes them holds the lock, so others wait.
type BlockCell = Arc<Mutex<Option<Arc<Vec<u8>>>>>;

pub(crate) struct BlockCache {
    state: Mutex<CacheState>,
    /// The decoders that are not in use. Keeping them saves building their tables for each block.
    engines: Mutex<Vec<CpuEngine>>,
}

struct CacheState {
    capacity: usize,
    blocks: SizedLru<BlockId, BlockCell>,
    /// The files that are read again, in one part for each block, and the runs that were built, by their data offsets.
    reused: SizedLru<Range<u64>, Arc<Vec<u8>>>,
}

impl CacheState {
    /// The newest block always stays, so that even a tiny cache serves one reader.
    fn evict(&mut self) {
        self.reused.shrink(self.capacity / REUSED_SHARE, 0);
        self.blocks.shrink(self.capacity - self.reused.size, 1);
    }
}

impl BlockCache {
    pub fn new(capacity: usize) -> Self {
        let state = CacheState { capacity, blocks: SizedLru::new(), reused: SizedLru::new() };
        Self { state: Mutex::new(state), engines: Mutex::default() }
    }

    pub fn set_capacity(&self, capacity: usize) {
        let mut state = locked(&self.state);
        state.capacity = capacity;
        state.evict();
    }

    /// Returns a block's stored bytes, and calls `decode` only if they are not cached. A failure is not remembered.
    pub fn block(&self, id: BlockId, decode: impl FnOnce(&mut CpuEngine) -> Result<Vec<u8>>) -> Result<Arc<Vec<u8>>> {
        let cell = {
            let blocks = &mut locked(&self.state).blocks;
            blocks.get(&id).unwrap_or_else(|| blocks.insert(id, 0, Arc::default()))
        };
        let mut content = locked(&cell);
        if let Some(bytes) = &*content {
            return Ok(Arc::clone(bytes));
        }
        let mut engine = locked(&self.engines).pop().unwrap_or_default();
        let decoded = decode(&mut engine);
        locked(&self.engines).push(engine);
        let mut state = locked(&self.state);
        state.blocks.insert(id, decoded.as_ref().map_or(0, Vec::len), Arc::clone(&cell));
        state.evict();
        Ok(Arc::clone(content.insert(Arc::new(decoded?))))
    }

    /// Drops a block of which nearly all has just been used, since its memory serves better for the next one.
    pub fn forget_if_spent(&self, id: BlockId, used: usize) {
        let blocks = &mut locked(&self.state).blocks;
        if blocks.items.peek(&id).is_some_and(|&(_, size)| used >= size - size / 8) {
            blocks.size -= blocks.items.pop(&id).map_or(0, |(_, size)| size);
        }
    }

    /// The bytes of `data`, if `keep_part` has been given that very range.
    pub fn part(&self, data: &Range<u64>) -> Option<CachedData> {
        let bytes = locked(&self.state).reused.get(data)?;
        Some(CachedData { data: data.clone(), bytes })
    }

    /// Whether a file is small enough to be kept apart from its blocks.
    pub fn has_room_for(&self, file: &Range<u64>) -> bool {
        file.end - file.start <= (locked(&self.state).capacity / FILE_SHARE) as u64
    }

    pub fn keep_part(&self, data: Range<u64>, bytes: Vec<u8>) -> CachedData {
        let mut state = locked(&self.state);
        let bytes = state.reused.insert(data.clone(), bytes.len(), Arc::new(bytes));
        state.evict();
        CachedData { data, bytes }
    }
}

/// A map that knows the total size of its values, and drops those that were used least recently.
pub(super) struct SizedLru<K, V> {
    items: LruCache<K, (V, usize)>,
    size: usize,
}

impl<K: Hash + Eq, V: Clone> SizedLru<K, V> {
    pub fn new() -> Self {
        Self { items: LruCache::unbounded(), size: 0 }
    }

    pub fn get(&mut self, key: &K) -> Option<V> {
        self.items.get(key).map(|(value, _)| value.clone())
    }

    /// Adds or replaces a value, and returns a clone of it.
    pub fn insert(&mut self, key: K, size: usize, value: V) -> V {
        self.size += size + ITEM_OVERHEAD;
        self.size -= self.items.put(key, (value.clone(), size + ITEM_OVERHEAD)).map_or(0, |(_, size)| size);
        value
    }

    pub fn shrink(&mut self, max_size: usize, min_count: usize) {
        while self.size > max_size
            && self.items.len() > min_count
            && let Some((_, (_, size))) = self.items.pop_lru()
        {
            self.size -= size;
        }
    }
}
