//! Lets a job's threads call into Python.

use std::cell::Cell;
use std::ops::Deref;
use std::{io, thread};

use pyo3::prelude::*;

use crate::gate;

thread_local! {
    static IS_CALLING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `call` with the GIL, on any thread. An exception travels through the library inside the error.
pub fn in_python<T>(call: impl FnOnce(Python) -> PyResult<T>) -> io::Result<T> {
    let was_calling = IS_CALLING.replace(true);
    let outcome = gate::try_attach(|py| {
        call(py).map_err(|exception| Raised { message: exception.to_string(), exception: Held::new(exception) })
    });
    IS_CALLING.set(was_calling);
    outcome.ok_or_else(|| io::Error::other("Python is shutting down"))?.map_err(io::Error::other)
}

/// An exception that a job's threads can show and drop without entering Python by themselves.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Raised {
    message: String,
    pub exception: Held<PyErr>,
}

/// A value of Python's that a job's thread may drop. Left to itself, PyO3 would then enter Python without passing
/// the gate, or take a lock of its own, which a `fork` would leave locked.
#[derive(Debug)]
pub struct Held<T>(Option<T>);

impl<T> Held<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn into_inner(mut self) -> T {
        self.0.take().expect("only a drop takes the value")
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only a drop takes the value")
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        if let Some(value) = self.0.take() {
            let _ = in_python(|_| {
                drop(value);
                Ok(())
            });
        }
    }
}

/// Runs `wait`, which waits for a cancelled job. The garbage collector may come here in the middle of a call that the
/// job is itself waiting for, and then another thread must do it.
pub fn wait_for_job(py: Python, wait: impl FnOnce() + Send + 'static) -> io::Result<()> {
    if IS_CALLING.get() {
        return thread::Builder::new().spawn(wait).map(drop);
    }
    py.detach(wait);
    Ok(())
}
