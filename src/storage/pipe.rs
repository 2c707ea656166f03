//! Reads an archive from a stream: a pipe, a device or any reader.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::Storage;
use crate::api::Control;
use crate::sys::threads::locked;

/// Any reader as storage that is a stream.
pub(super) struct Pipe<R> {
    reader: Mutex<BufReader<R>>,
    name: PathBuf,
}

impl<R: Read> Pipe<R> {
    pub fn new(reader: R, name: &Path) -> Self {
        Self { reader: Mutex::new(BufReader::new(reader)), name: name.into() }
    }
}

impl<R: Read + Send> Storage for Pipe<R> {
    fn size(&self) -> Option<u64> {
        None
    }

    fn read_at(&self, _: u64, out: &mut [u8]) -> io::Result<usize> {
        locked(&self.reader).read(out)
    }

    fn name(&self) -> PathBuf {
        self.name.clone()
    }
}

const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Enlarges a pipe's buffer, which saves wake-ups. The call fails harmlessly on any other file.
pub(super) fn widen(file: &File) {
    let _ = rustix::pipe::fcntl_setpipe_size(file, 1 << 20);
}

/// A reader that fails when its job stops, even while the other end is silent.
pub(super) struct Interruptible(File, Control);

impl Interruptible {
    pub fn new(file: File, control: &Control) -> Self {
        widen(&file);
        Self(file, control.clone())
    }
}

impl Read for Interruptible {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            self.1.check()?;
            match poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&POLL_INTERVAL)) {
                Ok(0) | Err(Errno::INTR) => {}
                ready => match ready.map_err(Into::into).and_then(|_| self.0.read(out)) {
                    // Another reader of a non-blocking pipe has taken the bytes.
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    read => return read,
                },
            }
        }
    }
}
