//! Reads and writes the fields in front of a block's body.

use crc32fast::Hasher;

use super::fields::Fields;
use super::frame::FrameKind;
use super::header::Header;
use super::recipe::MAX_RECIPE_SIZE;
use super::{Flaw, MAX_DATA_SIZE, require};
use crate::codec::transform::TransformKind;
use crate::codec::{Coding, CpuEngine, SLACK};

pub(crate) const BLOCK_HEADER_SIZE: usize = 11;
pub(crate) const PLAIN_PREFIX_SIZE: usize = 8 + BLOCK_HEADER_SIZE + 4;
pub(crate) const ASSEMBLED_PREFIX_SIZE: usize = PLAIN_PREFIX_SIZE + 16;

/// The size and the checksum of a block's original data, and how its body is coded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockHeader {
    pub original_size: usize,
    pub original_crc: u32,
    pub coding: Coding,
}

impl BlockHeader {
    /// The header of an assembled block that has no stored bytes.
    pub const EMPTY: Self = Self { original_size: 0, original_crc: 0, coding: Coding::STORED };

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

/// The further fields of an assembled block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AssemblyHeader {
    pub original_size: usize,
    pub checked_crc: u32,
    pub recipe_size: usize,
    pub recipe_crc: u32,
}

/// The start of a block frame's payload. It has a CRC of its own, so that a reader knows which data a damaged body held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockPrefix {
    pub data_offset: u64,
    /// This describes the stored bytes, which are the original only if there is no `assembly`.
    pub header: BlockHeader,
    pub assembly: Option<AssemblyHeader>,
}

impl BlockPrefix {
    pub fn kind(&self) -> FrameKind {
        if self.assembly.is_some() { FrameKind::AssembledBlock } else { FrameKind::Block }
    }

    pub fn original_size(&self) -> usize {
        self.assembly.map_or(self.header.original_size, |assembly| assembly.original_size)
    }

    pub fn recipe_size(&self) -> usize {
        self.assembly.map_or(0, |assembly| assembly.recipe_size)
    }

    /// The CRC that the original must have, apart from any unchecked runs.
    pub fn checked_crc(&self) -> u32 {
        self.assembly.map_or(self.header.original_crc, |assembly| assembly.checked_crc)
    }

    /// The CRC of the payload that starts with `head`. The recipe and the body enter by their own CRCs.
    pub fn payload_crc(&self, head: &[u8], body_crc: u32, body_size: usize) -> u32 {
        let mut crc = Hasher::new();
        crc.update(head);
        if let Some(AssemblyHeader { recipe_crc, recipe_size, .. }) = self.assembly {
            crc.combine(&Hasher::new_with_initial_len(recipe_crc, recipe_size as u64));
        }
        crc.combine(&Hasher::new_with_initial_len(body_crc, body_size as u64));
        crc.finalize()
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let mut bytes = self.data_offset.to_le_bytes().to_vec();
        self.header.put(&mut bytes);
        if let Some(AssemblyHeader { original_size, checked_crc, recipe_size, recipe_crc }) = self.assembly {
            let numbers = [original_size as u32, checked_crc, recipe_size as u32, recipe_crc];
            bytes.extend(numbers.map(u32::to_le_bytes).as_flattened());
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Checks and reads a prefix. The length of `bytes` tells of which kind it is.
    pub fn from_bytes(bytes: &[u8], archive: Header) -> Result<Self, Flaw> {
        let (covered, crc) = bytes.split_at(bytes.len() - 4);
        require(crc == crc32fast::hash(covered).to_le_bytes(), "a block's header fails its checksum")?;
        let (mut fields, is_assembled) = (Fields(covered), bytes.len() == ASSEMBLED_PREFIX_SIZE);
        let (data_offset, header) = (fields.u64()?, fields.array::<BLOCK_HEADER_SIZE>()?);
        let header = match is_assembled && header == [0; _] {
            true => BlockHeader::EMPTY,
            false => BlockHeader::read(&mut Fields(&header), archive.block_size, archive.required_features)?,
        };
        let prefix = Self { data_offset, header, assembly: is_assembled.then(|| read_assembly(fields)).transpose()? };

        let size = prefix.original_size();
        require((header.original_size.max(1)..=archive.block_size).contains(&size), "a block's size is out of range")?;
        require(prefix.recipe_size() <= MAX_RECIPE_SIZE, "a recipe is too long")?;
        require(data_offset <= MAX_DATA_SIZE - size as u64, "a block's data offset is out of range").map(|()| prefix)
    }
}

fn read_assembly(mut fields: Fields) -> Result<AssemblyHeader, Flaw> {
    let (original_size, checked_crc) = (fields.u32()? as usize, fields.u32()?);
    Ok(AssemblyHeader { original_size, checked_crc, recipe_size: fields.u32()? as usize, recipe_crc: fields.u32()? })
}
