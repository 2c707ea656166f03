//! Lets paths, descriptors, buffers and Python's file objects hold archives.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use warpack::{FileStorage, Input, Output, Storage};

use crate::errors::OrRaise;
use crate::memory::Borrowed;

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
    #[allow(unsafe_code)]
    fn of_descriptor(py: Python, descriptor: RawFd, name: PathBuf) -> PyResult<Self> {
        // SAFETY: the caller has just had the descriptor from an open file object, which it still holds.
        let file = File::from(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?);
        Ok(Self(Place::Storage(Arc::new(FileStorage::new(file, name).or_raise(py)?))))
    }

    #[staticmethod]
    fn of_buffer(buffer: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self(Place::Storage(Arc::new(Borrowed::of(buffer)?))))
    }

    #[staticmethod]
    fn of_calls(read_at: Py<PyAny>, size: Option<u64>, name: PathBuf) -> Self {
        Self(Place::Storage(Arc::new(CalledStorage { read_at, size, name })))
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

impl Storage for Borrowed {
    fn size(&self) -> Option<u64> {
        self.bytes().size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        self.bytes().read_at(offset, out)
    }
}

struct CalledStorage {
    read_at: Py<PyAny>,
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
    fn of_calls(write_all: Py<PyAny>) -> Self {
        Self(Destination::Calls(CalledWriter(Arc::new(write_all))))
    }
}

impl Target {
    pub fn output(&self) -> Output<'_> {
        match &self.0 {
            Destination::Path(path) => Output::path(path),
            Destination::Calls(writer) => Output::writer(writer.clone()),
        }
    }
}

#[derive(Clone)]
pub struct CalledWriter(Arc<Py<PyAny>>);

impl Write for CalledWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The file object may keep what it is given, so it gets a copy.
        in_python(|py| self.0.call1(py, (PyBytes::new(py, bytes),)).map(|_| bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs `call` with the GIL, on any thread. An exception travels through the library inside the error.
pub fn in_python<T>(call: impl FnOnce(Python) -> PyResult<T>) -> io::Result<T> {
    Python::try_attach(call).ok_or_else(|| io::Error::other("Python is shutting down"))?.map_err(io::Error::other)
}
