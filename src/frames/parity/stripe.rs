//! Examines one stripe, rebuilds what it has lost, and then gives its bytes as they were written.

use std::io::{self, Read};
use std::ops::Range;

use super::code::{self, StripeEncoder};
use super::locate::locate_shards;
use super::medium::Medium;
use crate::api::{Damage, IoContext, Result};
use crate::format::parity::StripeMap;
use crate::storage::access::StorageReader;

const MISMATCH: &str = "the bytes here do not match the archive's parity";

/// Where a part of a stripe is to be had.
enum StripePart {
    /// On the medium, with this shift.
    Found(i64),
    Rebuilt(Vec<u8>),
}

/// A stripe with its parity, and with the trailer if it is the last.
pub(in crate::frames) struct MendedStripe {
    pub span: Range<u64>,
    /// The shift of its map.
    pub(super) shift: i64,
    /// Each data shard and then all the rest, by their offsets.
    parts: Vec<(u64, StripePart)>,
    /// The start of each run of bytes that were lost or had moved.
    pub(super) damage: Vec<Damage>,
    /// Whether all that was lost has been rebuilt.
    pub(super) is_whole: bool,
}

impl MendedStripe {
    /// `shift` is that of the map, and `others` are shifts that were seen elsewhere.
    pub(super) fn examine(medium: &Medium, map: &StripeMap, shift: i64, others: &[i64]) -> Result<Self> {
        let (layout, shifts) = (map.layout, locate_shards(medium, map, &[&[shift], others].concat())?);
        let (shards, count) = (layout.shards(), layout.data_shards());
        let mut stripe = Self { span: layout.span(), shift, parts: Vec::new(), damage: Vec::new(), is_whole: false };
        let (mut last, mut was_sound) = (0, true);
        for (shard, found) in shards.iter().zip(&shifts[..count]) {
            let is_sound = *found == Some(last);
            if was_sound && !is_sound {
                stripe.damage.push(Damage { offset: shard.start, reason: MISMATCH });
            }
            (last, was_sound) = (found.unwrap_or(last), is_sound);
            stripe.parts.push((shard.start, StripePart::Found(last)));
        }
        stripe.parts.push((layout.parity().start, StripePart::Found(shift)));

        let mut frames = vec![0; (stripe.span.end - layout.parity().start) as usize];
        let mut parity = layout.shards_of(&mut frames);
        for ((out, shard), found) in parity.iter_mut().zip(&shards[count..]).zip(&shifts[count..]) {
            found.map(|shift| medium.read_shifted(shard.start, shift, out)).transpose()?;
        }
        let is_sound = |number: usize, shard: &[u8]| crc32fast::hash(shard) == map.crcs[count + number];
        let sound = parity.iter().map(|shard| &**shard).enumerate().filter(|(number, shard)| is_sound(*number, shard));
        let (sound, lost) =
            (Vec::from_iter(sound), Vec::from_iter((0..count).filter(|&number| shifts[number].is_none())));
        let has_all_parity = sound.len() == layout.parity_shards;
        stripe.is_whole = lost.is_empty() || stripe.rebuild(medium, map, &lost, &sound)?;
        stripe.is_whole =
            stripe.is_whole && (has_all_parity || stripe.encode(medium, map, parity)? == map.crcs[count..]);
        if stripe.is_whole {
            map.complete_frames(&mut frames);
            stripe.replace_parity(medium, frames, last)?;
        }
        Ok(stripe)
    }

