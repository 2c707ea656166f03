//! Lets another thread watch a job and stop it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::unfinished::UnfinishedFiles;
use super::{Error, Result};

/// A handle on a running job. Put a clone into the job's options, and use this one from any thread.
///
/// ```
/// let options = warpack::CreateOptions::default();
/// let control = options.control.clone();
/// control.cancel();
/// let stopped = warpack::create(warpack::Output::writer(std::io::sink()), &["src"], &options, &mut |_| {});
/// assert!(matches!(stopped, Err(warpack::Error::Cancelled)));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Control {
    shared: Arc<ControlState>,
    /// Stops one job's threads after a failure. Unlike cancelling, it does not affect the handle's later jobs.
    halted: Arc<AtomicBool>,
}

#[derive(Debug, Default)]
struct ControlState {
    cancelled: AtomicBool,
    entries: AtomicU64,
    bytes: AtomicU64,
    /// This is 0 while the total is unknown.
    total_bytes: AtomicU64,
    temporaries: UnfinishedFiles,
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The entries found so far.
    pub entries: u64,
    /// The file data handled so far.
    pub bytes: u64,
    /// The final value of `bytes`, once that is known.
    pub total_bytes: Option<u64>,
}

impl Control {
    /// Asks the job to stop. It cleans up, and returns [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.shared.cancelled.store(true, Relaxed);
    }

    /// Cancels, and returns once the job has no unfinished file on disk and can make none.
    /// The process may then exit, even if the job is blocked in a reader, a writer or a driver.
    pub fn abandon(&self) {
        self.cancel();
        self.shared.temporaries.remove_all();
    }

    /// Whether the job was asked to stop.
    pub fn is_cancelled(&self) -> bool {
        self.shared.cancelled.load(Relaxed)
    }

    /// How far the job has come.
    pub fn progress(&self) -> Progress {
        let total_bytes = Some(self.shared.total_bytes.load(Relaxed)).filter(|&total| total > 0);
        Progress { entries: self.shared.entries.load(Relaxed), bytes: self.shared.bytes.load(Relaxed), total_bytes }
    }

    /// Resets the progress, and returns a handle for a new job that can be halted on its own.
    pub(crate) fn begin_job(&self) -> Self {
        let shared = &self.shared;
        [&shared.entries, &shared.bytes, &shared.total_bytes].iter().for_each(|counter| counter.store(0, Relaxed));
        Self { shared: Arc::clone(shared), halted: Arc::default() }
    }

    pub(crate) fn halt(&self) {
        self.halted.store(true, Relaxed);
    }

    /// Fails once the job is cancelled or halted. After a halt, the job reports the failure that caused it instead.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() || self.halted.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub(crate) fn temporaries(&self) -> &UnfinishedFiles {
        &self.shared.temporaries
    }

    pub(crate) fn count_entries(&self, count: usize) {
        self.shared.entries.fetch_add(count as u64, Relaxed);
    }

    /// Advances the progress to `bytes`, unless it is already further.
    pub(crate) fn advance_to(&self, bytes: u64) {
        self.shared.bytes.fetch_max(bytes, Relaxed);
    }

    /// Counts work on a block that is not finished yet. `advance_to` takes over once it has caught up.
    pub(crate) fn advance_by(&self, bytes: u64) {
        // A block that comes back from a failed device is counted again, which must not lead past the total.
        let total = self.progress().total_bytes.unwrap_or(u64::MAX);
        let advanced = |done: u64| (done < total).then(|| done.saturating_add(bytes).min(total));
        let _ = self.shared.bytes.fetch_update(Relaxed, Relaxed, advanced);
    }

    pub(crate) fn set_total_bytes(&self, total_bytes: u64) {
        self.shared.total_bytes.store(total_bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_on_unfinished_blocks_never_counts_past_the_total() {
        let control = Control::default();
        control.advance_by(60);
        control.set_total_bytes(100);
        let steps = [30, 30, 30].map(|bytes| {
            control.advance_by(bytes);
            control.progress().bytes
        });
        assert_eq!(steps, [90, 100, 100]);
    }
}
