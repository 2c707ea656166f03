//! Writes archives: walks the sources, plans the blocks, has them encoded, and writes the frames.

pub(super) mod builder;
pub(super) mod sources;
mod writer;

use std::path::Path;
use std::sync::Arc;

use super::remove::{OnSources, removing_sources};
use crate::api::{BlockSize, CreateOptions, Notice, Result, Summary};
use crate::codec::block_size_of;
use crate::engine::Engine;
use crate::frames::encryption::inherit::encryption_for;
use crate::storage::Output;
use crate::storage::output::Target;
use crate::writer::base::BaseArchive;
use crate::writer::job::WriteJob;
use sources::PathSources;

pub use builder::{Builder, build};
pub use writer::{Finished, Writer};

/// Archives `paths`, each with everything under it.
///
/// What cannot be stored exactly is passed to `notify`, and the job goes on.
pub fn create(
    output: Output,
    paths: &[impl AsRef<Path>],
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    Engine::new(options.engine).create(output, paths, options, notify)
}

impl Engine {
    /// [`create`], on this engine.
    pub fn create(
        &self,
        output: Output,
        paths: &[impl AsRef<Path>],
        options: &CreateOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        let paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
        let written = if let Output::Path(path) = output { Some(path) } else { None };
        removing_sources(self, (written, &paths), options, notify, |options, notify, on_sources| {
            write_paths(self, output, &paths, options, (notify, on_sources))
        })
    }
}

fn write_paths(
    engine: &Engine,
    output: Output,
    paths: &[&Path],
    options: &CreateOptions,
    (notify, on_sources): (&mut dyn FnMut(Notice), OnSources),
) -> Result<Summary> {
    let (mut options, control) =
        (CreateOptions { engine: engine.options, ..options.clone() }, options.control.begin_job());
    let target = Target::open(output, (&options).into(), &options.remote, &control)?;
    let opened = options.base.as_ref().map(|path| BaseArchive::open(path, &target, &options, &control)).transpose()?;
    let (base, bases) = opened.map_or((None, Vec::new()), |(base, listed)| (Some(Arc::new(base)), listed));
    if let Some(base) = &base {
        options.encryption = encryption_for(options.encryption.as_ref(), [base.source()])?;
        // Blocks of the base's size can each take over one of its blocks.
        let raised = BlockSize::new(block_size_of(options.compression).max(base.source().header.block_size) as u64)?;
        options.compression.block_size.get_or_insert(raised);
    }
    let mut job = WriteJob::open(engine, target, &options, &control)?;
    job.bases = bases;
    let sources = PathSources::find(&job, paths, base.clone())?;
    on_sources(sources.items());
    let summary = Builder::run(job, sources.traits, notify, |builder| sources.add_to(builder));
    base.iter().flat_map(|base| base.notices()).for_each(notify);
    summary
}
