//! Times the encoder on samples, so that a GPU can start as soon as the walk has found enough work for it.

use std::collections::HashSet;
use std::mem;
use std::time::{Duration, Instant};

use crate::api::Compression;
use crate::codec::{CpuEngine, SLACK, lz};
use crate::pipeline::JobResources;
use crate::sys::file::status::FileId;
use crate::tree::scan::item::{FolderOpener, Item};
use crate::tree::scan::source_file::SourceFile;

const SAMPLES: u64 = 8;
/// This is the smallest sample in which the encoder recognises random data.
const SAMPLE_SIZE: usize = 128 << 10;
const MAX_SAMPLE_FILES: usize = 64;
/// With less data for each thread, sampling would be a noticeable part of the job.
const MIN_SHARE: u64 = 32 << 20;

/// An estimate of how long the CPU would take to encode the files that the walk has found so far.
pub(crate) struct Forecast<'a> {
    compression: Compression,
    resources: &'a JobResources,
    linked: HashSet<FileId>,
    unsampled_bytes: u64,
    /// The bytes that the samples stand for, and how long one thread would take to encode them.
    bytes: u64,
    time: Duration,
}

impl<'a> Forecast<'a> {
    pub fn new(compression: Compression, resources: &'a JobResources) -> Self {
        Self { compression, resources, linked: HashSet::new(), unsampled_bytes: 0, bytes: 0, time: Duration::ZERO }
    }

    pub fn add(&mut self, items: &mut dyn Iterator<Item = &Item>) {
        if !self.resources.may_start_gpu() || self.resources.is_starting() {
            return;
        }
        let is_first_name = |item: &&Item| !item.has_other_names || self.linked.insert(item.status.id);
        let files = Vec::from_iter(items.filter(|item| item.is_file() && !item.is_sparse).filter(is_first_name));
        let size = files.iter().fold(0, |sum: u64, item| sum.saturating_add(item.status.size));
        self.unsampled_bytes = self.unsampled_bytes.saturating_add(size);
        if self.unsampled_bytes / (self.resources.threads as u64) >= MIN_SHARE {
            let bytes = mem::take(&mut self.unsampled_bytes);
            let samples = (bytes / SAMPLE_SIZE as u64).try_into().unwrap_or(u32::MAX);
            self.time = self.time.saturating_add(self.time_per_sample(&files, size).saturating_mul(samples));
            self.bytes = self.bytes.saturating_add(bytes);
            self.resources.note_forecast(self.time, self.bytes);
        }
    }

    fn time_per_sample(&self, files: &[&Item], size: u64) -> Duration {
        let places = Vec::from_iter((0..SAMPLES).map(|number| size / (2 * SAMPLES) * (2 * number + 1)));
        let mut times = self.resources.map(&places, |engine, &place| {
            let sample = read_sample(files, place);
            // Files this small cost more to open than to code.
            if sample.len() < SAMPLE_SIZE / 2 {
                return Duration::ZERO;
            }
            time_encoding(engine, self.compression, &sample).div_f64(sample.len() as f64 / SAMPLE_SIZE as f64)
        });
        // The slowest sample is left out, since it may have been interrupted.
        times.sort_unstable();
        let mean = times[..times.len() - 1].iter().sum::<Duration>() / (SAMPLES as u32 - 1);
        // Real blocks are slower than samples: they fit no cache, every core is busy, and at high levels they fill the
        // hash table with more candidates.
        mean * (2 + lz::Parameters::of(self.compression.level).depth.ilog2()).max(3) / 2
    }
}

/// Reads a sample from `offset` in the files' joined content. What cannot be read is reported when it is stored.
fn read_sample(mut files: &[&Item], mut offset: u64) -> Vec<u8> {
    while let [first, rest @ ..] = files
        && offset >= first.status.size
    {
        (files, offset) = (rest, offset - first.status.size);
    }
    let (mut opener, mut sample, mut size) = (FolderOpener::default(), vec![0; SAMPLE_SIZE], 0);
    for item in files.iter().take(MAX_SAMPLE_FILES).filter(|item| item.status.size > 0) {
        let offset = mem::take(&mut offset);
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
    // The first run is slowed by page faults.
    time().min(time())
}
