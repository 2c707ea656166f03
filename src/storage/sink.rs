//! Defines the writing side of storage.

use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

/// Bytes that a [`Sink`] may keep, on any thread, until it has written them.
pub type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// Where a new archive goes. The bytes are appended in order, and never revised.
///
/// Any plain [`Write`] will do for [`Output::writer`](crate::Output::writer). Implement this trait for storage that
/// must know whether the archive is whole, or that writes in the background.
pub trait Sink: Write {
    /// The open file that the bytes end up in, if there is one. A job then never takes that file for a source.
    fn file(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Called before the first write, with the threads and the bytes of memory that the sink may use for itself.
    fn prepare(&mut self, _threads: usize, _memory: usize) {}

    /// Appends the body of a large block, which the sink may keep instead of copying. Dropping `bytes` frees one of the
    /// job's buffers.
    fn write_shared(&mut self, bytes: SharedBytes) -> io::Result<()> {
        self.write_all((*bytes).as_ref())
    }

    /// Like `write_shared`, for `size` bytes that are still being computed: `as_ref` waits for them. A sink that writes
    /// in the background can go on with later bytes meanwhile.
    fn write_pending(&mut self, _size: usize, bytes: SharedBytes) -> io::Result<()> {
        self.write_shared(bytes)
    }

    /// Called once, after the last write, and only if the archive is whole. With `sync`, it should return only when
    /// the archive would survive a crash. A sink that is dropped without this call should discard what it has.
    fn commit(&mut self, _sync: bool) -> io::Result<()> {
        Ok(())
    }
}

macro_rules! forward_sink {
    ($($pointer:ty),*) => {$(
        impl<S: Sink + ?Sized> Sink for $pointer {
            fn file(&self) -> Option<BorrowedFd<'_>> {
                S::file(self)
            }

            fn prepare(&mut self, threads: usize, memory: usize) {
                S::prepare(self, threads, memory);
            }

            fn write_shared(&mut self, bytes: SharedBytes) -> io::Result<()> {
                S::write_shared(self, bytes)
            }

            fn write_pending(&mut self, size: usize, bytes: SharedBytes) -> io::Result<()> {
                S::write_pending(self, size, bytes)
            }

            fn commit(&mut self, sync: bool) -> io::Result<()> {
                S::commit(self, sync)
            }
        }
    )*};
}

forward_sink!(&mut S, Box<S>);

/// Any writer as a sink.
pub(crate) struct StreamSink<W>(pub W);

impl<W: Write> Write for StreamSink<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<W: Write> Sink for StreamSink<W> {}
