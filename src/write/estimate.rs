//! Times the encoder on samples, so that a GPU can start while the survey goes on.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::Compression;
use crate::codec::{CpuEngine, SLACK};
use crate::fs::item::{Item, Opener};
use crate::fs::source::SourceFile;
use crate::pipeline::Engines;
use crate::sync::parallel_map;

const SAMPLES: u64 = 8;
/// The least in which random data is recognised.
const SAMPLE_SIZE: usize = 128 << 10;
const MOST_SAMPLE_FILES: usize = 64;
/// With less data for each thread, sampling would be a noticeable part of the job.
const SMALLEST_SHARE: u64 = 32 << 20;

pub(super) fn foresee(items: &[Item], compression: Compression, engines: &Engines) {
    if !engines.may_start_gpu() {
        return;
    }
    let mut linked = HashSet::new();
    let is_first_name = |item: &&Item| !item.has_other_names || linked.insert(item.status.id);
    let files = Vec::from_iter(items.iter().filter(|item| item.is_file() && !item.is_sparse).filter(is_first_name));
    let total = files.iter().fold(0, |sum: u64, item| sum.saturating_add(item.status.size));
    if total / (engines.threads as u64) < SMALLEST_SHARE {
        return;
    }
    let places = Vec::from_iter((0..SAMPLES).map(|number| total / (2 * SAMPLES) * (2 * number + 1)));
    let mut times = parallel_map(engines.threads, &places, |engine, &place| {
        let sample = read_sample(&files, place);
        // Files this small cost more to open than to code.
        if sample.len() < SAMPLE_SIZE / 2 {
            return Duration::ZERO;
        }
        time_encoding(engine, compression, &sample).div_f64(sample.len() as f64 / SAMPLE_SIZE as f64)
    });
    // One sample may have been interrupted.
    times.sort_unstable();
    let mean = times[..times.len() - 1].iter().sum::<Duration>() / (SAMPLES as u32 - 1);
    // A whole block fits no cache, and in a job every core is busy.
    let mean = mean * 3 / 2;
    engines.foresee(mean.saturating_mul((total / SAMPLE_SIZE as u64).try_into().unwrap_or(u32::MAX)), total);
}

/// From `offset` in all the files' content. What cannot be read is reported when it is stored.
fn read_sample(mut files: &[&Item], mut offset: u64) -> Vec<u8> {
    while let [first, rest @ ..] = files
        && offset >= first.status.size
    {
        (files, offset) = (rest, offset - first.status.size);
    }
    let (mut opener, mut sample, mut size) = (Opener::default(), vec![0; SAMPLE_SIZE], 0);
    for item in files.iter().take(MOST_SAMPLE_FILES).filter(|item| item.status.size > 0) {
        let offset = std::mem::take(&mut offset);
        if size < SAMPLE_SIZE
            && let Ok(source) = SourceFile::open_afresh(&mut opener, item, false)
        {
            size += source.read(offset, &mut sample[size..]).size;
        }
    }
    sample.truncate(size);
    sample
}

fn time_encoding(engine: &mut CpuEngine, compression: Compression, sample: &[u8]) -> Duration {
    let (plan, mut body) = (engine.plan(compression, sample), vec![0; sample.len() + SLACK]);
    let mut time = || {
        let start = Instant::now();
        engine.encode(plan, sample, &mut body);
        start.elapsed()
    };
    // The first run pays for fresh memory.
    time().min(time())
}
