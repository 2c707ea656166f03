//! Caches the decoded data that all readers of one archive share, within a fixed number of bytes.
//!
//! The cache holds whole blocks. It also holds, apart from them, the content of files that have duplicates or hard
//! links: those are read again much later, when their blocks have long been evicted.

use std::hash::Hash;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use lru::LruCache;

use crate::api::Result;
use crate::codec::CpuEngine;
use crate::format::index::BlockPlace;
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
    data_offset: u64,
    bytes: Arc<Vec<u8>>,
}

impl CachedData {
    pub fn holds(&self, data: &Range<u64>) -> bool {
        self.data_offset <= data.start && data.end - self.data_offset <= self.bytes.len() as u64
    }

    /// The bytes of `data`, for which `holds` must be true.
    pub fn get(&self, data: &Range<u64>) -> &[u8] {
        &self.bytes[(data.start - self.data_offset) as usize..(data.end - self.data_offset) as usize]
    }
}

pub(crate) struct BlockCache {
    state: Mutex<CacheState>,
    /// The decoders that are not in use. Keeping them saves building their tables for each block.
    engines: Mutex<Vec<CpuEngine>>,
}

struct CacheState {
    capacity: usize,
    /// The blocks, by the offsets of their frames. The thread that decodes a block holds its lock, so others wait.
    blocks: SizedLru<u64, Arc<Mutex<Option<CachedData>>>>,
    /// The files that are read again, in one part for each block, by their data offsets.
    reused: SizedLru<Range<u64>, CachedData>,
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

    /// Returns the whole block, and calls `decode` only if it is not cached. A failure is not remembered.
    pub fn block(
        &self,
        place: BlockPlace,
        decode: impl FnOnce(&mut CpuEngine) -> Result<Vec<u8>>,
    ) -> Result<CachedData> {
        let cell = {
            let mut state = locked(&self.state);
            let cell = state.blocks.get_or_insert(place.offset, place.original_size, Arc::default);
            state.evict();
            cell
        };
        let mut cell = locked(&cell);
        if let Some(block) = &*cell {
            return Ok(block.clone());
        }
        let mut engine = locked(&self.engines).pop().unwrap_or_default();
        let original = decode(&mut engine);
        locked(&self.engines).push(engine);
        Ok(cell.insert(CachedData { data_offset: place.data_offset, bytes: Arc::new(original?) }).clone())
    }

    /// Like `block`, for a file that other entries refer to. The result covers at least the block's part of `file`.
    pub fn reused_part(
        &self,
        place: BlockPlace,
        file: &Range<u64>,
        decode: impl FnOnce(&mut CpuEngine) -> Result<Vec<u8>>,
    ) -> Result<CachedData> {
        let data = place.overlap(file);
        if let Some(part) = locked(&self.state).reused.get(&data) {
            return Ok(part);
        }
        let block = self.block(place, decode)?;
        let fits = file.end - file.start <= (locked(&self.state).capacity / FILE_SHARE) as u64;
        if fits {
            let part = CachedData { data_offset: data.start, bytes: Arc::new(block.bytes[place.part(file)].to_vec()) };
            let mut state = locked(&self.state);
            state.reused.get_or_insert(data, part.bytes.len(), || part);
            state.evict();
        }
        Ok(block)
    }
}

/// A map that knows the total size of its values, and drops those that were used least recently.
struct SizedLru<K, V> {
    items: LruCache<K, (V, usize)>,
    size: usize,
}

impl<K: Hash + Eq, V: Clone> SizedLru<K, V> {
    fn new() -> Self {
        Self { items: LruCache::unbounded(), size: 0 }
    }

    fn get(&mut self, key: &K) -> Option<V> {
        self.items.get(key).map(|(value, _)| value.clone())
    }

    fn get_or_insert(&mut self, key: K, size: usize, make: impl FnOnce() -> V) -> V {
        let insert = || {
            self.size += size + ITEM_OVERHEAD;
            (make(), size + ITEM_OVERHEAD)
        };
        self.items.get_or_insert(key, insert).0.clone()
    }

    fn shrink(&mut self, max_size: usize, min_count: usize) {
        while self.size > max_size
            && self.items.len() > min_count
            && let Some((_, (_, size))) = self.items.pop_lru()
        {
            self.size -= size;
        }
    }
}
