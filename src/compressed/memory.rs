//! Divides a job's memory between encoding and the reader of a tar or a zip, whose needs depend on its input.

use std::path::Path;

use crate::api::{Compression, Error, Result, escaped};
use crate::engine::workload::Workload;
use crate::pipeline::Budget;

/// Of the memory that neither side needs at the start, the reader gets one part in this many.
const SHARES: u64 = 4;

/// A job's memory limit, and how it is divided.
#[derive(Clone, Copy)]
pub(crate) struct ReaderMemory {
    limit: u64,
    /// The least memory that encoding needs.
    engines_minimum: u64,
    /// How much the reader held when the memory was divided; `None` until then.
    reserved: Option<u64>,
}

impl ReaderMemory {
    pub fn of(compression: Compression, cap: Option<u64>) -> Result<Self> {
        let engines_minimum = Budget::least(Workload::Encode(compression), cap)?;
        Ok(Self { limit: Budget::limit(cap).max(engines_minimum), engines_minimum, reserved: None })
    }

    /// Returns the memory for encoding. The reader holds `size` bytes, which have passed `check`.
    pub fn divide(&mut self, size: u64) -> u64 {
        self.reserved = Some(size);
        self.limit - size - (self.limit - self.engines_minimum - size) / SHARES
    }

    pub fn check_window(&self, size: u64, input: &Path, format: &str) -> Result<()> {
        self.check(size, input, &format!("its {format} window of {}M", size.div_ceil(1 << 20)))
    }

    /// How many bytes the reader may hold, once it has begun with `size` of them.
    pub fn most(&self, size: u64) -> u64 {
        let reserved = self.reserved.unwrap_or(size);
        reserved + (self.limit - self.engines_minimum).saturating_sub(reserved) / SHARES
    }

    /// Fails if the reader may not hold `size` bytes in all, and names `cause` and a limit that would do.
    pub fn check(&self, size: u64, input: &Path, cause: &str) -> Result<()> {
        let reserved = self.reserved.unwrap_or(size);
        let needed = self.engines_minimum + reserved + SHARES * size.saturating_sub(reserved);
        if needed <= self.limit {
            return Ok(());
        }
        let (input, needed) = (escaped(input), needed.div_ceil(1 << 20));
        Err(Error::Usage(format!("{input}: {cause} needs a memory limit of at least {needed}M")))
    }
}
