//! Tells one archive from another.

use std::fmt;
use std::path::PathBuf;

/// A hash that tells one archive from all others. It is displayed as 64 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity(pub(crate) [u8; 32]);

impl Identity {
    /// The hash itself.
    pub fn to_bytes(self) -> [u8; 32] {
        self.0
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}

/// An archive that another one may take data from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Base {
    /// Its identity. An archive that has this one will do under any name.
    pub identity: Identity,
    /// Its path when the other archive was made, from the directory of that one.
    pub name: PathBuf,
}
