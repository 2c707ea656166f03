//! Restores an archive's entries. Directories and links are made in the archive's order, files on
//! many threads once their block has passed its checks, and the metadata of directories last.
//!
//! Whatever depends on an earlier entry is left to the collector, which comes to it when all before it
//! is done. Once a name repeats, everything is.

mod collect;
mod names;
mod place;
mod prepare;
mod rescue;

use std::path::Path;

use collect::Collector;
use names::Names;
use prepare::{Extraction, Preparer};

use crate::error::IoContext;
use crate::fs::destination::Destination;
use crate::fs::restore::Restorer;
use crate::read::reading::Reading;
use crate::read::select::Selection;
use crate::{ExtractOptions, Input, Notice, Result, Summary};

/// Restores the selected entries under `directory`, which is made if it is missing.
///
/// Entries that are not restored exactly are passed to `notify`, and the job goes on, also past damage.
/// Even after an error, every file that has its own name is whole.
pub fn extract(
    input: Input,
    directory: &Path,
    options: &ExtractOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    let reading = Reading::open(input, &options.read, Selection::new(&options.read)?)?;
    let destination = &Destination::open(directory, options, &reading.source.control)?;
    let is_partial = reading.selection.is_partial() || options.strip_components > 0;
    let extraction = Extraction { destination, options, is_partial, block_size: reading.source.header.block_size };
    let preparer = Preparer {
        restorer: Restorer::new(destination),
        names: Names::new(destination.may_hide_collisions()),
        size: 0,
        has_stopped: false,
        open: None,
    };
    let extracted = reading.run((&extraction, preparer), notify, |decoded| Collector::new(&extraction, decoded).run());
    let finished = destination.finish(notify).or_cannot("sync", directory);
    extracted.and_then(|((), summary)| finished.map(|()| summary))
}
