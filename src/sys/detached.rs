//! Runs calls to a driver that no job waits for.
//!
//! A driver may crash if `exit` runs its destructors during such a call. glibc runs the exiting thread's own
//! destructors before all others, so a thread that has run jobs waits for the calls in one of those. If another thread
//! calls `exit`, a handler waits instead, and runs before the destructors that the driver had when it was registered.
#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex};
use std::thread;

use super::per_process::PerProcess;
use super::threads::locked;

#[derive(Default)]
struct RunningTasks {
    count: Mutex<usize>,
    has_ended: Condvar,
}

static RUNNING: PerProcess<RunningTasks> = PerProcess::new();

/// Counts one task as running until it is dropped.
struct RunningTask(&'static RunningTasks);

impl RunningTask {
    fn begin() -> Self {
        let running = RUNNING.get();
        *locked(&running.count) += 1;
        Self(running)
    }
}

impl Drop for RunningTask {
    fn drop(&mut self) {
        *locked(&self.0.count) -= 1;
        self.0.has_ended.notify_all();
    }
}

/// Runs `task` on a thread of its own. The task must end by itself, without waiting for a job.
pub(crate) fn spawn(task: impl FnOnce() + Send + 'static) -> io::Result<()> {
    wait_at_exit();
    let running = RunningTask::begin();
    let run = move || {
        task();
        // This comes before the thread's destructors, one of which may wait for all tasks.
        drop(running);
    };
    thread::Builder::new().spawn(run).map(drop)
}

extern "C" fn wait_for_all() {
    let running = RUNNING.get();
    drop(running.has_ended.wait_while(locked(&running.count), |count| *count > 0));
}

/// Makes `exit` wait for all tasks. Handlers run last to first, so call this again once a driver has been loaded.
pub(crate) fn wait_at_exit() {
    // By this many calls a driver has registered all its destructors, and more handlers would only take memory.
    const MAX_HANDLERS: usize = 32;
    static HANDLERS: AtomicUsize = AtomicUsize::new(0);
    if HANDLERS.fetch_add(1, Ordering::Relaxed) < MAX_HANDLERS {
        // SAFETY: the handler is a plain function that neither panics nor exits.
        unsafe { libc::atexit(wait_for_all) };
    }
}

struct WaitOnDrop;

impl Drop for WaitOnDrop {
    fn drop(&mut self) {
        wait_for_all();
    }
}

/// Makes the calling thread wait for all tasks when it ends, or when it calls `exit`. Returns false if the thread is
/// already past that point.
pub(crate) fn wait_at_thread_end() -> bool {
    thread_local!(static WAITER: WaitOnDrop = const { WaitOnDrop });
    WAITER.try_with(|_| ()).is_ok()
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_thread_ends_only_after_the_tasks_though_its_own_code_has_returned() {
        let ((resume, paused), (result, results)) = (mpsc::channel(), mpsc::channel());
        let task = move || {
            paused.recv().unwrap();
            thread::sleep(Duration::from_millis(50));
            result.send("done").unwrap();
        };
        let job = move || {
            assert!(wait_at_thread_end());
            spawn(task).unwrap();
            resume.send(()).unwrap();
        };
        thread::spawn(job).join().unwrap();
        assert_eq!(results.try_recv(), Ok("done"));
    }
}
