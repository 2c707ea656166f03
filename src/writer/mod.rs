//! Turns entries and their bytes into frames. This layer knows no file system: content comes through the traits in
//! `content`.

mod archive;
pub(crate) mod base;
pub(crate) mod block_names;
mod collect;
pub(crate) mod content;
pub(crate) mod entries;
mod index;
pub(crate) mod job;
mod load;
pub(crate) mod plan;
pub(crate) mod rewrite;
pub(crate) mod sharer;
pub(crate) mod sharing;
pub(crate) mod task;
