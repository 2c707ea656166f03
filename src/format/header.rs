//! The header at the start of an archive, and the trailer that repeats it at the end.

use super::fields::Fields;
use super::{BLOCK_SIZES, Flaw, frame, require};

pub(crate) const MAGIC: [u8; 8] = *b"\x89WPK\r\n\x1a\n";
pub(crate) const VERSION: u32 = 1;
pub(crate) const HEADER_SIZE: usize = 24;
pub(crate) const TRAILER_PAYLOAD_SIZE: usize = 52;
pub(crate) const TRAILER_SIZE: usize = frame::HEADER_SIZE + TRAILER_PAYLOAD_SIZE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub version: u32,
    pub required_features: u32,
    pub block_size: usize,
}

impl Header {
    pub fn new(block_size: usize) -> Self {
        Self { version: VERSION, required_features: 0, block_size }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        self.put_fields(&mut bytes);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn from_bytes(bytes: &[u8; HEADER_SIZE]) -> Result<Self, Flaw> {
        let mut fields = Fields(&bytes[MAGIC.len()..]);
        let header = Self::read_fields(&mut fields)?;
        require(fields.u32()? == crc32fast::hash(&bytes[..HEADER_SIZE - 4]), "the header fails its checksum")?;
        if header.missing_support().is_none() {
            require(BLOCK_SIZES.contains(&header.block_size), "the block size is out of range")?;
        }
        Ok(header)
    }

    /// Names what this release would need in order to read the archive.
    pub fn missing_support(self) -> Option<String> {
        if self.version != VERSION {
            return Some(format!("format version {}", self.version));
        }
        (self.required_features != 0).then(|| format!("format feature {}", self.required_features.trailing_zeros()))
    }

    fn put_fields(self, out: &mut Vec<u8>) {
        out.extend([self.version, self.required_features, self.block_size as u32].map(u32::to_le_bytes).as_flattened());
    }

    fn read_fields(fields: &mut Fields) -> Result<Self, Flaw> {
        Ok(Self { version: fields.u32()?, required_features: fields.u32()?, block_size: fields.u32()? as usize })
    }
}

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
