//! Why a job stopped.

use std::io;
use std::path::{Path, PathBuf};

use crate::escaped;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure that ends a job. Trouble with a single entry is a [`Notice`](crate::Notice) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request itself is wrong.
    #[error("{0}")]
    Usage(String),
    /// The system refused an operation.
    #[error("{}: cannot {action}: {source}", escaped(path))]
    Io {
        /// The file concerned.
        path: PathBuf,
        /// What was tried.
        action: &'static str,
        /// The system's reason.
        source: io::Error,
    },
    /// A file is where the archive was to be written.
    #[error("{}: already exists; use --overwrite to replace it", escaped(.0))]
    Exists(PathBuf),
    /// The OpenCL device is missing or has failed.
    #[error("{0}")]
    Device(String),
    /// The input does not begin like an archive.
    #[error("{}: not a warpack archive", escaped(.0))]
    NotAnArchive(PathBuf),
    /// The archive needs a later release.
    #[error("{}: needs {needs}, which this release cannot read; use a newer warpack", escaped(path))]
    Unsupported {
        /// The archive.
        path: PathBuf,
        /// The format version or feature.
        needs: String,
    },
    /// The archive is damaged or cut short.
    #[error("{}: damaged at byte {offset}: {reason}", escaped(path))]
    Damaged {
        /// The archive.
        path: PathBuf,
        /// Where the damaged part starts.
        offset: u64,
        /// The rule that it breaks.
        reason: &'static str,
    },
}

/// Names the file and the action behind a system error.
pub(crate) trait IoContext<T> {
    fn or_cannot(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn or_cannot(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.to_owned(), action, source: source.into() })
    }
}
