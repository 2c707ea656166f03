//! Gathers a stripe's bytes into batches of shards for the encoder.
//!
//! With a GPU, an archive is written faster than one thread can copy it. A job with many threads therefore has each
//! segment of a batch copied, and each batch coded, in the background. With few, one batch at a time stays in the cache.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use reed_solomon_simd::engine::DefaultEngine;

use super::code::StripeEncoder;
use super::threads::{ParityThreads, Pending};
use crate::format::parity::MAX_SHARD_SIZE;
use crate::storage::SharedBytes;
use crate::sys::memory::buffer::{Buffer, HUGE_PAGE};

const SEGMENT_SIZE: usize = HUGE_PAGE;
/// The shard size is not fixed until a stripe has filled one batch, which is at least this large.
const MIN_BATCH_SIZE: usize = 16 << 20;
/// One batch may be in the background for each this many threads.
const THREADS_PER_BATCH: usize = 5;
const MAX_BACKGROUND_SIZE: usize = 64 << 20;

/// A part of a batch.
struct Segment {
    buffer: Buffer,
    size: usize,
    /// The CRC of each of its shards.
    crcs: Vec<u32>,
}

pub(super) struct Batches {
    pub threads: ParityThreads,
    pub encoder: Arc<StripeEncoder>,
    pub batch_size: usize,
    /// How many batches may be in the background.
    depth: usize,
    pub stripe_size: u64,
    /// The segment that is being filled, and the bytes that are still to be copied to places in it.
    current: Buffer,
    deferred: Vec<(usize, SharedBytes, Range<usize>)>,
    /// The earlier segments of its batch.
    segments: Vec<Pending<Segment>>,
    coding: VecDeque<Pending<Vec<Segment>>>,
    free: Vec<Buffer>,
    crcs: Vec<u32>,
    tables: Option<Pending<()>>,
}

pub(super) fn batch_size(group_log: u8) -> usize {
    MIN_BATCH_SIZE.max(MAX_SHARD_SIZE << group_log)
}

impl Batches {
    pub fn new(group_log: u8) -> Self {
        let batch_size = batch_size(group_log);
        Self {
            threads: ParityThreads::default(),
            encoder: StripeEncoder::new(MAX_SHARD_SIZE, group_log).into(),
            batch_size,
            depth: 0,
            stripe_size: 0,
            current: Buffer::new(SEGMENT_SIZE),
            deferred: Vec::new(),
            segments: Vec::new(),
            coding: VecDeque::new(),
            free: (0..batch_size / SEGMENT_SIZE).map(|_| Buffer::new(SEGMENT_SIZE)).collect(),
            crcs: Vec::new(),
            tables: None,
        }
    }

    /// Lets the work use these threads, and this much memory for more batches.
    pub fn prepare(&mut self, threads: ParityThreads, memory: usize) {
        let fitting = MAX_BACKGROUND_SIZE.max(self.batch_size).min(memory) / self.batch_size;
        (self.depth, self.threads) = (fitting.min(threads.count() / THREADS_PER_BATCH), threads);
        // The crate builds its tables on first use, which would hold the writer up at the end of the first stripe.
        self.tables = (self.depth > 0).then(|| self.threads.start(true, || _ = DefaultEngine::new()));
    }

    fn filled(&self) -> usize {
        (self.stripe_size % SEGMENT_SIZE as u64) as usize
    }

    /// Takes the stripe's next bytes. If they are also given as `shared`, they may be copied later.
    pub fn add(&mut self, bytes: &[u8], shared: Option<&SharedBytes>) {
        let mut rest = 0..bytes.len();
        while !rest.is_empty() {
            let place = self.filled();
            let part = rest.start..rest.end.min(rest.start + SEGMENT_SIZE - place);
            (rest.start, self.stripe_size) = (part.end, self.stripe_size + part.len() as u64);
            match shared.filter(|_| self.depth > 0) {
                Some(shared) => self.deferred.push((place, Arc::clone(shared), part)),
                None => self.current[place..][..part.len()].copy_from_slice(&bytes[part]),
            }
            if self.filled() == 0 {
                self.end_segment(SEGMENT_SIZE);
            }
            if self.stripe_size.is_multiple_of(self.batch_size as u64) {
                self.end_batch();
                self.wait_for_all_but(self.depth);
            }
        }
    }

    fn end_segment(&mut self, size: usize) {
        let next = self.free.pop().unwrap_or_else(|| Buffer::new(SEGMENT_SIZE));
        let (mut buffer, deferred) = (mem::replace(&mut self.current, next), mem::take(&mut self.deferred));
        self.segments.push(self.threads.start(!deferred.is_empty(), move || {
            for (place, bytes, part) in deferred {
                buffer[place..][..part.len()].copy_from_slice(&(*bytes).as_ref()[part]);
            }
            Segment { crcs: buffer[..size].chunks(MAX_SHARD_SIZE).map(crc32fast::hash).collect(), buffer, size }
        }));
    }

    fn end_batch(&mut self) {
        let (segments, encoder, threads) =
            (mem::take(&mut self.segments), Arc::clone(&self.encoder), self.threads.clone());
        let first = (self.stripe_size - 1) as usize / self.batch_size * self.batch_size / MAX_SHARD_SIZE;
        self.coding.push_back(self.threads.start(self.depth > 0, move || {
            let segments = Vec::from_iter(segments.into_iter().map(Pending::join));
            let shards = segments.iter().flat_map(|segment| segment.buffer[..segment.size].chunks(MAX_SHARD_SIZE));
            encoder.add(first, &Vec::from_iter(shards), &threads);
            segments
        }));
    }

    fn wait_for_all_but(&mut self, count: usize) {
        for segment in self.coding.drain(..self.coding.len().saturating_sub(count)).flat_map(Pending::join) {
            self.crcs.extend(segment.crcs);
            self.free.push(segment.buffer);
        }
    }

    /// Ends a stripe of at least one batch. The encoder then has all of it, and this returns the CRCs of its shards.
    pub fn end_large_stripe(&mut self) -> Vec<u32> {
        if !self.stripe_size.is_multiple_of(self.batch_size as u64) {
            self.end_segment(self.filled());
            self.end_batch();
        }
        self.wait_for_all_but(0);
        self.stripe_size = 0;
        mem::take(&mut self.crcs)
    }

    /// Ends a smaller stripe, of which the encoder has had nothing, and returns its bytes.
    pub fn end_small_stripe(&mut self) -> Vec<u8> {
        self.end_segment(self.filled());
        let mut bytes = Vec::with_capacity(mem::take(&mut self.stripe_size) as usize);
        self.segments.drain(..).map(Pending::join).for_each(|segment| bytes.extend(&segment.buffer[..segment.size]));
        bytes
    }
}

impl Drop for Batches {
    /// No task may outlive its job, since it may hold one of the job's buffers.
    fn drop(&mut self) {
        self.tables.take().into_iter().for_each(Pending::join);
        self.segments.drain(..).for_each(|segment| drop(segment.join()));
        self.wait_for_all_but(0);
    }
}
