//! Moves blocks through the engines on many threads, and hands them back in order.
//!
//! ```text
//! produce -> load -> CPU engine or device lane -> unload -> collect
//! 1 thread   workers                              workers   the caller's thread
//! ```
//!
//! A job keeps one buffer from start to end, so the pool of buffers bounds all memory and all queues.

mod engines;
mod feed;
mod lanes;
mod pool;
mod results;
mod slot;
mod usage;

use std::sync::Mutex;
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};

use crate::codec::CpuEngine;
use crate::sync::locked;
use crate::{Error, Result};
pub(crate) use engines::Engines;
pub(crate) use feed::Feed;
use pool::Pool;
pub(crate) use results::Results;
pub(crate) use slot::{Coder, Order, Outcome, Slot};
use usage::Meter;
pub use usage::{Activity, Usage};

/// The parallel steps on either side of an engine.
pub(crate) trait Work: Sync {
    type Job: Send;

    /// What `produce`, `load`, `unload` and `collect` are doing, for the report of busy times.
    fn activities(&self) -> [Activity; 4];

    /// Fills the slot and gives it its order.
    fn load(&self, job: &mut Self::Job, slot: &mut Slot, engine: &mut CpuEngine) -> Result<()>;
    /// Uses the coded slot.
    fn unload(&self, job: &mut Self::Job, slot: &Slot, coder: &mut Coder) -> Result<()>;
}

struct Task<Job> {
    number: u64,
    job: Job,
    slot: Slot,
    failure: Option<Error>,
}

struct Shared<'a> {
    engines: &'a Engines,
    pool: Pool,
    meter: Meter,
    /// Why the producer stopped early. It counts after the jobs that were submitted.
    producer_failure: Mutex<Option<Error>>,
}

/// Stops the producer when its thread ends early, also by a panic, so that no thread waits for ever.
struct StopOnPanic<'a>(&'a Pool);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.close();
        }
    }
}

/// Runs the jobs that `produce` submits, for as long as `collect` takes their results.
pub(crate) fn run<W: Work, T>(
    engines: &Engines,
    block_size: usize,
    work: &W,
    produce: impl FnOnce(Feed<W::Job>) -> Result<()> + Send,
    collect: impl FnOnce(Results<W::Job>) -> Result<T>,
) -> Result<(T, Usage)> {
    let pool = Pool::new(engines, block_size);
    let shared = &Shared { engines, pool, meter: Meter::default(), producer_failure: Mutex::default() };
    let (fresh_in, fresh) = bounded(engines.threads.min(16));
    let (for_device_in, for_device) = unbounded();
    let (coded_in, coded) = unbounded();
    let (done_in, done) = unbounded();

    let collected = thread::scope(|scope| {
        let _guard = StopOnPanic(&shared.pool);
        let spawned = (0..engines.threads).try_for_each(|_| {
            let (fresh, coded, for_device, done) =
                (fresh.clone(), coded.clone(), for_device_in.clone(), done_in.clone());
            spawn(scope, move || Worker { shared, work, coder: Coder::default(), done }.run(fresh, coded, for_device))
                .map(drop)
        });
        drop((fresh, coded, for_device_in, done_in));
        spawned?;
        spawn(scope, move || lanes::serve(shared, for_device, coded_in))?;
        let producer = spawn(scope, move || {
            let _guard = StopOnPanic(&shared.pool);
            // The workers must not see the end before the failure is stored, so `fresh_in` outlives the feed.
            let failure = produce(Feed::new(shared, fresh_in.clone(), work.activities()[0])).err();
            *locked(&shared.producer_failure) = failure;
        })?;

        let collected = collect(Results::new(shared, done, work.activities()[3]));
        shared.pool.close();
        producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        collected
    })?;
    Ok((collected, shared.meter.usage(engines)))
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    body: impl FnOnce() -> T + Send + 'scope,
) -> Result<thread::ScopedJoinHandle<'scope, T>> {
    let failure = |source| Error::Io { path: "--threads".into(), action: "start a thread", source };
    thread::Builder::new().spawn_scoped(scope, body).map_err(failure)
}

struct Worker<'a, W: Work> {
    shared: &'a Shared<'a>,
    work: &'a W,
    coder: Coder,
    done: Sender<Task<W::Job>>,
}

impl<W: Work> Worker<'_, W> {
    fn run(mut self, fresh: Receiver<Task<W::Job>>, coded: Receiver<Task<W::Job>>, for_device: Sender<Task<W::Job>>) {
        let _guard = StopOnPanic(&self.shared.pool);
        loop {
            // Finishing first frees buffers.
            select_biased! {
                recv(coded) -> task => match task {
                    Ok(task) => self.finish(task),
                    Err(_) => return,
                },
                recv(fresh) -> task => match task {
                    Ok(task) => self.start(task, &for_device),
                    Err(_) => break,
                },
            }
        }
        drop(for_device);
        coded.into_iter().for_each(|task| self.finish(task));
    }

    fn start(&mut self, mut task: Task<W::Job>, for_device: &Sender<Task<W::Job>>) {
        if self.shared.pool.is_closed() {
            return self.finish(task);
        }
        let load = || self.work.load(&mut task.job, &mut task.slot, &mut self.coder.engine);
        task.failure = self.shared.meter.time(self.work.activities()[1], load).err();
        if task.failure.is_none() && task.slot.wants_device() {
            // This fails only after a panic, which `run` passes on.
            let _ = for_device.send(task);
        } else {
            self.finish(task);
        }
    }

    fn finish(&mut self, mut task: Task<W::Job>) {
        let meter = &self.shared.meter;
        if task.failure.is_none() && !self.shared.pool.is_closed() {
            if task.slot.has_order() {
                meter.time(Activity::CpuCoding, || self.coder.carry_out(&mut task.slot));
            }
            let unload = || self.work.unload(&mut task.job, &task.slot, &mut self.coder);
            task.failure = meter.time(self.work.activities()[2], unload).err();
        } else {
            task.failure.get_or_insert(Error::Cancelled);
        }
        // This fails only once the collector has stopped.
        let _ = self.done.send(task);
    }
}
