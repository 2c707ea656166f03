//! Offers an archive that is being written as a value, which a program keeps and adds to.

use std::fmt;
use std::io::{Read, Write};
use std::path::Path;

use super::builder::{Builder, refuse_options_of_create};
use crate::api::setting::START_A_THREAD;
use crate::api::{Control, CreateOptions, Entry, Error, IoContext, Notice, Result, Summary};
use crate::engine::Engine;
use crate::format::header::Header;
use crate::storage::Sink;
use crate::storage::address::Address;
use crate::storage::output::Target;
use crate::storage::sink::StreamSink;
use crate::sys::thread_pool::TaskHandle;
use crate::writer::entries::earlier_failure;
use crate::writer::job::{WriteJob, traits_for};

/// An archive to which a program adds entries, and which it then finishes. If a path is added twice, the last wins.
///
/// Blocks are encoded and written in the background, so a failure of the output may show only in a later call. Nothing
/// is final until [`finish`](Self::finish) succeeds. Dropping the writer abandons the archive, and leaves no file.
///
/// An entry that is refused, such as one with an empty path, leaves the archive as it was. After any other error, such
/// as a reader's, the archive cannot be finished.
///
/// ```
/// use warpack::{Archive, Entry, EntryKind, Writer};
///
/// let mut writer = Writer::new(Vec::new(), &Default::default())?;
/// let mut script = Entry::new("bin/run", EntryKind::File);
/// script.mode = 0o755;
/// writer.add_bytes(&script, "#!/bin/sh\n")?;
/// writer.add(&Entry::new("manifest", EntryKind::File), std::fs::File::open("Cargo.toml")?)?;
/// writer.add_paths(&["kernels"])?;
///
/// let archive = Archive::new(writer.finish()?.output)?;
/// assert_eq!(archive.stat("bin/run")?.mode, 0o755);
/// # Ok::<(), warpack::Error>(())
/// ```
#[must_use = "an archive that is not finished is abandoned"]
pub struct Writer<T> {
    /// The builder and the background thread; `None` once that thread has been joined.
    running: Option<(Builder<'static>, TaskHandle<Result<Finished<T>>>)>,
    /// The engine keeps the threads alive until the background thread has ended.
    engine: Engine,
}

/// The result of [`Writer::finish`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Finished<T> {
    /// The writer or the sink that now holds the archive; `()` for a file.
    pub output: T,
    /// What was written.
    pub summary: Summary,
    /// What [`Writer::add_paths`] could not store exactly, and its remarks.
    pub notices: Vec<Notice>,
}

impl Engine {
    /// [`Writer::create`], on this engine.
    pub fn file_writer(&self, path: impl AsRef<Path>, options: &CreateOptions) -> Result<Writer<()>> {
        let address = Address::of(path.as_ref(), &options.remote)?;
        self.start_writer(|control| Target::at(&address, options.into(), control), options, drop)
    }

    /// [`Writer::new`], on this engine.
    pub fn writer<W: Write + Send + 'static>(&self, output: W, options: &CreateOptions) -> Result<Writer<W>> {
        self.start_writer(|_| Target::of(StreamSink(output), options.into()), options, |sink| sink.0)
    }

    /// Begins an archive in storage of the caller's own, which is told when the archive is whole.
    pub fn sink_writer<S: Sink + Send + 'static>(&self, sink: S, options: &CreateOptions) -> Result<Writer<S>> {
        self.start_writer(|_| Target::of(sink, options.into()), options, |sink| sink)
    }

    fn start_writer<K: Sink + Send + 'static, T: Send + 'static>(
        &self,
        open: impl FnOnce(&Control) -> Result<Target<K>>,
        options: &CreateOptions,
        output_of: fn(K) -> T,
    ) -> Result<Writer<T>> {
        refuse_options_of_create(options)?;
        let control = options.control.begin_job();
        let job = WriteJob::open(self, open(&control)?, options, &control)?;
        let (builder, back_end) = Builder::start(job, Header::NAMES_MAY_REPEAT | traits_for(options))?;
        let background = self.threads.spawn(move || {
            let mut notices = Vec::new();
            let (summary, sink) = back_end.run(|| {}, &mut |notice| notices.push(notice))?;
            Ok(Finished { output: output_of(sink), summary, notices })
        });
        let background = background.or_cannot(START_A_THREAD, "".as_ref())?;
        Ok(Writer { running: Some((builder, background)), engine: self.clone() })
    }
}

impl Writer<()> {
    /// Begins an archive in a file, which gets its name only when it is finished.
    pub fn create(path: impl AsRef<Path>, options: &CreateOptions) -> Result<Self> {
        Engine::new(options.engine).file_writer(path, options)
    }
}

impl<W: Write + Send + 'static> Writer<W> {
    /// Begins an archive in any writer, such as a `Vec<u8>` or a socket. [`finish`](Self::finish) gives that back.
    pub fn new(output: W, options: &CreateOptions) -> Result<Self> {
        Engine::new(options.engine).writer(output, options)
    }
}

impl<T> Writer<T> {
    /// Adds an entry with its metadata, as [`Builder::add`] does. Only a file's `content` is read, on this thread.
    pub fn add(&mut self, entry: &Entry, content: impl Read) -> Result<()> {
        self.step(|builder| builder.add(entry, content))
    }

    /// Like [`add`](Self::add), for content that is in memory.
    pub fn add_bytes(&mut self, entry: &Entry, content: impl AsRef<[u8]>) -> Result<()> {
        self.add(entry, content.as_ref())
    }

    /// Adds `paths`, each with everything under it and with the metadata that it has on the disk. It returns when they
    /// have all been read. What cannot be stored exactly is named in [`Finished::notices`].
    pub fn add_paths(&mut self, paths: &[impl AsRef<Path>]) -> Result<()> {
        self.step(|builder| builder.add_paths(paths))
    }

    /// Adds a further name for an earlier entry, as [`Builder::add_hard_link`] does.
    pub fn add_hard_link(&mut self, path: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<()> {
        self.step(|builder| builder.add_hard_link(path, target))
    }

    /// Writes the rest and the index, and commits the output.
    pub fn finish(mut self) -> Result<Finished<T>> {
        self.end(Ok(()))
    }

    fn step(&mut self, add: impl FnOnce(&mut Builder) -> Result<()>) -> Result<()> {
        match add(&mut self.running.as_mut().ok_or_else(earlier_failure)?.0) {
            // The builder sees only that the pipeline has stopped. The background thread returns the cause.
            Err(Error::Cancelled) => self.end(Err(Error::Cancelled)).map(drop),
            other => other,
        }
    }

    fn end(&mut self, outcome: Result<()>) -> Result<Finished<T>> {
        let (builder, background) = self.running.take().ok_or_else(earlier_failure)?;
        builder.entries.end(outcome);
        background.join()
    }
}

impl<T> Drop for Writer<T> {
    fn drop(&mut self) {
        if let Some((builder, background)) = self.running.take() {
            // Dropping the builder cancels the job. The wait makes sure that an unfinished file is gone.
            drop(builder);
            background.discard();
        }
    }
}

impl<T> fmt::Debug for Writer<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Writer").field("engine", &self.engine).finish_non_exhaustive()
    }
}
