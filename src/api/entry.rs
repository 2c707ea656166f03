//! Describes one entry of an archive and its metadata.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A file, directory, link or special file, as the archive records it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Entry {
    // The name is not a `PathBuf`, which would compare `a//b` and `a/b` as equal.
    pub(crate) name: OsString,
    /// The entry's type.
    pub kind: EntryKind,
    /// The permission bits, with setuid, setgid and sticky.
    pub mode: u32,
    /// The time of the last modification.
    pub modified: Timestamp,
    /// The length of a file's content, and 0 for anything else.
    pub size: u64,
    /// How well a file's content was captured.
    pub state: FileState,
    /// The owning user and group, if the archive records them.
    pub owner: Option<Arc<Owner>>,
    /// The extended attributes, including POSIX ACLs, sorted by name.
    pub attributes: Vec<Attribute>,
    pub(crate) hard_link: Option<Arc<Path>>,
}

impl Entry {
    /// Makes an entry with mode 644 or 755, a time of 0, and no owner.
    pub fn new(path: impl Into<PathBuf>, kind: EntryKind) -> Self {
        Self {
            name: path.into().into(),
            mode: if matches!(kind, EntryKind::Directory | EntryKind::Symlink(_)) { 0o755 } else { 0o644 },
            kind,
            modified: Timestamp::default(),
            size: 0,
            state: FileState::Whole,
            owner: None,
            attributes: Vec::new(),
            hard_link: None,
        }
    }

    /// The stored path. It comes from the archive, so it may be absolute or hold `..`.
    pub fn path(&self) -> &Path {
        Path::new(&self.name)
    }

    /// The path of the earlier entry that this one is a hard link to, if it is one.
    pub fn hard_link(&self) -> Option<&Path> {
        self.hard_link.as_deref()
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

    pub(crate) fn is_file(&self) -> bool {
        self.kind == EntryKind::File
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.kind == EntryKind::Directory
    }

    /// Drops all that differs between two checkouts of one commit.
    pub(crate) fn normalise(&mut self, latest_seconds: i64) {
        self.mode = if self.is_directory() || self.mode & 0o100 != 0 { 0o755 } else { 0o644 };
        self.modified = self.modified.min(Timestamp { seconds: latest_seconds, nanoseconds: 0 });
        (self.owner, self.attributes) = (None, Vec::new());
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
    /// A named pipe.
    Fifo,
    /// A character device node.
    CharacterDevice(DeviceNumber),
    /// A block device node.
    BlockDevice(DeviceNumber),
}

/// Which device a device node stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceNumber {
    /// The major number, which selects the driver.
    pub major: u32,
    /// The minor number, which selects a device of that driver.
    pub minor: u32,
}

/// A user and a group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    /// The user's number.
    pub uid: u32,
    /// The group's number.
    pub gid: u32,
    /// The user's name; empty if there was none.
    pub user: OsString,
    /// The group's name; empty if there was none.
    pub group: OsString,
}

/// An extended attribute.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attribute {
    /// The name with its namespace, such as `user.comment`.
    pub name: OsString,
    /// The value, which may be any bytes.
    pub value: Vec<u8>,
}

impl Attribute {
    pub(crate) const ACCESS_ACL: &str = "system.posix_acl_access";
    pub(crate) const DEFAULT_ACL: &str = "system.posix_acl_default";

    /// Whether restoring the attribute could grant privileges.
    pub(crate) fn is_privileged(&self) -> bool {
        [&b"security."[..], b"trusted."].iter().any(|namespace| self.name.as_bytes().starts_with(namespace))
    }

    /// Whether the name is in none of Linux's namespaces, as names from macOS are. Some file systems add their own.
    pub(crate) fn is_foreign(&self) -> bool {
        let namespaces =
            ["security.", "system.", "trusted.", "user.", "bcachefs.", "btrfs.", "ceph.", "lustre.", "os2."];
        !namespaces.iter().any(|namespace| self.name.as_bytes().starts_with(namespace.as_bytes()))
    }
}

/// How well a file's content was captured, from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FileState {
    /// The content is complete, as it was on disk.
    #[default]
    Whole = 0,
    /// The file changed while it was read, so the content may mix two versions.
    Changed = 1,
    /// Part of the file could not be read.
    Incomplete = 2,
}

/// A time since the start of 1970, UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    /// Whole seconds, rounded down.
    pub seconds: i64,
    /// The nanoseconds after `seconds`, below one billion.
    pub nanoseconds: u32,
}
