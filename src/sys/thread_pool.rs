//! Threads that wait for more work instead of ending.
//!
//! A task never queues: it gets an idle thread or a new one. The pipeline's tasks wait for one another, so they would
//! deadlock in a pool of fixed size such as rayon's.
#![allow(unsafe_code)]

use std::any::Any;
use std::io;
use std::iter;
use std::marker::PhantomData;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender, bounded};

use super::threads::locked;

type IdleThreads = Mutex<Vec<Sender<Assignment>>>;

/// Dropping the pool ends its threads.
#[derive(Default)]
pub(crate) struct ThreadPool {
    idle: Arc<IdleThreads>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

struct Assignment {
    body: Box<dyn FnOnce() + Send>,
    /// The way to reach the thread. It goes back on the idle list afterwards.
    thread: Sender<Assignment>,
    membership: Membership,
}

/// The tasks that one caller waits for.
#[derive(Default)]
struct TaskGroup {
    running: Mutex<usize>,
    has_ended: Condvar,
    first_panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl TaskGroup {
    fn wait(&self) -> thread::Result<()> {
        drop(self.has_ended.wait_while(locked(&self.running), |running| *running > 0));
        locked(&self.first_panic).take().map_or(Ok(()), Err)
    }
}

/// Counts one task as running until it is dropped.
struct Membership(Arc<TaskGroup>);

impl Drop for Membership {
    fn drop(&mut self) {
        let mut running = locked(&self.0.running);
        *running -= 1;
        if *running == 0 {
            self.0.has_ended.notify_all();
        }
    }
}

fn serve(assignments: Receiver<Assignment>, idle: Weak<IdleThreads>) {
    for Assignment { body, thread, membership } in assignments {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(body)) {
            locked(&membership.0.first_panic).get_or_insert(panic);
        }
        // The thread is idle before the task counts as ended, so that the caller's next task can have it.
        if let Some(idle) = idle.upgrade() {
            locked(&idle).push(thread);
        }
    }
}

impl ThreadPool {
    fn run(&self, group: &Arc<TaskGroup>, body: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        let waiting = locked(&self.idle).pop();
        let thread = waiting.map_or_else(|| self.start_thread(), Ok)?;
        *locked(&group.running) += 1;
        let assignment = Assignment { body, thread: thread.clone(), membership: Membership(Arc::clone(group)) };
        thread.send(assignment).map_err(|_| io::Error::other("a thread has ended"))
    }

    fn start_thread(&self) -> io::Result<Sender<Assignment>> {
        let ((thread, assignments), idle) = (bounded(1), Arc::downgrade(&self.idle));
        let handle = thread::Builder::new().spawn(move || serve(assignments, idle))?;
        locked(&self.threads).push(handle);
        Ok(thread)
    }

    /// Like [`thread::spawn`].
    pub fn spawn<T: Send + 'static>(&self, body: impl FnOnce() -> T + Send + 'static) -> io::Result<TaskHandle<T>> {
        let (group, (sender, result)) = (Arc::default(), bounded(1));
        self.run(&group, Box::new(move || drop(sender.send(body()))))?;
        Ok(TaskHandle { group, result })
    }

