//! The fields in front of a block's body.

use super::fields::Fields;
use super::{Flaw, require};
use crate::codec::Coding;

pub(crate) const BLOCK_HEADER_SIZE: usize = 11;
/// A block frame's payload starts with its data offset, then the block header.
pub(crate) const BLOCK_FRAME_PREFIX: usize = 8 + BLOCK_HEADER_SIZE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockHeader {
    pub original_size: usize,
    pub original_crc: u32,
    pub coding: Coding,
}

impl BlockHeader {
    pub fn put(self, out: &mut Vec<u8>) {
        out.extend((self.original_size as u32).to_le_bytes());
        out.extend(self.original_crc.to_le_bytes());
        out.extend(self.coding.to_bytes());
    }

    pub(super) fn read(fields: &mut Fields, size_limit: usize) -> Result<Self, Flaw> {
        let (original_size, original_crc) = (fields.u32()? as usize, fields.u32()?);
        require((1..=size_limit).contains(&original_size), "a block's size is out of range")?;
        let coding = Coding::from_bytes([fields.u8()?, fields.u8()?, fields.u8()?]);
        Ok(Self { original_size, original_crc, coding: coding.map_err(|_| Flaw("a block has an unknown coding"))? })
    }

    pub fn to_frame_prefix(self, data_offset: u64) -> Vec<u8> {
        let mut prefix = data_offset.to_le_bytes().to_vec();
        self.put(&mut prefix);
        prefix
    }

    /// Returns the data offset too.
    pub fn from_frame_prefix(prefix: &[u8; BLOCK_FRAME_PREFIX], block_size: usize) -> Result<(u64, Self), Flaw> {
        let mut fields = Fields(prefix);
        Ok((fields.u64()?, Self::read(&mut fields, block_size)?))
    }

    pub fn check_original(&self, original: &[u8]) -> Result<(), Flaw> {
        require(crc32fast::hash(original) == self.original_crc, "a decoded block fails its checksum")
    }
}
