//! A worker is a thread that loads blocks, codes those that no device would finish sooner, and unloads them.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select_biased};

use super::lanes::{Unconfirmed, Waiting};
use super::{InFlight, PipelineState, StopOnPanic, Work, start_policy};
use crate::api::{Activity, Error};
use crate::engine::meter::CpuTime;
use crate::engine::slot::{Outcome, Request, Slot, SlotCoder};
use crate::sys::scheduling::LongSlice;

/// Workers leave all coding to a device that is this many times as fast as all of them together.
const FAR_QUICKER: f64 = 4.0;
/// They do all coding themselves beside a device that has less than this share of their speed.
const FAR_SLOWER: f64 = 0.5;

pub(super) struct Worker<'a, W: Work> {
    pub state: &'a PipelineState,
    pub work: &'a W,
    pub coder: SlotCoder,
    pub done: Sender<InFlight<W::Task>>,
    /// Whether this worker pauses while a GPU starts.
    pub makes_way: bool,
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
        let _long_slice = LongSlice::take();
        loop {
            if self.makes_way {
                self.state.resources.starter.make_way();
            }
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
        self.state.resources.starter.resume();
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

        let (slot, is_behind) = (&mut in_flight.slot, devices.is_behind(for_device.len()));
        let (saved, cpu_time) = (self.time_saved_on(slot, is_behind), start_policy::cpu_time(slot));
        resources.starter.note_block(slot.original_size() as u64, saved, cpu_time);
        let Some(programs) = slot.request().map(Request::programs).filter(|_| in_flight.failure.is_none()) else {
            return self.finish(in_flight);
        };
        if resources.cpu_may_code() {
            devices.note_demand(programs, slot.original_size());
            let size = slot.original_size();
            if self.outruns_devices() {
                self.code(slot, |_| false);
            } else if !devices.are_ready_for(programs) || is_behind && self.helps_devices(size) {
                // If a device joins meanwhile, a slow block is handed to it, so as not to hold up all the later ones.
                self.code(slot, |time_left| time_left > 2 * devices.latency() && devices.are_ready_for(programs));
            }
        }
        if in_flight.slot.has_request() && !self.state.is_stopping() {
            // This fails only after a panic, which `run` passes on.
            let _ = for_device.send((in_flight, Instant::now()));
        } else {
            self.finish(in_flight);
        }
    }

    /// How much of the job's time one more GPU would save on this block.
    fn time_saved_on(&self, slot: &Slot, is_behind: bool) -> Duration {
        let (PipelineState { resources, devices, .. }, size) = (self.state, slot.original_size() as u64);
        if !devices.is_working() {
            return start_policy::time_saved(size, start_policy::cpu_time(slot), resources.threads);
        }
        let pace = devices.pace().filter(|_| is_behind && slot.has_request());
        pace.map_or(Duration::ZERO, |pace| Duration::from_secs_f64(size as f64 / pace.max(1.0)))
    }

    /// The devices' speed as a multiple of that of all workers together, once both have been measured.
    fn relative_pace(&self) -> Option<f64> {
        let PipelineState { resources, devices, meter, .. } = self.state;
        let (pace, CpuTime { time, original }) = (devices.pace()?, meter.cpu_coding());
        Some(pace * time.as_secs_f64() / (original.max(1) * resources.threads as u64) as f64)
    }

    /// Whether the devices should get no more blocks. Results are taken in order, so a slow device sets the job's
    /// speed. A tested one is known to be fast, and can only seem slow for a while.
    fn outruns_devices(&self) -> bool {
        self.relative_pace().is_some_and(|pace| pace > 0.0 && pace < FAR_SLOWER)
            && !self.state.devices.has_tested_device()
    }

    /// Whether the CPU should code a block while the devices are behind. That takes cores from the threads that feed
    /// them, so it pays only if they are not far quicker. The block must also be quick to code: results are taken in
    /// order, and a slow one would leave the devices without free buffers.
    fn helps_devices(&self, size: usize) -> bool {
        let PipelineState { devices, meter, .. } = self.state;
        let CpuTime { time, original } = meter.cpu_coding();
        let own_time = time.mul_f64(size as f64 / original.max(size as u64) as f64);
        self.relative_pace().is_some_and(|pace| pace < FAR_QUICKER) && own_time < devices.latency()
    }

    /// Codes the slot on the CPU. `gives_up` is asked now and then, with the expected time for the rest. The slot keeps
    /// its request if that returns true, or if the job is stopping.
    fn code(&mut self, slot: &mut Slot, gives_up: impl Fn(Duration) -> bool) {
        let (state, size) = (self.state, slot.original_size());
        let (mut time, mut step_start, mut last_share) = (Duration::ZERO, Instant::now(), 0.0);
        self.coder.code(slot, &mut |share_done| {
            state.resources.control.advance_by((size as f64 * (share_done - last_share)) as u64);
            (time, last_share) = (time + step_start.elapsed(), share_done);
            // At a high level one block takes as long as a GPU's start, so the worker pauses within a block too.
            if self.makes_way {
                state.resources.starter.make_way();
            }
            step_start = Instant::now();
            state.is_stopping() || gives_up(time.mul_f64((1.0 - share_done) / share_done))
        });
        let share_done = if slot.has_request() { last_share } else { 1.0 };
        self.state
            .meter
            .add_cpu_coding(CpuTime { time: time + step_start.elapsed(), original: (size as f64 * share_done) as u64 });
    }

    /// Checks a device's output, or else its verdict that the block is damaged or not worth encoding.
    fn confirm(&mut self, Unconfirmed { pooled, outcome, output }: Unconfirmed, slot: &mut Slot) -> Option<Error> {
        let PipelineState { resources, devices, meter, .. } = self.state;
        let is_right = meter.time(Activity::Check, || match (outcome, output) {
            // Once a device has been wrong, even a body that decodes may not be the one that the CPU would write.
            (Outcome::Encoded(_), _) if pooled.checks.was_wrong() => false,
            // An original with a wrong CRC is the device's fault only if the CPU gets the right one.
            (_, Some((mut spare, size))) => {
                self.coder.accept_if_valid(slot, outcome, (&mut spare.buffer, size))
                    || outcome == Outcome::Decoded && !self.coder.code_and_check(slot)
            }
            (_, None) => {
                !pooled.checks.was_wrong() && self.coder.accept_as_incompressible(slot)
                    || !self.coder.code_and_check(slot)
            }
        });
        if !is_right {
            devices.retire_as_wrong(&pooled, resources.workload);
            return pooled.fatal_error(resources.cpu_may_code());
        }
        if let Some(coding) = outcome.coding() {
            pooled.checks.note_right(coding);
        }
        pooled.blocks_coded.fetch_add(1, Relaxed);
        None
    }

    fn finish(&mut self, mut in_flight: InFlight<W::Task>) {
        if let Some(unconfirmed) =
            in_flight.unconfirmed.take().filter(|_| in_flight.failure.is_none() && !self.state.pool.is_closed())
        {
            in_flight.failure = self.confirm(unconfirmed, &mut in_flight.slot);
        }
        if in_flight.failure.is_none() && in_flight.slot.has_request() && !self.state.is_stopping() {
            self.code(&mut in_flight.slot, |_| false);
        }
        if in_flight.failure.is_none() && !in_flight.slot.has_request() && !self.state.pool.is_closed() {
            let unload = || self.work.unload(&mut in_flight.task, &mut in_flight.slot, &mut self.coder);
            in_flight.failure = self.state.meter.time(self.work.activities()[2], unload).err();
            // A device's blocks are in pinned buffers, which must stay in the pool.
            if W::is_done_with_block(&in_flight.task) && !self.state.devices.is_working() {
                self.coder.take_back_output(&mut in_flight.slot);
            }
        } else {
            in_flight.failure.get_or_insert(Error::Cancelled);
        }
        // This fails only once the collector has stopped.
        let _ = self.done.send(in_flight);
    }
}
