//! Times the pipeline that real jobs use, with memory in place of files.

use std::hint::black_box;
use std::marker::PhantomData;
use std::sync::Arc;

use super::{EncodedBlock, Speeds, check_round_trip, inverted, median_rate};
use crate::api::{Activity, Compression, Result};
use crate::codec::{CpuEngine, SLACK};
use crate::engine::slot::{Outcome, Slot, SlotCoder};
use crate::pipeline::{self, Feed, JobResources, Results, Work};

pub(super) fn measure(
    resources: &Arc<JobResources>,
    originals: &[&[u8]],
    bodies: &[EncodedBlock],
    compression: Compression,
) -> Result<Speeds> {
    let rate = |sources: Vec<BenchInput>, expected: Vec<&[u8]>| -> Result<f64> {
        let mut outputs: Vec<Vec<u8>> = expected.iter().map(|bytes| inverted(bytes)).collect();
        let rate = median_rate(originals, || {
            let mut jobs = sources.iter().zip(&mut outputs).map(|(&source, out)| BenchTask { source, out });
            let produce =
                |feed: &mut Feed<_>| jobs.try_for_each(|job| feed.slot().and_then(|slot| feed.submit(job, slot)));
            let collect = |mut results: Results<_>| {
                while results.next()?.is_some() {}
                Ok(())
            };
            pipeline::run(resources, Copying(PhantomData), produce, collect).map(drop)
        })?;
        check_round_trip(outputs.iter().zip(expected).all(|(out, expected)| out.starts_with(expected))).map(|()| rate)
    };
    Ok(Speeds {
        encode: rate(
            originals.iter().map(|original| BenchInput::Original(original, compression)).collect(),
            bodies.iter().map(EncodedBlock::bytes).collect(),
        )?,
        decode: rate(bodies.iter().map(BenchInput::Body).collect(), originals.to_vec())?,
    })
}

#[derive(Clone, Copy)]
enum BenchInput<'a> {
    Original(&'a [u8], Compression),
    Body(&'a EncodedBlock),
}

struct BenchTask<'a> {
    source: BenchInput<'a>,
    out: &'a mut [u8],
}

/// Loads and unloads as a real job does, checksums included.
struct Copying<'a>(PhantomData<&'a ()>);

impl<'a> Work for Copying<'a> {
    type Task = BenchTask<'a>;

    fn activities(&self) -> [Activity; 4] {
        [Activity::Scan, Activity::Read, Activity::Write, Activity::Write]
    }

    fn load(&self, job: &mut BenchTask, slot: &mut Slot, engine: &mut CpuEngine) -> Result<()> {
        match job.source {
            BenchInput::Original(original, compression) => {
                slot.resize(original.len()).copy_from_slice(original);
                slot.request_encode(engine.plan(compression, original));
            }
            BenchInput::Body(body) => {
                slot.resize(body.size).copy_from_slice(body.bytes());
                slot.request_decode(body.layout()?, body.original_crc);
            }
        }
        black_box(crc32fast::hash(slot.bytes()));
        Ok(())
    }

    fn unload(&self, job: &mut BenchTask, slot: &Slot, _: &mut SlotCoder) -> Result<()> {
        if !(slot.outcome() == Outcome::Decoded && slot.is_checked()) {
            black_box(crc32fast::hash(slot.bytes()));
        }
        let size = slot.bytes().len();
        check_round_trip(size + SLACK == job.out.len())?;
        job.out[..size].copy_from_slice(slot.bytes());
        Ok(())
    }
}
