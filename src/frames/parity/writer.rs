//! Chooses the layout of each stripe, and computes its parity while the archive is written.

use std::mem;
use std::sync::Arc;

pub(crate) use super::code::ParityThreads;
use super::code::StripeEncoder;
use crate::api::Parity;
use crate::format::parity::{self, MAX_FRAMES, MAX_SHARD_SIZE, START_SIZE, StripeLayout, StripeMap};
use crate::storage::SharedBytes;
use crate::sys::memory::buffer::Buffer;
use crate::sys::thread_pool::TaskHandle;

/// A stripe ends with the first frame that brings it to this size.
const FULL_STRIPE: u64 = 224 << 20;
/// With the largest block after that, it has this many shards. Up to 50%, their parity is just under a power of two.
const FULL_SHARDS: usize = 3920;
/// The shard size is not fixed until a stripe has filled one batch, which has at least this many shards.
const MIN_BATCH_SHARDS: usize = 256;
/// A stripe that is smaller than a batch is cut into about this many shards.
const SMALL_STRIPE_SHARDS: usize = 1024;
const MIN_SHARD_SIZE: usize = 512;
/// Even a tiny archive survives the loss of a sector.
const MIN_REACH: u64 = 4096;
/// A burst also touches a part of a shard at its end, and perhaps the stripe's short last one.
const SPARE_SHARDS: usize = 2;
/// The maps take about one part in this many of a stripe.
const MAP_SHARE: usize = 4000;
const MAX_SHARDS_SIZE_IN_FRAME: usize = 8 << 20;

/// The batch that is being coded, or was coded last, with the encoder.
struct BatchCoder {
    encoder: StripeEncoder,
    batch: Buffer,
}

pub(crate) struct ParityWriter {
    pub share: Parity,
    pub threads: ParityThreads,
    archive_start: Vec<u8>,
    stripe_start: u64,
    stripe_size: u64,
    /// The stripe's latest bytes, which are not yet being coded.
    batch: Buffer,
    /// One of these two is there.
    idle: Option<BatchCoder>,
    busy: Option<TaskHandle<Option<BatchCoder>>>,
}

fn full_group_log(share: Parity) -> u8 {
    log_of((FULL_SHARDS * usize::from(share.percent())).div_ceil(100) + SPARE_SHARDS)
}

fn log_of(count: usize) -> u8 {
    count.next_power_of_two().ilog2() as u8
}

fn batch_size(share: Parity) -> usize {
    MIN_BATCH_SHARDS.max(1 << full_group_log(share)) * MAX_SHARD_SIZE
}

impl ParityWriter {
    pub fn new(share: Parity) -> Self {
        let encoder = StripeEncoder::new(MAX_SHARD_SIZE, full_group_log(share));
        let (batch, idle) =
            (Buffer::new(batch_size(share)), Some(BatchCoder { encoder, batch: Buffer::new(batch_size(share)) }));
        Self {
            share,
            threads: ParityThreads::default(),
            archive_start: Vec::new(),
            stripe_start: 0,
            stripe_size: 0,
            batch,
            idle,
            busy: None,
        }
    }

    /// The memory for two batches, the sums, and the parity that is being written.
    pub fn memory(share: Parity) -> u64 {
        2 * (batch_size(share) + (MAX_SHARD_SIZE << full_group_log(share))) as u64
    }

    pub fn is_full(&self) -> bool {
        self.stripe_size >= FULL_STRIPE
    }

    fn filled(&self) -> usize {
        (self.stripe_size % self.batch.len() as u64) as usize
    }

    /// Takes the stripe's next bytes.
    pub fn add(&mut self, mut bytes: &[u8]) {
        self.archive_start.extend(bytes.iter().take(START_SIZE - self.archive_start.len()));
        while !bytes.is_empty() {
            let filled = self.filled();
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(self.batch.len() - filled));
            self.batch[filled..][..part.len()].copy_from_slice(part);
            self.stripe_size += part.len() as u64;
            if self.filled() == 0 {
                self.code_full_batch();
            }
        }
    }

    fn wait(&mut self) -> BatchCoder {
        let idle = self.idle.take();
        idle.or_else(|| self.busy.take()?.join()).expect("the encoder is idle or busy")
    }

    /// Codes the batch in the background, if a thread can be had.
    fn code_full_batch(&mut self) {
        let mut coder = self.wait();
        mem::swap(&mut coder.batch, &mut self.batch);
        let ((sender, receiver), threads) = (crossbeam_channel::bounded::<BatchCoder>(1), self.threads.clone());
        let code = move || receiver.recv().ok().map(|coder| coder.run(&threads));
        self.busy = self.threads.pool.as_ref().and_then(|pool| pool.spawn(code).ok());
        self.idle = sender.send(coder).err().map(|unsent| unsent.into_inner().run(&self.threads));
    }

    /// The layout that the stripe gets if it ends here.
    pub fn layout(&self, trailer_size: usize) -> StripeLayout {
        let (start, size) = (self.stripe_start, self.stripe_size);
        let is_small = size < self.batch.len() as u64;
        let small_shard = (size as usize).div_ceil(SMALL_STRIPE_SHARDS).next_multiple_of(64);
        let shard_size = if is_small { small_shard.clamp(MIN_SHARD_SIZE, MAX_SHARD_SIZE) } else { MAX_SHARD_SIZE };
        let reach = (size * u64::from(self.share.percent())).div_ceil(100).max(MIN_REACH);
        let wanted = reach.div_ceil(shard_size as u64) as usize + SPARE_SHARDS;
        let group_log = if is_small { log_of(wanted) } else { full_group_log(self.share) };
        let parity_shards = wanted.min(1 << group_log);

        let crcs_size = 4 * ((size as usize).div_ceil(shard_size) + parity_shards);
        let frames =
            (size as usize / (MAP_SHARE * crcs_size)).max(parity_shards * shard_size / MAX_SHARDS_SIZE_IN_FRAME + 1);
        StripeLayout {
            start,
            size,
            shard_size,
            parity_shards,
            group_log,
            frames: frames.clamp(3, MAX_FRAMES),
            trailer_size,
        }
    }

    /// Returns the stripe's parity frames, followed by `trailer`, which is empty unless this is the last stripe.
    pub fn end_stripe(&mut self, trailer: Vec<u8>) -> SharedBytes {
        let (layout, mut coder, mut small) = (self.layout(trailer.len()), self.wait(), None);
        let encoder = if layout.size < self.batch.len() as u64 {
            small.insert(StripeEncoder::new(layout.shard_size, layout.group_log))
        } else {
            &mut coder.encoder
        };
        encoder.add(&self.batch[..self.filled()], &self.threads);
        let mut frames = Buffer::new((layout.span().end - layout.parity().start) as usize);
        let crcs = encoder.finish(layout.shards_of(&mut frames), &self.threads);
        let start_crc = self.archive_start.first_chunk().map_or(0, parity::start_crc);
        StripeMap { layout, start_crc, trailer, crcs }.complete_frames(&mut frames);
        (self.stripe_start, self.stripe_size, self.idle) = (layout.parity().end, 0, Some(coder));
        Arc::new(frames)
    }
}

impl BatchCoder {
    fn run(mut self, threads: &ParityThreads) -> Self {
        self.encoder.add(&self.batch, threads);
        self
    }
}

impl Drop for ParityWriter {
    fn drop(&mut self) {
        self.busy.take().into_iter().for_each(TaskHandle::discard);
    }
}
