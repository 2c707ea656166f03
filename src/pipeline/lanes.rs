//! Gathers blocks into batches for the device. Each lane is a thread that uploads, runs and
//! downloads a batch in turn, so with several of them the bus and the kernels work at once.

use std::collections::VecDeque;
use std::iter;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select_biased};

use super::pool::Spare;
use super::{InFlight, PipelineState, StopOnPanic};
use crate::api::Result;
use crate::engine::batch::{self, Answer};
use crate::engine::device_pool::PooledDevice;
use crate::engine::slot::Outcome;
use crate::opencl::Lane;
use crate::sys::threads::locked;

/// A batch is sent off unfilled when no block has come for this long.
const GATHER_TIMEOUT: Duration = Duration::from_millis(4);

/// A loaded task, and the time at which it began to wait for a device.
pub(super) type Waiting<Task> = (InFlight<Task>, Instant);

/// A device's result that a worker must check. Meanwhile the slot keeps its content and its request.
pub(super) struct Unconfirmed {
    pub pooled: Arc<PooledDevice>,
    pub outcome: Outcome,
    pub output: Option<(Spare, usize)>,
}

/// Starts the lanes of each device that joins. Returns once the workers close `ended`, after their last block.
pub(super) fn serve<Task: Send>(
    state: &PipelineState,
    named: Option<Arc<PooledDevice>>,
    (incoming, ended): (Receiver<Waiting<Task>>, Receiver<()>),
    coded: Sender<InFlight<Task>>,
) {
    let _guard = StopOnPanic(&state.pool);
    let (resources, gathering) = (&state.resources, &Mutex::new(incoming));
    resources.engine.threads.scope(|scope| {
        let start_lanes = |pooled: Arc<PooledDevice>| {
            let driver = || LaneDriver { state, pooled: Arc::clone(&pooled), coded: coded.clone() };
            let started = iter::repeat_with(driver)
                .take(pooled.batching.lanes)
                .map(|driver| scope.spawn(move || driver.run(gathering)));
            // If no thread can be started for a lane, this thread drives one. Fewer lanes are only slower.
            if started.flatten().count() == 0 {
                driver().run(gathering);
            }
        };
        named.into_iter().for_each(start_lanes);
        // The workers stop when `coded` closes, so it stays open until they have loaded every block.
        loop {
            let arrival = select_biased! {
                recv(ended) -> _ => break,
                recv(resources.starter.arrivals) -> arrival => arrival.ok().flatten(),
            };
            let pooled = arrival.map(|open| state.add_device(open));
            resources.starter.resume();
            if let Some(pooled) = pooled {
                resources.starter.note_join();
                start_lanes(pooled);
            }
        }
        drop(coded);
    });
}

/// The thread of one lane.
struct LaneDriver<'a, Task> {
    state: &'a PipelineState,
    pooled: Arc<PooledDevice>,
    coded: Sender<InFlight<Task>>,
}

impl<Task> LaneDriver<'_, Task> {
    fn run(self, gathering: &Mutex<Receiver<Waiting<Task>>>) {
        let (PipelineState { resources, devices, pool, .. }, pooled) = (self.state, &self.pooled);
        let _guard = StopOnPanic(pool);
        let shape = (resources.workload.block_demand(), pooled.batching.blocks);
        let mut lane = pooled.open.take_lane(shape).map_err(|error| devices.retire(pooled, error.to_string())).ok();
        // The lanes of the last device to fail keep running, to hand the waiting blocks back to the workers.
        while pooled.failure.get().is_none() || !devices.is_working() {
            let Some((mut batch, waiting_since)) = gather(&locked(gathering), pooled.batching.blocks) else { break };
            if let Some(lane) = lane.as_mut().filter(|_| pooled.failure.get().is_none() && !pool.is_closed())
                && let Err(error) = self.code(lane, &mut batch)
            {
                devices.retire(pooled, error.to_string());
            }
            devices.note_latency(waiting_since.elapsed());
            // These slots are intact and keep their request, so a worker codes them.
            batch.into_iter().for_each(|in_flight| self.pass_on(in_flight));
        }
        lane.into_iter().for_each(|lane| pooled.open.keep_lane(shape, lane));
    }

    /// Codes a batch, and takes each task out of it as soon as its result is on the host.
    fn code(&self, lane: &mut Lane, batch: &mut VecDeque<InFlight<Task>>) -> Result<()> {
        let PipelineState { devices, meter, .. } = self.state;
        let slots = Vec::from_iter(batch.iter().map(|in_flight| &in_flight.slot));
        let (answers, pace) = batch::code(lane, meter, &slots)?;
        devices.note_pace(pace);
        while !batch.is_empty() {
            let mut group = self.with_spares(&answers[answers.len() - batch.len()..]);
            let outputs = group.iter_mut().filter_map(|(answer, spare)| Some((*answer, &mut spare.as_mut()?.buffer)));
            batch::download(lane, meter, outputs)?;
            for (in_flight, (answer, spare)) in batch.drain(..group.len()).zip(group) {
                self.accept(in_flight, answer.outcome, spare.zip(answer.size));
            }
        }
        Ok(())
    }

    /// Gives a spare buffer to each answer with output, for as many of them as is possible now, and for at least one.
    fn with_spares(&self, answers: &[Answer]) -> Vec<(Answer, Option<Spare>)> {
        let with_spare = |(number, &answer): (usize, &Answer)| match answer.size {
            Some(_) => Some((answer, Some(self.state.pool.take_spare(number == 0)?))),
            None => Some((answer, None)),
        };
        answers.iter().enumerate().map_while(with_spare).collect()
    }

    /// Completes the task's slot if the result needs no check. Checks are left to the workers, so that no lane waits.
    fn accept(&self, mut in_flight: InFlight<Task>, outcome: Outcome, mut output: Option<(Spare, usize)>) {
        let needs_check = match outcome.coding() {
            Some(coding) => self.pooled.checks.is_due(coding),
            None => outcome != Outcome::Verified,
        };
        if needs_check {
            in_flight.unconfirmed = Some(Unconfirmed { pooled: Arc::clone(&self.pooled), outcome, output });
        } else {
            in_flight.slot.complete(outcome, output.as_mut().map(|(spare, size)| (&mut spare.buffer, *size)));
            self.pooled.blocks_coded.fetch_add(1, Relaxed);
        }
        self.pass_on(in_flight);
    }

    fn pass_on(&self, mut in_flight: InFlight<Task>) {
        in_flight.failure = self.pooled.fatal_error(self.state.resources.cpu_may_code());
        in_flight.unconfirmed.take_if(|_| self.pooled.failure.get().is_some());
        // This fails only after a panic, which `run` passes on.
        let _ = self.coded.send(in_flight);
    }
}

/// Takes the next batch, and says since when its middle block has waited. Returns `None` when no more blocks will come.
fn gather<Task>(incoming: &Receiver<Waiting<Task>>, blocks: usize) -> Option<(VecDeque<InFlight<Task>>, Instant)> {
    let more = iter::from_fn(|| incoming.recv_timeout(GATHER_TIMEOUT).ok());
    let (batch, times): (VecDeque<_>, Vec<_>) = iter::once(incoming.recv().ok()?).chain(more).take(blocks).unzip();
    Some((batch, times[times.len() / 2]))
}
