//! Computes parity shards, and lost data shards from them.
//!
//! The crate's encoder wants a whole stripe in memory. Its code is a sum over groups of shards, so this one drives the
//! crate's transforms itself: a batch at a time, and in columns that fit a core's cache.

use std::sync::Mutex;

use reed_solomon_simd::engine::{DefaultEngine, Engine, ShardsRefMut, utils};
use reed_solomon_simd::rate::{HighRateDecoder, RateDecoder};

use super::threads::ParityThreads;
use crate::format::parity::StripeLayout;
use crate::sys::memory::table::HugeTable;
use crate::sys::threads::locked;

/// The code works on units of this many bytes.
const UNIT: usize = 64;
/// One column of a group of shards takes about this much.
const COLUMN_SIZE: usize = 1 << 20;
/// Each thread of the decoder works on about this much at a time.
const DECODER_MEMORY: usize = 4 << 20;

/// Makes `size` zeros, in which no unit straddles two cache lines.
fn aligned_zeros(size: usize) -> HugeTable<u8> {
    let mut zeros = HugeTable::default();
    zeros.reset(size);
    zeros
}

/// The parity of the data shards that it has been given so far, in any order and on any thread.
pub(super) struct StripeEncoder {
    shard_size: usize,
    group: usize,
    /// How much of each shard a column has.
    width: usize,
    /// The sum of the groups' transforms in each column.
    columns: Vec<Mutex<HugeTable<u8>>>,
    /// The buffers for one group's column that are not in use.
    spares: Mutex<Vec<HugeTable<u8>>>,
}

impl StripeEncoder {
    pub fn new(shard_size: usize, group_log: u8) -> Self {
        let (group, width) = (1 << group_log, (COLUMN_SIZE >> group_log).min(shard_size));
        let column = |start| aligned_zeros(group * width.min(shard_size - start));
        let columns = (0..shard_size).step_by(width).map(column).map(Mutex::new).collect();
        Self { shard_size, group, width, columns, spares: Mutex::default() }
    }

    /// The size of a group of shards.
    pub fn group_size(&self) -> usize {
        self.group * self.shard_size
    }

    /// Takes data shards from number `first` on. They are whole groups, unless they end the stripe.
    pub fn add(&self, first: usize, shards: &[&[u8]], threads: &ParityThreads) {
        for (shards, first) in shards.chunks(self.group).zip((first..).step_by(self.group)) {
            #[cfg(target_arch = "x86_64")]
            let fused = (shards.len() == self.group && shards.iter().all(|shard| shard.len() == self.shard_size))
                .then(|| super::gfni::GroupTransform::new(first, self.group))
                .flatten();
            threads.for_each(self.columns.iter().zip((0..self.shard_size).step_by(self.width)), |(sum, start)| {
                let end = self.shard_size.min(start + self.width);
                let rows =
                    Vec::from_iter(shards.iter().map(|shard| &shard[start.min(shard.len())..end.min(shard.len())]));
                let mut spare = locked(&self.spares).pop().unwrap_or_else(|| aligned_zeros(self.group * self.width));
                let column = &mut spare[..self.group * (end - start)];
                #[cfg(target_arch = "x86_64")]
                if let Some(transform) = &fused {
                    transform.add(&rows, column, &mut locked(sum));
                    return locked(&self.spares).push(spare);
                }
                self.transform(first, &rows, column);
                utils::xor(locked(sum).as_chunks_mut().0, column.as_chunks().0);
                locked(&self.spares).push(spare);
            });
        }
    }

    /// Gathers one column of the group that starts with shard `first`, and transforms it.
    fn transform(&self, first: usize, rows: &[&[u8]], column: &mut [u8]) {
        let padded = rows.iter().copied().chain(std::iter::repeat(&[][..]));
        for (place, row) in column.chunks_mut(column.len() / self.group).zip(padded) {
            place[..row.len()].copy_from_slice(row);
            place[row.len()..].fill(0);
        }
        DefaultEngine::new().ifft(&mut as_shards(column, self.group), 0, self.group, rows.len(), first + self.group);
    }

