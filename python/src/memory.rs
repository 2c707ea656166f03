//! Reads and fills the memory of Python's objects without the GIL.
#![allow(unsafe_code)]

use std::{ptr, slice};

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::{PyBufferError, PyMemoryError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::calls::Held;

/// The memory of an object with the buffer protocol, which can be neither freed nor resized meanwhile. As with
/// `file.write`, it is for the program not to change it from another thread.
pub struct Borrowed(Held<PyUntypedBuffer>);

impl Borrowed {
    pub fn of(object: &Bound<PyAny>) -> PyResult<Self> {
        let buffer = PyUntypedBuffer::get(object)?;
        if !buffer.is_c_contiguous() {
            return Err(PyBufferError::new_err("it is not contiguous"));
        }
        Ok(Self(Held::new(buffer)))
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the buffer is contiguous, and stays exported for as long as `self` lives.
        unsafe { &*at_address(self.0.buf_ptr() as usize, self.0.len_bytes()) }
    }

    pub fn bytes_mut(&mut self) -> PyResult<&mut [u8]> {
        if self.0.readonly() {
            return Err(PyTypeError::new_err("the buffer is read-only"));
        }
        // SAFETY: as in `bytes`, and the exporter allows writing.
        Ok(unsafe { &mut *at_address(self.0.buf_ptr() as usize, self.0.len_bytes()) })
    }
}

/// An empty buffer may have a null address, which a slice may not.
pub fn at_address(address: usize, size: usize) -> *mut [u8] {
    ptr::slice_from_raw_parts_mut(if size == 0 { ptr::dangling_mut() } else { address as *mut u8 }, size)
}

/// A `bytes` object that no Python code has seen yet. It is not cleared first, which for a large one would hold the GIL
/// for long and leave all page faults to one thread.
pub struct NewBytes {
    object: Held<Py<PyBytes>>,
    start: usize,
    size: usize,
}

impl NewBytes {
    pub fn new(py: Python, size: u64) -> PyResult<Self> {
        let length = isize::try_from(size).map_err(|_| PyMemoryError::new_err(()))?;
        // SAFETY: a null pointer asks for a new `bytes` object that its maker fills.
        unsafe {
            let object = Bound::from_owned_ptr_or_err(py, ffi::PyBytes_FromStringAndSize(ptr::null(), length))?;
            let start = ffi::PyBytes_AsString(object.as_ptr()) as usize;
            Ok(Self { object: Held::new(object.cast_into_unchecked().unbind()), start, size: length as usize })
        }
    }

    /// Gives the object only if `fill` succeeds, which must mean that it has written every byte.
    pub fn filled_by<E>(self, fill: impl FnOnce(&mut [u8]) -> Result<(), E>) -> Result<Held<Py<PyBytes>>, E> {
        // SAFETY: the object has that size, and nothing else refers to it.
        fill(unsafe { slice::from_raw_parts_mut(self.start as *mut u8, self.size) }).map(|()| self.object)
    }
}
