//! Takes one batch through a lane: uploads it, runs the kernels, and downloads the results.

use std::time::Instant;

use super::meter::Meter;
use super::slot::{Outcome, Request, Slot};
use crate::api::{Activity, Result};
use crate::codec::Corrupt;
use crate::opencl::{Lane, Place, Side};
use crate::sys::memory::buffer::Buffer;

/// What a device has made of one block.
#[derive(Clone, Copy)]
pub(crate) struct Answer {
    pub outcome: Outcome,
    /// The size of the output that waits on the device, if there is any to download.
    pub size: Option<usize>,
    place: Place,
}

/// Carries out the slots' requests on the device, and leaves the slots as they are. Returns an answer for each, and the
/// kernels' speed in bytes a second.
pub(crate) fn code(lane: &mut Lane, meter: &Meter, slots: &[&Slot]) -> Result<(Vec<Answer>, f64)> {
    let places = lane.arrange(slots.iter().map(|slot| slot.original_size()))?;
    let (mut encodes, mut decodes, mut checks, mut uploads) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (slot, &place) in slots.iter().zip(&places) {
        match &slot.request {
            Some(Request::Encode(plan)) => {
                encodes.push((place, *plan));
                uploads.push((Side::Original, place, slot.bytes()));
            }
            Some(Request::Decode { layout, needs_original, delivery, .. }) => {
                decodes.push((place, layout));
                checks.extend((!needs_original || delivery.is_some()).then_some(place));
                uploads.push((Side::Body, place, slot.bytes()));
            }
            None => {}
        }
    }
    meter.time(Activity::Upload, || lane.upload(uploads))?;

    let start = Instant::now();
    let mut bodies = meter.time(Activity::Kernels, || lane.encode(&encodes))?.into_iter();
    let mut verdicts = meter.time(Activity::Kernels, || lane.decode(&decodes))?.into_iter();
    let mut crcs = meter.time(Activity::Kernels, || lane.crcs(&checks))?.into_iter();
    let pace = places.iter().map(|place| place.original_size).sum::<usize>() as f64 / start.elapsed().as_secs_f64();

    let answer = |(slot, place): (&&Slot, Place)| {
        let (outcome, size) = match &slot.request {
            Some(Request::Encode(_)) => Outcome::of_encoding(bodies.next().flatten()),
            Some(Request::Decode { layout, crc, needs_original, delivery }) => {
                let verdict = verdicts.next().unwrap_or(Err(Corrupt));
                if *needs_original && delivery.is_none() {
                    Outcome::of_decoding(verdict, layout)
                } else if crcs.next() == Some(*crc) && verdict.is_ok() {
                    (Outcome::Verified, None)
                } else {
                    (Outcome::Corrupt, None)
                }
            }
            None => (Outcome::Unchanged, None),
        };
        Answer { outcome, size, place }
    };
    let answers = Vec::from_iter(slots.iter().zip(places).map(answer));
    deliver(lane, meter, slots, &answers).map(|()| (answers, pace))
}

/// Carries out the deliveries of the blocks that have passed their check. All of a job's go to one CUDA context.
fn deliver(lane: &mut Lane, meter: &Meter, slots: &[&Slot], answers: &[Answer]) -> Result<()> {
    let (mut context, mut blocks) = (None, Vec::new());
    for (slot, answer) in slots.iter().zip(answers).filter(|(_, answer)| answer.outcome == Outcome::Verified) {
        if let Some(Request::Decode { delivery: Some(delivery), .. }) = &slot.request {
            context = Some(&delivery.context);
            blocks.push((answer.place, &delivery.targets[..]));
        }
    }
    context.map_or(Ok(()), |context| meter.time(Activity::Download, || lane.deliver(context, &blocks)))
}

/// Downloads each answer's output to the start of its buffer.
pub(crate) fn download<'a>(
    lane: &Lane,
    meter: &Meter,
    outputs: impl Iterator<Item = (Answer, &'a mut Buffer)>,
) -> Result<()> {
    let parts = outputs.map(|(answer, buffer)| {
        let side = if answer.outcome == Outcome::Decoded { Side::Original } else { Side::Body };
        (side, answer.place, &mut buffer[..answer.size.unwrap_or(0)])
    });
    meter.time(Activity::Download, || lane.download(parts))
}
