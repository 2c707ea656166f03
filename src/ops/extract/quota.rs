//! Keeps an extraction within its `max_size`.
//!
//! Files count by their sizes. Everything else that takes room is overhead, which counts only beyond an allowance, so
//! that an ordinary tree fits a limit that equals the sum of its files.

use std::collections::HashSet;
use std::hash::RandomState;

use super::names::prefix_hashes;
use crate::api::path::split;
use crate::api::{Entry, Error, Result};

/// A directory takes one block on most file systems.
const DIRECTORY_COST: u64 = 4096;
/// A link, a node or an empty file takes an inode and a name.
const NAME_COST: u64 = 512;
/// The file system's own record of an attribute counts as this much, as in the format's limits.
const ATTRIBUTE_COST: u64 = 64;

const BASE_ALLOWANCE: u64 = 2 << 20;
/// The allowance also grows by the limit divided by this.
const LIMIT_DIVISOR: u64 = 8;
/// Each file with content adds this to the allowance, which pays for two directories.
const ALLOWANCE_PER_FILE: u64 = 2 * DIRECTORY_COST;

/// The room that an extraction has taken so far.
#[derive(Default)]
pub(in crate::ops) struct Quota {
    limit: Option<u64>,
    /// The sum of the sizes of the finished files.
    content: u64,
    overhead: u64,
    allowance: u64,
    /// The directories that are counted, each as a hash of its parent's hash and its name.
    directories: HashSet<u64>,
    /// The hasher's key is random, so an archive cannot make two directories count as one.
    hasher: RandomState,
    last_directory: Vec<u8>,
}

impl Quota {
    pub fn new(limit: Option<u64>) -> Self {
        Self { limit, allowance: BASE_ALLOWANCE + limit.unwrap_or(0) / LIMIT_DIVISOR, ..Self::default() }
    }

    /// Counts an entry that comes whole. `path` is its place in the destination.
    pub fn add(&mut self, entry: &Entry, path: &[u8]) -> Result<()> {
        self.add_overhead(entry, path, entry.size > 0);
        self.close(entry)
    }

    /// Counts a large file, apart from its size, which is final only when it is closed.
    pub fn open(&mut self, entry: &Entry, path: &[u8]) -> Result<()> {
        self.add_overhead(entry, path, true);
        self.check(entry, entry.size)
    }

    pub fn close(&mut self, entry: &Entry) -> Result<()> {
        self.check(entry, entry.size)?;
        self.content = self.content.saturating_add(entry.size);
        Ok(())
    }

    /// Fails unless there is room for `size` bytes of the entry.
    pub fn check(&self, entry: &Entry, size: u64) -> Result<()> {
        let total = self.content.saturating_add(size).saturating_add(self.overhead.saturating_sub(self.allowance));
        match self.limit {
            Some(limit) if total > limit => Err(Error::TooLarge { path: entry.path().into(), limit }),
            _ => Ok(()),
        }
    }

    fn add_overhead(&mut self, entry: &Entry, path: &[u8], has_content: bool) {
        if self.limit.is_none() {
            return;
        }
        self.add_directories(if entry.is_directory() { path } else { split(path).0 });
        let attributes = entry.attributes.iter().map(|attribute| attribute.name.len() + attribute.value.len());
        self.overhead += attributes.map(|size| size as u64 + ATTRIBUTE_COST).sum::<u64>();
        if has_content && entry.hard_link().is_none() {
            self.allowance += ALLOWANCE_PER_FILE;
        } else if !entry.is_directory() {
            self.overhead += NAME_COST + entry.link_target().map_or(0, |target| target.len() as u64);
        }
    }

    /// Counts the directory and its ancestors, each once, whether or not they have entries.
    fn add_directories(&mut self, path: &[u8]) {
        if path.is_empty() || path == self.last_directory {
            return;
        }
        for hash in prefix_hashes(&self.hasher, path) {
            if self.directories.insert(hash) {
                self.overhead += DIRECTORY_COST;
            }
        }
        path.clone_into(&mut self.last_directory);
    }
}
