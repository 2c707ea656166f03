//! Reads and writes the header at the start of an archive, and the trailer that repeats it at the end.

use super::fields::Fields;
use super::frame::{FrameHeader, FrameKind};
use super::{Flaw, frame, require, seal};
use crate::api::{BLOCK_SIZES, Parity};

pub(crate) const MAGIC: [u8; 8] = *b"\x89WPK\r\n\x1a\n";
pub(crate) const VERSION: u32 = 1;
pub(crate) const HEADER_SIZE: usize = 28;
pub(crate) const TRAILER_PAYLOAD_SIZE: usize = 56;
pub(super) const TRAILER_SIZE: usize = frame::HEADER_SIZE + TRAILER_PAYLOAD_SIZE;
pub(crate) const SEALED_TRAILER_SIZE: usize = TRAILER_SIZE + seal::OVERHEAD;
/// The six bits of the traits from this one up hold the percent of parity.
const PARITY_SHIFT: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub version: u32,
    pub required_features: u32,
    pub block_size: usize,
    /// Bits that tell how the archive was made. A reader ignores those it does not know.
    pub traits: u32,
}

impl Header {
    /// Several entries may have the same path.
    pub const NAMES_MAY_REPEAT: u32 = 1;
    /// The top-level entries are the whole contents of one directory.
    pub const HOLDS_ITS_ROOT: u32 = 2;
    /// Modes and times are not those of the sources.
    pub const NORMALISED: u32 = 4;
    /// Symbolic links were stored as what they lead to.
    pub const DEREFERENCED: u32 = 8;
    /// An identity frame and checksum pages follow the directory.
    pub const HAS_IDENTITY: u32 = 16;
    /// Each directory entry was a real directory on the disk, and not a symbolic link to one.
    pub const REAL_DIRECTORIES: u32 = 32;

    /// The required feature that lets blocks have the machine code transform.
    pub const MACHINE_CODE: u32 = 1;
    /// The required feature that lets blocks take bytes from other blocks, and from other archives.
    pub const SHARED_DATA: u32 = 2;
    /// The required feature of an archive whose frames are sealed.
    pub const ENCRYPTED: u32 = 4;
    /// The required features that only allow something, so that assuming them harms no archive.
    pub const PERMISSIONS: u32 = Self::MACHINE_CODE | Self::SHARED_DATA;

    pub fn new(block_size: usize, traits: u32) -> Self {
        Self { version: VERSION, required_features: 0, block_size, traits }
    }

    pub fn has(self, bit: u32) -> bool {
        self.traits & bit != 0
    }

    pub fn shares_data(self) -> bool {
        self.required_features & Self::SHARED_DATA != 0
    }

    pub fn is_encrypted(self) -> bool {
        self.required_features & Self::ENCRYPTED != 0
    }

    pub fn parity(self) -> Option<Parity> {
        Parity::new((self.traits >> PARITY_SHIFT & 63) as u8).ok()
    }

    pub fn with_parity(self, parity: Option<Parity>) -> Self {
        Self { traits: self.traits | u32::from(parity.map_or(0, Parity::percent)) << PARITY_SHIFT, ..self }
    }

    /// The size of the trailer's frame.
    pub fn trailer_size(self) -> usize {
        if self.is_encrypted() { SEALED_TRAILER_SIZE } else { TRAILER_SIZE }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        self.put_fields(&mut bytes);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn from_bytes(bytes: &[u8; HEADER_SIZE]) -> Result<Self, Flaw> {
        let mut fields = Fields(bytes);
        require(fields.bytes(MAGIC.len())? == MAGIC, "the header has the wrong magic number")?;
        let header = Self::read_fields(&mut fields)?;
        require(fields.u32()? == crc32fast::hash(&bytes[..HEADER_SIZE - 4]), "the header fails its checksum")?;
        Ok(header)
    }

    /// Names what this release would need in order to read the archive.
    pub fn missing_support(self) -> Option<String> {
        if self.version != VERSION {
            return Some(format!("format version {}", self.version));
        }
        let unknown = self.required_features & !(Self::PERMISSIONS | Self::ENCRYPTED);
        (unknown != 0).then(|| format!("format feature {}", unknown.trailing_zeros()))
    }

    fn put_fields(self, out: &mut Vec<u8>) {
        let numbers = [self.version, self.required_features, self.block_size as u32, self.traits];
        out.extend(numbers.map(u32::to_le_bytes).as_flattened());
    }

    fn read_fields(fields: &mut Fields) -> Result<Self, Flaw> {
        let (version, required_features) = (fields.u32()?, fields.u32()?);
        let header = Self { version, required_features, block_size: fields.u32()? as usize, traits: fields.u32()? };
        let is_plausible = header.missing_support().is_some() || BLOCK_SIZES.contains(&header.block_size);
        require(is_plausible, "the block size is out of range").map(|()| header)
    }
}

/// If `bytes` end in the frame header and the payload of a trailer, this gives the size of its archive.
pub(crate) fn size_by_trailer(bytes: &[u8]) -> Option<u64> {
    [TRAILER_SIZE, SEALED_TRAILER_SIZE].into_iter().find_map(|size| {
        let frame = FrameHeader::anywhere(bytes[bytes.len().checked_sub(size)?..].first_chunk()?).ok()?;
        (frame.kind == FrameKind::Trailer && frame.end() - frame.offset == size as u64).then(|| frame.end())
    })
}

/// The payload of the last frame, which repeats the header and locates the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Trailer {
    pub header: Header,
    pub archive_size: u64,
    pub index_offset: u64,
    pub directory_offset: u64,
    pub entry_count: u64,
    pub data_size: u64,
}

impl Trailer {
    pub fn to_payload(self) -> Vec<u8> {
        let mut payload = Vec::with_capacity(TRAILER_PAYLOAD_SIZE);
        self.header.put_fields(&mut payload);
        let numbers = [self.archive_size, self.index_offset, self.directory_offset, self.entry_count, self.data_size];
        payload.extend(numbers.map(u64::to_le_bytes).as_flattened());
        payload
    }

    pub fn from_payload(payload: &[u8]) -> Result<Self, Flaw> {
        let mut fields = Fields(payload);
        let trailer = Self {
            header: Header::read_fields(&mut fields)?,
            archive_size: fields.u64()?,
            index_offset: fields.u64()?,
            directory_offset: fields.u64()?,
            entry_count: fields.u64()?,
            data_size: fields.u64()?,
        };
        fields.finish().map(|()| trailer)
    }
}
