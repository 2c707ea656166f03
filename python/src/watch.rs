//! Runs a job on another thread, while the caller's thread handles signals and reports progress.

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use pyo3::prelude::*;
use pyo3::types::PyList;
use warpack::{Control, Notice};

use crate::engine::locked;
use crate::errors::OrRaise;
use crate::rows::report;

/// A waiting thread looks for signals this often.
pub const TICK: Duration = Duration::from_millis(50);

pub struct Watch {
    pub control: Control,
    progress: Option<Py<PyAny>>,
    last_tick: Mutex<Option<Instant>>,
}

impl Watch {
    pub fn new(control: &Control, progress: Option<Py<PyAny>>) -> Self {
        Self { control: control.clone(), progress, last_tick: Mutex::new(None) }
    }

    /// Runs Python's signal handlers and the progress callback. If either raises, the job is cancelled.
    pub fn tick(&self, py: Python) -> PyResult<()> {
        *locked(&self.last_tick) = Some(Instant::now());
        py.check_signals().and_then(|()| self.report_progress(py)).inspect_err(|_| self.control.cancel())
    }

    pub fn tick_if_due(&self, py: Python) -> PyResult<()> {
        let is_due = locked(&self.last_tick).is_none_or(|last| last.elapsed() >= TICK);
        if is_due { self.tick(py) } else { Ok(()) }
    }

    fn report_progress(&self, py: Python) -> PyResult<()> {
        let Some(callback) = &self.progress else { return Ok(()) };
        let progress = self.control.progress();
        callback.call1(py, (progress.bytes, progress.total_bytes, progress.entries)).map(drop)
    }

    /// Returns only once the job has ended, whatever is raised meanwhile. A job that succeeds gets a last tick.
    pub fn run<T: Send>(&self, py: Python, job: impl FnOnce() -> warpack::Result<T> + Send) -> PyResult<T> {
        let outcome = py.detach(|| {
            // A job that never starts must be dropped without the GIL too, since it may own a writer with threads.
            Python::try_attach(|py| self.tick_if_due(py)).transpose()?;
            thread::scope(|scope| {
                let (sender, outcome) = mpsc::channel();
                let run = move || sender.send(panic::catch_unwind(panic::AssertUnwindSafe(job))).is_ok();
                thread::Builder::new().spawn_scoped(scope, run)?;
                loop {
                    match outcome.recv_timeout(TICK) {
                        Ok(outcome) => return Ok(outcome.unwrap_or_else(|cause| panic::resume_unwind(cause))),
                        Err(RecvTimeoutError::Disconnected) => unreachable!("the thread always sends"),
                        // While the interpreter shuts down, nobody is left to tell.
                        Err(RecvTimeoutError::Timeout) => drop(Python::try_attach(|py| self.tick(py)).transpose()?),
                    }
                }
            })
        });
        let value = PyResult::and_then(outcome, |outcome| outcome.or_raise(py))?;
        self.report_progress(py).map(|()| value)
    }

    /// Like `run`, for a job that gives notices. Those are appended to `notices` even if the job fails.
    pub fn run_with_notices<T: Send>(
        &self,
        notices: &Bound<PyList>,
        job: impl FnOnce(&mut dyn FnMut(Notice)) -> warpack::Result<T> + Send,
    ) -> PyResult<T> {
        let mut given = Vec::new();
        let outcome = self.run(notices.py(), || job(&mut |notice| given.push(notice)));
        given.into_iter().try_for_each(|notice| report(notice, notices))?;
        outcome
    }
}
