//! Reads and writes the map of a stripe, and lays out its parity frames.

use std::ops::Range;

use crc32fast::Hasher;

use super::fields::Fields;
use super::frame::{self, FrameHeader, FrameKind};
use super::header::{self, SEALED_TRAILER_SIZE};
use super::{Flaw, MAX_DATA_SIZE, require};

pub(crate) const MAX_SHARD_SIZE: usize = 64 << 10;
const MAX_DATA_SHARDS: usize = 8192;
const MAX_GROUP_LOG: u8 = 11;
pub(crate) const MAX_FRAMES: usize = 32;
pub(crate) const MAX_STRIPE_SIZE: u64 = (MAX_DATA_SHARDS * MAX_SHARD_SIZE) as u64;
/// The fields of a map that come before the trailer's copy.
pub(crate) const FIXED_MAP_SIZE: usize = 29;
/// The archive's header and first frame header, by which a map knows its archive.
pub(crate) const START_SIZE: usize = header::HEADER_SIZE + frame::HEADER_SIZE;
const INVALID_MAP: &str = "a parity frame has an invalid map";

/// The two headers enter without their own CRCs, which would cancel the rest out.
pub(crate) fn start_crc(start: &[u8; START_SIZE]) -> u32 {
    crc32fast::hash(&[&start[..header::HEADER_SIZE - 4], &start[header::HEADER_SIZE..START_SIZE - 4]].concat())
}

/// Where a stripe is, how it is cut into shards, and where its parity goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StripeLayout {
    pub start: u64,
    pub size: u64,
    pub shard_size: usize,
    pub parity_shards: usize,
    /// The code takes the data shards in groups of 2 to this power.
    pub group_log: u8,
    pub frames: usize,
    /// The size of the trailer if this is the last stripe, and otherwise 0.
    pub trailer_size: usize,
}

impl StripeLayout {
    pub fn data_shards(&self) -> usize {
        self.size.div_ceil(self.shard_size as u64) as usize
    }

    pub fn map_size(&self) -> usize {
        FIXED_MAP_SIZE + self.trailer_size + 4 * (self.data_shards() + self.parity_shards + 1)
    }

    /// The parity shards of a frame, by their numbers.
    fn shards_in(&self, frame: usize) -> Range<usize> {
        let first = |frame: usize| (frame * self.parity_shards / (self.frames - 1)).min(self.parity_shards);
        first(frame)..first(frame + 1)
    }

    /// The offset of a parity frame, or of what follows the last.
    fn frame_offset(&self, frame: usize) -> u64 {
        let heads = frame * (frame::HEADER_SIZE + self.map_size());
        self.start + self.size + (heads + self.shards_in(frame).start * self.shard_size) as u64
    }

    pub fn parity(&self) -> Range<u64> {
        self.frame_offset(0)..self.frame_offset(self.frames)
    }

    /// All the offsets that the map can give back.
    pub fn span(&self) -> Range<u64> {
        self.start..self.parity().end + self.trailer_size as u64
    }

    pub fn has_frame_at(&self, offset: u64) -> bool {
        (0..self.frames).any(|frame| self.frame_offset(frame) == offset)
    }

    /// The offsets of each data shard, and then those of each parity shard.
    pub fn shards(&self) -> Vec<Range<u64>> {
        let cut = |all: Range<u64>| {
            all.clone().step_by(self.shard_size).map(move |start| start..all.end.min(start + self.shard_size as u64))
        };
        let head_size = (frame::HEADER_SIZE + self.map_size()) as u64;
        let parity = (0..self.frames).map(|frame| self.frame_offset(frame) + head_size..self.frame_offset(frame + 1));
        std::iter::once(self.start..self.start + self.size).chain(parity).flat_map(cut).collect()
    }

