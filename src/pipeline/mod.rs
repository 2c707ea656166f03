//! Moves blocks through the CPU or the devices on many threads, and hands them back in order.
//!
//! ```text
//! produce -> load -> CPU engine or device lane -> unload -> collect
//! 1 thread   workers                              workers   the caller's thread
//! ```
//!
//! The unit is a task, with at most one block. A task keeps one buffer from start to end, so the pool of buffers
//! bounds all memory and all queues.

mod budget;
mod feed;
mod lanes;
mod pool;
mod resources;
mod results;
mod start_policy;
mod worker;

use std::sync::{Arc, Mutex};
use std::thread;

use crossbeam_channel::{Receiver, bounded, unbounded};

use crate::api::setting::START_A_THREAD;
use crate::api::{Activity, Error, IoContext, Result, Usage};
use crate::codec::CpuEngine;
use crate::engine::device_pool::{DevicePool, PooledDevice};
use crate::engine::meter::Meter;
use crate::engine::slot::{Slot, SlotCoder};
use crate::opencl::Device;
use pool::BufferPool;
use worker::Worker;

pub(crate) use budget::Budget;
pub(crate) use feed::Feed;
pub(crate) use resources::JobResources;
pub(crate) use results::Results;

/// The steps that the workers run before and after a task's block is coded.
pub(crate) trait Work: Sync {
    type Task: Send;

    /// What `produce`, `load`, `unload` and `collect` are doing, for the report of busy times.
    fn activities(&self) -> [Activity; 4];

    /// Whether every body that a device encodes is to be checked, even if the device is a tested one.
    fn checks_every_body(&self) -> bool {
        false
    }

    /// Fills the slot and sets its request.
    fn load(&self, task: &mut Self::Task, slot: &mut Slot, engine: &mut CpuEngine) -> Result<()>;
    /// Uses the slot once its block has been coded.
    fn unload(&self, task: &mut Self::Task, slot: &Slot, coder: &mut SlotCoder) -> Result<()>;
}

/// A task in the pipeline, with its slot and its number in the order of submission.
struct InFlight<Task> {
    number: u64,
    task: Task,
    slot: Slot,
    failure: Option<Error>,
    /// The device whose result for this block the CPU has yet to confirm.
    to_confirm: Option<Arc<PooledDevice>>,
}

/// What all threads of one pipeline share.
struct PipelineState {
    resources: Arc<JobResources>,
    pool: BufferPool,
    devices: DevicePool,
    meter: Meter,
    checks_every_body: bool,
    /// This lock is held while the first GPU starts. Where there are many workers, most wait for it, because busy cores
    /// slow a driver down.
    gpu_start: Mutex<()>,
    /// Why the producer stopped early. The collector gets this after the tasks that were submitted.
    producer_failure: Mutex<Option<Error>>,
}

/// Closes the buffer pool if the thread that holds this guard panics, so that no other thread waits for ever.
struct StopOnPanic<'a>(&'a BufferPool);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.close();
        }
    }
}

/// A pipeline that has not started. Its feed may be used from any thread, for as long as `run` goes on.
pub(crate) struct Pipeline<W: Work> {
    state: Arc<PipelineState>,
    work: W,
    named: Option<Arc<Device>>,
    new_tasks: Receiver<InFlight<W::Task>>,
}

impl<W: Work> Pipeline<W> {
    /// Waits for a named device, so that a missing one stops the job before anything is written.
    pub fn new(resources: &Arc<JobResources>, work: W) -> Result<(Self, Feed<W::Task>)> {
        let named = resources.named_device()?.cloned();
        let state = Arc::new(PipelineState {
            resources: Arc::clone(resources),
            pool: BufferPool::new(resources),
            devices: DevicePool::default(),
            meter: Meter::new(),
            checks_every_body: work.checks_every_body(),
            gpu_start: Mutex::default(),
            producer_failure: Mutex::default(),
        });
        let (new_tasks_in, new_tasks) = bounded(resources.threads.min(16));
        let feed = Feed::new(Arc::clone(&state), new_tasks_in, work.activities()[0]);
        Ok((Self { state, work, named, new_tasks }, feed))
    }

    /// Runs the feed's tasks for as long as `collect` takes their results, and returns once the feed is dropped.
    /// `produce` gets a thread of its own, for a caller that has no other on which to use the feed.
    pub fn run<T>(
        self,
        produce: impl FnOnce() + Send,
        collect: impl FnOnce(Results<W::Task>) -> Result<T>,
    ) -> Result<(T, Usage)> {
        let Self { state, work, named, new_tasks } = self;
        let (state, work, resources) = (&*state, &work, &state.resources);
        let (for_device_in, for_device) = unbounded();
        let (loading, ended) = bounded(0);
        let (coded_in, coded) = unbounded();
        let (done_in, done) = unbounded();

        let outcome = resources.engine.threads.scope(|scope| {
            let _guard = StopOnPanic(&state.pool);
            let ends = (new_tasks, coded, (for_device_in, loading), done_in);
            let start_worker = move |number: usize| {
                let (new_tasks, coded, for_device, done) = ends.clone();
                let pauses_for_gpu = number >= (resources.threads / 4).max(4);
                let worker = move || Worker { state, work, coder: SlotCoder::default(), done, pauses_for_gpu };
                scope.spawn(move || worker().run(new_tasks, coded, for_device))
            };
            let started = start_worker(0)
                .and_then(|()| scope.spawn(move || lanes::serve(state, named, (for_device, ended), coded_in)))
                .and_then(|()| scope.spawn(produce));
            let outcome = started.or_cannot(START_A_THREAD, "".as_ref()).and_then(move |()| {
                // If the system refuses more threads, the job runs with fewer.
                let threads = 1 + (1..resources.threads).map_while(move |number| start_worker(number).ok()).count();
                Ok((collect(Results::new(state, done, work.activities()[3]))?, threads))
            });
            state.pool.close();
            outcome
        });
        let verdict = state.devices.end_job(&resources.engine.devices, resources.workload);
        let (collected, threads) = outcome?;
        verdict?;
        Ok((collected, Usage { threads, devices: state.devices.usage(), busy: state.meter.activities() }))
    }
}

/// Runs the tasks that `produce` submits, for as long as `collect` takes their results.
pub(crate) fn run<W: Work, T>(
    resources: &Arc<JobResources>,
    work: W,
    produce: impl FnOnce(&mut Feed<W::Task>) -> Result<()> + Send,
    collect: impl FnOnce(Results<W::Task>) -> Result<T>,
) -> Result<(T, Usage)> {
    let (pipeline, mut feed) = Pipeline::new(resources, work)?;
    let produce = move || {
        let outcome = produce(&mut feed);
        feed.end(outcome);
    };
    pipeline.run(produce, collect)
}
