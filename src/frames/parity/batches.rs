//! Gathers a stripe's bytes into batches of shards for the encoder.
//!
//! With a GPU, an archive is written faster than one thread can copy it. A job with many threads therefore has each
//! segment of a batch copied, each batch coded, and each stripe finished in the background.
//! With few, one batch at a time stays in the cache.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::code::StripeEncoder;
use super::threads::{ParityThreads, PendingWork};
use crate::format::parity::MAX_SHARD_SIZE;
use crate::storage::SharedBytes;
use crate::sys::memory::buffer::{Buffer, HUGE_PAGE};
use crate::sys::threads::locked;

const SEGMENT_SIZE: usize = HUGE_PAGE;
/// The shard size is not fixed until a stripe has filled one batch, which is at least this large.
const MIN_BATCH_SIZE: usize = 16 << 20;
/// One batch may be in the background for each this many threads.
const THREADS_PER_BATCH: usize = 5;
const MAX_BACKGROUND_SIZE: usize = 64 << 20;

/// A part of a batch.
struct StripeSegment {
    buffer: Buffer,
    size: usize,
    /// The CRC of each of its shards.
    crcs: Vec<u32>,
}

pub(super) struct Batches {
    pub threads: ParityThreads,
    group_log: u8,
    encoder: Arc<StripeEncoder>,
    pub batch_size: usize,
    /// How many batches may be in the background.
    depth: usize,
    pub stripe_size: u64,
    /// The segment that is being filled, and the bytes that are still to be copied to places in it.
    current: Buffer,
    deferred: Vec<(usize, SharedBytes, Range<usize>)>,
    /// The earlier segments of its batch.
    segments: Vec<PendingWork<StripeSegment>>,
    /// The batches that are being coded. Each gives the CRCs of its shards.
    coding: VecDeque<PendingWork<Vec<u32>>>,
    crcs: Vec<u32>,
    free_buffers: Arc<Mutex<Vec<Buffer>>>,
    free_encoders: Arc<Mutex<Vec<Arc<StripeEncoder>>>>,
}

pub(super) fn batch_size(group_log: u8) -> usize {
    MIN_BATCH_SIZE.max(MAX_SHARD_SIZE << group_log)
}

impl Batches {
    pub fn new(group_log: u8) -> Self {
        let batch_size = batch_size(group_log);
        Self {
            threads: ParityThreads::default(),
            group_log,
            encoder: StripeEncoder::new(MAX_SHARD_SIZE, group_log).into(),
            batch_size,
            depth: 0,
            stripe_size: 0,
            current: Buffer::new(SEGMENT_SIZE),
            deferred: Vec::new(),
            segments: Vec::new(),
            coding: VecDeque::new(),
            crcs: Vec::new(),
            free_buffers: Mutex::new((0..batch_size / SEGMENT_SIZE).map(|_| Buffer::new(SEGMENT_SIZE)).collect())
                .into(),
            free_encoders: Arc::default(),
        }
    }

    /// Lets the work use these threads, and this much memory for more batches and the next stripe's sums.
    pub fn prepare(&mut self, threads: ParityThreads, memory: usize) {
        let fitting = (memory / self.batch_size).saturating_sub(2).min((MAX_BACKGROUND_SIZE / self.batch_size).max(1));
        (self.depth, self.threads) = (fitting.min(threads.count() / THREADS_PER_BATCH), threads);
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
        let next = locked(&self.free_buffers).pop().unwrap_or_else(|| Buffer::new(SEGMENT_SIZE));
        let (mut buffer, deferred) = (mem::replace(&mut self.current, next), mem::take(&mut self.deferred));
        self.segments.push(self.threads.start(!deferred.is_empty(), move || {
            for (place, bytes, part) in deferred {
                buffer[place..][..part.len()].copy_from_slice(&(*bytes).as_ref()[part]);
            }
            StripeSegment { crcs: buffer[..size].chunks(MAX_SHARD_SIZE).map(crc32fast::hash).collect(), buffer, size }
        }));
    }

    fn end_batch(&mut self) {
        let (segments, encoder, threads) =
            (mem::take(&mut self.segments), Arc::clone(&self.encoder), self.threads.clone());
        let first = (self.stripe_size - 1) as usize / self.batch_size * self.batch_size / MAX_SHARD_SIZE;
        let free = Arc::clone(&self.free_buffers);
        self.coding.push_back(self.threads.start(self.depth > 0, move || {
            let segments = Vec::from_iter(segments.into_iter().map(PendingWork::join));
            let shards = segments.iter().flat_map(|segment| segment.buffer[..segment.size].chunks(MAX_SHARD_SIZE));
            encoder.add(first, &Vec::from_iter(shards), &threads);
            let (buffers, crcs): (Vec<_>, Vec<_>) =
                segments.into_iter().map(|segment| (segment.buffer, segment.crcs)).unzip();
            locked(&free).extend(buffers);
            crcs.concat()
        }));
    }

    fn wait_for_all_but(&mut self, count: usize) {
        self.crcs.extend(self.coding.drain(..self.coding.len().saturating_sub(count)).flat_map(PendingWork::join));
    }

    /// Ends a stripe of at least one batch. Once its encoder has had all of it, `finish` gets that and the shards' CRCs.
    pub fn end_large_stripe<T: Send + 'static>(
        &mut self,
        finish: impl FnOnce(&StripeEncoder, Vec<u32>) -> T + Send + 'static,
    ) -> PendingWork<T> {
        if !self.stripe_size.is_multiple_of(self.batch_size as u64) {
            self.end_segment(self.filled());
            self.end_batch();
        }
        let (coding, mut crcs) = (mem::take(&mut self.coding), mem::take(&mut self.crcs));
        let (encoder, free) = (Arc::clone(&self.encoder), Arc::clone(&self.free_encoders));
        let finished = self.threads.start(self.depth > 0, move || {
            crcs.extend(coding.into_iter().flat_map(PendingWork::join));
            let result = finish(&encoder, crcs);
            locked(&free).push(encoder);
            result
        });
        let next = locked(&self.free_encoders).pop();
        self.encoder = next.unwrap_or_else(|| StripeEncoder::new(MAX_SHARD_SIZE, self.group_log).into());
        self.stripe_size = 0;
        finished
    }

    /// Ends a smaller stripe, of which no encoder has had anything, and returns its bytes.
    pub fn end_small_stripe(&mut self) -> Vec<u8> {
        self.end_segment(self.filled());
        let mut bytes = Vec::with_capacity(mem::take(&mut self.stripe_size) as usize);
        self.segments
            .drain(..)
            .map(PendingWork::join)
            .for_each(|segment| bytes.extend(&segment.buffer[..segment.size]));
        bytes
    }
}
