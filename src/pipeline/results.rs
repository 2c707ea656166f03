//! The collector takes the finished tasks from the pipeline here.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Receiver;

use super::{InFlight, PipelineState};
use crate::api::{Activity, Error, Result};
use crate::engine::slot::Slot;
use crate::storage::SharedBytes;
use crate::sys::threads::locked;

/// The collector's end of the pipeline, which puts the finished tasks back in order.
pub(crate) struct Results<'a, Task> {
    state: &'a PipelineState,
    done: Receiver<InFlight<Task>>,
    /// The tasks that have finished ahead of their turn.
    early: BTreeMap<u64, InFlight<Task>>,
    next_number: u64,
    /// The slot of the task that was returned last.
    slot: Option<Slot>,
    has_ended: bool,
    has_failed: bool,
    activity: Activity,
    busy_since: Instant,
}

impl<'a, Task> Results<'a, Task> {
    pub(super) fn new(state: &'a PipelineState, done: Receiver<InFlight<Task>>, activity: Activity) -> Self {
        let (early, busy_since) = (BTreeMap::new(), Instant::now());
        Self {
            state,
            done,
            early,
            next_number: 0,
            slot: None,
            has_ended: false,
            has_failed: false,
            activity,
            busy_since,
        }
    }

    /// The next task in order, or its failure. Nothing comes after a failure.
    pub fn next(&mut self) -> Result<Option<Task>> {
        self.state.meter.add(self.activity, self.busy_since.elapsed());
        let next = if self.has_failed { Err(Error::Cancelled) } else { self.wait_for_next() };
        (self.has_ended, self.has_failed) = (matches!(next, Ok(None)), next.is_err());
        self.busy_since = Instant::now();
        next
    }

    /// Whether every task has been taken.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn wait_for_next(&mut self) -> Result<Option<Task>> {
        if let Some(slot) = self.slot.take() {
            self.state.pool.collect(slot.into_buffer());
        }
        while !self.state.pool.is_closed() {
            if let Some(InFlight { task, slot, failure, .. }) = self.early.remove(&self.next_number) {
                (self.slot, self.next_number) = (Some(slot), self.next_number + 1);
                return failure.map_or(Ok(Some(task)), Err);
            }
            match self.done.recv() {
                Ok(in_flight) => drop(self.early.insert(in_flight.number, in_flight)),
                Err(_) if self.state.pool.is_closed() => {}
                Err(_) => return locked(&self.state.producer_failure).take().map_or(Ok(None), Err),
            }
        }
        Err(Error::Cancelled)
    }

    /// Takes the content of the last task's slot, for the sink. It is copied only if the sink holds too many buffers.
    pub fn take_bytes(&mut self) -> SharedBytes {
        match self.slot.as_mut().and_then(|slot| self.state.pool.share(slot)) {
            Some(shared) => Arc::new(shared),
            None => Arc::new(self.bytes().to_vec()),
        }
    }

    /// The content of the last task's slot.
    pub fn bytes(&self) -> &[u8] {
        self.slot.as_ref().map_or(&[], Slot::bytes)
    }
}

impl<Task> Drop for Results<'_, Task> {
    fn drop(&mut self) {
        if !self.has_ended {
            // The producer may be blocked on a pipe, and only a halt wakes it.
            self.state.resources.control.halt();
        }
    }
}
