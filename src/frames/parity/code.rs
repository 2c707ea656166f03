//! Computes parity shards, and lost data shards from them.
//!
//! The crate's encoder wants a whole stripe in memory. Its code is a sum over groups of shards, so this one drives the
//! crate's transforms itself: a batch at a time, and in columns that fit a core's cache.

use std::sync::{Arc, Mutex};

use reed_solomon_simd::engine::{DefaultEngine, Engine, ShardsRefMut, utils};
use reed_solomon_simd::rate::{HighRateDecoder, RateDecoder};

use crate::format::parity::StripeLayout;
use crate::sys::memory::buffer::Buffer;
use crate::sys::thread_pool::ThreadPool;
use crate::sys::threads::locked;

/// The code works on units of this many bytes.
const UNIT: usize = 64;
/// One column of a group of shards takes about this much.
const COLUMN_SIZE: usize = 1 << 20;
/// The decoder works on about this much at a time.
const DECODER_MEMORY: usize = 8 << 20;

/// The threads that share the work on parity. By default, that is only the calling one.
#[derive(Clone, Default)]
pub(crate) struct ParityThreads {
    pub pool: Option<Arc<ThreadPool>>,
    pub count: usize,
}

impl ParityThreads {
    /// `work` also gets a buffer that its thread keeps from item to item.
    fn for_each<T>(&self, items: impl ExactSizeIterator<Item = T> + Send, work: impl Fn(&mut Vec<u8>, T) + Sync) {
        let (threads, items) = (self.count.min(items.len()), Mutex::new(items));
        let take_items = |_| {
            let mut buffer = Vec::new();
            std::iter::from_fn(|| locked(&items).next()).for_each(|item| work(&mut buffer, item));
        };
        match &self.pool {
            Some(pool) => drop(pool.share(0..threads, take_items)),
            None => take_items(0),
        }
    }
}

/// The parity of the data shards that it has been given so far.
pub(super) struct StripeEncoder {
    shard_size: usize,
    group: usize,
    /// How much of each shard a column has.
    width: usize,
    /// The sum of the groups' transforms, column by column.
    sums: Buffer,
    /// The CRC of each data shard.
    crcs: Vec<u32>,
}

impl StripeEncoder {
    pub fn new(shard_size: usize, group_log: u8) -> Self {
        let (group, width) = (1 << group_log, (COLUMN_SIZE >> group_log).min(shard_size));
        Self { shard_size, group, width, sums: Buffer::new(group * shard_size), crcs: Vec::new() }
    }

    /// The size of a group of shards.
    pub fn group_size(&self) -> usize {
        self.sums.len()
    }

    /// Takes the stripe's next bytes, which are whole groups unless they are the last.
    pub fn add(&mut self, batch: &[u8], threads: &ParityThreads) {
        let (engine, earlier, group_size) = (DefaultEngine::new(), self.crcs.len(), self.group_size());
        let Self { shard_size, group, width, .. } = *self;
        self.crcs.resize(earlier + batch.len().div_ceil(shard_size), 0);
        // The thread that takes a column also checksums its share of the shards, which saves waking all a second time.
        let share = batch.len().div_ceil(shard_size).div_ceil(shard_size.div_ceil(width)).max(1);
        let mut shares = batch.chunks(share * shard_size).zip(self.crcs[earlier..].chunks_mut(share));
        let columns = self.sums.chunks_mut(group * width).map(|sum| (sum, shares.next())).enumerate();
        threads.for_each(columns, |column, (number, (sum, share))| {
            let shards = share.into_iter().flat_map(|(shards, crcs)| shards.chunks(shard_size).zip(crcs));
            shards.for_each(|(shard, crc)| *crc = crc32fast::hash(shard));
            let own_width = sum.len() / group;
            for (shards, first) in batch.chunks(group_size).zip((earlier..).step_by(group)) {
                column.clear();
                for rest in shards.chunks(shard_size).filter_map(|shard| shard.get(number * width..)) {
                    column.extend(&rest[..rest.len().min(own_width)]);
                }
                column.resize(sum.len(), 0);
                let count = shards.len().div_ceil(shard_size);
                engine.ifft(&mut as_shards(column, group), 0, group, count, first + group);
                match first {
                    0 => sum.copy_from_slice(column),
                    _ => utils::xor(sum.as_chunks_mut().0, column.as_chunks().0),
                }
            }
        });
    }

