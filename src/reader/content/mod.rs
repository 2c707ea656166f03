//! Gives any byte range of an entry.

pub(crate) mod earlier_blocks;
mod scratch;
