//! Frames over storage: the one place where a frame is written, sealed, checked, mended or searched for.

pub(crate) mod block;
pub(crate) mod cursor;
pub(crate) mod encryption;
mod identity;
mod open;
pub(crate) mod parity;
mod payload;
mod prefetch;
pub(crate) mod reader;
mod realign;
mod search;
mod shared;
mod volumes;
mod walk;
pub(crate) mod writer;
