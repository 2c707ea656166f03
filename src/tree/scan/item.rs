//! Describes each source that a walk finds. The items of a whole tree are in memory at once, so they are kept small.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use once_cell::race::OnceBool;
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::anchor::{ANCHOR_STEP, Anchor};
use super::attributes;
use crate::api::path::{as_path, join};
use crate::api::{Attribute, DeviceNumber, Entry, EntryKind, Notice, NoticeKind};
use crate::sys::file::status::{FileId, Status};
use crate::sys::file::{DIRECTORY_HANDLE, MAX_PATH, open_directory, path_of};
use crate::tree::accounts::Accounts;

/// A directory that holds sources.
#[derive(Debug)]
pub(crate) struct Folder {
    pub source: PathBuf,
    /// The directory's stored path, which may be empty.
    pub name: Vec<u8>,
    /// The directory's identity, if the walk went through it.
    pub id: Option<FileId>,
    /// How many of the last parts of `source` the walk found to be directories. No link may take their place.
    pub walked_parts: usize,
}

impl Folder {
    pub fn new(source: PathBuf, name: Vec<u8>) -> Self {
        Self { source, name, id: None, walked_parts: 0 }
    }

    pub fn open(&self, flags: OFlags) -> io::Result<OwnedFd> {
        self.open_from(&mut Anchor::default(), flags)
    }

    pub(super) fn open_from(&self, anchor: &mut Anchor, flags: OFlags) -> io::Result<OwnedFd> {
        let handle = anchor.open(self.source.as_os_str().as_bytes(), flags)?;
        if self.walked_parts == 0 || self.id == Some(FileId::of_open(&handle)?) {
            return Ok(handle);
        }
        // A different inode number may only mean a new mount, or a file system whose numbers are not stable.
        self.open_without_links(flags).map_err(|errno| match errno {
            Errno::NOTDIR | Errno::LOOP => io::Error::other("its directory has been replaced"),
            other => other.into(),
        })
    }

    fn open_without_links(&self, flags: OFlags) -> Result<OwnedFd, Errno> {
        let mut base = self.source.components();
        let parts = Vec::from_iter(base.by_ref().rev().take(self.walked_parts));
        let mut handle = open_directory(base.as_path().as_os_str().as_bytes(), DIRECTORY_HANDLE)?;
        for (below, part) in parts.iter().enumerate().rev() {
            let flags = if below == 0 { flags } else { DIRECTORY_HANDLE } | OFlags::NOFOLLOW;
            handle = rustix::fs::openat(&handle, part.as_os_str(), flags, Mode::empty())?;
        }
        Ok(handle)
    }

    pub fn source_of(&self, leaf: &[u8]) -> PathBuf {
        self.source.join(as_path(leaf))
    }
}

/// Keeps the last folder open, since sources come folder by folder.
#[derive(Default)]
pub(crate) struct FolderOpener {
    last: Option<(Arc<Folder>, OwnedFd)>,
    anchor: Anchor,
}

impl FolderOpener {
    pub fn enter(&mut self, folder: &Arc<Folder>) -> io::Result<BorrowedFd<'_>> {
        let kept = self.last.take().filter(|(open, _)| Arc::ptr_eq(open, folder));
        let open = match kept {
            Some(open) => open,
            None => (Arc::clone(folder), folder.open_from(&mut self.anchor, DIRECTORY_HANDLE)?),
        };
        Ok(self.last.insert(open).1.as_fd())
    }
}

/// A file, directory, link or special file that a walk has found. `leaf` is its name in `folder`.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub folder: Arc<Folder>,
    pub leaf: Box<[u8]>,
    pub status: Status,
    pub has_other_names: bool,
    /// The file is mostly holes, so its size says little about the work of archiving it.
    pub is_sparse: bool,
    /// The name is a symbolic link that was followed, and the other fields describe its target.
    pub is_followed: bool,
    /// This is `None` for a file or a directory, so that the common items stay small.
    rare_kind: Option<Box<EntryKind>>,
    pub attributes: Option<Attributes>,
}

/// An item's extended attributes. `Arc<Vec<_>>` is a thin pointer, which keeps items small.
pub(crate) type Attributes = Arc<Vec<Attribute>>;

