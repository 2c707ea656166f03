//! Reads and writes the key frame of an encrypted archive.

use super::fields::Fields;
use super::frame::FrameKind;
use super::header::{HEADER_SIZE, Header};
use super::{Flaw, require};

/// The time to parse an envelope grows with its lines times its size.
const MAX_ENVELOPE_LINES: usize = 1024;

/// The payload of a key frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyRecord {
    pub header: Header,
    pub salt: [u8; 32],
    pub commitment: [u8; 32],
    /// The age file that holds the archive key.
    pub envelope: Vec<u8>,
}

impl KeyRecord {
    pub fn to_payload(&self) -> Vec<u8> {
        [&self.header.to_bytes()[..], &self.salt, &self.commitment, &self.envelope].concat()
    }

    pub fn from_payload(payload: &[u8]) -> Result<Self, Flaw> {
        let mut fields = Fields(payload);
        let (header, salt, commitment) = (Header::from_bytes(&fields.array()?)?, fields.array()?, fields.array()?);
        require(header.is_encrypted() && !header.has(Header::HAS_IDENTITY), "a key frame has an invalid header")?;
        require(envelope_fits(fields.0), "a key frame has too many recipients")?;
        Ok(Self { header, salt, commitment, envelope: fields.0.into() })
    }
}

pub(crate) fn envelope_fits(envelope: &[u8]) -> bool {
    HEADER_SIZE + 64 + envelope.len() <= FrameKind::Key.max_payload()
        && memchr::memchr_iter(b'\n', envelope).count() <= MAX_ENVELOPE_LINES
}
