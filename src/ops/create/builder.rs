//! Adds entries to an archive from readers and from the disk.

use std::io::Read;
use std::marker::PhantomData;
use std::path::Path;

use crate::api::{CreateOptions, Entry, EntryKind, Error, Notice, Result, Summary, escaped};
use crate::engine::Engine;
use crate::format::Flaw;
use crate::format::header::Header;
use crate::storage::output::Target;
use crate::storage::output_files::Exclusions;
use crate::storage::{Output, Sink};
use crate::tree::scan::item::Item;
use crate::tree::store::{FileSlice, SourceSet, TreeWriter};
use crate::writer::content::ReaderContent;
use crate::writer::entries::{EntryWriter, storable};
use crate::writer::job::{WriteBackEnd, WriteJob, traits_for};

/// The archive that [`build`] is writing. If one path is added twice, the last wins.
pub struct Builder<'a> {
    pub(crate) entries: EntryWriter<Item>,
    exclusions: Exclusions,
    /// The lifetime is part of this type's released signature, though the builder borrows nothing.
    lifetime: PhantomData<&'a ()>,
}

/// Writes an archive of whatever `fill` adds. `fill` runs on a thread of its own, beside the encoding.
///
/// A [`Writer`](crate::Writer) does the same without a closure, but cannot borrow its output.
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
    Engine::new(options.engine).build(output, options, notify, fill)
}

impl Engine {
    /// [`build`], on this engine.
    pub fn build(
        &self,
        output: Output,
        options: &CreateOptions,
        notify: &mut dyn FnMut(Notice),
        fill: impl FnOnce(&mut Builder) -> Result<()> + Send,
    ) -> Result<Summary> {
        refuse_options_of_create(options)?;
        let control = options.control.begin_job();
        let job =
            WriteJob::open(self, Target::open(output, options.into(), &options.remote, &control)?, options, &control)?;
        Builder::run(job, Header::NAMES_MAY_REPEAT | traits_for(options), notify, fill)
    }
}

/// Fails if the options ask for what needs all the sources on a disk: removing them, or comparing them with a base.
pub(crate) fn refuse_options_of_create(options: &CreateOptions) -> Result<()> {
    if options.remove_sources {
        return Err(Error::Usage("only an archive of paths has sources to remove".into()));
    }
    if options.base.is_some() {
        return Err(Error::Usage("only a new archive of paths can have a base".into()));
    }
    Ok(())
}

impl Builder<'_> {
    /// Returns the builder, and the back end that must run on another thread. `traits` are bits of the header.
    pub(super) fn start<K: Sink>(job: WriteJob<K>, traits: u32) -> Result<(Self, WriteBackEnd<K, Item>)> {
        let exclusions = job.target.exclusions.clone();
        let (entries, back_end) = job.split(traits)?;
        Ok((Self { entries, exclusions, lifetime: PhantomData }, back_end))
    }

    /// Runs a whole job, with `fill` on another thread and the writing on this one.
    pub(crate) fn run(
        job: WriteJob<impl Sink>,
        traits: u32,
        notify: &mut dyn FnMut(Notice),
        fill: impl FnOnce(&mut Builder) -> Result<()> + Send,
    ) -> Result<Summary> {
        let (mut builder, back_end) = Builder::start(job, traits)?;
        let produce = move || {
            let outcome = fill(&mut builder);
            builder.entries.end(outcome);
        };
        back_end.run(produce, notify).map(|(summary, _)| summary)
    }

    /// Adds `paths`, each with everything under it, as [`create`](crate::create) does.
    pub fn add_paths(&mut self, paths: &[impl AsRef<Path>]) -> Result<()> {
        let (paths, entries) = (Vec::from_iter(paths.iter().map(AsRef::as_ref)), &mut self.entries);
        let sources = SourceSet::of(&paths, &entries.options, &self.exclusions, &entries.resources, &mut |_| {}, None)?;
        entries.forget(sources.tree.items.iter().map(Item::name));
        self.store(|writer| writer.add_one_of_many(sources))
    }

    /// Adds an entry. If it is a file, its content is all that `content` gives, whatever its `size` says.
    ///
    /// Its path is stored without `./`, a leading `/`, or anything up to its last `..`.
    pub fn add(&mut self, entry: &Entry, content: impl Read) -> Result<()> {
        let stored = stored_form(entry)?;
        let name = stored.path().to_owned();
        self.entries.add_stream(stored, &mut ReaderContent(content, &name), None, false)
    }

    /// Adds `path` as a further name of the entry at `target`, with its content and metadata.
    ///
    /// The target must have come through [`add`](Self::add) or this method, and must not be a directory. Otherwise
    /// the result is [`Error::NotFound`], and the archive is as it was.
    pub fn add_hard_link(&mut self, path: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<()> {
        let is_linked =
            self.entries.add_link(stored_form(&Entry::new(path.as_ref(), EntryKind::File))?, target.as_ref())?;
        if is_linked { Ok(()) } else { Err(Error::NotFound(target.as_ref().into())) }
    }

    pub(crate) fn add_sources(&mut self, sources: SourceSet) -> Result<()> {
        self.store(|writer| writer.add(sources))
    }

    pub(crate) fn add_slice(&mut self, slice: FileSlice) -> Result<()> {
        self.store(|writer| writer.add_slice(slice))
    }

    fn store(&mut self, add: impl FnOnce(TreeWriter) -> Result<()>) -> Result<()> {
        self.entries.guarded(|entries| add(TreeWriter::new(&mut entries.planner, &entries.options, &entries.resources)))
    }
}

fn stored_form(entry: &Entry) -> Result<Entry> {
    storable(entry.clone()).map_err(|Flaw(reason)| Error::Usage(format!("{}: {reason}", escaped(entry.path()))))
}
