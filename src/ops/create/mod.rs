//! Writes archives: survey the sources, plan the blocks, have them encoded, and write the frames.

pub(crate) mod builder;

use std::io::BufWriter;
use std::path::Path;
use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use super::remove::remove_sources;
use crate::api::path::parents_of;
use crate::api::{CreateOptions, Entry, EntryKind, Error, IoContext, Notice, Result, Setting, Summary, Timestamp};
use crate::codec::block_size_of;
use crate::engine::workload::Workload;
use crate::format::Flaw;
use crate::format::header::Header;
use crate::frames::writer::FrameWriter;
use crate::pipeline::{self, JobResources, Results};
use crate::storage::input::{self, Opened, STANDARD_INPUT};
use crate::storage::new_file::follow_links;
use crate::storage::output::Target;
use crate::storage::{Output, Sink};
use crate::tree::accounts::Accounts;
use crate::tree::scan::item::Item;
use crate::tree::scan::roots;
use crate::tree::scan::walk::OnFound;
use crate::tree::store::SourceSet;
use crate::tree::store::forecast::Forecast;
use crate::writer::archive::ArchiveWriter;
use crate::writer::collect::FrameCollector;
use crate::writer::plan::BlockPlanner;
use crate::writer::task::EncodeWork;
use builder::{Known, ReaderContent};

pub use builder::Builder;

/// Archives `paths`, each with everything under it.
///
/// What cannot be stored exactly is passed to `notify`, and the job goes on.
pub fn create(
    output: Output,
    paths: &[impl AsRef<Path>],
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    let paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
    if !options.remove_sources {
        return write_paths(output, &paths, options, notify, |_| {});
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
        return Err(Error::Usage("sources cannot be removed, as a reproducible archive lacks their metadata".into()));
    }
    let (synced, mut items) = (CreateOptions { sync: true, ..options.clone() }, Vec::new());
    let summary = write_paths(output, &paths, &synced, notify, |found| items = found.to_vec())?;
    remove_sources(&archive, &paths, items, options, notify).map(|()| summary)
}

/// `on_sources` is shown the sources before any is stored.
fn write_paths(
    output: Output,
    paths: &[&Path],
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
    on_sources: impl FnOnce(&[Item]),
) -> Result<Summary> {
    let writing = WriteJob::open_for_paths(output, options, &options.control.begin_job())?;
    let control = writing.resources.control.clone();
    let standard_input = options.stdin_name.as_ref().map(|_| input::standard_input().map(Opened::File)).transpose()?;
    writing.target.refuse_input(standard_input.as_ref().and_then(Opened::known_file).as_ref())?;
    let mut forecast = Forecast::new(options.compression, &writing.resources);
    let on_found: OnFound = &mut |items| forecast.add(items);
    let sources = SourceSet::of(paths, &writing.options, &writing.target.exclusions, &writing.resources, on_found)?;
    drop(forecast);
    on_sources(&sources.tree.items);
    let piped = options.stdin_name.as_deref().map(|name| piped_entry(name, &sources)).transpose()?;
    if piped.is_none() {
        control.expect(sources.data_size(|_| true));
        writing.resources.expect(sources.data_size(|item| !item.is_sparse));
    }
    // A reproducible archive must not show how its sources were reached.
    let has_real_directories =
        options.reproducible.is_none() && !sources.tree.items.iter().any(|item| item.is_followed);
    let traits = if roots::has_nameless(paths) { Header::HOLDS_ITS_ROOT } else { 0 }
        | if has_real_directories { Header::REAL_DIRECTORIES } else { 0 };
    writing.run(traits, notify, |builder| {
        builder.add_sources(sources)?;
        let Some((entry, input)) = piped.zip(standard_input) else { return Ok(()) };
        let input = input.into_reader(&control);
        let (pending, stream) = (builder.planner.pending(entry), &mut ReaderContent(input, STANDARD_INPUT.as_ref()));
        builder.planner.add_stream(pending, (stream, None), |_| {}, |_| None)
    })
}

