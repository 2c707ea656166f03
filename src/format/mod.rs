//! Encodes and decodes the bytes of an archive, as `spec/` defines them. Nothing here touches a file.

pub(crate) mod bases;
pub(crate) mod block;
pub(crate) mod closing;
pub(crate) mod entries;
pub(crate) mod fields;
pub(crate) mod frame;
pub(crate) mod header;
pub(crate) mod identity;
pub(crate) mod index;
pub(crate) mod key;
pub(crate) mod parity;
pub(crate) mod recipe;
pub(crate) mod reuse;
pub(crate) mod row;
pub(crate) mod run;
pub(crate) mod seal;
pub(crate) mod signature;
mod table;

pub(crate) const MAX_DATA_SIZE: u64 = i64::MAX as u64;

/// A violation of the format, with a message that says which rule is broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flaw(pub &'static str);

impl From<crate::codec::Corrupt> for Flaw {
    fn from(_: crate::codec::Corrupt) -> Self {
        Self("a block does not decode")
    }
}

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(Flaw(otherwise)) }
}
