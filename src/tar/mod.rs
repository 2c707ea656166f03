//! Converts from and to tar, as streams.
//!
//! The `tar` crate knows the layout of a header. Members are assembled here, because it misreads PAX sparse
//! files and drops nanoseconds.

mod acl;
mod content;
mod decompress;
mod export;
mod header;
mod import;
mod links;
mod pax;
mod reader;
mod sparse;

pub use export::{ToTarOptions, to_tar};
pub use import::from_tar;

/// Headers have this size, and data is padded to it.
const BLOCK: usize = 512;

fn padding(size: u64) -> usize {
    (size.wrapping_neg() % BLOCK as u64) as usize
}