    /// The room for each parity shard in `parity`, which is to hold the parity frames.
    pub fn shards_of<'a>(&self, mut parity: &'a mut [u8]) -> Vec<&'a mut [u8]> {
        let (head_size, mut shards) = (frame::HEADER_SIZE + self.map_size(), Vec::new());
        for frame in 0..self.frames {
            let bytes;
            (bytes, parity) = parity.split_at_mut(head_size + self.shards_in(frame).len() * self.shard_size);
            shards.extend(bytes[head_size..].chunks_mut(self.shard_size));
        }
        shards
    }

    /// Reads the fixed fields of a map. Also returns its start CRC.
    pub fn from_bytes(bytes: &[u8]) -> Result<(Self, u32), Flaw> {
        let mut fields = Fields(bytes);
        let (start, size, shard_size) = (fields.u64()?, fields.u64()?, fields.u32()? as usize);
        let (parity_shards, group_log, frames) = (fields.u16()?.into(), fields.u8()?, fields.u8()?.into());
        let (start_crc, trailer_size) = (fields.u32()?, fields.u8()?.into());
        let is_valid = start <= MAX_DATA_SIZE
            && (64..=MAX_SHARD_SIZE).contains(&shard_size)
            && shard_size.is_multiple_of(64)
            && (1..=(MAX_DATA_SHARDS * shard_size) as u64).contains(&size)
            && group_log <= MAX_GROUP_LOG
            && (1..=1 << group_log).contains(&parity_shards)
            && (2..=MAX_FRAMES).contains(&frames)
            && [0, header::TRAILER_SIZE, SEALED_TRAILER_SIZE].contains(&trailer_size);
        let layout = Self { start, size, shard_size, parity_shards, group_log, frames, trailer_size };
        require(is_valid, INVALID_MAP).map(|()| (layout, start_crc))
    }
}

/// What each parity frame of a stripe starts with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StripeMap {
    pub layout: StripeLayout,
    pub start_crc: u32,
    pub trailer: Vec<u8>,
    /// The CRC of each of the layout's shards.
    pub crcs: Vec<u32>,
}

impl StripeMap {
    /// Reads the map that `payload` starts with.
    pub fn from_payload(payload: &[u8]) -> Result<Self, Flaw> {
        let (layout, start_crc) = StripeLayout::from_bytes(payload)?;
        let mut fields = Fields(payload);
        let covered = fields.bytes(layout.map_size() - 4)?;
        require(fields.u32()? == crc32fast::hash(covered), INVALID_MAP)?;
        let (trailer, crcs) = covered[FIXED_MAP_SIZE..].split_at(layout.trailer_size);
        let crcs = crcs.as_chunks().0.iter().map(|&crc| u32::from_le_bytes(crc)).collect();
        Ok(Self { layout, start_crc, trailer: trailer.into(), crcs })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let StripeLayout { start, size, shard_size, parity_shards, group_log, frames, trailer_size } = self.layout;
        let mut bytes = [start, size].map(u64::to_le_bytes).concat();
        bytes.extend((shard_size as u32).to_le_bytes());
        bytes.extend((parity_shards as u16).to_le_bytes());
        bytes.extend([group_log, frames as u8]);
        bytes.extend(self.start_crc.to_le_bytes());
        bytes.push(trailer_size as u8);
        bytes.extend(&self.trailer);
        bytes.extend(self.crcs.iter().flat_map(|crc| crc.to_le_bytes()));
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Writes all but the shards into `out`, which is to hold the parity frames and the trailer, if there is one.
    pub fn complete_frames(&self, out: &mut [u8]) {
        let (layout, map) = (self.layout, self.to_bytes());
        let place = |frame| (layout.frame_offset(frame) - layout.parity().start) as usize;
        for frame in 0..layout.frames {
            let (mut crc, shards) = (Hasher::new(), &self.crcs[layout.data_shards()..][layout.shards_in(frame)]);
            crc.update(&map);
            shards
                .iter()
                .for_each(|&shard| crc.combine(&Hasher::new_with_initial_len(shard, layout.shard_size as u64)));
            let size = map.len() + shards.len() * layout.shard_size;
            let header = FrameHeader::new(FrameKind::PARITY, layout.frame_offset(frame), size, crc.finalize());
            out[place(frame)..][..frame::HEADER_SIZE + map.len()]
                .copy_from_slice(&[&header.to_bytes(), &map[..]].concat());
        }
        out[place(layout.frames)..].copy_from_slice(&self.trailer);
    }
}
