//! Hashes data, so that equal hashes may stand for equal bytes.
//!
//! BLAKE3 is slower than the encoder on inputs of a few kilobytes. HighwayHash is ten times as fast, and is strong as
//! long as its key is secret. Each job draws a new key, and no hash leaves the process or affects the archive's bytes.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hash, Hasher};
use std::io;

use highway::{HighwayHash, HighwayHasher, Key};

/// A partner is proven to be unchanged in pages of this size.
pub(super) const PAGE_SIZE: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KeyedHash([u64; 2]);

impl Hash for KeyedHash {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0[0]);
    }
}

pub(super) type KeyedHashMap<Value> = HashMap<KeyedHash, Value, BuildHasherDefault<Unhashed>>;

/// Lets a map use a keyed hash as it is.
#[derive(Default)]
pub(super) struct Unhashed(u64);

impl Hasher for Unhashed {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.0 = self.0 << 8 | u64::from(byte));
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = word;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct KeyedHasher(Key);

impl KeyedHasher {
    pub fn new() -> io::Result<Self> {
        let mut key = [0; 4];
        getrandom::fill(bytemuck::cast_slice_mut(&mut key)).map_err(io::Error::other)?;
        Ok(Self(Key(key)))
    }

    pub fn of(&self, bytes: &[u8]) -> KeyedHash {
        KeyedHash(HighwayHasher::new(self.0).hash128(bytes))
    }

    pub fn of_pages(&self, bytes: &[u8]) -> Vec<KeyedHash> {
        bytes.chunks(PAGE_SIZE).map(|page| self.of(page)).collect()
    }

    /// The hash of consecutive chunks, from theirs.
    pub fn of_series(&self, chunks: &[KeyedHash]) -> KeyedHash {
        self.of(bytemuck::cast_slice(&Vec::from_iter(chunks.iter().map(|chunk| chunk.0))))
    }
}