    /// Returns whether the `lost` data shards could be rebuilt from these parity shards.
    fn rebuild(&mut self, medium: &Medium, map: &StripeMap, lost: &[usize], parity: &[(usize, &[u8])]) -> Result<bool> {
        let (layout, Some(parity)) = (map.layout, parity.get(..lost.len())) else { return Ok(false) };
        let sizes = Vec::from_iter(lost.iter().map(|&number| self.size_of(number)));
        let put = |stripe: &mut Self, parts: Vec<StripePart>| {
            Vec::from_iter(
                lost.iter().zip(parts).map(|(&number, part)| std::mem::replace(&mut stripe.parts[number].1, part)),
            )
        };
        // The code is linear. Taking the sound shards' parity from the stored one leaves that of the lost shards alone,
        // so the decoder need not hold the stripe.
        let as_found = put(self, sizes.iter().map(|&size| StripePart::Rebuilt(vec![0; size])).collect());
        let mut rest = vec![vec![0; layout.shard_size]; layout.parity_shards];
        self.encode(medium, map, rest.iter_mut().map(Vec::as_mut_slice).collect())?;
        for (number, stored) in parity {
            rest[*number].iter_mut().zip(*stored).for_each(|(byte, stored)| *byte ^= stored);
        }
        let rest = Vec::from_iter(parity.iter().map(|&(number, _)| (number, &rest[number][..])));
        let mut shards = code::decode(&layout, lost, &rest, &medium.threads)
            .map_err(io::Error::other)
            .or_cannot("repair", medium.name)?;

        shards.iter_mut().zip(sizes).for_each(|(shard, size)| shard.truncate(size));
        let are_right = lost.iter().zip(&shards).all(|(&number, shard)| crc32fast::hash(shard) == map.crcs[number]);
        put(self, if are_right { shards.into_iter().map(StripePart::Rebuilt).collect() } else { as_found });
        Ok(are_right)
    }

    /// Computes the parity of the data as the stripe now gives it, and returns the CRCs of its shards.
    fn encode(&self, medium: &Medium, map: &StripeMap, parity: Vec<&mut [u8]>) -> Result<Vec<u32>> {
        let (layout, threads) = (map.layout, &medium.threads);
        let (encoder, mut batch) = (StripeEncoder::new(layout.shard_size, layout.group_log), Vec::new());
        for offset in (layout.start..layout.parity().start).step_by(encoder.group_size()) {
            medium.control.check()?;
            batch.resize((layout.parity().start - offset).min(encoder.group_size() as u64) as usize, 0);
            self.read_at(medium.storage, offset, &mut batch).or_cannot("read", medium.name)?;
            let first = (offset - layout.start) as usize / layout.shard_size;
            encoder.add(first, &Vec::from_iter(batch.chunks(layout.shard_size)), threads);
        }
        Ok(encoder.finish(parity, threads))
    }

    /// Keeps `frames` as the stripe's last part, unless the medium has just those bytes with this shift.
    fn replace_parity(&mut self, medium: &Medium, frames: Vec<u8>, shift: i64) -> Result<()> {
        let Some((offset, part)) = self.parts.last_mut() else { return Ok(()) };
        let mut found = vec![0; frames.len()];
        *part = if medium.read_shifted(*offset, shift, &mut found)? && found == frames {
            StripePart::Found(shift)
        } else {
            self.damage.push(Damage { offset: *offset, reason: "the parity or the trailer is damaged" });
            StripePart::Rebuilt(frames)
        };
        Ok(())
    }

    pub(super) fn memory(&self) -> usize {
        let rebuilt =
            self.parts.iter().map(|(_, part)| if let StripePart::Rebuilt(bytes) = part { bytes.len() } else { 0 });
        size_of_val(&self.parts[..]) + rebuilt.sum::<usize>()
    }

    fn size_of(&self, part: usize) -> usize {
        (self.parts.get(part + 1).map_or(self.span.end, |next| next.0) - self.parts[part].0) as usize
    }

    /// Fills as much of `out` as the stripe has from `offset` on, which must be in its span.
    pub(super) fn read_at(&self, storage: &StorageReader, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        for (number, (start, part)) in
            self.parts.iter().enumerate().skip(self.parts.partition_point(|part| part.0 <= offset) - 1)
        {
            let (next, rest) = (offset + filled as u64, &mut out[filled..]);
            let skip = (next - start) as usize;
            let wanted = rest.len().min(self.size_of(number) - skip);
            let size = match part {
                StripePart::Rebuilt(bytes) => (&bytes[skip..]).read(&mut rest[..wanted])?,
                StripePart::Found(shift) => {
                    storage.read_medium(next.saturating_add_signed(*shift), &mut rest[..wanted])?
                }
            };
            filled += size;
            if size < wanted || filled == out.len() {
                break;
            }
        }
        Ok(filled)
    }
}
