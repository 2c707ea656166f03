//! Chooses the layout of each stripe, and computes its parity while the archive is written.

use std::sync::{Arc, LazyLock};

use super::batches::{Batches, batch_size};
use super::code::StripeEncoder;
use super::threads::ParityThreads;
use crate::api::Parity;
use crate::format::parity::{self, MAX_FRAMES, MAX_SHARD_SIZE, START_SIZE, StripeLayout, StripeMap};
use crate::storage::SharedBytes;
use crate::sys::memory::buffer::Buffer;

/// A stripe ends with the first frame that brings it to this size.
const FULL_STRIPE: u64 = 224 << 20;
/// With the largest block after that, it has this many shards. Up to 50%, their parity is just under a power of two.
const FULL_SHARDS: usize = 3920;
/// A stripe that is smaller than a batch is cut into at most about this many shards.
const SMALL_STRIPE_SHARDS: usize = 1024;
const MIN_SHARD_SIZE: usize = 512;
/// Even a tiny archive survives the loss of a sector.
const MIN_REACH: u64 = 4096;
/// A burst also touches a part of a shard at its end, and perhaps the stripe's short last one.
const SPARE_SHARDS: usize = 2;
/// A stripe has this many maps, and one more for each two percent of parity, since more hits are then within its reach.
const MIN_MAPS: usize = 4;

pub(crate) struct ParityWriter {
    pub share: Parity,
    archive_start: Vec<u8>,
    stripe_start: u64,
    batches: Batches,
}

fn full_group_log(share: Parity) -> u8 {
    log_of((FULL_SHARDS * usize::from(share.percent())).div_ceil(100) + SPARE_SHARDS)
}

fn log_of(count: usize) -> u8 {
    count.next_power_of_two().ilog2() as u8
}

impl ParityWriter {
    pub fn new(share: Parity) -> Self {
        Self { share, archive_start: Vec::new(), stripe_start: 0, batches: Batches::new(full_group_log(share)) }
    }

    /// The least memory that a writer takes: for a batch, the sums or a copy of the batch, and the parity that is being
    /// written.
    pub fn memory(share: Parity) -> u64 {
        (2 * batch_size(full_group_log(share)) + (MAX_SHARD_SIZE << full_group_log(share))) as u64
    }

    /// Lets the writer use these threads, and this much more memory.
    pub fn prepare(&mut self, threads: ParityThreads, memory: usize) {
        self.batches.prepare(threads, memory);
    }

    pub fn is_full(&self) -> bool {
        self.batches.stripe_size >= FULL_STRIPE
    }

    /// Takes the stripe's next bytes.
    pub fn add(&mut self, bytes: &[u8]) {
        self.archive_start.extend(bytes.iter().take(START_SIZE - self.archive_start.len()));
        self.batches.add(bytes, None);
    }

    /// Takes a block's body, and may keep it for a moment.
    pub fn add_shared(&mut self, body: &SharedBytes) {
        self.batches.add((**body).as_ref(), Some(body));
    }

    /// The layout that the stripe gets if it ends here.
    pub fn layout(&self, trailer_size: usize) -> StripeLayout {
        let (start, size) = (self.stripe_start, self.batches.stripe_size);
        let is_small = size < self.batches.batch_size as u64;
        // A map that is no larger than a shard is no likelier to be hit. It takes up to 6 bytes for each data shard.
        let small_shard =
            (size as usize).div_ceil(SMALL_STRIPE_SHARDS).max((6 * size as usize).isqrt()).next_multiple_of(64);
        let shard_size = if is_small { small_shard.clamp(MIN_SHARD_SIZE, MAX_SHARD_SIZE) } else { MAX_SHARD_SIZE };
        let reach = (size * u64::from(self.share.percent())).div_ceil(100).max(MIN_REACH);
        let wanted = reach.div_ceil(shard_size as u64) as usize + SPARE_SHARDS;
        let group_log = if is_small { log_of(wanted) } else { full_group_log(self.share) };
        let parity_shards = wanted.min(1 << group_log);

        let frames = MIN_MAPS + 50 * parity_shards / size.div_ceil(shard_size as u64) as usize;
        let frames = frames.min(parity_shards + 1).min(MAX_FRAMES);
        StripeLayout { start, size, shard_size, parity_shards, group_log, frames, trailer_size }
    }

    /// Returns the stripe's parity frames, followed by `trailer`, which is empty unless this is the last stripe. They
    /// come with their size, and may still be being computed.
    pub fn end_stripe(&mut self, trailer: Vec<u8>) -> (usize, SharedBytes) {
        let (layout, threads) = (self.layout(trailer.len()), self.batches.threads.clone());
        let start_crc = self.archive_start.first_chunk().map_or(0, parity::start_crc);
        let size = (layout.span().end - layout.parity().start) as usize;
        self.stripe_start = layout.parity().end;
        let finish = move |encoder: &StripeEncoder, mut crcs: Vec<u32>| {
            let mut frames = Buffer::new(size);
            crcs.extend(encoder.finish(layout.shards_of(&mut frames), &threads));
            StripeMap { layout, start_crc, trailer, crcs }.complete_frames(&mut frames);
            frames
        };
        if layout.size >= self.batches.batch_size as u64 {
            let pending = self.batches.end_large_stripe(finish);
            return (size, Arc::new(PendingFrames(LazyLock::new(move || pending.join()))));
        }
        let (encoder, bytes) =
            (StripeEncoder::new(layout.shard_size, layout.group_log), self.batches.end_small_stripe());
        encoder.add(0, &Vec::from_iter(bytes.chunks(layout.shard_size)), &self.batches.threads);
        (size, Arc::new(finish(&encoder, bytes.chunks(layout.shard_size).map(crc32fast::hash).collect())))
    }
}

/// Parity frames for which whoever first needs them waits.
struct PendingFrames<F>(LazyLock<Buffer, F>);

impl<F: FnOnce() -> Buffer> AsRef<[u8]> for PendingFrames<F> {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
