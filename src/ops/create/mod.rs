//! Writes archives: walks the sources, plans the blocks, has them encoded, and writes the frames.

pub(super) mod builder;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use super::remove::remove_sources;
use crate::api::path::parents_of;
use crate::api::{
    BlockSize, Compression, CreateOptions, Entry, EntryKind, Error, Notice, Result, Setting, Summary, Timestamp,
};
use crate::codec::block_size_of;
use crate::engine::Engine;
use crate::format::Flaw;
use crate::format::header::Header;
use crate::storage::Output;
use crate::storage::input::{self, Opened, STANDARD_INPUT};
use crate::storage::new_file::follow_links;
use crate::storage::output::Target;
use crate::tree::accounts::Accounts;
use crate::tree::scan::item::Item;
use crate::tree::scan::roots;
use crate::tree::scan::walk::OnFound;
use crate::tree::store::SourceSet;
use crate::tree::store::forecast::Forecast;
use crate::tree::store::increment::Increment;
use crate::writer::base::BaseArchive;
use crate::writer::content::ReaderContent;
use crate::writer::entries::storable;
use crate::writer::job::WriteJob;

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
        if !options.remove_sources {
            return write_paths(self, output, &paths, options, notify, |_| {});
        }
        let archive = match output {
            Output::Path(path) if path.metadata().map_or(true, |old| old.is_file()) => follow_links(path),
            _ => {
                return Err(Error::Usage(
                    "sources are removed only if the archive is a file, which can be read back".into(),
                ));
            }
        };
        if options.reproducible.is_some() {
            return Err(Error::Usage(
                "sources cannot be removed, as a reproducible archive lacks their metadata".into(),
            ));
        }
        let (synced, mut items) = (CreateOptions { sync: true, ..options.clone() }, Vec::new());
        let summary = write_paths(self, output, &paths, &synced, notify, |found| items = found.to_vec())?;
        remove_sources(self, &archive, &paths, items, options, notify).map(|()| summary)
    }
}

/// Writes an archive of `paths`. `on_sources` sees the sources before any is stored.
fn write_paths(
    engine: &Engine,
    output: Output,
    paths: &[&Path],
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
    on_sources: impl FnOnce(&[Item]),
) -> Result<Summary> {
    let control = options.control.begin_job();
    let target = Target::open(output, options.into(), &control)?;
    let mut options = CreateOptions { engine: engine.options, ..options.clone() };
    let base = options
        .base
        .as_ref()
        .map(|path| BaseArchive::open(path, &target, &options, &control))
        .transpose()?
        .map(Arc::new);
    if let Some(base) = &base {
        options.compression = with_blocks_of(options.compression, base.header().block_size)?;
    }
    let (options, mut job) = (&options, WriteJob::open(engine, target, &options, &control)?);
    job.bases.extend(base.iter().flat_map(|base| base.listed.clone()));
    let standard_input = options.stdin_name.as_ref().map(|_| input::standard_input().map(Opened::File)).transpose()?;
    job.target.refuse_input(standard_input.as_ref().and_then(Opened::known_file).as_ref())?;
    let mut forecast = Forecast::new(options.compression, &job.resources);
    // With a base, the files that the walk finds say nothing of the work.
    let on_found: OnFound = &mut |items| {
        if base.is_none() {
            forecast.add(items)
        }
    };
    let sources = SourceSet::of(
        paths,
        &job.options,
        &job.target.exclusions,
        &job.resources,
        on_found,
        base.clone().map(Increment::new),
    )?;
    drop(forecast);
    on_sources(&sources.tree.items);
    let piped = options.stdin_name.as_deref().map(|name| piped_entry(name, &sources)).transpose()?;
    if piped.is_none() {
        control.set_total_bytes(sources.data_size());
        job.resources.starter.set_expected_bytes(sources.size_to_encode());
    } else {
        job.resources.starter.set_expected_bytes(0);
    }
    // A reproducible archive must not show how its sources were reached.
    let has_real_directories =
        options.reproducible.is_none() && !sources.tree.items.iter().any(|item| item.is_followed);
    let traits = if roots::has_nameless(paths) { Header::HOLDS_ITS_ROOT } else { 0 }
        | if has_real_directories { Header::REAL_DIRECTORIES } else { 0 };
    let summary = Builder::run(job, traits, notify, |builder| {
        builder.add_sources(sources)?;
        let Some((entry, input)) = piped.zip(standard_input) else { return Ok(()) };
        let input = input.into_reader(&control);
        let planner = &mut builder.entries.planner;
        planner.sharer.iter_mut().for_each(|sharer| sharer.is_at_last_file = true);
        let (pending, stream) = (planner.new_pending(entry), &mut ReaderContent(input, STANDARD_INPUT.as_ref()));
        planner.add_stream(pending, (stream, None), |_| {}, |_| None)
    });
    base.and_then(|base| base.damage_notice()).into_iter().for_each(notify);
    summary
}

/// Raises the default block size to that of an archive whose blocks are to be taken over, so that none need be cut.
pub(super) fn with_blocks_of(compression: Compression, block_size: usize) -> Result<Compression> {
    let raised = BlockSize::new(block_size_of(compression).max(block_size) as u64)?;
    Ok(Compression { block_size: compression.block_size.or(Some(raised)), ..compression })
}

fn piped_entry(name: &Path, sources: &SourceSet) -> Result<Entry> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let entry = Entry {
        modified: Timestamp { seconds: now.as_secs() as i64, nanoseconds: now.subsec_nanos() },
        owner: Some(
            Accounts::default().owner(rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()),
        ),
        ..Entry::new(name, EntryKind::File)
    };
    let entry = storable(entry)
        .map_err(|Flaw(reason)| Error::bad_setting(Setting::StdinName, format_args!("cannot be stored: {reason}")))?;
    let is_at_or_above = |upper: &[u8], lower: &[u8]| upper == lower || parents_of(lower).any(|parent| parent == upper);
    let rival = sources.tree.items.iter().find(|item| {
        let (name, own) = (item.name(), entry.name_bytes());
        is_at_or_above(own, &name) || !item.is_directory() && is_at_or_above(&name, own)
    });
    rival.map_or(Ok(entry), |rival| Err(roots::clash(rival, STANDARD_INPUT.as_ref())))
}
