//! Holds all that has threads, sockets or locks. The child of a `fork` can use none of its parent's, and gets its own.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, process, thread};

use object_store::aws::AmazonS3;
use once_cell::race::OnceBox;
use tokio::runtime::{Builder, Runtime};
use warpack::Control;

use super::cache::PieceCache;
use super::failure::Failure;
use super::s3;
use super::settings::ClientSettings;
use super::transport::Transport;
use super::upload::OpenUpload;

const MAX_THREADS: usize = 8;
/// A waiting thread asks this often whether its job is cancelled.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

static FIRST: OnceBox<Session> = OnceBox::new();

pub struct Session {
    process: u32,
    /// The session of a child, in that child.
    next: OnceBox<Session>,
    pub runtime: Runtime,
    transports: Mutex<HashMap<Arc<ClientSettings>, Transport>>,
    buckets: Mutex<HashMap<(Arc<ClientSettings>, String), AmazonS3>>,
    pub cache: Mutex<PieceCache>,
    pub uploads: Mutex<Vec<Arc<OpenUpload>>>,
}

impl Session {
    /// This process's session, if it has needed one.
    pub fn existing() -> Option<&'static Self> {
        Self::own_cell().get()
    }

    pub fn get() -> io::Result<&'static Self> {
        if let Some(session) = Self::existing() {
            return Ok(session);
        }
        let threads = thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MAX_THREADS);
        let runtime = Builder::new_multi_thread().worker_threads(threads).thread_name("remote").enable_all().build()?;
        let (next, transports, buckets, cache, uploads) = Default::default();
        let session = Self { process: process::id(), next, runtime, transports, buckets, cache, uploads };
        Ok(Self::own_cell().get_or_init(|| Box::new(session)))
    }

    fn own_cell() -> &'static OnceBox<Self> {
        let (mut cell, process) = (&FIRST, process::id());
        while let Some(ancestor) = cell.get().filter(|session| session.process != process) {
            cell = &ancestor.next;
        }
        cell
    }

    pub fn is_own(&self) -> bool {
        self.process == process::id()
    }

    /// Runs `work` to its end, or until the job is cancelled.
    pub fn wait<T>(&self, control: &Control, work: impl Future<Output = Result<T, Failure>>) -> io::Result<T> {
        let cancelled = async {
            while !control.is_cancelled() {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = cancelled => Err(warpack::Error::Cancelled.into()),
                outcome = work => Ok(outcome?),
            }
        })
    }

    pub fn transport(&self, settings: &Arc<ClientSettings>) -> Result<Transport, Failure> {
        kept(&self.transports, Arc::clone(settings), || Transport::new(settings))
    }

    pub fn bucket(&self, name: &str, settings: &Arc<ClientSettings>) -> Result<AmazonS3, Failure> {
        kept(&self.buckets, (Arc::clone(settings), name.into()), || {
            s3::bucket(name, settings, self.transport(settings)?)
        })
    }
}

fn kept<K: Eq + std::hash::Hash, V: Clone>(
    map: &Mutex<HashMap<K, V>>,
    key: K,
    make: impl FnOnce() -> Result<V, Failure>,
) -> Result<V, Failure> {
    let mut map = locked(map);
    match map.get(&key) {
        Some(value) => Ok(value.clone()),
        None => make().inspect(|value| _ = map.insert(key, value.clone())),
    }
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
