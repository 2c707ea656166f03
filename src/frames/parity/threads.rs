//! Shares the work on parity among threads.

use std::sync::{Arc, Mutex};

use crate::sys::thread_pool::{TaskHandle, ThreadPool};
use crate::sys::threads::locked;

/// The threads that a job lends to its parity. By default, that is only the calling one.
#[derive(Clone, Default)]
pub(crate) struct ParityThreads {
    pool: Arc<ThreadPool>,
    count: usize,
}

impl ParityThreads {
    pub fn new(pool: Arc<ThreadPool>, count: usize) -> Self {
        Self { pool, count }
    }

    pub fn count(&self) -> usize {
        self.count.max(1)
    }

    pub(super) fn for_each<T>(&self, items: impl ExactSizeIterator<Item = T> + Send, work: impl Fn(T) + Sync) {
        let (threads, items) = (self.count().min(items.len()), Mutex::new(items));
        self.pool.share(0..threads, |_| std::iter::from_fn(|| locked(&items).next()).for_each(&work));
    }

    pub(super) fn map<T: Sync, State: Default, Out: Send>(
        &self,
        items: &[T],
        map: impl Fn(&mut State, &T) -> Out + Sync,
    ) -> Vec<Out> {
        self.pool.map(self.count(), items, map)
    }

    /// Runs `work` on another thread if that is wanted and one can be had, and otherwise at once.
    pub(super) fn start<T: Send + 'static>(
        &self,
        in_background: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> PendingWork<T> {
        let work = Arc::new(Mutex::new(Some(work)));
        let run = move || locked(&work).take().expect("the work is run once")();
        match in_background.then(|| self.pool.spawn(run.clone())) {
            Some(Ok(task)) => PendingWork::Running(task),
            _ => PendingWork::Done(run()),
        }
    }
}

pub(super) enum PendingWork<T> {
    Running(TaskHandle<T>),
    Done(T),
}

impl<T> PendingWork<T> {
    pub fn join(self) -> T {
        match self {
            Self::Running(task) => task.join(),
            Self::Done(result) => result,
        }
    }
}
