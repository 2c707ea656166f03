//! Gathers blocks into batches for the device. Each lane is a thread that uploads, runs and
//! downloads a batch in turn, so with several of them the bus and the kernels work at once.

use std::iter;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::start_policy::StartPolicy;
use super::{InFlight, PipelineState, StopOnPanic};
use crate::engine::batch::BatchRunner;
use crate::engine::batching::Batching;
use crate::engine::checks::Checks;
use crate::engine::device_pool::PooledDevice;
use crate::opencl::Device;
use crate::sys::threads::locked;

/// A batch is sent off unfilled when no block has come for this long.
const GATHER_TIMEOUT: Duration = Duration::from_millis(4);

/// A loaded task, and the time at which it began to wait for a device.
pub(super) type Waiting<Task> = (InFlight<Task>, Instant);

/// Starts the lanes of each device that joins. Returns once the workers close `ended`, after their last block.
pub(super) fn serve<Task: Send>(
    state: &PipelineState,
    named: Option<Arc<Device>>,
    (incoming, ended): (Receiver<Waiting<Task>>, Receiver<()>),
    coded: Sender<InFlight<Task>>,
) {
    let _guard = StopOnPanic(&state.pool);
    let (resources, gathering) = (&state.resources, &Mutex::new(incoming.clone()));
    resources.engine.threads.scope(|scope| {
        let mut buffers_left = resources.max_buffers - resources.buffers_for_threads();
        let mut device_bytes_left = resources.device_bytes;
        let mut add_device = |device: Arc<Device>| {
            let mut limits = device.limits(resources.options.device_memory);
            limits.bytes = limits.bytes.min(device_bytes_left);
            device_bytes_left -= limits.bytes;
            let batching = Batching::new(limits, resources.workload.block_size(), buffers_left);
            let was_ever_wrong = resources.engine.devices.was_ever_wrong(&device);
            let checks = Checks::new(device.info().tested, state.checks_every_body, was_ever_wrong);
            let (pooled, buffers) = (state.devices.add(device, batching, checks), batching.buffers().min(buffers_left));
            // The copiers allocate their own buffers, so those do not come from the pool.
            state.pool.add_buffers(buffers.saturating_sub(batching.spares()));
            buffers_left -= buffers;
            let start_lane = |_| {
                let (pooled, coded) = (Arc::clone(&pooled), coded.clone());
                scope.spawn(move || drive_lane(state, &pooled, gathering, coded)).ok()
            };
            // If no thread can be started for a lane, this thread drives one. Fewer lanes are only slower.
            if (0..batching.lanes).filter_map(start_lane).count() == 0 {
                drive_lane(state, &pooled, gathering, coded.clone());
            }
        };
        if let Some(device) = named {
            add_device(device);
        } else if resources.may_start_gpu() {
            StartPolicy { state, ended: &ended }.run(add_device, || state.devices.is_behind(incoming.len()));
        }
        // The workers stop when `coded` closes, so it stays open until they have loaded every block.
        ended.iter().for_each(drop);
        drop(coded);
    });
}

fn drive_lane<Task>(
    state: &PipelineState,
    pooled: &Arc<PooledDevice>,
    gathering: &Mutex<Receiver<Waiting<Task>>>,
    coded: Sender<InFlight<Task>>,
) {
    let _guard = StopOnPanic(&state.pool);
    let (devices, Batching { lanes, blocks, copiers }) = (&state.devices, pooled.batching);
    let new_runner =
        || BatchRunner::new(&pooled.device, &state.resources.engine.threads, copiers, state.pool.buffer_size);
    // A long job will need every lane, so they get ready while the first blocks are loaded.
    let is_long = state.resources.expected_bytes() > (lanes * blocks * state.pool.buffer_size) as u64;
    let mut runner = is_long.then(new_runner).and_then(Result::ok);
    // The lanes of the last device to fail keep running, to hand the waiting blocks back to the workers.
    while pooled.failure.get().is_none() || !devices.is_working() {
        let mut batch: Vec<Waiting<Task>> = {
            let incoming = locked(gathering);
            let Ok(first) = incoming.recv() else { break };
            let more = iter::from_fn(|| incoming.recv_timeout(GATHER_TIMEOUT).ok());
            iter::once(first).chain(more).take(blocks).collect()
        };
        let mut attempt = || {
            let runner = match &mut runner {
                Some(runner) => runner,
                none => none.insert(new_runner()?),
            };
            let mut slots = Vec::from_iter(batch.iter_mut().map(|(in_flight, _)| &mut in_flight.slot));
            runner.code(&state.meter, &pooled.checks, &mut slots)
        };
        // Slots that keep their request are intact, and a worker codes them.
        if pooled.failure.get().is_none() && !state.pool.is_closed() {
            attempt().map_or_else(|error| devices.retire(pooled, error.to_string()), |pace| devices.note_pace(pace));
        }
        devices.note_latency(batch[batch.len() / 2].1.elapsed());
        for (mut in_flight, _) in batch {
            pooled.blocks_coded.fetch_add(u64::from(!in_flight.slot.has_request()), Relaxed);
            in_flight.failure = pooled.fatal_error(state.resources.cpu_may_code());
            in_flight.to_confirm =
                (in_flight.slot.has_request() && pooled.failure.get().is_none()).then(|| Arc::clone(pooled));
            // This fails only after a panic, which `run` passes on.
            let _ = coded.send(in_flight);
        }
    }
    // Closing the channel first lets the job finish while the device's memory is freed, which takes a while.
    drop(coded);
}
