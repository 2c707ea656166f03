//! What a job reports about single entries while it goes on.

use std::path::PathBuf;
use std::{fmt, io};

use crate::escaped;

/// Something that happened to one path.
#[derive(Debug)]
#[non_exhaustive]
pub struct Notice {
    /// The source path when creating, and the stored path otherwise.
    pub path: PathBuf,
    /// What happened.
    pub kind: NoticeKind,
}

/// How much a notice matters, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    /// The job still did exactly what was asked.
    Remark,
    /// An entry was skipped, refused or changed while it was read.
    Inexact,
    /// An entry could not be written.
    Failure,
}

/// What happened to a path.
#[derive(Debug)]
#[non_exhaustive]
pub enum NoticeKind {
    /// It could not be read, and is not in the archive.
    Unreadable(io::Error),
    /// It is a directory whose contents could not be listed.
    Unlistable(io::Error),
    /// Reading it failed part of the way.
    ReadFailed(io::Error),
    /// It is of a type that archives do not hold.
    UnsupportedType(&'static str),
    /// It is the archive itself, so it was left out.
    IsTheArchive,
    /// It changed while it was read.
    Changed,
    /// The archive holds only part of it.
    Incomplete,
    /// Something else has its name at the destination.
    Exists,
    /// Writing it could reach outside the destination, or remove a directory.
    Refused(&'static str),
    /// It was restored without its setuid and setgid bits.
    PrivilegeDropped,
    /// It could not be written.
    WriteFailed(io::Error),
}

impl Notice {
    pub(crate) fn new(path: impl Into<PathBuf>, kind: NoticeKind) -> Self {
        Self { path: path.into(), kind }
    }

    /// How much it matters.
    pub fn severity(&self) -> Severity {
        match self.kind {
            NoticeKind::IsTheArchive | NoticeKind::PrivilegeDropped => Severity::Remark,
            NoticeKind::WriteFailed(_) => Severity::Failure,
            _ => Severity::Inexact,
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: ", escaped(&self.path))?;
        match &self.kind {
            NoticeKind::Unreadable(cause) => write!(out, "skipped, cannot read: {cause}"),
            NoticeKind::Unlistable(cause) => write!(out, "contents skipped, cannot list: {cause}"),
            NoticeKind::ReadFailed(cause) => write!(out, "incomplete, cannot read all of it: {cause}"),
            NoticeKind::UnsupportedType(kind) => write!(out, "skipped, it is a {kind}"),
            NoticeKind::IsTheArchive => out.write_str("left out, it is the archive itself"),
            NoticeKind::Changed => out.write_str("changed while it was being archived"),
            NoticeKind::Incomplete => out.write_str("incomplete, it could not all be read when it was archived"),
            NoticeKind::Exists => out.write_str("already exists, kept; use --overwrite or --skip-existing"),
            NoticeKind::Refused(reason) => write!(out, "refused, {reason}"),
            NoticeKind::PrivilegeDropped => out.write_str("restored without its setuid and setgid bits"),
            NoticeKind::WriteFailed(cause) => write!(out, "cannot write: {cause}"),
        }
    }
}
