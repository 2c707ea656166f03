//! Gives any byte range of an entry.

pub(crate) mod assemble;
pub(crate) mod cache;
pub(crate) mod earlier_blocks;
pub(crate) mod retained;
mod scratch;
pub(crate) mod sources;
pub(crate) mod span;
mod spool;