    /// Fills in the first parity shards, and returns their CRCs. The next stripe may then begin.
    pub fn finish(&self, parity: Vec<&mut [u8]>, threads: &ParityThreads) -> Vec<u32> {
        let (engine, group, mut crcs) = (DefaultEngine::new(), self.group, vec![0; parity.len()]);
        let mut columns = Vec::from_iter(self.columns.iter().map(locked));
        threads.for_each(Vec::from_iter(columns.iter_mut().map(|sum| &mut **sum)).into_iter(), |sum| {
            engine.fft(&mut as_shards(sum, group), 0, group, parity.len(), 0);
        });
        threads.for_each(parity.into_iter().zip(&mut crcs).enumerate(), |(number, (shard, crc))| {
            for (part, sum) in shard.chunks_mut(self.width).zip(&columns) {
                part.copy_from_slice(&sum[number * part.len()..][..part.len()]);
            }
            *crc = crc32fast::hash(shard);
        });
        threads.for_each(Vec::from_iter(columns.iter_mut().map(|sum| &mut **sum)).into_iter(), |sum| sum.fill(0));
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
    threads: &ParityThreads,
) -> Result<Vec<Vec<u8>>, reed_solomon_simd::Error> {
    let (count, group) = (layout.data_shards(), 1 << layout.group_log);
    let zeros = vec![0; (DECODER_MEMORY / (count + group).next_power_of_two()).min(layout.shard_size)];
    let decode_column = |decoder: &mut Option<HighRateDecoder<DefaultEngine>>, &start: &usize| {
        let width = zeros.len().min(layout.shard_size - start);
        let (engine, memory) = decoder.take().map(RateDecoder::into_parts).unzip();
        let decoder = decoder.insert(HighRateDecoder::new(count, group, width, engine.unwrap_or_default(), memory)?);
        let mut others = (0..count).filter(|number| lost.binary_search(number).is_err());
        others.try_for_each(|number| decoder.add_original_shard(number, &zeros[..width]))?;
        parity.iter().try_for_each(|(number, shard)| decoder.add_recovery_shard(*number, &shard[start..][..width]))?;
        Ok(Vec::from_iter(decoder.decode()?.restored_original_iter().map(|(_, part)| part.to_vec())))
    };
    let mut shards = vec![Vec::new(); lost.len()];
    for column in threads.map(&Vec::from_iter((0..layout.shard_size).step_by(zeros.len())), decode_column) {
        shards.iter_mut().zip(column?).for_each(|(shard, part)| shard.extend(part));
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
        let threads = ParityThreads::new(Default::default(), 3);
        for (shard_size, group_log, count, size) in [
            (64, 0, 1, 1),
            (64, 0, 1, 200),
            (512, 3, 5, 512 * 29 + 7),
            (4160, 8, 198, 4160 * 700 - 4100),
            (128, 5, 9, 9000),
            (192, 6, 64, 30_000),
            (64, 7, 3, 20_000),
            (576, 11, 2048, 2_400_000),
        ] {
            let (data, encoder) = (Shape::Random.bytes(size, 1), StripeEncoder::new(shard_size, group_log));
            let mut padded = data.clone();
            padded.resize(size.next_multiple_of(shard_size), 0);
            let (shards, engine) = (padded.len() / shard_size, DefaultEngine::new());
            let mut whole = HighRateEncoder::new(shards, 1 << group_log, shard_size, engine, None).unwrap();
            padded.chunks(shard_size).for_each(|shard| whole.add_original_shard(shard).unwrap());
            let expected = Vec::from_iter(whole.encode().unwrap().recovery_iter().take(count).flatten().copied());

            // The second round shows that nothing is left of the first.
            for groups in [1, 2] {
                let shards = Vec::from_iter(data.chunks(shard_size));
                let batches = shards.chunks(groups << group_log).enumerate().rev();
                batches.for_each(|(number, batch)| encoder.add(number * (groups << group_log), batch, &threads));
                let mut parity = vec![0; count * shard_size];
                let crcs = encoder.finish(parity.chunks_mut(shard_size).collect(), &threads);
                assert!(parity == expected, "{size} bytes in shards of {shard_size}");
                assert!(parity.chunks(shard_size).map(crc32fast::hash).eq(crcs));
            }
        }
    }
}
