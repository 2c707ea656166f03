//! What the walk keeps of each source. A whole tree of these is held at once, so they are small.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{AtFlags, FileType, OFlags, Stat};

use super::accounts::Accounts;
use super::{DIRECTORY_HANDLE, FileId, LONGEST_PATH, attributes, join, open_directory, path_of};
use crate::entry::as_path;
use crate::{Attribute, DeviceNumber, Entry, EntryKind, Notice, NoticeKind, Timestamp};

/// A directory that holds sources.
#[derive(Debug)]
pub(crate) struct Folder {
    pub source: PathBuf,
    /// Its stored path, which may be empty.
    pub name: Vec<u8>,
    /// Known if the walk went through it. Then no other directory is taken for it later.
    pub id: Option<FileId>,
}

impl Folder {
    pub fn open(&self, flags: OFlags) -> io::Result<OwnedFd> {
        let handle = open_directory(self.source.as_os_str().as_bytes(), flags)?;
        if self.id.is_some() && self.id != Some(FileId::of_open(&handle)?) {
            return Err(io::Error::other("its directory has been replaced"));
        }
        Ok(handle)
    }

    pub fn source_of(&self, leaf: &[u8]) -> PathBuf {
        self.source.join(as_path(leaf))
    }
}

/// Keeps the last folder open, since sources come folder by folder.
#[derive(Default)]
pub(crate) struct Opener(Option<(Arc<Folder>, OwnedFd)>);

impl Opener {
    pub fn enter(&mut self, folder: &Arc<Folder>) -> io::Result<BorrowedFd<'_>> {
        let kept = self.0.take().filter(|(open, _)| Arc::ptr_eq(open, folder));
        let open = match kept {
            Some(open) => open,
            None => (Arc::clone(folder), folder.open(DIRECTORY_HANDLE)?),
        };
        Ok(self.0.insert(open).1.as_fd())
    }
}

/// A file's status. Any change to the file alters it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status {
    pub id: FileId,
    pub size: u64,
    modified: Timestamp,
    changed: Timestamp,
    mode: u32,
    uid: u32,
    gid: u32,
}

impl Status {
    pub fn of(stat: &Stat) -> Self {
        let time = |seconds, nanoseconds| Timestamp { seconds, nanoseconds: (nanoseconds as u32).min(999_999_999) };
        Self {
            id: FileId::of(stat),
            size: stat.st_size as u64,
            modified: time(stat.st_mtime, stat.st_mtime_nsec),
            changed: time(stat.st_ctime, stat.st_ctime_nsec),
            mode: stat.st_mode,
            uid: stat.st_uid,
            gid: stat.st_gid,
        }
    }

    pub fn file_type(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub folder: Arc<Folder>,
    pub leaf: Box<[u8]>,
    pub status: Status,
    pub has_other_names: bool,
    /// Its name is a symbolic link, and the rest describes where that leads.
    pub is_followed: bool,
    /// `None` for a file or a directory without attributes.
    rare: Option<Arc<Rare>>,
}

#[derive(Debug, PartialEq)]
struct Rare {
    kind: EntryKind,
    attributes: Vec<Attribute>,
}

impl Item {
    /// Only looks at its status. `parent` is the open folder.
    pub fn find(parent: BorrowedFd, folder: &Arc<Folder>, leaf: &[u8], follow: bool) -> io::Result<Self> {
        let mut stat = super::stat_in(parent, leaf)?;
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
        let rare = kind.map(|kind| Arc::new(Rare { kind, attributes: Vec::new() }));
        Ok(Self { folder: Arc::clone(folder), leaf: leaf.into(), status, has_other_names, is_followed, rare })
    }

    /// Neighbours often have the same attributes, which are then held once.
    pub fn read_attributes(&mut self, parent: BorrowedFd, neighbour: Option<&Self>) -> io::Result<()> {
        let path = Some(self.source().into_os_string().into_vec()).filter(|path| path.len() <= LONGEST_PATH);
        let path = path.unwrap_or_else(|| join(&path_of(parent), &self.leaf));
        let attributes = attributes::read(&path, self.is_followed)?;
        if !attributes.is_empty() || self.rare.as_ref().is_some_and(|rare| !rare.attributes.is_empty()) {
            let rare = Rare { kind: self.kind(), attributes };
            let alike = neighbour.and_then(|neighbour| neighbour.rare.clone()).filter(|other| **other == rare);
            self.rare = Some(alike.unwrap_or_else(|| Arc::new(rare)));
        }
        Ok(())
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
        self.rare.as_ref().map_or(usual, |rare| rare.kind.clone())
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
            attributes: self.rare.as_ref().map_or(Vec::new(), |rare| rare.attributes.clone()),
            ..Entry::new(OsString::from_vec(self.name()), self.kind())
        }
    }
}
