//! Reads and writes frame headers. Everything after the archive's header is a frame.

use super::fields::Fields;
use super::header::Header;
use super::{Flaw, require};

pub(crate) const HEADER_SIZE: usize = 24;
pub(crate) const MARKER: [u8; 3] = *b"\xf7wf";
const OPTIONAL_BIT: u8 = 0x80;
const UNKNOWN_KIND: Flaw = Flaw("a frame is of an unknown kind");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FrameKind {
    Entries,
    Block,
    Closing,
    EntryPage,
    BlockPage,
    Directory,
    Trailer,
    AssembledBlock,
    BaseList,
    /// A frame that a reader may skip.
    Optional(u8),
}

impl FrameKind {
    /// The longest payload of this kind, so that a reader can refuse a longer one before it allocates.
    pub fn max_payload(self) -> usize {
        match self {
            Self::Closing | Self::Trailer => 64,
            Self::Entries | Self::EntryPage | Self::BlockPage => 9 << 20,
            Self::Block => 17 << 20,
            Self::AssembledBlock | Self::BaseList => 21 << 20,
            Self::Directory | Self::Optional(_) => 64 << 20,
        }
    }

    pub fn is_block(self) -> bool {
        matches!(self, Self::Block | Self::AssembledBlock)
    }

    /// Fails if the archive lacks the feature that frames of this kind need.
    pub fn check_feature(self, archive: Header) -> Result<(), Flaw> {
        require(archive.shares_data() || !matches!(self, Self::AssembledBlock | Self::BaseList), UNKNOWN_KIND.0)
    }

    /// Whether the archive's identity covers frames of this kind.
    pub fn has_checksum(self) -> bool {
        !matches!(self, Self::Trailer | Self::Optional(_))
    }

    fn to_byte(self) -> u8 {
        match self {
            Self::Entries => 1,
            Self::Block => 2,
            Self::Closing => 3,
            Self::EntryPage => 4,
            Self::BlockPage => 5,
            Self::Directory => 6,
            Self::Trailer => 7,
            Self::AssembledBlock => 8,
            Self::BaseList => 9,
            Self::Optional(byte) => byte,
        }
    }

    fn from_byte(byte: u8) -> Result<Self, Flaw> {
        use FrameKind::*;
        if byte & OPTIONAL_BIT != 0 {
            return Ok(Optional(byte));
        }
        let known = [Entries, Block, Closing, EntryPage, BlockPage, Directory, Trailer, AssembledBlock, BaseList];
        known.into_iter().find(|kind| kind.to_byte() == byte).ok_or(UNKNOWN_KIND)
    }
}

/// The fixed-size header in front of each frame's payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameHeader {
    pub kind: FrameKind,
    pub payload_size: usize,
    /// The frame's own offset, which tells it from the frames of an archive stored inside this one.
    pub offset: u64,
    pub payload_crc: u32,
}

impl FrameHeader {
    pub fn to_bytes(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(HEADER_SIZE);
        bytes.extend(MARKER);
        bytes.push(self.kind.to_byte());
        bytes.extend((self.payload_size as u32).to_le_bytes());
        bytes.extend(self.offset.to_le_bytes());
        bytes.extend(self.payload_crc.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Reads the header that was found at `offset`.
    pub fn from_bytes(bytes: &[u8; HEADER_SIZE], offset: u64) -> Result<Self, Flaw> {
        let mut fields = Fields(bytes);
        require(fields.bytes(MARKER.len())? == MARKER, "no frame starts here")?;
        let (kind, payload_size, place, payload_crc) =
            (fields.u8()?, fields.u32()? as usize, fields.u64()?, fields.u32()?);
        require(fields.u32()? == crc32fast::hash(&bytes[..HEADER_SIZE - 4]), "a frame header fails its checksum")?;
        require(place == offset, "a frame is out of place")?;
        let kind = FrameKind::from_byte(kind)?;
        require(payload_size <= kind.max_payload(), "a frame is too long")?;
        Ok(Self { kind, payload_size, offset, payload_crc })
    }

    /// Compares the CRC of a payload with the one that it should have.
    pub fn check_crc(&self, payload_crc: u32) -> Result<(), Flaw> {
        require(payload_crc == self.payload_crc, "a frame fails its checksum")
    }

    pub fn end(&self) -> u64 {
        self.offset + (HEADER_SIZE + self.payload_size) as u64
    }
}
