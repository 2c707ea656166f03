//! Why a job stopped.

use std::io;
use std::path::{Path, PathBuf};

use super::escaped;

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
    #[non_exhaustive]
    Io {
        /// The file concerned.
        path: PathBuf,
        /// What was tried.
        action: &'static str,
        /// The system's reason.
        source: io::Error,
    },
    /// A file is where the archive was to be written.
    #[error("{}: already exists", escaped(.0))]
    Exists(PathBuf),
    /// The output would replace or change a file that the job reads.
    #[error("{}: is both an input and the output; write to another name", escaped(.0))]
    IsInput(PathBuf),
    /// The OpenCL device is missing or has failed.
    #[error("{0}")]
    Device(String),
    /// The input does not begin like an archive.
    #[error("{}: not a {expected} archive{}", escaped(path), found.map_or(String::new(), |kind| format!("; it is {kind}")))]
    #[non_exhaustive]
    NotAnArchive {
        /// The input.
        path: PathBuf,
        /// What it should have been.
        expected: &'static str,
        /// What it is instead, if that is a well-known format.
        found: Option<&'static str>,
    },
    /// The archive needs a later release.
    #[error("{}: needs {needs}, which this release cannot read; use a newer warpack", escaped(path))]
    #[non_exhaustive]
    Unsupported {
        /// The archive.
        path: PathBuf,
        /// The format version or feature.
        needs: String,
    },
    /// The archive is damaged or cut short, first at this place. The job has still done all that it could.
    #[error("{}: {damage}", escaped(path))]
    #[non_exhaustive]
    Damaged {
        /// The archive.
        path: PathBuf,
        /// The first damage found.
        damage: Damage,
    },
    /// The output adds up to more than [`max_size`](crate::ExtractOptions::max_size).
    #[error("{}: stopped here, as the output would exceed the --max-size of {limit} bytes", escaped(path))]
    #[non_exhaustive]
    TooLarge {
        /// The first entry that does not fit.
        path: PathBuf,
        /// The limit.
        limit: u64,
    },
    /// The job was stopped through its [`Control`](crate::Control).
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// An [`Error::Io`], for a caller's own reading and writing inside a job. `action` is a verb, such as "read".
    pub fn io(path: impl Into<PathBuf>, action: &'static str, source: io::Error) -> Self {
        Self::Io { path: path.into(), action, source }
    }
}

/// A place where an archive breaks the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("damaged at byte {offset}: {reason}")]
#[non_exhaustive]
pub struct Damage {
    /// Where the damaged part starts.
    pub offset: u64,
    /// The rule that it breaks.
    pub reason: &'static str,
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::Io { source, .. } => source.kind(),
            Error::Damaged { .. } => io::ErrorKind::InvalidData,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

/// Parts the damage that a reader may get past from the failures that end it.
pub(crate) fn survive<T>(result: Result<T>) -> Result<Result<T, Damage>> {
    match result {
        Err(Error::Damaged { damage, .. }) => Ok(Err(damage)),
        other => other.map(Ok),
    }
}

/// Names the file and the action behind a system error.
pub(crate) trait IoContext<T> {
    fn or_cannot(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn or_cannot(self, action: &'static str, path: &Path) -> Result<T> {
        // An error of ours that has come through `Read` or `Write` already says it all.
        self.map_err(|error| error.into().downcast().unwrap_or_else(|source| Error::io(path, action, source)))
    }
}
