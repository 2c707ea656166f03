//! Lets a caller plug in the client that reaches URLs. The library has none, so its users link no network code.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Control, Error, Result, Url};

/// How a job reaches archives, bases and volumes that are named by a [`Url`]. By default it cannot, and takes every
/// name for a file's.
#[derive(Clone, Default)]
pub struct Remote(pub(crate) Option<Arc<dyn ObjectStore>>);

// The library keeps no state in a store.
impl UnwindSafe for Remote {}
impl RefUnwindSafe for Remote {}

impl Remote {
    /// Reaches URLs through `store`.
    pub fn new(store: impl ObjectStore + 'static) -> Self {
        Self(Some(Arc::new(store)))
    }

    /// Fails if a path that must be on a disk is a URL, which would otherwise make a directory such as `s3:`.
    pub(crate) fn refuse_url(&self, path: &Path) -> Result<()> {
        let url = self.0.as_ref().and_then(|_| Url::parse(path));
        url.map_or(Ok(()), |url| Err(Error::Usage(format!("{url}: only an archive can be a URL"))))
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Remote").finish_non_exhaustive()
    }
}

/// A client of object storage or of web servers. It retries by itself, and stops waiting once `control` is cancelled.
pub trait ObjectStore: Send + Sync {
    /// Opens an object. A missing one is [`io::ErrorKind::NotFound`], and a refusal is `PermissionDenied`.
    fn open(&self, url: &Url, control: &Control) -> io::Result<Box<dyn Object>>;

    /// Begins a new object, which may take the place of what `replace` says.
    fn upload(&self, url: &Url, replace: Replace, control: &Control) -> io::Result<Box<dyn Upload>>;
}

/// One version of an object. Its reads are those of a [`Storage`](crate::Storage), and fail once it has been replaced.
pub trait Object: Send + Sync {
    /// The size in bytes, or `None` if the object can only be read in order.
    fn size(&self) -> Option<u64>;

    /// Whether the end of the bytes is surely the object's. Without a stated length, a broken connection looks the same.
    fn has_sure_end(&self) -> bool {
        true
    }

    /// Text that changes whenever the object is replaced, such as an entity tag.
    fn version(&self) -> &str;

    /// When the object was written.
    fn modified(&self) -> Option<SystemTime>;

    /// See [`Storage::read_at`](crate::Storage::read_at).
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize>;

    /// See [`Storage::will_read`](crate::Storage::will_read).
    fn will_read(&self, range: Range<u64>);
}

/// An object that is being written. Dropping it before it is published discards it.
pub trait Upload: Write + Send {
    /// Sends all that is left, and frees the buffers. Nothing is written after this.
    fn finish(&mut self) -> io::Result<()>;

    /// Gives the finished object its name. This is [`io::ErrorKind::AlreadyExists`] if what has that may not be replaced.
    fn publish(&mut self) -> io::Result<()>;
}

/// What an [`Upload`] may replace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Replace {
    /// No object may have the name.
    Nothing,
    /// The object of this [version](Object::version) must still have the name.
    Version(String),
    /// Whatever has the name is replaced.
    Anything,
}
