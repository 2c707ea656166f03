//! One member of an archive.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A file, directory or symbolic link, as the archive records it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Entry {
    // Not a `PathBuf`, which would compare `a//b` and `a/b` as equal.
    pub(crate) name: OsString,
    /// What it is.
    pub kind: EntryKind,
    /// The permission bits, with setuid, setgid and sticky.
    pub mode: u32,
    /// When it was last modified.
    pub modified: Timestamp,
    /// The length of a file's content, and 0 for anything else.
    pub size: u64,
    /// How well a file's content was captured.
    pub state: FileState,
}

impl Entry {
    /// The stored path. It comes from the archive, so it may be absolute or hold `..`.
    pub fn path(&self) -> &Path {
        Path::new(&self.name)
    }

    pub(crate) fn name_bytes(&self) -> &[u8] {
        self.name.as_bytes()
    }

    pub(crate) fn link_target(&self) -> Option<&[u8]> {
        match &self.kind {
            EntryKind::Symlink(target) => Some(target.as_os_str().as_bytes()),
            _ => None,
        }
    }

    /// The bytes of its path and link target, which limit how many entries share a table.
    pub(crate) fn text_size(&self) -> usize {
        self.name.len() + self.link_target().map_or(0, <[u8]>::len)
    }
}

/// The type of an entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link, with its target.
    Symlink(PathBuf),
}

/// How well a file's content was captured, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FileState {
    /// As it was on disk.
    Whole = 0,
    /// It changed while it was read, so the content may mix two versions.
    Changed = 1,
    /// Part of it could not be read.
    Incomplete = 2,
}

/// A time since the start of 1970, UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Timestamp {
    /// Whole seconds, rounded down.
    pub seconds: i64,
    /// Under one billion.
    pub nanoseconds: u32,
}
