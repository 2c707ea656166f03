//! Moves blocks through the engines on many threads, and hands them back in order.
//!
//! ```text
//! produce -> load -> CPU engine or device lane -> unload -> collect
//! 1 thread   workers                              workers   the caller's thread
//! ```
//!
//! A job keeps one buffer from start to end, so the pool of buffers bounds all memory and all queues.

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

use crossbeam_channel::{bounded, unbounded};

use crate::api::setting::START_A_THREAD;
use crate::api::{Activity, Error, Result, Usage};
use crate::codec::CpuEngine;
use crate::engine::device_pool::{DevicePool, PooledDevice};
use crate::engine::meter::Meter;
use crate::engine::slot::{Slot, SlotCoder};
use crate::sys::threads::locked;
use pool::BufferPool;
use worker::Worker;

pub(crate) use budget::Budget;
pub(crate) use feed::Feed;
pub(crate) use resources::JobResources;
pub(crate) use results::Results;

/// The parallel steps on either side of an engine.
pub(crate) trait Work: Sync {
    type Task: Send;

    /// What `produce`, `load`, `unload` and `collect` are doing, for the report of busy times.
    fn activities(&self) -> [Activity; 4];

    /// Whether every body that a device encodes is to be checked, even if the device is a tested one.
    fn checks_every_body(&self) -> bool {
        false
    }

    /// Fills the slot and gives it its order.
    fn load(&self, task: &mut Self::Task, slot: &mut Slot, engine: &mut CpuEngine) -> Result<()>;
    /// Uses the coded slot.
    fn unload(&self, task: &mut Self::Task, slot: &Slot, coder: &mut SlotCoder) -> Result<()>;
}

struct InFlight<Task> {
    number: u64,
    task: Task,
    slot: Slot,
    failure: Option<Error>,
    /// The device whose result for this block the CPU has yet to confirm.
    to_confirm: Option<Arc<PooledDevice>>,
}

struct PipelineState<'a> {
    resources: &'a JobResources,
    pool: BufferPool,
    devices: DevicePool,
    meter: Meter,
    checks_every_body: bool,
    /// Held while the first GPU starts. Most of many workers rest meanwhile, since busy cores slow a driver down.
    gpu_start: Mutex<()>,
    /// Why the producer stopped early. It counts after the jobs that were submitted.
    producer_failure: Mutex<Option<Error>>,
}

/// Stops the producer when its thread ends early, also by a panic, so that no thread waits for ever.
struct StopOnPanic<'a>(&'a BufferPool);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.close();
        }
    }
}

/// Runs the jobs that `produce` submits, for as long as `collect` takes their results.
pub(crate) fn run<W: Work, T>(
    resources: &JobResources,
    work: &W,
    produce: impl FnOnce(Feed<W::Task>) -> Result<()> + Send,
    collect: impl FnOnce(Results<W::Task>) -> Result<T>,
) -> Result<(T, Usage)> {
    let named = resources.named_device()?.cloned();
    let (pool, (devices, gpu_start, producer_failure)) = (BufferPool::new(resources), Default::default());
    let (meter, checks_every_body) = (Meter::new(), work.checks_every_body());
    let shared = &PipelineState { resources, pool, devices, meter, checks_every_body, gpu_start, producer_failure };
    let (fresh_in, fresh) = bounded(resources.threads.min(16));
    let (for_device_in, for_device) = unbounded();
    let (loading, ended) = bounded(0);
    let (coded_in, coded) = unbounded();
    let (done_in, done) = unbounded();

    let (collected, threads) = thread::scope(|scope| {
        let _guard = StopOnPanic(&shared.pool);
        let ends = (fresh, coded, (for_device_in, loading), done_in);
        let start_worker = move |number: usize| {
            let (fresh, coded, for_device, done) = ends.clone();
            spawn(scope, move || {
                Worker {
                    shared,
                    work,
                    coder: SlotCoder::default(),
                    done,
                    rests_for_gpu: number >= (resources.threads / 4).max(4),
                }
                .run(fresh, coded, for_device)
            })
        };
        start_worker(0)?;
        spawn(scope, move || lanes::serve(shared, named, (for_device, ended), coded_in))?;
        let producer = spawn(scope, move || {
            let _guard = StopOnPanic(&shared.pool);
            // The workers must not see the end before the failure is stored, so `fresh_in` outlives the feed.
            let failure = produce(Feed::new(shared, fresh_in.clone(), work.activities()[0])).err();
            *locked(&shared.producer_failure) = failure;
        })?;
        // Where the number of threads is limited, fewer are only slower.
        let threads = 1 + (1..resources.threads).map_while(move |number| start_worker(number).ok()).count();

        let collected = collect(Results::new(shared, done, work.activities()[3]));
        shared.pool.close();
        producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        collected.map(|collected| (collected, threads))
    })?;
    Ok((collected, Usage { threads, devices: shared.devices.usage(), busy: shared.meter.activities() }))
}

pub(crate) fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    body: impl FnOnce() -> T + Send + 'scope,
) -> Result<thread::ScopedJoinHandle<'scope, T>> {
    let failure = |source| Error::io("", START_A_THREAD, source);
    thread::Builder::new().spawn_scoped(scope, body).map_err(failure)
}