impl Item {
    /// Reads the status of `leaf`, but not its attributes. `parent` is the open `folder`.
    pub fn find(parent: BorrowedFd, folder: &Arc<Folder>, leaf: &[u8], follow: bool) -> io::Result<Self> {
        let mut stat = crate::sys::file::stat_in(parent, leaf)?;
        let is_followed = follow && FileType::from_raw_mode(stat.st_mode).is_symlink();
        if is_followed {
            stat = rustix::fs::statat(parent, leaf, AtFlags::empty())?;
        }
        let status = Status::of(&stat);
        let device = DeviceNumber { major: rustix::fs::major(stat.st_rdev), minor: rustix::fs::minor(stat.st_rdev) };
        let kind = match status.file_type() {
            FileType::Symlink => {
                let target = rustix::fs::readlinkat(parent, leaf, Vec::new())?;
                Some(EntryKind::Symlink(OsString::from_vec(target.into_bytes()).into()))
            }
            FileType::Fifo => Some(EntryKind::Fifo),
            FileType::CharacterDevice => Some(EntryKind::CharacterDevice(device)),
            FileType::BlockDevice => Some(EntryKind::BlockDevice(device)),
            _ => None,
        };
        let has_other_names = stat.st_nlink > 1 && !is_followed && !status.file_type().is_dir();
        let is_sparse = status.size / 16 > (stat.st_blocks as u64).saturating_mul(512).max(1 << 16);
        let (folder, rare_kind) = (Arc::clone(folder), kind.map(Box::new));
        Ok(Self {
            folder,
            leaf: leaf.into(),
            status,
            has_other_names,
            is_sparse,
            is_followed,
            rare_kind,
            attributes: None,
        })
    }

    /// A regular file whose status is known already, and which has no attributes.
    pub fn plain_file(
        folder: &Arc<Folder>,
        leaf: &[u8],
        status: Status,
        has_other_names: bool,
        is_followed: bool,
    ) -> Self {
        let (folder, leaf) = (Arc::clone(folder), leaf.into());
        Self { folder, leaf, status, has_other_names, is_sparse: false, is_followed, rare_kind: None, attributes: None }
    }

    /// Reads the item's status again, and forgets its attributes.
    pub fn refresh(&mut self, opener: &mut FolderOpener) -> io::Result<()> {
        *self = Self::find(opener.enter(&self.folder)?, &self.folder, &self.leaf, self.is_followed)?;
        Ok(())
    }

    /// Returns the item's attributes, if it has any, and an error if some could not be read. Neighbouring items often
    /// have equal attributes, so those in `last` are shared if they match.
    pub fn find_attributes(
        &self,
        opener: &mut FolderOpener,
        last: &mut Option<Attributes>,
    ) -> (Option<Attributes>, io::Result<()>) {
        let path = self.source().into_os_string().into_vec();
        // A long path resolves faster from its folder's handle, but the xattr calls can use that only through `/proc`.
        static HAS_PROC: OnceBool = OnceBool::new();
        let has_proc = HAS_PROC.get_or_init(|| Path::new("/proc/self/fd").exists());
        let (attributes, outcome) = if path.len() <= if has_proc { ANCHOR_STEP } else { MAX_PATH } {
            attributes::read(&path, self.is_followed)
        } else {
            match opener.enter(&self.folder) {
                Ok(parent) => attributes::read(&join(&path_of(parent), &self.leaf), self.is_followed),
                Err(error) => (Vec::new(), Err(error)),
            }
        };
        if attributes.is_empty() {
            return (None, outcome);
        }
        last.take_if(|last| **last != attributes);
        (Some(Arc::clone(last.get_or_insert_with(|| Arc::new(attributes)))), outcome)
    }

    pub fn read_attributes(&mut self, opener: &mut FolderOpener) -> io::Result<()> {
        let outcome;
        (self.attributes, outcome) = self.find_attributes(opener, &mut None);
        outcome
    }

    pub fn is_file(&self) -> bool {
        self.status.file_type().is_file()
    }

    pub fn is_directory(&self) -> bool {
        self.status.file_type().is_dir()
    }

    pub fn is_socket(&self) -> bool {
        self.status.file_type().is_socket()
    }

    pub fn kind(&self) -> EntryKind {
        let usual = if self.is_directory() { EntryKind::Directory } else { EntryKind::File };
        self.rare_kind.as_deref().cloned().unwrap_or(usual)
    }

    pub fn name(&self) -> Vec<u8> {
        join(&self.folder.name, &self.leaf)
    }

    pub fn source(&self) -> PathBuf {
        self.folder.source_of(&self.leaf)
    }

    pub fn notice(&self, kind: NoticeKind) -> Notice {
        Notice::new(self.source(), kind)
    }

    pub fn to_entry(&self, accounts: &mut Accounts) -> Entry {
        let Status { size, modified, mode, uid, gid, .. } = self.status;
        Entry {
            mode: mode & 0o7777,
            modified,
            size: if self.is_file() { size } else { 0 },
            owner: Some(accounts.owner(uid, gid)),
            attributes: self.attributes.as_deref().cloned().unwrap_or_default(),
            ..Entry::new(OsString::from_vec(self.name()), self.kind())
        }
    }
}
