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
mod starter;
mod worker;

use std::sync::{Arc, Mutex};
use std::thread;

use crossbeam_channel::{Receiver, bounded, unbounded};

use crate::api::setting::START_A_THREAD;
use crate::api::{Activity, Error, IoContext, Result, Usage};
use crate::codec::CpuEngine;
use crate::engine::batching::Batching;
use crate::engine::checks::Checks;
use crate::engine::device_pool::{DevicePool, PooledDevice};
use crate::engine::meter::Meter;
use crate::engine::open_device::OpenDevice;
use crate::engine::slot::{Slot, SlotCoder};
use crate::sys::threads::locked;
use lanes::Unconfirmed;
use pool::BufferPool;
use worker::Worker;

pub(crate) use budget::{Budget, machine_memory};
pub(crate) use feed::Feed;
pub(crate) use resources::JobResources;
pub(crate) use results::Results;
pub(crate) use start_policy::encoding_time;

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
    fn unload(&self, task: &mut Self::Task, slot: &mut Slot, coder: &mut SlotCoder) -> Result<()>;

    /// Whether the collector will not look at the decoded block of a task that has been unloaded.
    fn is_done_with_block(_task: &Self::Task) -> bool {
        false
    }
}

/// A task in the pipeline, with its slot and its number in the order of submission.
struct InFlight<Task> {
    number: u64,
    task: Task,
    slot: Slot,
    failure: Option<Error>,
    unconfirmed: Option<Unconfirmed>,
}

/// What all threads of one pipeline share.
struct PipelineState {
    resources: Arc<JobResources>,
    pool: BufferPool,
    devices: DevicePool,
    meter: Meter,
    checks_every_body: bool,
    /// The host buffers, and the bytes of device memory, that are left for further devices.
    left_for_devices: Mutex<(usize, u64)>,
    /// Why the producer stopped early. The collector gets this after the tasks that were submitted.
    producer_failure: Mutex<Option<Error>>,
}

impl PipelineState {
    fn is_stopping(&self) -> bool {
        self.pool.is_closed() || self.resources.control.is_cancelled()
    }

    /// Gives a device that joins its share of the job's memory.
    fn add_device(&self, open: Arc<OpenDevice>) -> Arc<PooledDevice> {
        let (resources, (buffers_left, bytes_left)) = (&self.resources, &mut *locked(&self.left_for_devices));
        let demand = resources.workload.block_demand();
        let mut limits = open.device.limits(resources.options.device_memory, demand);
        limits.bytes = limits.bytes.min(*bytes_left);
        *bytes_left -= limits.bytes;
        let batching = Batching::new(limits, demand, *buffers_left);
        // A device cannot work without a spare buffer, however short memory is.
        *buffers_left = buffers_left.saturating_sub(batching.spare_buffers());
        let for_tasks = batching.task_buffers().min(*buffers_left);
        *buffers_left -= for_tasks;
        // The optimal search is far slower than a copy, so pinning would only delay its start.
        let pin_for = (!demand.is_optimal()).then_some(&open);
        if pin_for.is_none() {
            open.free_idle_slabs();
        }
        self.pool.add_device(pin_for, (for_tasks, batching.spare_buffers()), resources.starter.bytes_left());

        let was_ever_wrong = resources.engine.devices.was_ever_wrong(&open.device);
        let checks = Checks::new(open.device.info().tested, self.checks_every_body, was_ever_wrong);
        self.devices.add(open, batching, checks)
    }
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
    named: Option<Arc<PooledDevice>>,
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
            meter: Meter::default(),
            checks_every_body: work.checks_every_body(),
            left_for_devices: Mutex::new((
                resources.max_buffers - resources.buffers_for_threads(),
                resources.device_bytes,
            )),
            producer_failure: Mutex::default(),
        });
        let named = named.map(|open| state.add_device(open));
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
                // A quarter of the workers go on while a GPU starts, and so do all in a job with only a few.
                let makes_way = number >= (resources.threads / 4).max(4);
                let (new_tasks, coded, for_device, done) = ends.clone();

                let worker = move || Worker { state, work, coder: SlotCoder::default(), done, makes_way };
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
