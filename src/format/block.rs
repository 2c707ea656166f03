//! Reads and writes the fields in front of a block's body.

use super::fields::Fields;
use super::header::Header;
use super::{Flaw, MAX_DATA_SIZE, require};
use crate::codec::transform::TransformKind;
use crate::codec::{Coding, CpuEngine, SLACK};

pub(crate) const BLOCK_HEADER_SIZE: usize = 11;
/// A block frame's payload starts with its data offset, the block header, and a CRC of both, so that
/// a reader knows which data a damaged body held.
pub(crate) const BLOCK_FRAME_PREFIX: usize = 8 + BLOCK_HEADER_SIZE + 4;

/// The size and the checksum of a block's original data, and how its body is coded.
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

    pub(super) fn read(fields: &mut Fields, size_limit: usize, features: u32) -> Result<Self, Flaw> {
        let (original_size, original_crc) = (fields.u32()? as usize, fields.u32()?);
        require((1..=size_limit).contains(&original_size), "a block's size is out of range")?;
        let coding = Coding::from_bytes([fields.u8()?, fields.u8()?, fields.u8()?]);
        let is_announced = |coding: &Coding| {
            coding.transform != Some(TransformKind::MachineCode) || features & Header::MACHINE_CODE != 0
        };
        let coding = coding.ok().filter(is_announced).ok_or(Flaw("a block has an unknown coding"))?;
        Ok(Self { original_size, original_crc, coding })
    }

    pub fn to_frame_prefix(self, data_offset: u64) -> Vec<u8> {
        let mut prefix = data_offset.to_le_bytes().to_vec();
        self.put(&mut prefix);
        prefix.extend(crc32fast::hash(&prefix).to_le_bytes());
        prefix
    }

    /// Checks a block frame's prefix, and returns the data offset and the header.
    pub fn from_frame_prefix(prefix: &[u8; BLOCK_FRAME_PREFIX], archive: Header) -> Result<(u64, Self), Flaw> {
        let (covered, crc) = prefix.split_at(BLOCK_FRAME_PREFIX - 4);
        require(crc == crc32fast::hash(covered).to_le_bytes(), "a block's header fails its checksum")?;
        let mut fields = Fields(covered);
        let (data_offset, header) =
            (fields.u64()?, Self::read(&mut fields, archive.block_size, archive.required_features)?);
        require(data_offset <= MAX_DATA_SIZE - header.original_size as u64, "a block's data offset is out of range")?;
        Ok((data_offset, header))
    }

    /// Decodes the block on this thread, and checks the result.
    pub fn decode(&self, body: &[u8], engine: &mut CpuEngine) -> Result<Vec<u8>, Flaw> {
        let mut original = vec![0; self.original_size + SLACK];
        self.check_original(engine.decode_body((self.coding, self.original_size), body, &mut original)?)?;
        original.truncate(self.original_size);
        Ok(original)
    }

    pub fn check_original(&self, original: &[u8]) -> Result<(), Flaw> {
        require(crc32fast::hash(original) == self.original_crc, "a decoded block fails its checksum")
    }
}
