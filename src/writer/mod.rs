//! Turns entries and their bytes into frames.

pub(crate) mod archive;
pub(crate) mod collect;
pub(crate) mod plan;
pub(crate) mod task;