    /// Fills in the first parity shards, and returns the CRCs of all shards. The next stripe may then begin.
    pub fn finish(&mut self, parity: Vec<&mut [u8]>, threads: &ParityThreads) -> Vec<u32> {
        let (engine, count, mut crcs) = (DefaultEngine::new(), parity.len(), std::mem::take(&mut self.crcs));
        let Self { group, width, .. } = *self;
        let columns = self.sums.chunks_mut(group * width);
        threads.for_each(columns, |_, sum| engine.fft(&mut as_shards(sum, group), 0, group, count, 0));

        let (sums, data_shards) = (&self.sums[..], crcs.len());
        crcs.resize(data_shards + count, 0);
        threads.for_each(parity.into_iter().zip(&mut crcs[data_shards..]).enumerate(), |_, (number, (shard, crc))| {
            for (part, sum) in shard.chunks_mut(width).zip(sums.chunks(group * width)) {
                part.copy_from_slice(&sum[number * part.len()..][..part.len()]);
            }
            *crc = crc32fast::hash(shard);
        });
        crcs
    }
}

fn as_shards(column: &mut [u8], count: usize) -> ShardsRefMut<'_> {
    ShardsRefMut::new(count, column.len() / count / UNIT, column.as_chunks_mut().0)
}

/// Works out the data shards with the numbers `lost`, in a stripe whose other data shards are all zeros. `parity` has as
/// many parity shards, each with its number.
pub(super) fn decode(
    layout: &StripeLayout,
    lost: &[usize],
    parity: &[(usize, &[u8])],
) -> Result<Vec<Vec<u8>>, reed_solomon_simd::Error> {
    let (count, group) = (layout.data_shards(), 1 << layout.group_log);
    let zeros = vec![0; (DECODER_MEMORY / (count + group).next_power_of_two()).min(layout.shard_size)];
    let mut decoder = HighRateDecoder::new(count, group, zeros.len(), DefaultEngine::new(), None)?;
    let mut shards = vec![Vec::with_capacity(layout.shard_size); lost.len()];
    for start in (0..layout.shard_size).step_by(zeros.len()) {
        let width = zeros.len().min(layout.shard_size - start);
        decoder.reset(count, group, width)?;
        let mut others = (0..count).filter(|number| lost.binary_search(number).is_err());
        others.try_for_each(|number| decoder.add_original_shard(number, &zeros[..width]))?;
        parity.iter().try_for_each(|(number, shard)| decoder.add_recovery_shard(*number, &shard[start..][..width]))?;
        shards.iter_mut().zip(decoder.decode()?.restored_original_iter()).for_each(|(all, (_, part))| all.extend(part));
    }
    Ok(shards)
}

#[cfg(test)]
mod tests {
    use reed_solomon_simd::rate::{HighRateEncoder, RateEncoder};

    use super::*;
    use crate::testing::Shape;

    #[test]
    fn batches_and_columns_give_the_parity_of_the_crates_own_encoder() {
        let threads = ParityThreads { pool: Some(Arc::default()), count: 3 };
        for (shard_size, group_log, count, size) in
            [(64, 0, 1, 1), (64, 0, 1, 200), (512, 3, 5, 512 * 29 + 7), (4160, 8, 198, 4160 * 700 - 4100)]
        {
            let (data, mut encoder) = (Shape::Random.bytes(size, 1), StripeEncoder::new(shard_size, group_log));
            let mut padded = data.clone();
            padded.resize(size.next_multiple_of(shard_size), 0);
            let (shards, engine) = (padded.len() / shard_size, DefaultEngine::new());
            let mut whole = HighRateEncoder::new(shards, 1 << group_log, shard_size, engine, None).unwrap();
            padded.chunks(shard_size).for_each(|shard| whole.add_original_shard(shard).unwrap());
            let expected = Vec::from_iter(whole.encode().unwrap().recovery_iter().take(count).flatten().copied());

            // The second round shows that nothing is left of the first.
            for groups in [1, 2] {
                data.chunks(groups * encoder.group_size()).for_each(|batch| encoder.add(batch, &threads));
                let mut parity = vec![0; count * shard_size];
                let crcs = encoder.finish(parity.chunks_mut(shard_size).collect(), &threads);
                assert!(parity == expected, "{size} bytes in shards of {shard_size}");
                assert!(data.chunks(shard_size).chain(parity.chunks(shard_size)).map(crc32fast::hash).eq(crcs));
            }
        }
    }
}
