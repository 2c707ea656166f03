//! The errors that end a job, and their conversions.

use std::io;
use std::path::{Path, PathBuf};

use super::{Base, escaped};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The action of an [`Error::Io`] that only wraps an `io::Error`.
const READ_OR_WRITE: &str = "read or write";

/// A failure that ends a job. Trouble with a single entry is a [`Notice`](crate::Notice) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request itself is wrong.
    #[error("{0}")]
    Usage(String),
    /// The system refused an operation.
    #[error("{}cannot {action}: {source}", subject(path))]
    #[non_exhaustive]
    Io {
        /// The file concerned; empty if that is not known.
        path: PathBuf,
        /// What was tried.
        action: &'static str,
        /// The system's reason.
        source: io::Error,
    },
    /// A file already exists at the output's path.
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
        /// The format that was expected.
        expected: &'static str,
        /// The input's actual format, if that is a well-known one.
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
    /// The archive is damaged or cut short. The job has still done all that it could.
    #[error("{}: {damage}", escaped(path))]
    #[non_exhaustive]
    Damaged {
        /// The archive.
        path: PathBuf,
        /// The first damage found.
        damage: Damage,
    },
    /// The archive takes data from another one, which was not found.
    #[error(
        "{}: needs the base {} with the identity {}, {}",
        escaped(path),
        escaped(&base.name),
        base.identity,
        found.as_ref().map_or("which is missing".into(), |found| format!("but {found}"))
    )]
    #[non_exhaustive]
    MissingBase {
        /// The archive.
        path: PathBuf,
        /// The base that it needs.
        base: Base,
        /// What was met in the base's place, if anything.
        found: Option<String>,
    },
    /// The keys do not suit the archive, or an identity cannot be unlocked.
    #[error("{}: {problem}", escaped(path))]
    #[non_exhaustive]
    Key {
        /// The archive or the identity.
        path: PathBuf,
        /// What is wrong.
        problem: KeyProblem,
    },
    /// The output adds up to more than [`max_size`](crate::ExtractOptions::max_size).
    #[error("{}: stopped here, as the output would exceed the size limit of {limit} bytes", escaped(path))]
    #[non_exhaustive]
    TooLarge {
        /// The first entry that does not fit.
        path: PathBuf,
        /// The limit.
        limit: u64,
    },
    /// The archive has no entry with this path.
    #[error("{}: not found in the archive", escaped(.0))]
    NotFound(PathBuf),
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

/// Why [`Keys`](crate::Keys) do not open an archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyProblem {
    /// The archive has a passphrase, and none was given.
    #[error("is encrypted, and needs its passphrase")]
    NoPassphrase,
    /// The archive or the identity has another passphrase.
    #[error("the passphrase is wrong")]
    WrongPassphrase,
    /// The archive has recipients, and no identity was given.
    #[error("is encrypted to recipients, and needs the secret key of one")]
    NoIdentity,
    /// None of the identities is one of the archive's recipients.
    #[error("the key is wrong; it is not that of any of the archive's recipients")]
    WrongIdentity,
    /// The identity has a passphrase, which could not be asked for.
    #[error("this key has a passphrase, which must be typed")]
    LockedIdentity,
    /// A key was given for a plain archive, which anyone could have put in the place of an encrypted one.
    #[error("is not encrypted, though a key was given")]
    NotEncrypted,
}

/// A place where an archive breaks the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("damaged at byte {offset}: {reason}")]
#[non_exhaustive]
pub struct Damage {
    /// Where the damaged part starts.
    pub offset: u64,
    /// The rule of the format that the part breaks.
    pub reason: &'static str,
}

/// The `io::Error` wraps the original error, so converting it back loses nothing.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Io { path, action: READ_OR_WRITE, source } if path.as_os_str().is_empty() => return source,
            Error::Io { ref source, .. } => source.kind(),
            Error::Usage(_) | Error::IsInput(_) => io::ErrorKind::InvalidInput,
            Error::Exists(_) => io::ErrorKind::AlreadyExists,
            Error::NotFound(_) | Error::MissingBase { .. } => io::ErrorKind::NotFound,
            Error::Damaged { .. } | Error::NotAnArchive { .. } => io::ErrorKind::InvalidData,
            Error::Unsupported { .. } => io::ErrorKind::Unsupported,
            Error::Key { .. } => io::ErrorKind::PermissionDenied,
            Error::TooLarge { .. } => io::ErrorKind::QuotaExceeded,
            // `Interrupted` would not do for a cancelled job, because callers of `Read` try again on it.
            Error::Device(_) | Error::Cancelled => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

/// An `io::Error` that wraps an [`Error`] is unwrapped. Any other becomes an [`Error::Io`] without a path;
/// [`Error::io`] makes one with a path.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|source| Self::io("", READ_OR_WRITE, source))
    }
}

/// The start of a message about `path`.
fn subject(path: &Path) -> String {
    if path.as_os_str().is_empty() { String::new() } else { format!("{}: ", escaped(path)) }
}

/// Separates damage, which a reader may get past, from the errors that end its job.
pub(crate) fn catch_damage<T>(result: Result<T>) -> Result<Result<T, Damage>> {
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
        // An `Error` that has come through `Read` or `Write` already names its own file and action.
        self.map_err(|error| error.into().downcast().unwrap_or_else(|source| Error::io(path, action, source)))
    }
}
