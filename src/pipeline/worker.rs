//! A thread that loads blocks, codes those that no device would finish sooner, and unloads them.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select_biased};

use super::lanes::Waiting;
use super::{Shared, StopOnPanic, Task, Work};
use crate::api::{Activity, Error};
use crate::codec;
use crate::engine::device_pool::Member;
use crate::engine::meter::Coding;
use crate::engine::slot::Coder;
use crate::engine::slot::Slot;
use crate::sys::threads::locked;

const FAR_QUICKER: f64 = 4.0;

pub(super) struct Worker<'a, W: Work> {
    pub shared: &'a Shared<'a>,
    pub work: &'a W,
    pub coder: Coder,
    pub done: Sender<Task<W::Job>>,
    pub rests_for_gpu: bool,
}

impl<W: Work> Worker<'_, W> {
    /// The second sender is only held, for as long as blocks may be sent to the first.
    pub fn run(
        mut self,
        fresh: Receiver<Task<W::Job>>,
        coded: Receiver<Task<W::Job>>,
        for_device: (Sender<Waiting<W::Job>>, Sender<()>),
    ) {
        let _guard = StopOnPanic(&self.shared.pool);
        loop {
            rest(self.shared, self.rests_for_gpu);
            // Finishing first frees buffers.
            select_biased! {
                recv(coded) -> task => match task {
                    Ok(task) => self.finish(task),
                    Err(_) => return,
                },
                recv(fresh) -> task => match task {
                    Ok(task) => self.start(task, &for_device.0),
                    Err(_) => break,
                },
            }
        }
        drop(for_device);
        coded.into_iter().for_each(|task| self.finish(task));
    }

    fn start(&mut self, mut task: Task<W::Job>, for_device: &Sender<Waiting<W::Job>>) {
        let Shared { engines, pool, fleet, meter, .. } = self.shared;
        if pool.is_closed() {
            return self.finish(task);
        }
        let load = || self.work.load(&mut task.job, &mut task.slot, &mut self.coder.engine);
        task.failure = meter.time(self.work.activities()[1], load).err();
        let size = task.slot.bytes().len();
        meter.add_loaded(size);
        if task.failure.is_some() || !task.slot.has_order() {
            meter.add_cpu_coding(Coding { loaded: size as u64, ..Coding::default() });
            return self.finish(task);
        }
        if engines.cpu_may_code()
            && (!fleet.is_working() || self.helps_devices(task.slot.original_size(), for_device.len()))
        {
            // A device may join meanwhile, and then the rest of the block should not hold up all that follows it.
            self.code(&mut task.slot, |time_left| fleet.is_working() && time_left > 2 * fleet.latency());
        }
        if task.slot.has_order() {
            // This fails only after a panic, which `run` passes on.
            let _ = for_device.send((task, Instant::now()));
        } else {
            self.finish(task);
        }
    }

    /// Coding takes cores from the threads that feed the devices, so it helps only devices that are behind and not
    /// far quicker. Even then, results are taken in order, and a slow block would leave them without free buffers.
    fn helps_devices(&self, size: usize, waiting_blocks: usize) -> bool {
        let Shared { engines, fleet, meter, .. } = self.shared;
        let Coding { time, original, .. } = meter.cpu_coding();
        let own_time = time.mul_f64(size as f64 / original.max(size as u64) as f64);
        fleet.is_behind(waiting_blocks)
            && fleet
                .pace()
                .is_some_and(|pace| pace * own_time.as_secs_f64() < FAR_QUICKER * (engines.threads * size) as f64)
            && own_time < fleet.latency()
    }

    /// `gives_up` is asked now and then, with the time that the rest of the block should take.
    fn code(&mut self, slot: &mut Slot, gives_up: impl Fn(Duration) -> bool) {
        let (shared, sizes) = (self.shared, [slot.bytes().len(), slot.original_size()]);
        let (mut step_start, mut total_time, mut metered_share) = (Instant::now(), Duration::ZERO, 0.0);
        let mut end_step = |share_done: f64, may_rest: bool| {
            let time = step_start.elapsed();
            let [loaded, original] = sizes.map(|size| (size as f64 * (share_done - metered_share)) as u64);
            shared.meter.add_cpu_coding(Coding { time, loaded, original });
            // At a high level, one block takes about as long as a GPU's start.
            rest(shared, may_rest);
            (step_start, total_time, metered_share) = (Instant::now(), total_time + time, share_done);
            total_time.mul_f64((1.0 - share_done) / share_done)
        };
        self.coder.carry_out(slot, &mut |share_done| gives_up(end_step(share_done, self.rests_for_gpu)));
        if !slot.has_order() {
            end_step(1.0, false);
        }
    }

    /// Checks the body that `member` has made, or else its verdict that the block is damaged or not worth encoding.
    fn second_opinion(&mut self, member: &Member, slot: &mut Slot) -> Option<Error> {
        let Shared { engines, fleet, meter, .. } = self.shared;
        let confirmed = meter.time(Activity::Check, || match slot.unchecked_body.take() {
            // Once a device has been wrong, even a body that decodes may not be the one that the CPU would write.
            Some((coding, body)) => {
                (!member.checks.was_wrong() && self.coder.accepts(slot, coding, &body)).then_some(coding)
            }
            // Only encoding is sampled, so a confirmed verdict of damage counts towards nothing.
            None => (!self.coder.succeeds_at(slot)).then_some(codec::Coding::STORED),
        });
        let Some(coding) = confirmed else {
            fleet.retire_as_wrong(member, engines.workload);
            return member.fatal_error(engines);
        };
        member.checks.note_right(coding);
        member.blocks_coded.fetch_add(1, Relaxed);
        None
    }

    fn finish(&mut self, mut task: Task<W::Job>) {
        if let Some(member) = task.doubted.take().filter(|_| task.failure.is_none() && !self.shared.pool.is_closed()) {
            task.failure = self.second_opinion(&member, &mut task.slot);
        }
        if task.failure.is_none() && !self.shared.pool.is_closed() {
            if task.slot.has_order() {
                self.code(&mut task.slot, |_| false);
            }
            let unload = || self.work.unload(&mut task.job, &task.slot, &mut self.coder);
            task.failure = self.shared.meter.time(self.work.activities()[2], unload).err();
        } else {
            task.failure.get_or_insert(Error::Cancelled);
        }
        // This fails only once the collector has stopped.
        let _ = self.done.send(task);
    }
}

/// Waits for as long as the first GPU is starting.
fn rest(shared: &Shared, may_rest: bool) {
    drop(may_rest.then(|| locked(&shared.gpu_start)));
}
