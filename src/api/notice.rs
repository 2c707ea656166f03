//! Defines the notices that a job reports while it runs.

use std::ops::Range;
use std::path::PathBuf;
use std::{fmt, io};

use super::{Damage, escaped, quoted};

/// A message lists at most this many lost ranges, and only counts the rest.
const MAX_RANGES_SHOWN: usize = 8;

/// Something that happened to one path.
#[derive(Debug)]
#[non_exhaustive]
pub struct Notice {
    /// The source path when creating, and the stored path otherwise. Some kinds name the archive or a pattern instead.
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
    /// The source could not be read, and is left out.
    Unreadable(io::Error),
    /// The directory's contents could not be listed.
    Unlistable(io::Error),
    /// Reading the file failed part of the way through.
    ReadFailed(io::Error),
    /// The entry is stored without some of its extended attributes, which could not be read or are too large.
    AttributesLeftOut(io::Error),
    /// The entry is left out, for this reason.
    Skipped(&'static str),
    /// The source is a socket, which means nothing without its process, so it was left out.
    Socket,
    /// The source is the archive itself, so it was left out.
    IsTheArchive,
    /// The file changed while it was read.
    Changed,
    /// The archive holds only part of the file.
    Incomplete,
    /// The entry's name already exists at the destination, and the existing file is kept.
    Exists,
    /// The entry is not extracted, for this reason.
    Refused(&'static str),
    /// This is the first entry that has metadata which only `preserve_all` restores.
    NotPreserved,
    /// This is the first entry with the named kind of metadata that the destination cannot hold.
    NotHeld(&'static str, io::Error),
    /// The entry could not be written.
    WriteFailed(io::Error),
    /// This selector matches no entry.
    NoMatch,
    /// This selector is the exact path of an entry, but had already matched earlier entries of the stream as a glob.
    AlsoTakenAsGlob,
    /// This archive is damaged at the given place.
    Damaged(Damage),
    /// These byte ranges of the file are lost to damage. An empty range means that the file's end is unknown.
    Lost(Vec<Range<u64>>),
    /// What is left of the file was written under this name.
    Salvaged(PathBuf),
    /// This tar file has data after its end.
    TrailingData,
    /// This tar file ends after a whole member, but without its end mark, so later members may be missing.
    NoEndMark,
    /// This archive is followed by zeros, which were passed over.
    Padded,
    /// This is the first entry with an extended attribute of another system, for which Linux has no place.
    ForeignAttributes,
    /// This given path is a symbolic link to a directory, and only the link is stored.
    LinkNotFollowed,
    /// This given path is left out entirely, because an exclude pattern matches it.
    Excluded,
    /// From this given path on, not every path that is excluded or stored only as a link gets a notice.
    MoreNotNamed,
    /// This exclude pattern matched nothing, and looks like a mistake.
    #[non_exhaustive]
    UnusedPattern {
        /// The pattern that was probably meant.
        suggestion: Option<String>,
    },
    /// This ignore file, or a line of it, cannot be used, so more may be stored than was meant.
    RulesUnusable(io::Error),
    /// No entry of this archive is selected, so the comparison proves nothing.
    NothingCompared,
    /// This archive, or one of its bases, lies inside a directory that was compared, and would be deleted with it.
    InsideComparedTree,
    /// A directory and something else have this path. The later one has replaced the earlier, with all that was in it.
    ReplacedByOtherType,
    /// Entries were deleted from this archive, but its bases still hold what they held.
    BasesUnchanged,
    /// Arrays cannot be kept in this temporary directory, so later ones are not stored as differences from them.
    ArraysNotKept(io::Error),
    /// The source is deliberately not removed, for this reason.
    Left(&'static str),
    /// The source should have been removed, but is not proven to be in the archive, or cannot be unlinked.
    NotRemoved(io::Error),
    /// This archive is damaged, first at the given place, but its parity has made up for that.
    NeedsRepair(Damage),
    /// This archive is damaged, and this tells whether [`repair`](crate::repair) can give all of it back. That is
    /// not known of a stream.
    Repairable(Option<bool>),
    /// This archive was damaged at the given place, and the copy that was written is not.
    Repaired(Damage),
    /// This archive is encrypted and there is no key, so only the checksums of its frames were checked.
    OnlyFramesChecked,
    /// This archive is encrypted and there is no key, so what its parity cannot mend is still damaged in the copy.
    StillDamaged,
    /// This input is not encrypted, so nothing proves who wrote it. The result is encrypted.
    WasNotEncrypted,
    /// This volume is missing, and so are this many after it.
    MissingVolumes(u64),
    /// This volume has the first of these sizes, but should have the second.
    WrongVolumeSize(u64, u64),
    /// This volume is the last, but does not end as an archive does.
    UnfinishedVolume,
    /// This new archive has the name of a set of volumes, which is still there.
    HidesVolumes,
    /// This directory of parts has so many files that the new archive does not use.
    UnusedParts(u64),
    /// This is the first symbolic link that leads to something which is not stored.
    LinkLeadsOutside,
    /// This zip or member has the named part, for which an archive has no place.
    NotCarriedOver(&'static str),
    /// This is the first name of a zip that is in an unstated code page, and is read as code page 437.
    CodePageAssumed,
}

impl Notice {
    pub(crate) fn new(path: impl Into<PathBuf>, kind: NoticeKind) -> Self {
        Self { path: path.into(), kind }
    }

    /// How much the notice matters.
    pub fn severity(&self) -> Severity {
        use NoticeKind::*;
        match self.kind {
            IsTheArchive | Socket | NotPreserved | Salvaged(_) | Padded | ForeignAttributes => Severity::Remark,
            Repaired(_) | LinkLeadsOutside | NotCarriedOver(_) | CodePageAssumed => Severity::Remark,
            _ if self.kind.is_caution() => Severity::Remark,
            WriteFailed(_) => Severity::Failure,
            Damaged(_) | Lost(_) | Repairable(_) | StillDamaged => Severity::Damage,
            _ => Severity::Inexact,
        }
    }

    /// Whether the notice deserves attention: it is more than a remark, or hints at a mistake in the request.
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
                | Self::ArraysNotKept(_)
                | Self::ReplacedByOtherType
                | Self::BasesUnchanged
                | Self::WasNotEncrypted
                | Self::HidesVolumes
                | Self::UnusedParts(_)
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
                out.write_str("the archive or one of its bases lies inside the compared tree; move it before deleting that")
            }
            ArraysNotKept(cause) => write!(out, "cannot keep arrays here, so the archive may be larger: {cause}"),
            ReplacedByOtherType => out.write_str("a directory and something else have this path; the earlier is dropped, with all that is in it"),
            BasesUnchanged => out.write_str("what its bases hold of the deleted files is still there"),
            Left(reason) => write!(out, "not removed, {reason}"),
            NotRemoved(cause) => write!(out, "not removed, {cause}"),
            NeedsRepair(damage) => write!(out, "{damage}; its parity has made up for that, but the archive needs repair"),
            Repairable(Some(true)) => out.write_str("its parity covers all the damage, so a repair will succeed"),
            Repairable(Some(false)) => out.write_str("the damage is beyond its parity, so a repair can save only a part"),
            Repairable(None) => out.write_str("it has parity, which can be used only when it is read from a file"),
            Repaired(damage) => write!(out, "repaired; it was {damage}"),
            OnlyFramesChecked => out.write_str("is encrypted, so without a key only the checksums of its frames were checked"),
            StillDamaged => out.write_str("the copy is still damaged; making a sound archive of the rest needs the key"),
            WasNotEncrypted => out.write_str("is not encrypted, but the result will be"),
            MissingVolumes(0) => out.write_str("this volume is missing"),
            MissingVolumes(more) => write!(out, "this volume is missing, and so are the next {more}"),
            WrongVolumeSize(size, right) if size < right => write!(out, "this volume is short: {size} of {right} bytes"),
            WrongVolumeSize(size, right) => write!(out, "this volume is too long: {size} bytes, not {right}"),
            UnusedParts(count) => write!(out, "files of earlier runs remain here, which this archive does not use: {count}"),
            HidesVolumes => out.write_str("older volumes of this name are still there, but the name now means this file"),
            LinkLeadsOutside => out.write_str("this link, and perhaps later ones, leads to something that is not stored"),
            NotCarriedOver(part) => write!(out, "not carried over: {part}"),
            CodePageAssumed => out.write_str("the zip states no encoding for this name, so it and any later ones are read as code page 437"),
            UnfinishedVolume => out.write_str("this volume is short, or its end is damaged"),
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
