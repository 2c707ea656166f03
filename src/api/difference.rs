//! Describes how an archive differs from the disk, or from another archive.

use std::path::PathBuf;
use std::{fmt, io};

use super::escaped;

/// A path at which an archive disagrees with the disk, or with another archive.
#[derive(Debug)]
#[non_exhaustive]
pub struct Difference {
    /// The stored path.
    pub path: PathBuf,
    /// How they disagree.
    pub kind: DifferenceKind,
}

/// How the two sides of a comparison disagree.
#[derive(Debug)]
#[non_exhaustive]
pub enum DifferenceKind {
    /// The archive has the path, and the disk does not.
    Missing,
    /// Only the disk has the path, in a directory that is archived or selected.
    NotArchived,
    /// Both sides have the path, but differ in it.
    #[non_exhaustive]
    Differs {
        /// Some of `type`, `content`, `target`, `hard link`, `mode`, `owner`, `time` and `attributes`. Later releases
        /// may compare more.
        parts: Vec<&'static str>,
    },
    /// The file cannot be read from the disk.
    #[non_exhaustive]
    Unreadable {
        /// The system's reason.
        source: io::Error,
    },
    /// Of two archives, only the new one has the path.
    Added,
    /// Of two archives, only the old one has the path.
    Removed,
}

impl DifferenceKind {
    /// The difference, if any, of two sides whose parts are each named with whether they are the same.
    pub(crate) fn of_parts(parts: impl IntoIterator<Item = (&'static str, bool)>) -> Option<Self> {
        let parts = Vec::from_iter(parts.into_iter().filter(|&(_, is_same)| !is_same).map(|(part, _)| part));
        (!parts.is_empty()).then_some(Self::Differs { parts })
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: ", escaped(&self.path))?;
        match &self.kind {
            DifferenceKind::Missing => out.write_str("missing from the disk"),
            DifferenceKind::NotArchived => out.write_str("not in the archive"),
            DifferenceKind::Differs { parts } => write!(out, "differs in {}", parts.join(", ")),
            DifferenceKind::Unreadable { source } => write!(out, "cannot compare: {source}"),
            DifferenceKind::Added => out.write_str("added"),
            DifferenceKind::Removed => out.write_str("removed"),
        }
    }
}
