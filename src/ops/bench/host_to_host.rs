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
            let mut tasks = sources.iter().zip(&mut outputs).map(|(&source, out)| BenchTask { source, out });
            let produce =
                |feed: &mut Feed<_>| tasks.try_for_each(|task| feed.slot().and_then(|slot| feed.submit(task, slot)));
            let collect = |mut results: Results<_>| {
                while results.next()?.is_some() {}
                Ok(())
            };
            pipeline::run(resources, BenchWork(PhantomData), produce, collect).map(drop)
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
struct BenchWork<'a>(PhantomData<&'a ()>);

impl<'a> Work for BenchWork<'a> {
    type Task = BenchTask<'a>;

    fn activities(&self) -> [Activity; 4] {
        [Activity::Scan, Activity::Read, Activity::Write, Activity::Write]
    }

    fn load(&self, task: &mut BenchTask, slot: &mut Slot, engine: &mut CpuEngine) -> Result<()> {
        match task.source {
            BenchInput::Original(original, compression) => {
                slot.resize(original.len()).copy_from_slice(original);
                slot.request_encode(engine.plan(compression, original));
            }
            BenchInput::Body(body) => {
                slot.resize(body.size).copy_from_slice(body.bytes());
                slot.request_decode(body.layout()?, body.original_crc, true);
            }
        }
        black_box(crc32fast::hash(slot.bytes()));
        Ok(())
    }

    fn unload(&self, task: &mut BenchTask, slot: &mut Slot, _: &mut SlotCoder) -> Result<()> {
        if !(slot.outcome() == Outcome::Decoded && slot.is_checked()) {
            black_box(crc32fast::hash(slot.bytes()));
        }
        let size = slot.bytes().len();
        check_round_trip(size + SLACK == task.out.len())?;
        task.out[..size].copy_from_slice(slot.bytes());
        Ok(())
    }
}
