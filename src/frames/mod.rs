//! Frames over storage: the one place where a frame is written, checked or searched for.

mod bases;
pub(crate) mod block;
pub(crate) mod cursor;
mod identity;
mod open;
mod prefetch;
pub(crate) mod reader;
pub(crate) mod writer;
