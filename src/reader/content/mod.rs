//! Gives any byte range of an entry.

pub(crate) mod cache;
pub(crate) mod earlier_blocks;
mod scratch;
pub(crate) mod span;
