//! Converts an archive to a tar.

use std::io::BufWriter;

use crate::api::{Error, IoContext, Notice, ReadOptions, Result, Summary};
use crate::compressed::write::{Compressor, StreamFormat};
use crate::engine::Engine;
use crate::reader::decode::{ReadJob, Rereads};
use crate::storage::new_file::FilePolicy;
use crate::storage::output::Target;
use crate::storage::{Input, Output};
use crate::tar::write::TarWriter;
use crate::tar::write::links::Links;
use crate::tar::write::written_paths::WrittenPaths;

/// Options of [`to_tar`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ToTarOptions {
    /// What to read, and how.
    pub read: ReadOptions,
    /// Whether the tar may replace a file.
    pub overwrite: bool,
    /// Returns only when the tar and its name are on the disk.
    pub sync: bool,
}

/// Writes the selected entries as a PAX tar.
///
/// A path that ends in `.gz`, `.zst`, `.xz`, `.bz2` or `.lz4`, or in a short form such as `.tgz`, gets that compression.
/// The ending of any other compression is an [`Error::Usage`].
///
/// If the archive is damaged, no tar file is left, and a stream gets no end mark.
pub fn to_tar(input: Input, output: Output, options: &ToTarOptions, notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
    Engine::new(options.read.engine).to_tar(input, output, options, notify)
}

impl Engine {
    /// [`to_tar`], on this engine.
    pub fn to_tar(
        &self,
        input: Input,
        output: Output,
        options: &ToTarOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        let compression =
            if let Output::Path(path) = output { StreamFormat::from_extension(path)? } else { StreamFormat::Plain };
        let mut job = ReadJob::open(self, input, &options.read)?;
        job.use_index()?;
        job.rereads = Rereads::SharedOrSelected;
        let mut target = Target::open(
            output,
            FilePolicy { overwrite: options.overwrite, sync: options.sync, edited: None, volume_size: None },
            &options.read.remote,
            &job.source.control,
        )?;
        target.refuse_inputs(&job.places())?;
        let name = target.name.clone();
        target.sink.prepare(job.resources.threads, job.resources.spare_bytes.saturating_sub(compression.memory()));
        let mut tar = TarWriter {
            out: BufWriter::with_capacity(
                256 << 10,
                Compressor::new(compression, &mut target.sink).or_cannot("write", &name)?,
            ),
            name: &name,
            size: 0,
            links: Links::default(),
            paths: WrittenPaths::default(),
        };
        let ((), summary) = job.in_order(notify, |entries| {
            while let Some(member) = entries.advance()?.cloned() {
                let added = tar.add(entries, member);
                // The tar cannot go on, but all the files that the damage has cost are still named.
                while matches!(added, Err(Error::Damaged { .. })) && entries.advance()?.is_some() {}
                added?;
            }
            Ok(())
        })?;
        tar.finish().or_cannot("write", &name)?;
        target.commit(options.sync).map(|()| summary)
    }
}
