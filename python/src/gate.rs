//! Keeps a job's threads out of Python while it forks or exits.
//!
//! A thread that Python does not know makes its state under a lock, before it has the GIL. If another thread forks just
//! then, the child of Python 3.11 waits for that lock for ever. And before 3.14, an exiting Python ends
//! any thread that wants the GIL by unwinding it, which Rust's frames do not survive.
//!
//! The gate is only counters, since a child could find a lock of ours taken too.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

/// Another hook of a fork may wait for a job, so a gate that has been closed for this long opens by itself.
const MAX_CLOSED: Duration = Duration::from_secs(3);
/// A call may never return, so a fork or an exit waits no longer than this for the threads that have passed.
const MAX_DRAIN: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_micros(50);

/// The forks and exits that are under way.
static CLOSERS: AtomicUsize = AtomicUsize::new(0);
static ENTERING: AtomicUsize = AtomicUsize::new(0);
static CALLING: AtomicUsize = AtomicUsize::new(0);

/// Like `Python::try_attach`, but a thread that Python does not know goes through the gate.
#[allow(unsafe_code)]
pub fn try_attach<T>(call: impl FnOnce(Python) -> T) -> Option<T> {
    // SAFETY: this reads a thread-local value, and needs no GIL.
    if !unsafe { ffi::PyGILState_GetThisThreadState() }.is_null() {
        return Python::try_attach(call);
    }
    let Pass { entering, calling: _calling } = pass();
    Python::try_attach(|py| {
        drop(entering);
        call(py)
    })
}

struct Pass {
    /// Holds off forks until the thread has the GIL.
    entering: Counted,
    /// Holds off the exit until the thread has left Python.
    calling: Counted,
}

/// Waits until the gate is open.
fn pass() -> Pass {
    loop {
        // Each side counts itself before it looks at the other, so at least one of them sees the other.
        let pass = Pass { entering: Counted::among(&ENTERING), calling: Counted::among(&CALLING) };
        if CLOSERS.load(SeqCst) == 0 {
            return pass;
        }
        drop(pass);
        if !falls_to_zero(&CLOSERS, MAX_CLOSED) {
            CLOSERS.store(0, SeqCst);
        }
    }
}

struct Counted(&'static AtomicUsize);

impl Counted {
    fn among(count: &'static AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        count_down(self.0);
    }
}

/// The count may have been reset meanwhile.
fn count_down(count: &AtomicUsize) {
    let _ = count.try_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

fn falls_to_zero(count: &AtomicUsize, limit: Duration) -> bool {
    let start = Instant::now();
    while count.load(SeqCst) > 0 {
        if start.elapsed() > limit {
            return false;
        }
        thread::sleep(POLL_INTERVAL);
    }
    true
}

fn close_and_drain(py: Python, passed: &AtomicUsize) {
    CLOSERS.fetch_add(1, SeqCst);
    py.detach(|| falls_to_zero(passed, MAX_DRAIN));
}

pub fn register_hooks(py: Python) -> PyResult<()> {
    let hooks = [
        ("before", wrap_pyfunction!(before_fork, py)?),
        ("after_in_parent", wrap_pyfunction!(after_fork_in_parent, py)?),
        ("after_in_child", wrap_pyfunction!(after_fork_in_child, py)?),
    ];
    py.import("os")?.call_method("register_at_fork", (), Some(&hooks.into_py_dict(py)?))?;
    py.import("atexit")?.call_method1("register", (ExitHook::default(),)).map(drop)
}

#[pyfunction]
fn before_fork(py: Python) {
    close_and_drain(py, &ENTERING);
}

#[pyfunction]
fn after_fork_in_parent() {
    count_down(&CLOSERS);
}

#[pyfunction]
fn after_fork_in_child() {
    for count in [&CLOSERS, &ENTERING, &CALLING] {
        count.store(0, SeqCst);
    }
}

/// Other exit hooks may run jobs. Python drops the hooks once it has called them all, so this one acts only then.
#[derive(Default)]
#[pyclass(frozen, module = "warpack._native")]
struct ExitHook {
    /// A child of `multiprocessing` drops its parent's hooks without calling them.
    is_called: AtomicBool,
}

#[pymethods]
impl ExitHook {
    fn __call__(&self) {
        self.is_called.store(true, SeqCst);
    }
}

impl Drop for ExitHook {
    fn drop(&mut self) {
        if self.is_called.load(SeqCst) {
            Python::try_attach(|py| close_and_drain(py, &CALLING));
        }
    }
}
