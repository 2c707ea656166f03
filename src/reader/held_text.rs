//! Bounds the memory that a job spends on the paths and attributes that it keeps.
//!
//! A few bytes of an archive can stand for a path of 64 KiB, so the archive's size does not bound that.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::api::{Error, Result};
use crate::pipeline::{Budget, machine_memory};

/// This many bytes of each kept text are part of an entry's ordinary cost, and are not counted.
const FREE_SIZE: usize = 512;

/// Counts the bytes of long paths and attributes that a job keeps.
pub(crate) struct HeldText {
    size: AtomicU64,
    limit: u64,
}

impl HeldText {
    /// The limit is half of the job's memory, or of the machine's if that is less.
    pub fn within(cap: Option<u64>) -> Arc<Self> {
        Arc::new(Self { size: 0.into(), limit: Budget::limit(cap).min(machine_memory()) / 2 })
    }

    /// Counts `size` bytes, and fails over the limit. Call this before keeping a copy of a text until the job's end.
    pub fn add(&self, size: usize) -> Result<()> {
        let counted = size.saturating_sub(FREE_SIZE) as u64;
        if counted == 0 || self.size.fetch_add(counted, Relaxed) + counted <= self.limit {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "the archive's long paths and attributes take more than {}K, which is half of the memory that this job may use",
            self.limit >> 10
        )))
    }
}
