//! The producer submits its tasks to the pipeline here.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;

use super::{InFlight, PipelineState};
use crate::api::{Activity, Error, Result};
use crate::engine::slot::Slot;
use crate::sys::threads::locked;

/// At most this many tasks are in flight. The buffer pool does not limit the tasks that have no buffer.
const MAX_TASKS: u64 = 4096;

/// The producer's end of the pipeline. Dropping it without a call to `end`, as a panic does, cancels the job.
pub(crate) struct Feed<Task> {
    state: Arc<PipelineState>,
    has_ended: bool,
    new_tasks: Sender<InFlight<Task>>,
    submitted: u64,
    /// For each file that may still be open, how many tasks must be collected before it is closed.
    open_files: VecDeque<u64>,
    activity: Activity,
    busy_since: Instant,
}

impl<Task> Feed<Task> {
    pub(super) fn new(state: Arc<PipelineState>, new_tasks: Sender<InFlight<Task>>, activity: Activity) -> Self {
        Self {
            state,
            has_ended: false,
            new_tasks,
            submitted: 0,
            open_files: VecDeque::new(),
            activity,
            busy_since: Instant::now(),
        }
    }

    /// Waits for a free buffer. Like the other waits, it fails once the pipeline is stopping.
    pub fn slot(&mut self) -> Result<Slot> {
        self.waiting(|feed| feed.state.pool.take().map(Slot::new))
    }

    pub fn submit(&mut self, task: Task, slot: Slot) -> Result<()> {
        let in_flight = InFlight { number: self.submitted, task, slot, failure: None, unconfirmed: None };
        self.submitted += 1;
        self.waiting(|feed| {
            feed.state.pool.wait_until_collected(feed.submitted.saturating_sub(MAX_TASKS))?;
            feed.new_tasks.send(in_flight).map_err(|_| Error::Cancelled)
        })
    }

    pub fn wait_until_idle(&mut self) -> Result<()> {
        self.waiting(|feed| feed.state.pool.wait_until_collected(feed.submitted))
    }

    /// Call this after the last task of a file that its tasks hold open. It waits until another file may be opened.
    pub fn end_file(&mut self) -> Result<()> {
        self.open_files.push_back(self.submitted);
        let is_full = self.open_files.len() >= self.state.resources.open_files;
        let Some(tasks) = self.open_files.pop_front_if(|_| is_full) else { return Ok(()) };
        self.waiting(|feed| feed.state.pool.wait_until_collected(tasks))
    }

    /// Ends the submission of tasks. If `outcome` is a failure, the collector gets it after all tasks so far.
    pub fn end(mut self, outcome: Result<()>) {
        *locked(&self.state.producer_failure) = outcome.err();
        self.has_ended = true;
    }

    /// Leaves the time of `wait` out of the producer's busy time.
    fn waiting<T>(&mut self, wait: impl FnOnce(&Self) -> T) -> T {
        self.state.meter.add(self.activity, self.busy_since.elapsed());
        let result = wait(self);
        self.busy_since = Instant::now();
        result
    }
}

impl<Task> Drop for Feed<Task> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.state.pool.close();
        }
    }
}
