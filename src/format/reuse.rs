//! Reads and writes the reuse list, which tells a reader what later blocks will take from earlier ones.

use std::ops::Range;

use super::fields::{Fields, put_varint};
use super::frame::FrameKind;
use super::{Flaw, require};

pub(crate) const REUSE_LIST: FrameKind = FrameKind::Optional(131);
/// A longer list would not fit into its frame.
pub(crate) const MAX_REUSED_BLOCKS: usize = 2 << 20;

/// What later blocks take from one block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reuse {
    /// How many blocks have it as a source.
    pub users: u64,
    /// A bit for each slice of its stored bytes that they use.
    pub slices: u64,
}

/// The size of a slice in an archive with this block size.
pub(crate) fn slice_size(block_size: usize) -> usize {
    block_size.div_ceil(64)
}

/// The bits of the slices that `range` touches. The range must not be empty.
pub(crate) fn slices_of(range: &Range<usize>, slice_size: usize) -> u64 {
    let [first, last] = [range.start, range.end - 1].map(|offset| (offset / slice_size).min(63));
    u64::MAX << first & u64::MAX >> (63 - last)
}

/// `blocks` are in the order of their offsets.
pub(crate) fn to_payload(blocks: impl Iterator<Item = (u64, Reuse)>) -> Vec<u8> {
    let (mut payload, mut previous) = (Vec::new(), 0);
    for (offset, reuse) in blocks {
        put_varint(&mut payload, offset - std::mem::replace(&mut previous, offset));
        put_varint(&mut payload, reuse.users);
        payload.extend(reuse.slices.to_le_bytes());
    }
    payload
}

pub(crate) fn from_payload(payload: &[u8]) -> Result<Vec<(u64, Reuse)>, Flaw> {
    let (mut fields, mut blocks, mut offset) = (Fields(payload), Vec::new(), 0u64);
    while !fields.0.is_empty() {
        require(blocks.len() < MAX_REUSED_BLOCKS, "the reuse list is too long")?;
        offset = offset.saturating_add(fields.varint()?);
        blocks.push((offset, Reuse { users: fields.varint()?, slices: fields.u64()? }));
    }
    Ok(blocks)
}
