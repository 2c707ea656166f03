//! Reads and writes the optional frames that tie all other frames to one archive.
//!
//! Each frame proves only that it is intact and in its place, which is also true of a frame from another archive
//! with the same layout.

use sha2::{Digest, Sha256};

use super::fields::Fields;
use super::frame::{FrameHeader, FrameKind};
use super::header::Header;
use super::{Flaw, require};
use crate::api::Identity;

pub(crate) const IDENTITY: FrameKind = FrameKind::Optional(128);
pub(crate) const CHECKSUM_PAGE: FrameKind = FrameKind::Optional(129);
const PAGE_CHECKSUMS: usize = 4096;

/// Where a frame is, and the CRC of its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Checksum {
    pub offset: u64,
    pub crc: u32,
}

impl Checksum {
    pub fn of(frame: &FrameHeader) -> Self {
        Self { offset: frame.offset, crc: frame.payload_crc }
    }
}

/// Takes note of an archive's frames as they are written or scanned, and works out its identity.
pub(crate) struct FrameLog {
    hasher: Sha256,
    pub checksums: Vec<Checksum>,
}

impl FrameLog {
    pub fn new(header: Header) -> Self {
        Self { hasher: Sha256::new_with_prefix(header.to_bytes()), checksums: Vec::new() }
    }

    pub fn add(&mut self, frame: &FrameHeader) {
        if frame.kind.has_checksum() {
            self.hasher.update(frame.to_bytes());
            self.checksums.push(Checksum::of(frame));
        }
    }

    pub fn identity(&self) -> Identity {
        Identity(self.hasher.clone().finalize().into())
    }

    /// The kind and the payload of each frame that must follow the directory.
    pub fn closing_frames(&self) -> Vec<(FrameKind, Vec<u8>)> {
        let (mut payload, mut frames) = (self.identity().to_bytes().to_vec(), Vec::new());
        for checksums in self.checksums.chunks(PAGE_CHECKSUMS) {
            let mut page = Vec::new();
            checksums.iter().for_each(|checksum| put_checksum(&mut page, *checksum));
            put_checksum(&mut payload, Checksum { offset: checksums[0].offset, crc: crc32fast::hash(&page) });
            frames.push((CHECKSUM_PAGE, page));
        }
        frames.insert(0, (IDENTITY, payload));
        frames
    }
}

fn put_checksum(out: &mut Vec<u8>, checksum: Checksum) {
    out.extend(checksum.offset.to_le_bytes());
    out.extend(checksum.crc.to_le_bytes());
}

/// Returns the identity and, for each checksum page, the offset of the first frame that it lists and its own CRC.
pub(crate) fn from_identity_payload(payload: &[u8]) -> Result<(Identity, Vec<Checksum>), Flaw> {
    let mut fields = Fields(payload);
    Ok((Identity(fields.array()?), checksums_from_payload(fields.0)?))
}

pub(crate) fn checksums_from_payload(payload: &[u8]) -> Result<Vec<Checksum>, Flaw> {
    let (mut fields, mut checksums) = (Fields(payload), Vec::new());
    while !fields.0.is_empty() {
        checksums.push(Checksum { offset: fields.u64()?, crc: fields.u32()? });
    }
    require(!checksums.is_empty(), "a list of checksums is empty").map(|()| checksums)
}
