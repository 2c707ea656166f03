//! Gathers blocks into batches for the device. Each lane is a thread that uploads, runs and
//! downloads a batch in turn, so with several of them the bus and the kernels work at once.

use std::sync::Mutex;
use std::time::Duration;
use std::{iter, mem, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::pool::Buffer;
use super::usage::Meter;
use super::{Activity, Order, Outcome, Shared, Slot, StopOnPanic, Task};
use crate::codec::Corrupt;
use crate::opencl::{Device, Lane, Side};
use crate::sync::locked;
use crate::{DeviceChoice, Error, Result};

const LANES: usize = 3;
const BATCH_BYTES: usize = 32 << 20;
const MOST_BATCH_BLOCKS: usize = 64;
/// A batch leaves unfilled when no block has come for this long.
const PATIENCE: Duration = Duration::from_millis(2);
/// `auto` starts a GPU once coding alone has kept every thread busy this long, since starting costs about as much.
const CPU_TIME_BEFORE_GPU: Duration = Duration::from_secs(1);

fn batch_blocks(device: &Device, block_size: usize) -> usize {
    (BATCH_BYTES.min(device.largest_batch() / LANES) / block_size).clamp(1, MOST_BATCH_BLOCKS)
}

pub(super) fn blocks_in_flight(device: &Device, block_size: usize) -> usize {
    (LANES + 1) * batch_blocks(device, block_size)
}

/// Serves until the workers have nothing more to send.
pub(super) fn serve<Job: Send>(shared: &Shared, incoming: Receiver<Task<Job>>, coded: Sender<Task<Job>>) {
    let _guard = StopOnPanic(&shared.pool);
    let engines = shared.engines;
    if engines.choice == DeviceChoice::Auto
        && engines.device.get().is_none()
        && wait_until_gpu_pays(shared, &incoming)
        && let Ok(device) = Device::open(DeviceChoice::Gpu)
    {
        shared.pool.add_device(engines.device.get_or_init(|| device));
    }
    let Some(device) = engines.device.get() else {
        // Nothing comes, but the workers take the end of `coded` for the end of the job.
        return incoming.into_iter().for_each(drop);
    };
    let incoming = Mutex::new(incoming);
    thread::scope(|scope| {
        for _ in 1..LANES {
            // Fewer lanes are only slower.
            let _ = super::spawn(scope, || drive_lane(shared, device, &incoming, &coded));
        }
        drive_lane(shared, device, &incoming, &coded);
    });
}

/// False if the job ends first.
fn wait_until_gpu_pays<Job>(shared: &Shared, incoming: &Receiver<Task<Job>>) -> bool {
    while shared.meter.busy(Activity::CpuCoding) < CPU_TIME_BEFORE_GPU * shared.engines.threads as u32 {
        if !matches!(incoming.recv_timeout(CPU_TIME_BEFORE_GPU / 20), Err(RecvTimeoutError::Timeout)) {
            return false;
        }
    }
    true
}

fn drive_lane<Job>(shared: &Shared, device: &Device, incoming: &Mutex<Receiver<Task<Job>>>, coded: &Sender<Task<Job>>) {
    let _guard = StopOnPanic(&shared.pool);
    let most = batch_blocks(device, shared.pool.block_size());
    let mut driver: Option<Driver> = None;
    loop {
        let mut batch: Vec<Task<Job>> = {
            let incoming = locked(incoming);
            let Ok(first) = incoming.recv() else { return };
            iter::once(first).chain(iter::from_fn(|| incoming.recv_timeout(PATIENCE).ok())).take(most).collect()
        };
        let mut attempt = || {
            let driver = match &mut driver {
                Some(driver) => driver,
                none => none.insert(Driver {
                    lane: Lane::new(device)?,
                    spare: Buffer::Pinned(device.pin(shared.pool.buffer_size())?),
                }),
            };
            driver.carry_out(&shared.meter, &mut batch.iter_mut().map(|task| &mut task.slot).collect::<Vec<_>>())
        };
        // Slots that keep their order are intact, and a worker codes them.
        let failure = &shared.engines.device_failure;
        if failure.get().is_none()
            && !shared.pool.is_closed()
            && let Err(error) = attempt()
        {
            failure.get_or_init(|| error.to_string());
        }
        if let Some(reason) = failure.get().filter(|_| !shared.engines.cpu_may_code()) {
            batch.iter_mut().for_each(|task| task.failure = Some(Error::Device(reason.clone())));
        }
        for task in batch {
            // This fails only after a panic, which `run` passes on.
            let _ = coded.send(task);
        }
    }
}

struct Driver<'a> {
    lane: Lane<'a>,
    /// Results are downloaded here and swapped in, so a failed transfer spoils no block.
    spare: Buffer,
}

impl Driver<'_> {
    fn carry_out(&mut self, meter: &Meter, slots: &mut [&mut Slot]) -> Result<()> {
        let original_size = |slot: &&mut Slot| match &slot.order {
            Some(Order::Decode(layout)) => layout.original_size,
            _ => slot.bytes().len(),
        };
        let places = self.lane.arrange(slots.iter().map(original_size))?;
        let (mut encodes, mut decodes) = (Vec::new(), Vec::new());
        for (slot, &place) in slots.iter().zip(&places) {
            let side = match &slot.order {
                Some(Order::Encode(plan)) => {
                    encodes.push((place, *plan));
                    Side::Original
                }
                Some(Order::Decode(layout)) => {
                    decodes.push((place, layout));
                    Side::Body
                }
                None => continue,
            };
            meter.time(Activity::Upload, || self.lane.upload(side, place, slot.bytes()))?;
        }

        let mut bodies = meter.time(Activity::Kernels, || self.lane.encode(&encodes))?.into_iter();
        let mut verdicts = meter.time(Activity::Kernels, || self.lane.decode(&decodes))?.into_iter();
        for (slot, place) in slots.iter_mut().zip(places) {
            let (side, (outcome, size)) = match &slot.order {
                Some(Order::Encode(_)) => (Side::Body, Outcome::of_encoding(bodies.next().flatten())),
                Some(Order::Decode(layout)) => {
                    (Side::Original, Outcome::of_decoding(verdicts.next().unwrap_or(Err(Corrupt)), layout))
                }
                None => continue,
            };
            if let Some(size) = size {
                meter.time(Activity::Download, || self.lane.download(side, place, &mut self.spare[..size]))?;
                mem::swap(&mut slot.buffer, &mut self.spare);
                slot.resize(size);
            }
            slot.settle(outcome);
        }
        Ok(())
    }
}
