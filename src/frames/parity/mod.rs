//! Adds Reed-Solomon parity to an archive's bytes, and uses it to mend what is read.

mod batches;
mod code;
mod locate;
mod medium;
pub(super) mod mender;
mod stripe;
pub(crate) mod threads;
pub(crate) mod writer;
