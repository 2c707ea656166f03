//! Frames over storage: the one place where a frame is written, checked or searched for.

pub(crate) mod block;
pub(crate) mod cursor;
mod identity;
mod open;
mod prefetch;
pub(crate) mod reader;
mod shared;
pub(crate) mod writer;
