//! Chooses the layout of each stripe, and computes its parity while the archive is written.

use std::sync::Arc;

pub(crate) use super::code::ParityThreads;
use super::code::StripeEncoder;
use crate::api::Parity;
use crate::format::parity::{self, MAX_FRAMES, MAX_SHARD_SIZE, START_SIZE, StripeLayout, StripeMap};
use crate::storage::SharedBytes;
use crate::sys::memory::buffer::Buffer;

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

pub(crate) struct ParityWriter {
    pub share: Parity,
    pub threads: ParityThreads,
    archive_start: Vec<u8>,
    stripe_start: u64,
    stripe_size: u64,
    /// The stripe's latest bytes, which the encoder has not had yet.
    batch: Buffer,
    encoder: StripeEncoder,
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
        let (batch, threads) = (Buffer::new(batch_size(share)), ParityThreads::default());
        Self { share, threads, archive_start: Vec::new(), stripe_start: 0, stripe_size: 0, batch, encoder }
    }

    /// The memory for a batch, the sums, and the parity that is being written.
    pub fn memory(share: Parity) -> u64 {
        (batch_size(share) + 2 * (MAX_SHARD_SIZE << full_group_log(share))) as u64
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
                self.encoder.add(&self.batch, &self.threads);
            }
        }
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
        let (layout, filled, mut small) = (self.layout(trailer.len()), self.filled(), None);
        let encoder = if layout.size < self.batch.len() as u64 {
            small.insert(StripeEncoder::new(layout.shard_size, layout.group_log))
        } else {
            &mut self.encoder
        };
        encoder.add(&self.batch[..filled], &self.threads);
        let mut frames = Buffer::new((layout.span().end - layout.parity().start) as usize);
        let crcs = encoder.finish(layout.shards_of(&mut frames), &self.threads);
        let start_crc = self.archive_start.first_chunk().map_or(0, parity::start_crc);
        StripeMap { layout, start_crc, trailer, crcs }.complete_frames(&mut frames);
        (self.stripe_start, self.stripe_size) = (layout.parity().end, 0);
        Arc::new(frames)
    }
}
