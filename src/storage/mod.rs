//! Where the bytes of an archive live. They are read through [`Storage`] and appended through [`Sink`].

pub(crate) mod access;
pub(crate) mod address;
mod file;
pub(crate) mod input;
#[cfg(feature = "key-files")]
mod key_file;
mod memory;
pub(crate) mod new_file;
pub(crate) mod object;
pub(crate) mod output;
pub(crate) mod output_files;
mod parallel_write;
mod pipe;
pub(crate) mod regular_file;
pub(crate) mod sink;
mod spooled;
pub(crate) mod temp_file;
pub(crate) mod volumes;

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub use file::FileStorage;
pub use input::Input;
#[cfg(feature = "key-files")]
pub use key_file::KeyFile;
pub use output::Output;
pub use sink::{SharedBytes, Sink};

/// The bytes of an archive, wherever they are. Files ([`FileStorage`]) and memory (`[u8]` and `Vec<u8>`) implement it.
///
/// Each call to `read_at` may be a round trip: [`Archive`](crate::Archive) reads a block, or a run of index pages, in
/// one call. A job that scans the whole archive makes two calls for each frame.
///
/// An error from `read_at` ends the call or the job that meets it. Only the system's `EIO`, which a bad sector gives,
/// counts as damage to those bytes.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
/// use warpack::{Archive, Output, Storage};
///
/// struct Metered(Vec<u8>, AtomicU64);
///
/// impl Storage for Metered {
///     fn size(&self) -> Option<u64> {
///         self.0.size()
///     }
///
///     fn read_at(&self, offset: u64, out: &mut [u8]) -> std::io::Result<usize> {
///         self.1.fetch_add(out.len() as u64, Ordering::Relaxed);
///         self.0.read_at(offset, out)
///     }
/// }
///
/// let mut bytes = Vec::new();
/// warpack::create(Output::writer(&mut bytes), &["Cargo.toml"], &Default::default(), &mut |_| {})?;
/// let archive = Archive::new(Metered(bytes, AtomicU64::new(0)))?;
/// assert_eq!(archive.stat("Cargo.toml")?.size, std::fs::metadata("Cargo.toml")?.len());
/// # Ok::<(), warpack::Error>(())
/// ```
pub trait Storage: Send + Sync {
    /// The size in bytes. This is asked once, when the archive is opened.
    ///
    /// `None` makes the storage a stream, such as a pipe. Each read of a stream starts where the last one ended.
    fn size(&self) -> Option<u64>;

    /// Reads from `offset` into `out`, and returns how many bytes it has read. That may be fewer than were asked for,
    /// but it is 0 only at the end. Several threads may call this at once, unless this is a stream.
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize>;

    /// The name of the storage in messages.
    fn name(&self) -> PathBuf {
        "input".into()
    }

    /// Whether the storage has been written to since it was opened. This is asked after each read, so it must be cheap.
    fn has_changed(&self) -> bool {
        false
    }

    /// An offset after which there are only zeros, if one is known without reading. It shortens the search for the
    /// end of an archive on a padded medium.
    fn end_of_data(&self) -> Option<u64> {
        None
    }

    /// A hint that `range` is about to be read, more or less in order. Storage with a long delay can fetch it ahead.
    fn will_read(&self, _range: Range<u64>) {}
}

macro_rules! forward_storage {
    ($($pointer:ty),*) => {$(
        impl<S: Storage + ?Sized> Storage for $pointer {
            fn size(&self) -> Option<u64> {
                S::size(self)
            }

            fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
                S::read_at(self, offset, out)
            }

            fn name(&self) -> PathBuf {
                S::name(self)
            }

            fn has_changed(&self) -> bool {
                S::has_changed(self)
            }

            fn end_of_data(&self) -> Option<u64> {
                S::end_of_data(self)
            }

            fn will_read(&self, range: Range<u64>) {
                S::will_read(self, range);
            }
        }
    )*};
}

forward_storage!(&S, Box<S>, Arc<S>);
