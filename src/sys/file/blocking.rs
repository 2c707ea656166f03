//! Reads and writes a descriptor that another process may have made non-blocking.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

/// Waits for a pipe, socket or terminal to be ready, where a plain read or write would fail with `WouldBlock`.
///
/// A descriptor's mode is shared with every process that has it, so it cannot simply be changed. Nothing is buffered:
/// `Blocking(std::io::stdout())` writes straight to the descriptor.
#[derive(Debug)]
pub struct Blocking<T>(pub T);

impl<T: AsFd> Blocking<T> {
    fn when_ready(&self, ready: PollFlags, mut call: impl FnMut() -> Result<usize, Errno>) -> io::Result<usize> {
        loop {
            match call() {
                Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&self.0, ready)], None)?),
                done => return Ok(done?),
            }
        }
    }
}

impl<T: AsFd> Read for Blocking<T> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::IN, || rustix::io::read(&self.0, &mut *out))
    }
}

impl<T: AsFd> Write for Blocking<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::OUT, || rustix::io::write(&self.0, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
