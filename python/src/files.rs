//! Lets paths, descriptors, buffers and Python's file objects hold archives.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use warpack::{FileStorage, Input, Output, Sink, Storage, Url};

use crate::calls::{Held, in_python};
use crate::errors::OrRaise;
use crate::memory::Borrowed;

/// The URL without its secrets, or `None` if `name` is a file's.
#[pyfunction]
pub fn shown_url(name: PathBuf) -> Option<String> {
    Url::parse(name).map(|url| url.to_string())
}

/// Where an archive is read from.
#[pyclass(frozen, module = "warpack._native")]
pub struct Source(pub Place);

pub enum Place {
    Path(PathBuf),
    Storage(Arc<dyn Storage>),
}

#[pymethods]
impl Source {
    #[staticmethod]
    fn of_path(path: PathBuf) -> Self {
        Self(Place::Path(path))
    }

    #[staticmethod]
    fn of_descriptor(py: Python, descriptor: RawFd, name: PathBuf) -> PyResult<Self> {
        Ok(Self(Place::Storage(Arc::new(FileStorage::new(duplicate(descriptor)?, name).or_raise(py)?))))
    }

    #[staticmethod]
    fn of_buffer(buffer: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self(Place::Storage(Arc::new(Borrowed::of(buffer)?))))
    }

    #[staticmethod]
    fn of_calls(read_at: Py<PyAny>, size: Option<u64>, name: PathBuf) -> Self {
        Self(Place::Storage(Arc::new(CalledStorage { read_at: Held::new(read_at), size, name })))
    }
}

impl Source {
    pub fn input(&self) -> Input<'_> {
        match &self.0 {
            Place::Path(path) => Input::path(path),
            Place::Storage(storage) => Input::storage(storage),
        }
    }
}

#[allow(unsafe_code)]
fn duplicate(descriptor: RawFd) -> io::Result<File> {
    // SAFETY: the caller has just had the descriptor from an open file object, which it still holds.
    unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().map(File::from)
}

impl Storage for Borrowed {
    fn size(&self) -> Option<u64> {
        self.bytes().size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        self.bytes().read_at(offset, out)
    }
}

struct CalledStorage {
    read_at: Held<Py<PyAny>>,
    size: Option<u64>,
    name: PathBuf,
}

impl Storage for CalledStorage {
    fn size(&self) -> Option<u64> {
        self.size
    }

    fn read_at(&self, offset: u64, mut out: &mut [u8]) -> io::Result<usize> {
        let read = in_python(|py| Borrowed::of(&self.read_at.bind(py).call1((offset, out.len()))?))?;
        out.write_all(read.bytes()).map_err(|_| io::Error::other("the file gave more bytes than were asked for"))?;
        Ok(read.bytes().len())
    }

    fn name(&self) -> PathBuf {
        self.name.clone()
    }
}

/// Where an archive is written to.
#[pyclass(frozen, module = "warpack._native")]
pub struct Target(pub Destination);

pub enum Destination {
    Path(PathBuf),
    Calls(CalledWriter),
}

#[pymethods]
impl Target {
    #[staticmethod]
    fn of_path(path: PathBuf) -> Self {
        Self(Destination::Path(path))
    }

    #[staticmethod]
    fn of_calls(write_all: Py<PyAny>, descriptor: Option<RawFd>) -> PyResult<Self> {
        let file = descriptor.map(duplicate).transpose()?.map(Arc::new);
        Ok(Self(Destination::Calls(CalledWriter { write_all: Arc::new(Held::new(write_all)), file })))
    }
}

impl Target {
    pub fn output(&self) -> Output<'_> {
        match &self.0 {
            Destination::Path(path) => Output::path(path),
            Destination::Calls(writer) => Output::sink(writer.clone()),
        }
    }
}

#[derive(Clone)]
pub struct CalledWriter {
    write_all: Arc<Held<Py<PyAny>>>,
    file: Option<Arc<File>>,
}

impl Sink for CalledWriter {
    fn file(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().map(AsFd::as_fd)
    }
}

impl Write for CalledWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The file object may keep what it is given, so it gets a copy.
        in_python(|py| self.write_all.call1(py, (PyBytes::new(py, bytes),)).map(|_| bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
