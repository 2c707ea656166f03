//! Converts from and to tar, as streams.
//!
//! The `tar` crate knows the layout of a header. Members are assembled here, because it misreads PAX sparse
//! files and drops nanoseconds. Where the standards leave room, the reader does what GNU tar and bsdtar both do.

mod attribute_names;
mod attributes;
mod nfs4_acl;
mod pax;
mod posix_acl;
pub(crate) mod read;
pub(crate) mod sparse;
pub(crate) mod write;

/// Headers have this size, and data is padded to it.
const BLOCK: usize = 512;

fn padding(size: u64) -> usize {
    (size.wrapping_neg() % BLOCK as u64) as usize
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
