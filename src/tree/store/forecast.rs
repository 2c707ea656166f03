//! Samples the files that a walk finds, so that a GPU can start as soon as there is enough work for it.

use std::collections::HashSet;
use std::mem;

use crate::api::Compression;
use crate::codec::CpuEngine;
use crate::pipeline::{JobResources, encoding_time};
use crate::sys::file::status::FileId;
use crate::tree::scan::item::{FolderOpener, Item};
use crate::tree::scan::source_file::SourceFile;

const SAMPLES: u64 = 8;
/// This is the smallest sample in which the encoder recognises random data.
const SAMPLE_SIZE: usize = 128 << 10;
const MAX_SAMPLE_FILES: usize = 64;
/// With less data for each thread, sampling would be a noticeable part of the job.
const MIN_SHARE: u64 = 32 << 20;

/// Tells a job how long the CPU would take to encode the files that its walk finds.
pub(crate) struct Forecast<'a> {
    compression: Compression,
    resources: &'a JobResources,
    linked: HashSet<FileId>,
    unsampled_bytes: u64,
}

impl<'a> Forecast<'a> {
    pub fn new(compression: Compression, resources: &'a JobResources) -> Self {
        Self { compression, resources, linked: HashSet::new(), unsampled_bytes: 0 }
    }

    pub fn add(&mut self, items: &mut dyn Iterator<Item = &Item>) {
        if !self.resources.starter.may_start() {
            return;
        }
        let is_first_name = |item: &&Item| !item.has_other_names || self.linked.insert(item.status.id);
        let files = Vec::from_iter(items.filter(|item| item.is_file() && !item.is_sparse).filter(is_first_name));
        let size = files.iter().fold(0, |sum: u64, item| sum.saturating_add(item.status.size));
        self.unsampled_bytes = self.unsampled_bytes.saturating_add(size);
        if self.unsampled_bytes / (self.resources.threads as u64) >= MIN_SHARE {
            let bytes = mem::take(&mut self.unsampled_bytes);
            let mut engine = CpuEngine::default();
            let samples = (0..SAMPLES).map(|number| read_sample(&files, size / (2 * SAMPLES) * (2 * number + 1)));
            // Where a sample stays short, the files cost more to open than to code.
            let plans = samples
                .filter(|sample| sample.len() >= SAMPLE_SIZE / 2)
                .map(|sample| engine.plan(self.compression, &sample));
            self.resources.starter.note_found(bytes, plans.map(|plan| encoding_time(plan, bytes / SAMPLES)).sum());
        }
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
