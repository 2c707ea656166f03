//! Lets a job's threads call into Python.

use std::cell::Cell;
use std::{io, thread};

use pyo3::prelude::*;

thread_local! {
    static IS_CALLING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `call` with the GIL, on any thread. An exception travels through the library inside the error.
pub fn in_python<T>(call: impl FnOnce(Python) -> PyResult<T>) -> io::Result<T> {
    let was_calling = IS_CALLING.replace(true);
    let outcome = Python::try_attach(call);
    IS_CALLING.set(was_calling);
    outcome.ok_or_else(|| io::Error::other("Python is shutting down"))?.map_err(io::Error::other)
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
