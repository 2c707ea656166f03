//! Moves blocks through the engines on many threads, and hands them back in order.
//!
//! ```text
//! produce -> load -> CPU engine or device lane -> unload -> collect
//! 1 thread   workers                              workers   the caller's thread
//! ```
//!
//! A job keeps one buffer from start to end, so the pool of buffers bounds all memory and all queues.

mod engines;
mod lanes;
mod pool;
mod slot;
mod usage;

use std::collections::BTreeMap;
use std::thread;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};

use crate::codec::CpuEngine;
use crate::{Error, Result};
pub(crate) use engines::Engines;
use pool::Pool;
use slot::Coder;
pub(crate) use slot::{Order, Outcome, Slot};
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
    fn unload(&self, job: &mut Self::Job, slot: &Slot) -> Result<()>;
}

struct Task<Job> {
    number: u64,
    job: Job,
    slot: Slot,
    failure: Option<Error>,
}

/// Where the producer gets slots and submits jobs.
pub(crate) struct Feed<'a, Job> {
    shared: &'a Shared<'a>,
    fresh: Sender<Task<Job>>,
    submitted: u64,
    activity: Activity,
    busy_since: Instant,
}

impl<Job> Feed<'_, Job> {
    /// Waits for a free buffer. Fails once the pipeline is stopping, with an error that `run` discards.
    pub fn slot(&mut self) -> Result<Slot> {
        self.waiting(|feed| feed.shared.pool.take().map(Slot::new))
    }

    pub fn submit(&mut self, job: Job, slot: Slot) -> Result<()> {
        let task = Task { number: self.submitted, job, slot, failure: None };
        self.submitted += 1;
        self.waiting(|feed| feed.fresh.send(task).map_err(|_| pool::stopped()))
    }

    fn waiting<T>(&mut self, wait: impl FnOnce(&Self) -> T) -> T {
        self.shared.meter.add(self.activity, self.busy_since.elapsed());
        let result = wait(self);
        self.busy_since = Instant::now();
        result
    }
}

struct Shared<'a> {
    engines: &'a Engines,
    pool: Pool,
    meter: Meter,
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

/// Runs every job that `produce` submits. The error is that of the earliest job to fail; all the
/// jobs before it are collected.
pub(crate) fn run<W: Work>(
    engines: &Engines,
    block_size: usize,
    work: &W,
    produce: impl FnOnce(&mut Feed<W::Job>) -> Result<()> + Send,
    mut collect: impl FnMut(W::Job, &Slot) -> Result<()>,
) -> Result<Usage> {
    let shared = &Shared { engines, pool: Pool::new(engines, block_size), meter: Meter::default() };
    let (fresh_in, fresh) = bounded(engines.threads.min(16));
    let (for_device_in, for_device) = unbounded();
    let (coded_in, coded) = unbounded();
    let (done_in, done) = unbounded();

    thread::scope(|scope| {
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
            let mut feed = Feed {
                shared,
                fresh: fresh_in,
                submitted: 0,
                activity: work.activities()[0],
                busy_since: Instant::now(),
            };
            let produced = produce(&mut feed);
            feed.waiting(|_| produced)
        })?;

        let collected =
            collect_in_order(shared, done, |job, slot| shared.meter.time(work.activities()[3], || collect(job, slot)));
        shared.pool.close();
        let produced = producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        collected.and(produced)
    })?;
    Ok(shared.meter.usage(engines))
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    body: impl FnOnce() -> T + Send + 'scope,
) -> Result<thread::ScopedJoinHandle<'scope, T>> {
    let failure = |source| Error::Io { path: "--threads".into(), action: "start a thread", source };
    thread::Builder::new().spawn_scoped(scope, body).map_err(failure)
}

fn collect_in_order<Job>(
    shared: &Shared,
    done: Receiver<Task<Job>>,
    mut collect: impl FnMut(Job, &Slot) -> Result<()>,
) -> Result<()> {
    let (mut early, mut next) = (BTreeMap::new(), 0);
    for task in done {
        early.insert(task.number, task);
        while let Some(task) = early.remove(&next) {
            task.failure.map_or(Ok(()), Err)?;
            collect(task.job, &task.slot)?;
            shared.pool.give_back(task.slot.into_buffer());
            next += 1;
        }
    }
    Ok(())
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
            return;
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
            task.failure = meter.time(self.work.activities()[2], || self.work.unload(&mut task.job, &task.slot)).err();
        } else {
            task.failure.get_or_insert_with(pool::stopped);
        }
        // This fails only once the collector has stopped.
        let _ = self.done.send(task);
    }
}