    /// Like [`thread::scope`]: it returns when all the scope's tasks have ended, and passes on the first panic.
    pub fn scope<'env, T>(&'env self, body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T) -> T {
        let scope = Scope { pool: self, group: Arc::default(), invariant: PhantomData };
        let result = catch_unwind(AssertUnwindSafe(|| body(&scope)));
        scope.group.wait().and(result).unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Runs `work` once for each of `states`: the first on this thread, and the others beside it. Where no more
    /// threads can be started, some are left out, so `work` must take its items from a shared supply.
    pub fn share<S: Send, T: Send>(&self, states: impl IntoIterator<Item = S>, work: impl Fn(S) -> T + Sync) -> Vec<T> {
        let (mut states, results) = (states.into_iter(), Mutex::new(Vec::new()));
        let work = &|state| {
            let result = work(state);
            locked(&results).push(result);
        };
        self.scope(|scope| {
            let own = states.next();
            let _ = states.try_for_each(|state| scope.spawn(move || work(state)));
            own.into_iter().for_each(work);
        });
        results.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// Maps `items` in order on up to `threads` threads, each with a state of its own.
    pub fn map<T: Sync, State: Default, Out: Send>(
        &self,
        threads: usize,
        items: &[T],
        map: impl Fn(&mut State, &T) -> Out + Sync,
    ) -> Vec<Out> {
        let (next, chunk_size) = (AtomicUsize::new(0), (items.len() / (threads * 64)).clamp(1, 256));
        let shares = self.share(0..threads.min(items.len()), |_| {
            let mut state = State::default();
            let numbers = iter::repeat_with(|| next.fetch_add(1, Relaxed));
            let chunks = numbers.map_while(|number| Some((number, items.chunks(chunk_size).nth(number)?)));
            let mut map_all = |chunk: &[T]| Vec::from_iter(chunk.iter().map(|item| map(&mut state, item)));
            Vec::from_iter(chunks.map(|(number, chunk)| (number, map_all(chunk))))
        });
        let mut chunks = Vec::from_iter(shares.into_iter().flatten());
        chunks.sort_unstable_by_key(|chunk| chunk.0);
        chunks.into_iter().flat_map(|chunk| chunk.1).collect()
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        // This disconnects the idle threads, and each busy one when its task ends.
        self.idle = Arc::default();
        let others = locked(&self.threads).split_off(0).into_iter();
        others.filter(|other| other.thread().id() != thread::current().id()).for_each(|other| drop(other.join()));
    }
}

pub(crate) struct TaskHandle<T> {
    group: Arc<TaskGroup>,
    result: Receiver<T>,
}

impl<T> TaskHandle<T> {
    /// Waits for the task's result, and passes on its panic.
    pub fn join(self) -> T {
        self.group.wait().unwrap_or_else(|panic| resume_unwind(panic));
        self.result.recv().expect("a task that does not panic gives a result")
    }

    /// Waits for the task, and discards its result or its panic.
    pub fn discard(self) {
        drop(self.group.wait());
    }
}

/// The lifetimes mean what they do in [`thread::Scope`].
pub(crate) struct Scope<'scope, 'env: 'scope> {
    pool: &'env ThreadPool,
    group: Arc<TaskGroup>,
    invariant: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    pub fn spawn(&'scope self, body: impl FnOnce() + Send + 'scope) -> io::Result<()> {
        let body: Box<dyn FnOnce() + Send + 'scope> = Box::new(body);
        // SAFETY: only the lifetime changes. `'scope` lasts until `ThreadPool::scope` has waited for the group, and
        // `body` is consumed or dropped before its membership of the group ends.
        self.pool.run(&self.group, unsafe {
            mem::transmute::<Box<dyn FnOnce() + Send + 'scope>, Box<dyn FnOnce() + Send>>(body)
        })
    }
}

#[cfg(test)]
mod tests {

    use std::collections::HashSet;
    use std::sync::Barrier;
    use std::sync::atomic::AtomicBool;
    use std::time::Duration;

    use super::*;

    #[test]
    fn tasks_run_side_by_side_and_later_ones_reuse_their_threads() {
        let (pool, barrier) = (ThreadPool::default(), Barrier::new(5));
        let meet = |_| {
            barrier.wait();
            thread::current().id()
        };
        let ids = HashSet::<_>::from_iter((0..50).flat_map(|_| pool.share(0..5, meet)));
        assert_eq!(ids.len(), 5);
        assert!(ids.contains(&pool.spawn(|| thread::current().id()).unwrap().join()));
    }

    #[test]
    fn a_scope_waits_for_nested_tasks_even_if_one_panics() {
        let (pool, has_ended) = (ThreadPool::default(), AtomicBool::new(false));
        let slow = || {
            thread::sleep(Duration::from_millis(50));
            has_ended.store(true, Relaxed);
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            pool.scope(|scope| scope.spawn(|| scope.spawn(slow).map_or((), |()| panic!("inner"))))
        }));
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"inner"));
        assert!(has_ended.load(Relaxed));
        assert_eq!(pool.map(3, &[1, 2, 3, 4], |(), number| number * 2), [2, 4, 6, 8]);
    }
}
