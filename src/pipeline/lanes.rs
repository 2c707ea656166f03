//! Gathers blocks into batches for the device. Each lane is a thread that uploads, runs and
//! downloads a batch in turn, so with several of them the bus and the kernels work at once.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{iter, thread};

use crossbeam_channel::{Receiver, Sender};

use super::start_policy::Recruiter;
use super::{Shared, StopOnPanic, Task, spawn};
use crate::engine::batch::Driver;
use crate::engine::batching::Batching;
use crate::engine::checks::Checks;
use crate::engine::device_pool::Member;
use crate::opencl::Device;
use crate::sys::threads::locked;

/// A batch leaves unfilled when no block has come for this long.
const PATIENCE: Duration = Duration::from_millis(4);

/// A loaded block, and since when it has waited for a device.
pub(super) type Waiting<Job> = (Task<Job>, Instant);

/// Serves until the workers have nothing more to send, which also closes `ended`.
pub(super) fn serve<Job: Send>(
    shared: &Shared,
    named: Option<Arc<Device>>,
    (incoming, ended): (Receiver<Waiting<Job>>, Receiver<()>),
    coded: Sender<Task<Job>>,
) {
    let _guard = StopOnPanic(&shared.pool);
    let (engines, gathering) = (shared.engines, &Mutex::new(incoming.clone()));
    thread::scope(|scope| {
        let mut buffers_left = engines.most_buffers - engines.buffers_for_threads();
        let mut device_bytes_left = engines.device_bytes;
        let mut enlist = |device: Arc<Device>| {
            let mut room = device.room(engines.options.device_memory);
            room.bytes = room.bytes.min(device_bytes_left);
            device_bytes_left -= room.bytes;
            let batching = Batching::new(room, engines.workload.block_size(), buffers_left);
            let checks = Checks::new(device.info().tested, shared.checks_every_body);
            let (member, buffers) = (shared.fleet.add(device, batching, checks), batching.buffers().min(buffers_left));
            // The lanes make their spare ones themselves.
            shared.pool.widen(buffers.saturating_sub(batching.spares()));
            buffers_left -= buffers;
            let start_lane = |_| {
                let (member, coded) = (Arc::clone(&member), coded.clone());
                spawn(scope, move || drive_lane(shared, &member, gathering, coded)).ok()
            };
            // Fewer lanes are only slower.
            if (0..batching.lanes).filter_map(start_lane).count() == 0 {
                drive_lane(shared, &member, gathering, coded.clone());
            }
        };
        if let Some(device) = named {
            enlist(device);
        } else if engines.may_start_gpu() {
            Recruiter { shared, ended: &ended }.run(enlist, || shared.fleet.is_behind(incoming.len()));
        }
        // The workers take the end of `coded` for the end of the job.
        ended.iter().for_each(drop);
        drop(coded);
    });
}

fn drive_lane<Job>(
    shared: &Shared,
    member: &Arc<Member>,
    gathering: &Mutex<Receiver<Waiting<Job>>>,
    coded: Sender<Task<Job>>,
) {
    let _guard = StopOnPanic(&shared.pool);
    let (fleet, Batching { lanes, blocks, movers }) = (&shared.fleet, member.batching);
    let new_driver = || Driver::new(&member.device, movers, shared.pool.buffer_size);
    // A long job will need every lane, so they get ready while the first blocks are loaded.
    let is_long = shared.engines.expected_bytes() > (lanes * blocks * shared.pool.buffer_size) as u64;
    let mut driver = is_long.then(new_driver).and_then(Result::ok);
    // The last device to fail goes on handing blocks back.
    while member.failure.get().is_none() || !fleet.is_working() {
        let mut batch: Vec<Waiting<Job>> = {
            let incoming = locked(gathering);
            let Ok(first) = incoming.recv() else { break };
            let more = iter::from_fn(|| incoming.recv_timeout(PATIENCE).ok());
            iter::once(first).chain(more).take(blocks).collect()
        };
        let mut attempt = || {
            let driver = match &mut driver {
                Some(driver) => driver,
                none => none.insert(new_driver()?),
            };
            let mut slots = Vec::from_iter(batch.iter_mut().map(|(task, _)| &mut task.slot));
            driver.carry_out(&shared.meter, &member.checks, &mut slots)
        };
        // Slots that keep their order are intact, and a worker codes them.
        if member.failure.get().is_none() && !shared.pool.is_closed() {
            attempt().map_or_else(|error| fleet.retire(member, error.to_string()), |pace| fleet.note_pace(pace));
        }
        fleet.note_latency(batch[batch.len() / 2].1.elapsed());
        for (mut task, _) in batch {
            member.blocks_coded.fetch_add(u64::from(!task.slot.has_order()), Relaxed);
            task.failure = member.fatal_error(shared.engines);
            task.doubted = (task.slot.has_order() && member.failure.get().is_none()).then(|| Arc::clone(member));
            // This fails only after a panic, which `run` passes on.
            let _ = coded.send(task);
        }
    }
    // Freeing the device's memory takes a while, in which the job can already be finished off.
    drop(coded);
}
