//! Reads and writes the closing frame, which follows the blocks of an open file.

use super::Flaw;
use super::fields::Fields;
use super::row::state_from_number;
use crate::api::FileState;

/// An open file's entry number, with its size and state, which are known only once the file has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Closing {
    pub entry: u64,
    pub size: u64,
    pub state: FileState,
}

impl Closing {
    pub fn to_payload(self) -> Vec<u8> {
        [&self.entry.to_le_bytes()[..], &self.size.to_le_bytes(), &[self.state as u8]].concat()
    }

    pub fn from_payload(payload: &[u8]) -> Result<Self, Flaw> {
        let mut fields = Fields(payload);
        let closing = Self { entry: fields.u64()?, size: fields.u64()?, state: state_from_number(fields.u8()?)? };
        fields.finish().map(|()| closing)
    }
}
