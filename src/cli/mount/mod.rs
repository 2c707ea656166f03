//! Runs `mount`, which shows an archive as a read-only file system until it is unmounted or signalled.

mod file_system;
mod inodes;

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{io, thread};

use fuser::{Config, MountOption, Session, SessionACL};
use warpack::{Archive, Error, Notice, ReadOptions, Result, Url, escaped};

use super::report::Reporter;
use super::{is_dash, signals};
use file_system::ArchiveFileSystem;

/// Threads that wait for a remote archive need no core.
const MIN_THREADS: usize = 4;
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A program that keeps trying a damaged file must not flood the terminal, nor fill the memory.
const MAX_MESSAGES: usize = 1000;
const DEVICE: &str = "/dev/fuse";

/// What the threads that serve the mount tell the main one.
enum MountEvent {
    Failed(Error),
    Ended(io::Result<()>),
}

pub fn run(
    path: &Path,
    directory: &Path,
    allow_other: bool,
    options: &ReadOptions,
    reporter: &mut Reporter,
) -> Result<()> {
    if is_dash(path) {
        return Err(Error::Usage("standard input cannot be mounted; name a file or a URL".into()));
    }
    let failure = |source| Error::io(directory, "mount", source);
    // Hiding the archive's own volumes or bases would make the mount wait for itself.
    if directory.read_dir().map_err(failure)?.next().is_some() {
        return Err(failure(io::ErrorKind::DirectoryNotEmpty.into()));
    }
    // Opening a URL starts threads, which must not get the signals.
    signals::watch(&options.control);
    let archive = Archive::open_lazily(path, options)?;
    if let Some(memory) = options.engine.memory {
        archive.set_cache_size(memory as usize / 2);
        archive.set_index_cache_size(memory as usize / 2);
    }

    let (sender, events) = mpsc::channel();
    let name = Url::parse(path).map_or_else(|| escaped(path).to_string(), |url| url.to_string());
    let config = config(name, allow_other, options.engine.threads);
    let mut session = start(&archive, directory, config, &sender).map_err(|error| failure(explain(error)))?;
    let mut unmounter = session.unmount_callable();
    thread::Builder::new().spawn(move || sender.send(MountEvent::Ended(session.run())).is_ok()).map_err(failure)?;

    let mut said = HashSet::new();
    let mut is_new = move |message: String| said.len() < MAX_MESSAGES && said.insert(message);
    loop {
        let event = events.recv_timeout(POLL_INTERVAL);
        let notices = archive.notices().into_iter().filter(|notice: &Notice| is_new(notice.to_string()));
        notices.for_each(|notice| reporter.notice(&notice));
        match event {
            Ok(MountEvent::Ended(outcome)) => return outcome.map_err(failure),
            Ok(MountEvent::Failed(error)) if is_new(error.to_string()) => reporter.survive(&error),
            // The mount is detached even if it is in use, and those who use it get errors from then on.
            _ if options.control.is_cancelled() => {
                return unmounter.unmount().map_err(|source| Error::io(directory, "unmount", source));
            }
            _ => {}
        }
    }
}

fn config(name: String, allow_other: bool, threads: Option<NonZeroUsize>) -> Config {
    use MountOption::{DefaultPermissions, FSName, NoAtime, NoDev, NoSuid, RO, Subtype};
    let mut config = Config::default();
    config.mount_options = vec![RO, NoSuid, NoDev, NoAtime, FSName(name), Subtype("warpack".into())];
    if allow_other {
        // Whoever mounts an archive can read all of it anyway, but others must keep to the modes.
        config.acl = SessionACL::All;
        config.mount_options.push(DefaultPermissions);
    }
    let cores = || thread::available_parallelism().map_or(1, NonZeroUsize::get).max(MIN_THREADS);
    config.n_threads = Some(threads.map_or_else(cores, NonZeroUsize::get));
    config
}

/// Asks FUSE's helper, where it can do so, to remove the mount after SIGKILL.
fn start(
    archive: &Archive,
    directory: &Path,
    config: Config,
    events: &Sender<MountEvent>,
) -> io::Result<Session<ArchiveFileSystem>> {
    let mount = |config: &Config| {
        let file_system = ArchiveFileSystem::new(archive.clone(), config.acl == SessionACL::All, events.clone());
        Session::new(file_system, directory, config)
    };
    let mut watched = config.clone();
    watched.mount_options.push(MountOption::AutoUnmount);
    mount(&watched).or_else(|_| mount(&config))
}

fn explain(error: io::Error) -> io::Error {
    let cause = match error.kind() {
        _ if !Path::new(DEVICE).exists() => {
            format!(
                "there is no {DEVICE}; install the package fuse3 and run `modprobe fuse`, or give a container that device"
            )
        }
        io::ErrorKind::NotFound => "FUSE's helper fusermount3 is missing; install the package fuse3".into(),
        // The helper's own message ends with a line break.
        _ => error.to_string().trim().replace('\n', "; "),
    };
    io::Error::new(error.kind(), cause)
}