/// Writes an archive of whatever `fill` adds. It runs on a thread of its own, beside the encoding.
///
/// ```
/// use warpack::{CreateOptions, Entry, EntryKind, Output};
///
/// let mut archive = Vec::new();
/// let summary = warpack::build(Output::writer(&mut archive), &CreateOptions::default(), &mut |_| {}, |builder| {
///     builder.add(&Entry::new("greeting.txt", EntryKind::File), "hello\n".as_bytes())
/// })?;
/// assert_eq!((summary.entries, summary.data_size, summary.archive_size), (1, 6, archive.len() as u64));
/// # Ok::<(), warpack::Error>(())
/// ```
pub fn build(
    output: Output,
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
    fill: impl FnOnce(&mut Builder) -> Result<()> + Send,
) -> Result<Summary> {
    WriteJob::open(output, options, &options.control.begin_job())?.run(Header::NAMES_MAY_REPEAT, notify, fill)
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
    let entry = builder::storable(entry)
        .map_err(|Flaw(reason)| Error::bad_setting(Setting::StdinName, format_args!("cannot be stored: {reason}")))?;
    let is_at_or_above = |upper: &[u8], lower: &[u8]| upper == lower || parents_of(lower).any(|parent| parent == upper);
    let rival = sources.tree.items.iter().find(|item| {
        let (name, own) = (item.name(), entry.name_bytes());
        is_at_or_above(own, &name) || !item.is_directory() && is_at_or_above(&name, own)
    });
    rival.map_or(Ok(entry), |rival| Err(roots::clash(rival, STANDARD_INPUT.as_ref())))
}

/// A job that has its output and its hardware, and has written nothing yet.
pub(crate) struct WriteJob<'a> {
    pub target: Target<Box<dyn Sink + 'a>>,
    resources: JobResources,
    options: CreateOptions,
}

impl<'a> WriteJob<'a> {
    pub fn open(output: Output<'a>, options: &CreateOptions, control: &crate::api::Control) -> Result<Self> {
        if options.remove_sources {
            return Err(Error::Usage("only an archive of paths has sources to remove".into()));
        }
        Self::open_for_paths(output, options, control)
    }

    fn open_for_paths(output: Output<'a>, options: &CreateOptions, control: &crate::api::Control) -> Result<Self> {
        let target = Target::open(output, options.overwrite, control)?;
        let resources = JobResources::open(options.engine, Workload::Encode(options.compression), control)?;
        let options = CreateOptions { no_mmap: options.no_mmap || !resources.mapping_pays(), ..options.clone() };
        Ok(Self { target, resources, options })
    }

    pub fn run(
        self,
        traits: u32,
        notify: &mut dyn FnMut(Notice),
        fill: impl FnOnce(&mut Builder) -> Result<()> + Send,
    ) -> Result<Summary> {
        let Self { mut target, resources, ref options } = self;
        resources.named_device()?;
        let (name, exclusions, stale) = (target.name.clone(), target.exclusions.clone(), &Mutex::default());
        let traits = traits
            | if options.reproducible.is_some() { Header::NORMALISED } else { 0 }
            | if options.walk.dereference { Header::DEREFERENCED } else { 0 };
        let header = Header::new(block_size_of(options.compression), traits);
        target.sink.prepare(resources.threads, resources.spare_bytes);
        let writer = ArchiveWriter::new(FrameWriter::new(&mut target.sink, header));
        let mut notify = |notice| notify(notice);
        let mut collector = FrameCollector::new(writer, options, &mut notify, stale);
        let ((trailer, data_size), usage) = pipeline::run(
            &resources,
            &EncodeWork(options),
            |feed| {
                let planner = BlockPlanner::new(feed, header.block_size);
                let mut builder = Builder {
                    planner,
                    options,
                    resources: &resources,
                    exclusions,
                    stale,
                    known: Known::default(),
                    has_failed: false,
                };
                fill(&mut builder)?;
                builder.check_sound()?;
                builder.planner.end_group()
            },
            |mut results: Results<_>| {
                while let Some(job) = results.next()? {
                    collector.collect(job, &mut results).or_cannot("write", &name)?;
                }
                collector.writer.finish().or_cannot("write", &name)
            },
        )?;
        target.commit(options.sync)?;
        Ok(Summary { entries: trailer.entry_count, data_size, archive_size: trailer.archive_size, usage })
    }
}
