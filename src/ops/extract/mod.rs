//! Restores an archive's entries. Directories and links are made in the archive's order, files on
//! many threads once their block has passed its checks, and the metadata of directories last.
//!
//! Whatever depends on an earlier entry is left to the collector, which comes to it when all earlier entries are done.
//! `names::Wait` says what a repeated name holds up.

mod collect;
pub(super) mod names;
mod place;
mod prepare;
pub(super) mod quota;
mod replaced;
mod written;

use std::path::Path;
use std::sync::Mutex;

use crate::api::{Error, ExtractOptions, IoContext, Notice, Result, Summary, escaped};
use crate::engine::Engine;
use crate::reader::decode::ReadJob;
use crate::reader::decode::collect::DecodedRecords;
use crate::storage::Input;
use crate::tree::restore::Restorer;
use crate::tree::restore::destination::Destination;
use crate::tree::restore::finish::finish;
use crate::tree::restore::own_archive::OwnArchive;
use collect::ExtractCollector;
use names::TakenNames;
use prepare::{Extraction, Preparer};
use quota::Quota;

/// Restores the selected entries under `directory`, which is made if it is missing.
///
/// Entries that are not restored exactly are passed to `notify`, and the job goes on, also past damage.
/// Even after an error, every file that has its own name is whole. No entry replaces the archive itself, unless that
/// comes through [`Input::reader`] or [`Input::storage`], which hide its file.
pub fn extract(
    input: Input,
    directory: &Path,
    options: &ExtractOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    Engine::new(options.read.engine).extract(input, directory, options, notify)
}

impl Engine {
    /// [`extract`], on this engine.
    pub fn extract(
        &self,
        input: Input,
        directory: &Path,
        options: &ExtractOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        let archive = OwnArchive::of(&input);
        restore_and_finish(ReadJob::open(self, input, &options.read)?, archive, (directory, None), options, notify)
    }
}

/// Tells that the archive must hold just one file, and what becomes of that.
#[derive(Clone, Copy)]
pub(super) struct OnlyFile<'a> {
    /// The file's name in the destination, in place of its stored path.
    pub name: &'a [u8],
    pub allowed_mode: u32,
}

pub(super) fn restore_and_finish(
    job: ReadJob,
    archive: Option<OwnArchive>,
    (directory, only_file): (&Path, Option<OnlyFile>),
    options: &ExtractOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    let destination = open_destination(&job, archive, directory, options)?;
    let restored = restore(job, (&destination, only_file), options, notify);
    let finished = finish(&destination, notify).or_cannot("sync", directory);
    restored.and_then(|summary| finished.map(|()| summary))
}

/// The error for an archive, or an entry of one, that stands where a single compressed file should.
pub(super) fn not_one_file(path: &Path) -> Error {
    Error::Usage(format!("{}: the archive is not that of a single file; extract it instead", escaped(path)))
}

pub(super) fn open_destination(
    job: &ReadJob,
    archive: Option<OwnArchive>,
    directory: &Path,
    options: &ExtractOptions,
) -> Result<Destination> {
    options.read.remote.refuse_url(directory)?;
    Destination::open(
        directory,
        (archive, job.bases_and_volumes()),
        options,
        &job.source.control,
        job.resources.threads,
    )
}

/// Restores all but the metadata of directories.
pub(super) fn restore(
    job: ReadJob,
    (destination, only_file): (&Destination, Option<OnlyFile>),
    options: &ExtractOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    let is_partial = job.selection.is_partial() || options.strip_components > 0;
    let block_size = job.source.header.block_size;
    let extraction = Extraction { destination, options, only_file, is_partial, block_size, written: Mutex::default() };
    let preparer = Preparer {
        restorer: Restorer::new(destination),
        names: TakenNames::new(destination.may_fold_case()),
        quota: Quota::new(options.max_size),
        has_stopped: false,
        has_met_file: false,
        follows_barrier: false,
        open: None,
    };
    let collect = |decoded: &mut DecodedRecords<_>| ExtractCollector::new(&extraction, decoded).run();
    job.run((&extraction, preparer), notify, collect).map(|((), summary)| summary)
}
