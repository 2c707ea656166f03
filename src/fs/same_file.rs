//! Tells whether two names are one file, also where inode numbers cannot.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::file_system::has_true_inode_numbers;
use super::item::Item;
use super::{DIRECTORY_HANDLE, FileId, path_of};
use crate::entry::as_path;

/// A handle that neither reads nor disturbs its file.
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// Remembers for each device whether two of its files are one exactly when their inode numbers are equal.
#[derive(Default)]
pub(crate) struct InodeNumbers(HashMap<u64, bool>);

impl InodeNumbers {
    pub fn are_true_for(&mut self, item: &Item) -> bool {
        *self.0.entry(item.status.id.device).or_insert_with(|| {
            let mut flags = HANDLE;
            flags.set(OFlags::NOFOLLOW, !item.is_followed);
            let open = |parent| Ok(rustix::fs::openat(parent, &*item.leaf, flags, Mode::empty())?);
            item.folder.open(DIRECTORY_HANDLE).and_then(open).is_ok_and(has_true_inode_numbers)
        })
    }
}

/// Whether two items with one leaf are the same source.
pub(super) fn are_one(a: &Item, b: &Item) -> bool {
    let folder = |item: &Item| KnownFile::at(&item.folder.source);
    let has_same_folder = || folder(a).is_ok_and(|own| folder(b).is_ok_and(|other| own.is(&other)));
    let has_same_number = || a.status.id == b.status.id && InodeNumbers::default().are_true_for(a);
    a.is_followed == b.is_followed && (a.source() == b.source() || has_same_folder()) || has_same_number()
}

/// A file or directory that a job must recognise under any name.
#[derive(Clone, Debug)]
pub(crate) struct KnownFile {
    id: FileId,
    /// Its path without any link; `None` if that cannot be found.
    pub real_path: Option<PathBuf>,
    has_true_number: bool,
}

impl KnownFile {
    pub fn of(handle: impl AsFd) -> io::Result<Self> {
        let real_path = std::fs::read_link(as_path(&path_of(&handle))).ok().filter(|path| path.is_absolute());
        Ok(Self { id: FileId::of_open(&handle)?, real_path, has_true_number: has_true_inode_numbers(&handle) })
    }

    /// Follows links. An empty path is the current directory.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::of(rustix::fs::open(Path::new(".").join(path), HANDLE, Mode::empty())?)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.has(other.id, || other.real_path.clone())
    }

    pub fn is_item(&self, item: &Item) -> bool {
        self.has(item.status.id, || {
            // Resolving a path is slow, so the name is tried first.
            let has_name = self.real_path.as_ref()?.file_name()?.as_bytes() == &*item.leaf;
            (has_name || item.is_followed).then(|| item.source().canonicalize().ok())?
        })
    }

    fn has(&self, id: FileId, real_path: impl FnOnce() -> Option<PathBuf>) -> bool {
        if self.has_true_number || self.real_path.is_none() {
            return id == self.id;
        }
        id.device == self.id.device && real_path() == self.real_path
    }
}
