//! Keeps a job's threads from entering Python while it forks.
//!
//! A thread that Python does not know makes its state under a lock, before it has the GIL. If another thread forks just
//! then, the child of Python 3.11 waits for that lock for ever (CPython's issue 112275). The gate here is only two
//! counters, since a child could find a lock of ours taken too.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

/// Another hook of the same fork may wait for a job, so nobody waits at the gate for longer than this.
const MAX_WAIT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_micros(50);

static FORKING: AtomicUsize = AtomicUsize::new(0);
static ENTERING: AtomicUsize = AtomicUsize::new(0);

/// Holds off forks until it is dropped, which is to be as soon as the thread has the GIL.
pub struct Entering(());

impl Entering {
    /// Waits for any fork to end. Returns `None` at once on a thread that Python knows.
    #[allow(unsafe_code)]
    pub fn begin() -> Option<Self> {
        // SAFETY: this reads a thread-local value, and needs no GIL.
        if !unsafe { ffi::PyGILState_GetThisThreadState() }.is_null() {
            return None;
        }
        loop {
            // Each side counts itself before it looks at the other, so at least one of them sees the other.
            ENTERING.fetch_add(1, SeqCst);
            let entering = Self(());
            if FORKING.load(SeqCst) == 0 {
                return Some(entering);
            }
            drop(entering);
            if !falls_to_zero(&FORKING) {
                FORKING.store(0, SeqCst);
            }
        }
    }
}

impl Drop for Entering {
    fn drop(&mut self) {
        ENTERING.fetch_sub(1, SeqCst);
    }
}

fn falls_to_zero(count: &AtomicUsize) -> bool {
    let start = Instant::now();
    while count.load(SeqCst) > 0 {
        if start.elapsed() > MAX_WAIT {
            return false;
        }
        thread::sleep(POLL_INTERVAL);
    }
    true
}

pub fn register_hooks(py: Python) -> PyResult<()> {
    let hooks = [
        ("before", wrap_pyfunction!(before, py)?),
        ("after_in_parent", wrap_pyfunction!(after_in_parent, py)?),
        ("after_in_child", wrap_pyfunction!(after_in_child, py)?),
    ];
    py.import("os")?.call_method("register_at_fork", (), Some(&hooks.into_py_dict(py)?)).map(drop)
}

#[pyfunction]
fn before(py: Python) {
    FORKING.fetch_add(1, SeqCst);
    py.detach(|| falls_to_zero(&ENTERING));
}

#[pyfunction]
fn after_in_parent() {
    // The count is 0 already if a thread has given up waiting.
    let _ = FORKING.try_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

#[pyfunction]
fn after_in_child() {
    FORKING.store(0, SeqCst);
    ENTERING.store(0, SeqCst);
}
