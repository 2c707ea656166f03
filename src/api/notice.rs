//! What a job reports while it goes on.

use std::ops::Range;
use std::path::PathBuf;
use std::{fmt, io};

use super::{Damage, escaped, quoted};

/// More lost ranges than this are only counted in a message.
const MAX_RANGES_SHOWN: usize = 8;

/// Something that happened to one path.
#[derive(Debug)]
#[non_exhaustive]
pub struct Notice {
    /// The source path when creating, and the stored path otherwise; or the archive, or a selector.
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
    /// The archive is damaged.
    Damage,
}

/// What happened to a path.
#[derive(Debug)]
#[non_exhaustive]
pub enum NoticeKind {
    /// It could not be read, and is left out.
    Unreadable(io::Error),
    /// It is a directory whose contents could not be listed.
    Unlistable(io::Error),
    /// Reading it failed part of the way.
    ReadFailed(io::Error),
    /// It is stored without some of its extended attributes, which could not be read or are too large.
    AttributesLeftOut(io::Error),
    /// It is left out, for this reason.
    Skipped(&'static str),
    /// It is a socket, which means nothing without its process, so it was left out.
    Socket,
    /// It is the archive itself, so it was left out.
    IsTheArchive,
    /// It changed while it was read.
    Changed,
    /// The archive holds only part of it.
    Incomplete,
    /// Something else has its name at the destination.
    Exists,
    /// It is not extracted, for this reason.
    Refused(&'static str),
    /// It is the first entry restored without something that takes `preserve_all`.
    NotPreserved,
    /// It is the first entry with something that the destination cannot hold.
    NotHeld(&'static str, io::Error),
    /// It could not be written.
    WriteFailed(io::Error),
    /// This selector matches no entry.
    NoMatch,
    /// This selector is the path of an entry, but had taken earlier entries of the stream as a glob.
    AlsoTakenAsGlob,
    /// This archive is damaged here.
    Damaged(Damage),
    /// Damage has cost it these ranges of bytes. An empty range means that its end is unknown.
    Lost(Vec<Range<u64>>),
    /// What is left of it was written under this name.
    Salvaged(PathBuf),
    /// This tar file has data after its end.
    TrailingData,
    /// This tar file ends after a whole member, but without its end mark, so later members may be missing.
    NoEndMark,
    /// This archive is followed by zeros, which were passed over.
    Padded,
    /// It is the first entry with an extended attribute of another system, for which Linux has no place.
    ForeignAttributes,
    /// This given path is a symbolic link to a directory, and only the link is stored.
    LinkNotFollowed,
    /// This given path is left out entirely, because an exclude pattern matches it.
    Excluded,
    /// From this given path on, not every one that is excluded or stored only as a link is named.
    MoreNotNamed,
    /// This exclude pattern matched nothing, and looks as if it was meant to.
    #[non_exhaustive]
    UnusedPattern {
        /// The pattern that was probably meant.
        suggestion: Option<String>,
    },
    /// This ignore file, or a line of it, cannot be used, so more may be stored than was meant.
    RulesUnusable(io::Error),
    /// This archive has no entry that is selected, so comparing it has shown nothing.
    NothingCompared,
    /// This archive lies inside a directory that was compared, and would be deleted with it.
    InsideComparedTree,
    /// It is not removed, as was to be expected, for this reason.
    Left(&'static str),
    /// It should have been removed, but is not proven to be in the archive, or cannot be unlinked.
    NotRemoved(io::Error),
}

impl Notice {
    pub(crate) fn new(path: impl Into<PathBuf>, kind: NoticeKind) -> Self {
        Self { path: path.into(), kind }
    }

    /// How much it matters.
    pub fn severity(&self) -> Severity {
        use NoticeKind::*;
        match self.kind {
            IsTheArchive | Socket | NotPreserved | Salvaged(_) | Padded | ForeignAttributes => Severity::Remark,
            _ if self.kind.is_caution() => Severity::Remark,
            WriteFailed(_) => Severity::Failure,
            Damaged(_) | Lost(_) => Severity::Damage,
            _ => Severity::Inexact,
        }
    }

    /// Whether it deserves the user's attention: it is more than a remark, or hints at a mistake in the request.
    pub fn is_warning(&self) -> bool {
        self.severity() > Severity::Remark || self.kind.is_caution()
    }
}

impl NoticeKind {
    /// Whether the job did what was asked, though that was probably not what was meant.
    fn is_caution(&self) -> bool {
        matches!(
            self,
            Self::LinkNotFollowed
                | Self::Excluded
                | Self::MoreNotNamed
                | Self::UnusedPattern { .. }
                | Self::RulesUnusable(_)
                | Self::InsideComparedTree
                | Self::Left(_)
        )
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        use NoticeKind::*;
        match self.kind {
            UnusedPattern { .. } => write!(out, "{}: ", quoted(&self.path))?,
            _ => write!(out, "{}: ", escaped(&self.path))?,
        }
        match &self.kind {
            Unreadable(cause) => write!(out, "skipped, cannot read: {cause}"),
            Unlistable(cause) => write!(out, "contents skipped, cannot list: {cause}"),
            ReadFailed(cause) => write!(out, "incomplete, cannot read all of it: {cause}"),
            AttributesLeftOut(cause) => write!(out, "not all its extended attributes are stored: {cause}"),
            Skipped(reason) => write!(out, "skipped, {reason}"),
            Socket => out.write_str("left out, it is a socket"),
            IsTheArchive => out.write_str("left out, it is the archive itself"),
            Changed => out.write_str("changed while it was being archived"),
            Incomplete => out.write_str("incomplete, it could not all be read when it was archived"),
            Exists => out.write_str("already exists, kept"),
            Refused(reason) => write!(out, "refused, {reason}"),
            NotPreserved => out.write_str(
                "owners, setuid and setgid bits and privileged attributes are restored only when all metadata is preserved",
            ),
            NotHeld(part, cause) => write!(out, "cannot restore {part}, here and perhaps later: {cause}"),
            WriteFailed(cause) => write!(out, "cannot write: {cause}"),
            NoMatch => out.write_str("not found in the archive"),
            AlsoTakenAsGlob => {
                out.write_str("also took earlier entries as a glob; in a pipe, escape `*`, `?` and `[` with `\\`")
            }
            Damaged(damage) => damage.fmt(out),
            Lost(ranges) => write_losses(out, ranges),
            Salvaged(name) => write!(out, "what is left of it is in {}", escaped(name)),
            TrailingData => out.write_str("data after the end of the tar is left out"),
            NoEndMark => out.write_str("the tar has no end mark, so it may be cut short; all that it holds is stored"),
            Padded => out.write_str("zeros after the end of the archive are passed over"),
            ForeignAttributes => {
                out.write_str("extended attributes of another system are not restored, here and perhaps later")
            }
            LinkNotFollowed => {
                out.write_str("only the symbolic link is stored; end the path in / to store its directory")
            }
            Excluded => out.write_str("left out entirely, an exclude pattern matches it"),
            MoreNotNamed => out.write_str("from here on, not every path that is excluded or only a link is named"),
            UnusedPattern { suggestion } => {
                out.write_str("this exclude pattern matched nothing")?;
                suggestion.iter().try_for_each(|meant| write!(out, "; did you mean {}?", quoted(meant.as_ref())))
            }
            RulesUnusable(cause) => write!(out, "its rules are not all applied: {cause}"),
            NothingCompared => out.write_str("nothing was compared, as it has no entry, or none that is selected"),
            InsideComparedTree => {
                out.write_str("the archive lies inside the compared tree; move it before deleting that")
            }
            Left(reason) => write!(out, "not removed, {reason}"),
            NotRemoved(cause) => write!(out, "not removed, {cause}"),
        }
    }
}

fn write_losses(out: &mut fmt::Formatter, ranges: &[Range<u64>]) -> fmt::Result {
    out.write_str("damaged")?;
    for range in ranges.iter().take(MAX_RANGES_SHOWN) {
        match range.end.checked_sub(1).filter(|_| !range.is_empty()) {
            Some(last) => write!(out, ", bytes {}-{last} lost", range.start)?,
            None => write!(out, ", its end is unknown after {} bytes", range.start)?,
        }
    }
    match ranges.len().saturating_sub(MAX_RANGES_SHOWN) {
        0 => Ok(()),
        more => write!(out, ", and {more} more ranges"),
    }
}
