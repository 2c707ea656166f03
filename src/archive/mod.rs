//! The jobs on an archive: create, extract, list, verify and info.

mod create;
mod extract;
mod index_check;
mod info;
mod input;
mod list;
mod plan;
mod scan;
mod verify;
mod writer;

use std::io::Read;
use std::path::Path;

pub use create::create;
pub use extract::extract;
pub use info::{ArchiveInfo, BlockInfo, info};
pub use list::list;
pub use verify::verify;

use crate::Usage;

/// Where an archive is read from.
#[non_exhaustive]
pub enum Input<'a> {
    /// A file, FIFO or device.
    Path(&'a Path),
    /// This process's standard input.
    StandardInput,
    /// Any stream.
    Reader(Box<dyn Read + Send>),
}

/// Where an archive is written to.
#[non_exhaustive]
pub enum Output<'a> {
    /// A file, which appears only once it is whole; or a FIFO or device, which is written directly.
    Path(&'a Path),
    /// This process's standard output, unless that is a terminal.
    StandardOutput,
}

/// What a finished job handled.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The entries in the archive.
    pub entries: u64,
    /// The bytes in its files.
    pub data_size: u64,
    /// Its own size.
    pub archive_size: u64,
    /// The hardware used.
    pub usage: Usage,
}

impl Summary {
    fn new(trailer: crate::format::header::Trailer, usage: Usage) -> Self {
        Self { entries: trailer.entry_count, data_size: trailer.data_size, archive_size: trailer.archive_size, usage }
    }
}
