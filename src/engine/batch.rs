//! Takes one batch through a lane: uploads it, runs the kernels, and downloads the results.

use std::iter;
use std::mem;
use std::sync::Mutex;
use std::time::Instant;

use super::checks::Checks;
use super::meter::Meter;
use super::slot::{Outcome, Request, Slot};
use crate::api::{Activity, Result};
use crate::codec::{Coding, Corrupt};
use crate::opencl::{Device, Lane, Side, StagingBuffer};
use crate::sys::memory::buffer::Buffer;
use crate::sys::thread_pool::ThreadPool;
use crate::sys::threads::locked;

/// A lane, with the buffers and threads that move its batches to and from the device.
pub(crate) struct BatchRunner<'a> {
    lane: Lane<'a>,
    threads: &'a ThreadPool,
    /// A lane has several copiers, because one thread copies more slowly than the kernels code.
    copiers: Vec<Copier>,
}

/// What one thread needs to move blocks to and from the device.
struct Copier {
    staging: StagingBuffer,
    /// Results are downloaded here and swapped in, so neither a failed transfer nor a wrong result spoils a block.
    spare: Buffer,
}

impl Copier {
    /// Completes the slot with the device's result, which is in `spare` if it has a size. If a worker must check the
    /// result, the slot keeps its content and its request, so the lane need not wait for the check.
    fn accept(&mut self, checks: &Checks, slot: &mut Slot, (outcome, size): (Outcome, Option<usize>)) {
        let result = &self.spare[..size.unwrap_or(0)];
        let is_checked = match (outcome, &slot.request) {
            (Outcome::Encoded(coding), _) if checks.is_due(coding) => {
                slot.unchecked_body = Some((coding, result.to_vec()));
                return;
            }
            (Outcome::Encoded(_), _) => false,
            (Outcome::Unchanged, _) if !checks.is_due(Coding::STORED) => false,
            (Outcome::Decoded, Some(Request::Decode(_, crc))) if crc32fast::hash(result) == *crc => true,
            _ => return,
        };
        if let Some(size) = size {
            mem::swap(&mut slot.buffer, &mut self.spare);
            slot.resize(size);
        }
        slot.is_checked = is_checked;
        slot.complete(outcome);
    }
}

impl<'a> BatchRunner<'a> {
    pub fn new(device: &'a Device, threads: &'a ThreadPool, copiers: usize, buffer_size: usize) -> Result<Self> {
        let lane = Lane::new(device)?;
        let copier = |_| {
            let staging = StagingBuffer::new(lane.transfers(), buffer_size)?;
            Ok(Copier { staging, spare: Buffer::new(buffer_size) })
        };
        Ok(Self { copiers: (0..copiers).map(copier).collect::<Result<_>>()?, lane, threads })
    }

    /// Codes the slots, and returns the kernels' speed in bytes a second. Even after a failure, each slot is either
    /// complete or unchanged.
    pub fn code(&mut self, meter: &Meter, checks: &Checks, slots: &mut [&mut Slot]) -> Result<f64> {
        let Self { lane, threads, copiers } = self;
        let places = lane.arrange(slots.iter().map(|slot| slot.original_size()))?;
        let (mut encodes, mut decodes, mut uploads, transfers) = (Vec::new(), Vec::new(), Vec::new(), lane.transfers());
        for (slot, &place) in slots.iter().zip(&places) {
            match &slot.request {
                Some(Request::Encode(plan)) => encodes.push((place, *plan)),
                Some(Request::Decode(layout, _)) => decodes.push((place, layout)),
                None => continue,
            }
            let side = if matches!(slot.request, Some(Request::Encode(_))) { Side::Original } else { Side::Body };
            uploads.push((side, place, slot.bytes()));
        }
        share(threads, copiers, uploads, |copier, (side, place, bytes)| {
            meter.time(Activity::Upload, || copier.staging.upload(transfers, side, place, bytes))
        })?;

        let start = Instant::now();
        let mut bodies = meter.time(Activity::Kernels, || lane.encode(&encodes))?.into_iter();
        let mut verdicts = meter.time(Activity::Kernels, || lane.decode(&decodes))?.into_iter();
        let size: usize = places.iter().map(|place| place.original_size).sum();
        let pace = size as f64 / start.elapsed().as_secs_f64();
        let (mut downloads, transfers) = (Vec::new(), lane.transfers());
        for (slot, place) in slots.iter_mut().zip(places) {
            let (side, result) = match &slot.request {
                Some(Request::Encode(_)) => (Side::Body, Outcome::of_encoding(bodies.next().flatten())),
                Some(Request::Decode(layout, _)) => {
                    (Side::Original, Outcome::of_decoding(verdicts.next().unwrap_or(Err(Corrupt)), layout))
                }
                None => continue,
            };
            downloads.push((slot, side, place, result));
        }
        share(threads, copiers, downloads, |copier, (slot, side, place, result)| {
            if let (_, Some(size)) = result {
                meter.time(Activity::Download, || {
                    copier.staging.download(transfers, side, place, &mut copier.spare[..size])
                })?;
            }
            meter.time(Activity::Check, || copier.accept(checks, slot, result));
            Ok(())
        })?;
        Ok(pace)
    }
}

/// Runs `step` on all `items`, with one thread for each copier that is worth starting.
fn share<T: Send>(
    threads: &ThreadPool,
    copiers: &mut [Copier],
    items: Vec<T>,
    step: impl Fn(&mut Copier, T) -> Result<()> + Sync,
) -> Result<()> {
    let (copiers, items) = (copiers.iter_mut().take(1 + items.len() / 2), Mutex::new(items.into_iter()));
    let work = |copier: &mut Copier| iter::from_fn(|| locked(&items).next()).try_for_each(|item| step(copier, item));
    threads.share(copiers, work).into_iter().collect()
}
