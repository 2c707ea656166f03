//! Locks that outlast a panic, and threads for calls that mostly wait.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{panic, thread};

/// The usual number of items for `side_by_side`.
pub(crate) const CALLS_AT_ONCE: usize = 32;

/// A panic is passed on where its thread is joined, so a poisoned lock needs no second one.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Maps each of a few items on a thread of its own, or on this one if no more can be started.
pub(crate) fn side_by_side<T: Sync, R: Send>(items: &[T], map: impl Fn(&T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let started = Vec::from_iter(items.iter().map(|item| thread::Builder::new().spawn_scoped(scope, || map(item))));
        let finish = |(started, item): (std::io::Result<thread::ScopedJoinHandle<R>>, _)| match started {
            Ok(handle) => handle.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
            Err(_) => map(item),
        };
        started.into_iter().zip(items).map(finish).collect()
    })
}
