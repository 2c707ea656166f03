//! Offers an archive that is being written.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Mutex;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyList};
use warpack::{Entry, EntryKind, Notice, Summary, Timestamp};

use crate::calls::{in_python, wait_for_job};
use crate::engine::{OfProcess, engine, locked};
use crate::errors::OrRaise;
use crate::files::{CalledWriter, Destination, Target};
use crate::memory::Borrowed;
use crate::options::{Keywords, timestamp};
use crate::rows::{SummaryRow, report, summary_row};
use crate::watch::Watch;

/// A buffer of at least this size is added on another thread, so that Ctrl-C need not wait for its end.
const MIN_WATCHED: usize = 4 << 20;

/// What is the same for each kind of output.
trait AnyWriter: Send {
    fn add(&mut self, entry: &Entry, content: &mut dyn Read) -> warpack::Result<()>;
    fn add_paths(&mut self, paths: &[PathBuf]) -> warpack::Result<()>;
    fn finish(self: Box<Self>) -> warpack::Result<(Summary, Vec<Notice>)>;
}

impl<T: Send> AnyWriter for warpack::Writer<T> {
    fn add(&mut self, entry: &Entry, content: &mut dyn Read) -> warpack::Result<()> {
        Self::add(self, entry, content)
    }

    fn add_paths(&mut self, paths: &[PathBuf]) -> warpack::Result<()> {
        Self::add_paths(self, paths)
    }

    fn finish(self: Box<Self>) -> warpack::Result<(Summary, Vec<Notice>)> {
        Self::finish(*self).map(|finished| (finished.summary, finished.notices))
    }
}

type Running = OfProcess<Box<dyn AnyWriter>>;

/// The Python class lets one thread in at a time, and always ends it with `finish` or `abandon`.
#[pyclass(frozen, module = "warpack._native")]
pub struct Writer {
    /// A call takes the writer out of here, so the lock is held only with the GIL.
    running: Mutex<Option<Running>>,
    watch: Watch,
}

#[pymethods]
impl Writer {
    #[new]
    fn new(
        target: &Target,
        keywords: &Bound<PyDict>,
        progress: Option<Py<PyAny>>,
        notices: &Bound<PyList>,
    ) -> PyResult<Self> {
        let (py, options) = (notices.py(), Keywords::parse(keywords, notices, |keywords| keywords.creating(&[]))?);
        let engine = engine(py, options.engine);
        let writer = py.detach(|| -> warpack::Result<Box<dyn AnyWriter>> {
            Ok(match &target.0 {
                Destination::Path(path) => Box::new(engine.file_writer(path, &options)?),
                Destination::Calls(output) => Box::new(engine.sink_writer(CalledWriter::clone(output), &options)?),
            })
        });
        let running = Mutex::new(Some(OfProcess::new(writer.or_raise(py)?)));
        Ok(Self { running, watch: Watch::new(&options.control, progress) })
    }

    fn add(&self, py: Python, file: NewFile, buffer: &Bound<PyAny>) -> PyResult<()> {
        let (entry, buffer) = (file.into_entry(), Borrowed::of(buffer)?);
        self.with_writer(|writer| {
            let mut add = || writer.add(&entry, &mut buffer.bytes());
            if buffer.bytes().len() >= MIN_WATCHED {
                return self.watch.run(py, add);
            }
            py.detach(&mut add).or_raise(py)?;
            self.watch.tick_if_due(py)
        })
    }

    /// The iterator runs on this thread, and may reuse a chunk's memory for the next one.
    fn add_chunks(&self, py: Python, file: NewFile, chunks: Py<PyIterator>) -> PyResult<()> {
        let (entry, mut content) = (file.into_entry(), Chunks { chunks, current: None, watch: &self.watch });
        self.with_writer(|writer| py.detach(|| writer.add(&entry, &mut content)).or_raise(py))
    }

    fn add_paths(&self, py: Python, paths: Vec<PathBuf>) -> PyResult<()> {
        self.with_writer(|writer| self.watch.run(py, || writer.add_paths(&paths)))
    }

    fn finish(&self, notices: &Bound<PyList>) -> PyResult<SummaryRow> {
        // This is the last chance for an exception to leave no archive.
        self.watch.tick(notices.py())?;
        let writer = self.take()?;
        let (summary, given) = self.watch.run(notices.py(), || writer.finish())?;
        given.into_iter().try_for_each(|notice| report(notice, notices))?;
        summary_row(summary, notices)
    }

    fn abandon(&self, py: Python) -> PyResult<()> {
        let Some(writer) = locked(&self.running).take().and_then(OfProcess::into_own) else {
            self.watch.control.cancel();
            return Ok(());
        };
        py.detach(|| self.watch.control.abandon());
        Ok(wait_for_job(py, || drop(writer))?)
    }
}

impl Writer {
    fn take(&self) -> PyResult<Box<dyn AnyWriter>> {
        let running = locked(&self.running).take();
        let running =
            running.ok_or_else(|| PyValueError::new_err("the writer is closed, or in the middle of a call"))?;
        running.into_own().ok_or_else(|| PyRuntimeError::new_err("a writer cannot be used after a fork"))
    }

    fn with_writer(&self, step: impl FnOnce(&mut dyn AnyWriter) -> PyResult<()>) -> PyResult<()> {
        let mut writer = self.take()?;
        let outcome = step(&mut *writer);
        *locked(&self.running) = Some(OfProcess::new(writer));
        outcome
    }
}

/// A name, a mode and a time.
#[derive(FromPyObject)]
struct NewFile(PathBuf, u32, #[pyo3(from_py_with = timestamp)] Timestamp);

impl NewFile {
    fn into_entry(self) -> Entry {
        let Self(name, mode, modified) = self;
        let mut entry = Entry::new(name, EntryKind::File);
        (entry.mode, entry.modified) = (mode, modified);
        entry
    }
}

struct Chunks<'a> {
    chunks: Py<PyIterator>,
    /// The last chunk, and how much of it has been read.
    current: Option<(Borrowed, usize)>,
    watch: &'a Watch,
}

impl Read for Chunks<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some((chunk, offset)) = self.current.as_mut().filter(|(chunk, offset)| *offset < chunk.bytes().len())
            {
                return (&chunk.bytes()[*offset..]).read(out).inspect(|size| *offset += size);
            }
            self.current = in_python(|py| {
                self.current = None;
                self.watch.tick_if_due(py)?;
                self.chunks.bind(py).clone().next().map(|chunk| Ok((Borrowed::of(&chunk?)?, 0))).transpose()
            })?;
            if self.current.is_none() {
                return Ok(0);
            }
        }
    }
}
