//! Writes an archive of a tar's members.

mod import;
mod staging;

use super::relative_names::is_root;
use crate::api::{CreateOptions, EngineOptions, Notice, Result, Summary};
use crate::compressed::memory::ReaderMemory;
use crate::engine::Engine;
use crate::format::header::Header;
use crate::ops::create::builder::refuse_options_of_create;
use crate::storage::access::Cancellable;
use crate::storage::output::Target;
use crate::storage::{Input, Output};
use crate::tar::read::TarReader;
use crate::tar::read::content::TarBytes;
use crate::writer::job::{WriteJob, traits_for};
use import::Importer;

/// Converts a tar, plain or compressed with gzip, zstd, xz, bzip2 or lz4, without unpacking it.
///
/// A member that cannot be stored is passed to `notify`. A tar that is damaged or cut short gives no archive,
/// but one that lacks only its end mark is converted, with a notice. A decompressor's window counts against the memory limit.
/// Of duplicates, only those that fit in a block are found.
pub fn from_tar(
    input: Input,
    output: Output,
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    Engine::new(options.engine).from_tar(input, output, options, notify)
}

impl Engine {
    /// [`from_tar`], on this engine.
    pub fn from_tar(
        &self,
        input: Input,
        output: Output,
        options: &CreateOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        let control = options.control.begin_job();
        let (name, opened) = input.open(&options.remote, &control)?;
        let name = name.as_path();
        let places = opened.places();
        let mut bytes = TarBytes::new(
            Box::new(Cancellable(opened.into_storage(name, &control)?, control.clone())),
            name,
            ReaderMemory::of(options.compression, self.options.memory)?,
        )?;
        let engine = self.with_options(EngineOptions { memory: Some(bytes.divide_memory()), ..self.options });
        refuse_options_of_create(options)?;
        let job = WriteJob::open(
            &engine,
            Target::open(output, options.into(), &options.remote, &control)?,
            options,
            &control,
        )?;
        job.target.refuse_inputs(&places)?;
        job.resources.starter.set_expected_bytes(bytes.seekable().map_or(0, |tar| tar.size));
        let mut reader = TarReader::new(bytes);
        let first = reader.next()?;
        let holds_its_root = first.as_ref().is_some_and(|first| is_root(&first.entry));
        let traits =
            traits_for(options) | Header::NAMES_MAY_REPEAT | if holds_its_root { Header::HOLDS_ITS_ROOT } else { 0 };
        let (mut entries, back_end) = job.split(traits)?;
        let produce = move || {
            let outcome = Importer::new(&mut entries).run(reader, first);
            entries.end(outcome);
        };
        back_end.run(produce, notify).map(|(summary, _)| summary)
    }
}
