//! Adds Reed-Solomon parity to an archive's bytes, and uses it to mend what is read.

mod batches;
mod code;
mod ends;
#[cfg(target_arch = "x86_64")]
mod gfni;
mod locate;
mod medium;
pub(super) mod mender;
mod stripe;
pub(crate) mod threads;
pub(crate) mod writer;
