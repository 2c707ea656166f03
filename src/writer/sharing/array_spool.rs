//! Keeps the latest arrays that came as streams in temporary files, since a later array may differ little from one.

use std::io;
use std::sync::Arc;

use crate::storage::temp_file::{TempFile, TempSpace};

/// A temporary file holds at most this much. When the next one is begun, the one before the last is dropped.
const FILE_SIZE: u64 = 4 << 30;

pub(crate) struct ArraySpool {
    pub temp: TempSpace,
    current: Option<Arc<TempFile>>,
    previous: Option<Arc<TempFile>>,
    used: u64,
    has_failed: bool,
    /// The failure that has ended the spooling, until it is reported.
    pub failure: Option<io::Error>,
}

/// Where one array is kept.
pub(crate) struct SpoolPlace {
    pub file: Arc<TempFile>,
    pub start: u64,
}

impl ArraySpool {
    pub fn new(temp: TempSpace) -> Self {
        Self { temp, current: None, previous: None, used: 0, has_failed: false, failure: None }
    }

    /// Makes room for an array of at least this size. `forget` gets the file that is dropped for it, if any.
    pub fn begin(&mut self, size: u64, forget: impl FnOnce(&Arc<TempFile>)) -> Option<SpoolPlace> {
        if self.has_failed || size > FILE_SIZE {
            return None;
        }
        if self.current.is_none() || self.used + size > FILE_SIZE {
            let file = self.temp.create().map_err(|error| self.fail(error)).ok()?;
            let dropped = std::mem::replace(&mut self.previous, self.current.replace(Arc::new(file)));
            dropped.as_ref().map(forget);
            self.used = 0;
        }
        Some(SpoolPlace { file: Arc::clone(self.current.as_ref()?), start: self.used })
    }

    /// Adds bytes of the last array. What is not kept reads wrongly or not at all, and so fails its hash.
    pub fn write(&mut self, place: &SpoolPlace, offset: u64, bytes: &[u8]) {
        let end = (place.start + offset).saturating_add(bytes.len() as u64);
        if !self.has_failed && end <= FILE_SIZE {
            self.used = end;
            place.file.write_all_at(bytes, place.start + offset).unwrap_or_else(|error| self.fail(error));
        }
    }

    fn fail(&mut self, error: io::Error) {
        (self.has_failed, self.failure) = (true, Some(error));
    }
}
