//! Reads and writes frame headers. Everything after the archive's header is a frame.

use super::fields::Fields;
use super::header::Header;
use super::identity::{CHECKSUM_PAGE, IDENTITY};
use super::{Flaw, MAX_DATA_SIZE, require};

pub(crate) const HEADER_SIZE: usize = 24;
pub(crate) const MARKER: [u8; 3] = *b"\xf7wf";
const OPTIONAL_BIT: u8 = 0x80;
const OUT_OF_PLACE: &str = "a frame is out of place";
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
    Key,
    /// A frame that a reader may skip.
    Optional(u8),
}

impl FrameKind {
    pub const PARITY: Self = Self::Optional(132);

    /// The longest payload of this kind, so that a reader can refuse a longer one before it allocates.
    pub fn max_payload(self) -> usize {
        match self {
            Self::Closing | Self::Trailer => 80,
            Self::Key => 128 << 10,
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
        match self {
            Self::AssembledBlock | Self::BaseList => require(archive.shares_data(), UNKNOWN_KIND.0),
            Self::Key => require(archive.is_encrypted(), UNKNOWN_KIND.0),
            IDENTITY | CHECKSUM_PAGE => require(!archive.is_encrypted(), "an encrypted archive has an identity frame"),
            _ => Ok(()),
        }
    }

    pub fn is_sealed(self, archive: Header) -> bool {
        archive.is_encrypted() && !matches!(self, Self::Key | Self::PARITY)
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
            Self::Key => 10,
            Self::Optional(byte) => byte,
        }
    }

    fn from_byte(byte: u8) -> Result<Self, Flaw> {
        use FrameKind::*;
        if byte & OPTIONAL_BIT != 0 {
            return Ok(Optional(byte));
        }
        let known = [Entries, Block, Closing, EntryPage, BlockPage, Directory, Trailer, AssembledBlock, BaseList, Key];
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
    /// The number that a sealed frame's payload starts with. It is 0 for any other frame.
    pub number: u64,
}

impl FrameHeader {
    pub fn new(kind: FrameKind, offset: u64, payload_size: usize, payload_crc: u32) -> Self {
        Self { kind, payload_size, offset, payload_crc, number: 0 }
    }

    /// The bytes that tell the frame's kind, size and offset, which a seal authenticates.
    pub fn place(self) -> Vec<u8> {
        self.to_bytes()[..16].into()
    }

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
        Self::anywhere(bytes).and_then(|frame| require(frame.offset == offset, OUT_OF_PLACE).map(|()| frame))
    }

    /// Reads a header that may have moved away from the offset that it states.
    pub fn anywhere(bytes: &[u8; HEADER_SIZE]) -> Result<Self, Flaw> {
        let mut fields = Fields(bytes);
        require(fields.bytes(MARKER.len())? == MARKER, "no frame starts here")?;
        let (kind, payload_size, offset, payload_crc) =
            (fields.u8()?, fields.u32()? as usize, fields.u64()?, fields.u32()?);
        require(fields.u32()? == crc32fast::hash(&bytes[..HEADER_SIZE - 4]), "a frame header fails its checksum")?;
        require(offset <= MAX_DATA_SIZE, OUT_OF_PLACE)?;
        let kind = FrameKind::from_byte(kind)?;
        require(payload_size <= kind.max_payload(), "a frame is too long")?;
        Ok(Self::new(kind, offset, payload_size, payload_crc))
    }

    /// Compares the CRC of a payload with the one that it should have.
    pub fn check_crc(&self, payload_crc: u32) -> Result<(), Flaw> {
        require(payload_crc == self.payload_crc, "a frame fails its checksum")
    }

    pub fn end(&self) -> u64 {
        self.offset + (HEADER_SIZE + self.payload_size) as u64
    }
}
