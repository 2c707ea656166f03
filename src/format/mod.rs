//! The bytes of an archive, as `spec/container.md` defines them. Nothing here touches a file.

pub(crate) mod block;
pub(crate) mod entries;
mod fields;
pub(crate) mod frame;
pub(crate) mod header;
pub(crate) mod index;
mod table;

use std::ops::RangeInclusive;

pub(crate) const BLOCK_SIZES: RangeInclusive<usize> = 4 << 10..=16 << 20;

/// The rule that some bytes break.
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
