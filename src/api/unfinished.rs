//! Tracks the unfinished files that must be removed if a job is abandoned.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use rustix::fs::AtFlags;
use rustix::io::Errno;

/// The temporary files of a job that have a name on the disk.
#[derive(Debug, Default)]
pub(crate) struct UnfinishedFiles {
    is_abandoned: RwLock<bool>,
    parents: Mutex<HashMap<String, Arc<OwnedFd>>>,
}

impl UnfinishedFiles {
    /// Delays `remove_all` until the guard is dropped, for a short step that has an unfinished file on disk. Fails if
    /// the job is already abandoned. A thread must not hold two guards at once.
    pub fn hold(&self) -> Result<RwLockReadGuard<'_, bool>, Errno> {
        let is_abandoned = self.is_abandoned.read().unwrap_or_else(PoisonError::into_inner);
        if *is_abandoned { Err(Errno::CANCELED) } else { Ok(is_abandoned) }
    }

    pub fn remove_all(&self) {
        *self.is_abandoned.write().unwrap_or_else(PoisonError::into_inner) = true;
        for (name, parent) in self.parents().drain() {
            // The process is about to exit, so there is nobody to tell of a failure.
            let _ = rustix::fs::unlinkat(parent, name, AtFlags::empty());
        }
    }

    pub fn has(&self, name: &[u8]) -> bool {
        name.starts_with(b".") && str::from_utf8(name).is_ok_and(|name| self.parents().contains_key(name))
    }

    /// The directory of each unfinished file, by the file's name.
    pub fn parents(&self) -> MutexGuard<'_, HashMap<String, Arc<OwnedFd>>> {
        self.parents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
