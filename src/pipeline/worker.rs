//! A worker is a thread that loads blocks, codes those that no device would finish sooner, and unloads them.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select_biased};

use super::lanes::Waiting;
use super::{InFlight, PipelineState, StopOnPanic, Work};
use crate::api::{Activity, Error};
use crate::codec;
use crate::engine::device_pool::PooledDevice;
use crate::engine::meter::CpuTime;
use crate::engine::slot::Slot;
use crate::engine::slot::SlotCoder;
use crate::sys::threads::locked;

/// Workers leave all coding to a device that is this many times as fast as all of them together.
const FAR_QUICKER: f64 = 4.0;

pub(super) struct Worker<'a, W: Work> {
    pub state: &'a PipelineState,
    pub work: &'a W,
    pub coder: SlotCoder,
    pub done: Sender<InFlight<W::Task>>,
    /// Whether this worker pauses while the first GPU starts.
    pub pauses_for_gpu: bool,
}

impl<W: Work> Worker<'_, W> {
    /// Handles tasks until none is left. Nothing is sent on the second sender of `for_device`; dropping it tells the
    /// lanes that no more blocks will come from this worker.
    pub fn run(
        mut self,
        new_tasks: Receiver<InFlight<W::Task>>,
        coded: Receiver<InFlight<W::Task>>,
        for_device: (Sender<Waiting<W::Task>>, Sender<()>),
    ) {
        let _guard = StopOnPanic(&self.state.pool);
        loop {
            pause_for_gpu(self.state, self.pauses_for_gpu);
            // Coded tasks go first, because finishing them frees buffers.
            select_biased! {
                recv(coded) -> in_flight => match in_flight {
                    Ok(in_flight) => self.finish(in_flight),
                    Err(_) => return,
                },
                recv(new_tasks) -> in_flight => match in_flight {
                    Ok(in_flight) => self.start(in_flight, &for_device.0),
                    Err(_) => break,
                },
            }
        }
        drop(for_device);
        coded.into_iter().for_each(|in_flight| self.finish(in_flight));
    }

    fn start(&mut self, mut in_flight: InFlight<W::Task>, for_device: &Sender<Waiting<W::Task>>) {
        let PipelineState { resources, pool, devices, meter, .. } = self.state;
        if pool.is_closed() {
            return self.finish(in_flight);
        }
        let load = || self.work.load(&mut in_flight.task, &mut in_flight.slot, &mut self.coder.engine);
        in_flight.failure = meter.time(self.work.activities()[1], load).err();
        let size = in_flight.slot.bytes().len();
        meter.add_loaded(size);
        if in_flight.failure.is_some() || !in_flight.slot.has_request() {
            meter.add_cpu_coding(CpuTime { loaded: size as u64, ..CpuTime::default() });
            return self.finish(in_flight);
        }
        if resources.cpu_may_code()
            && (!devices.is_working() || self.helps_devices(in_flight.slot.original_size(), for_device.len()))
        {
            // If a device joins meanwhile, a slow block is handed to it, so as not to hold up all the later ones.
            self.code(&mut in_flight.slot, |time_left| devices.is_working() && time_left > 2 * devices.latency());
        }
        if in_flight.slot.has_request() {
            // This fails only after a panic, which `run` passes on.
            let _ = for_device.send((in_flight, Instant::now()));
        } else {
            self.finish(in_flight);
        }
    }

    /// Whether the CPU should code a block though devices are working. That takes cores from the threads that feed
    /// them, so it pays only if they are behind and not far quicker. The block must also be quick to code: results are
    /// taken in order, and a slow one would leave the devices without free buffers.
    fn helps_devices(&self, size: usize, waiting_blocks: usize) -> bool {
        let PipelineState { resources, devices, meter, .. } = self.state;
        let CpuTime { time, original, .. } = meter.cpu_coding();
        let own_time = time.mul_f64(size as f64 / original.max(size as u64) as f64);
        devices.is_behind(waiting_blocks)
            && devices
                .pace()
                .is_some_and(|pace| pace * own_time.as_secs_f64() < FAR_QUICKER * (resources.threads * size) as f64)
            && own_time < devices.latency()
    }

    /// Codes the slot on the CPU. `gives_up` is asked now and then, with the expected time for the rest.
    fn code(&mut self, slot: &mut Slot, gives_up: impl Fn(Duration) -> bool) {
        let (state, sizes) = (self.state, [slot.bytes().len(), slot.original_size()]);
        let (mut step_start, mut total_time, mut metered_share) = (Instant::now(), Duration::ZERO, 0.0);
        let mut end_step = |share_done: f64, may_pause: bool| {
            let time = step_start.elapsed();
            let [loaded, original] = sizes.map(|size| (size as f64 * (share_done - metered_share)) as u64);
            state.meter.add_cpu_coding(CpuTime { time, loaded, original });
            // The worker pauses within a block too, since at a high level one block takes as long as a GPU's start.
            pause_for_gpu(state, may_pause);
            (step_start, total_time, metered_share) = (Instant::now(), total_time + time, share_done);
            total_time.mul_f64((1.0 - share_done) / share_done)
        };
        self.coder.code(slot, &mut |share_done| gives_up(end_step(share_done, self.pauses_for_gpu)));
        if !slot.has_request() {
            end_step(1.0, false);
        }
    }

    /// Checks the body that `pooled` has made, or else its verdict that the block is damaged or not worth encoding.
    fn confirm_on_cpu(&mut self, pooled: &PooledDevice, slot: &mut Slot) -> Option<Error> {
        let PipelineState { resources, devices, meter, .. } = self.state;
        let confirmed = meter.time(Activity::Check, || match slot.unchecked_body.take() {
            // Once a device has been wrong, even a body that decodes may not be the one that the CPU would write.
            Some((coding, body)) => {
                (!pooled.checks.was_wrong() && self.coder.accept_if_valid(slot, coding, &body)).then_some(coding)
            }
            // A confirmed verdict of damage is counted as `STORED` too. That is harmless, as only encoding is sampled.
            None => (!self.coder.code_and_check(slot)).then_some(codec::Coding::STORED),
        });
        let Some(coding) = confirmed else {
            devices.retire_as_wrong(pooled, resources.workload);
            return pooled.fatal_error(resources.cpu_may_code());
        };
        pooled.checks.note_right(coding);
        pooled.blocks_coded.fetch_add(1, Relaxed);
        None
    }

    fn finish(&mut self, mut in_flight: InFlight<W::Task>) {
        if let Some(pooled) =
            in_flight.to_confirm.take().filter(|_| in_flight.failure.is_none() && !self.state.pool.is_closed())
        {
            in_flight.failure = self.confirm_on_cpu(&pooled, &mut in_flight.slot);
        }
        if in_flight.failure.is_none() && !self.state.pool.is_closed() {
            if in_flight.slot.has_request() {
                self.code(&mut in_flight.slot, |_| false);
            }
            let unload = || self.work.unload(&mut in_flight.task, &in_flight.slot, &mut self.coder);
            in_flight.failure = self.state.meter.time(self.work.activities()[2], unload).err();
        } else {
            in_flight.failure.get_or_insert(Error::Cancelled);
        }
        // This fails only once the collector has stopped.
        let _ = self.done.send(in_flight);
    }
}

/// Waits for as long as the first GPU is starting.
fn pause_for_gpu(state: &PipelineState, may_pause: bool) {
    drop(may_pause.then(|| locked(&state.gpu_start)));
}
