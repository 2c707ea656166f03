//! Turns entries and their bytes into frames. This layer knows no file system: content comes through the traits in
//! `content`.

mod archive;
mod collect;
pub(crate) mod content;
pub(crate) mod entries;
pub(crate) mod job;
pub(crate) mod plan;
pub(crate) mod task;
