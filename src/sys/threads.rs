//! Small tools for sharing work between threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

/// A panic is passed on where its thread is joined, so a poisoned lock needs no second one.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Maps `items` in order on up to `threads` threads, each with a state of its own.
pub(crate) fn parallel_map<T: Sync, State: Default, Out: Send>(
    threads: usize,
    items: &[T],
    map: impl Fn(&mut State, &T) -> Out + Sync,
) -> Vec<Out> {
    let (next, chunk_size) = (AtomicUsize::new(0), (items.len() / (threads * 64)).clamp(1, 256));
    let work = || {
        let mut state = State::default();
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let chunks = numbers.map_while(|number| Some((number, items.chunks(chunk_size).nth(number)?)));
        chunks.map(|(number, chunk)| (number, chunk.iter().map(|item| map(&mut state, item)).collect())).collect()
    };
    let mut chunks: Vec<(usize, Vec<Out>)> = thread::scope(|scope| {
        // Fewer threads are only slower.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..threads.min(items.len())).filter_map(spawn).collect();
        let mut chunks: Vec<_> = work();
        for helper in helpers {
            chunks.extend::<Vec<_>>(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        chunks
    });
    chunks.sort_unstable_by_key(|chunk| chunk.0);
    chunks.into_iter().flat_map(|chunk| chunk.1).collect()
}
