//! Where the bytes of an archive live.

pub(crate) mod output_files;

pub(crate) mod file;
pub(crate) mod input;
pub(crate) mod output;
pub(crate) mod parallel_write;
pub(crate) mod pipe;

pub use input::Input;
pub use output::Output;
