//! The producer's end of the pipeline.

use std::collections::VecDeque;
use std::time::Instant;

use crossbeam_channel::Sender;

use super::{InFlight, PipelineState};
use crate::api::{Activity, Error, Result};
use crate::engine::slot::Slot;

/// Bounds the jobs that have no buffer, and so are not bounded by the pool.
const MAX_TASKS: u64 = 4096;

pub(crate) struct Feed<'a, Task> {
    shared: &'a PipelineState<'a>,
    fresh: Sender<InFlight<Task>>,
    submitted: u64,
    /// For each file that may still be open, how many jobs it waits for.
    open_files: VecDeque<u64>,
    activity: Activity,
    busy_since: Instant,
}

impl<'a, Task> Feed<'a, Task> {
    pub(super) fn new(shared: &'a PipelineState<'a>, fresh: Sender<InFlight<Task>>, activity: Activity) -> Self {
        Self { shared, fresh, submitted: 0, open_files: VecDeque::new(), activity, busy_since: Instant::now() }
    }

    /// Waits for a free buffer. Like the other waits, it fails once the pipeline is stopping.
    pub fn slot(&mut self) -> Result<Slot> {
        self.waiting(|feed| feed.shared.pool.take().map(Slot::new))
    }

    pub fn submit(&mut self, task: Task, slot: Slot) -> Result<()> {
        let item = InFlight { number: self.submitted, task, slot, failure: None, to_confirm: None };
        self.submitted += 1;
        self.waiting(|feed| {
            feed.shared.pool.wait_until_collected(feed.submitted.saturating_sub(MAX_TASKS))?;
            feed.fresh.send(item).map_err(|_| Error::Cancelled)
        })
    }

    pub fn wait_until_idle(&mut self) -> Result<()> {
        self.waiting(|feed| feed.shared.pool.wait_until_collected(feed.submitted))
    }

    /// Call this after the last job of a file that they hold open. It waits until another may be opened.
    pub fn end_file(&mut self) -> Result<()> {
        self.open_files.push_back(self.submitted);
        let is_full = self.open_files.len() >= self.shared.resources.open_files;
        let Some(jobs) = self.open_files.pop_front_if(|_| is_full) else { return Ok(()) };
        self.waiting(|feed| feed.shared.pool.wait_until_collected(jobs))
    }

    fn waiting<T>(&mut self, wait: impl FnOnce(&Self) -> T) -> T {
        self.shared.meter.add(self.activity, self.busy_since.elapsed());
        let result = wait(self);
        self.busy_since = Instant::now();
        result
    }
}
