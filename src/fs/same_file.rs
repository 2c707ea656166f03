//! Tells whether two names are one file, also where inode numbers cannot.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::file_system::has_true_inode_numbers;
use super::item::{Item, Status};
use super::{DIRECTORY_HANDLE, FileId, path_of};
use crate::entry::as_path;

/// A handle that neither reads nor disturbs its file.
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// This much is compared at each end of two files. An archive ends in checksums of all the rest.
const SAMPLE_SIZE: u64 = 4096;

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

    /// Whether another item may be the same file, and its status would then prove that.
    pub fn can_reveal_aliases_of(&mut self, item: &Item) -> bool {
        (item.has_other_names || item.is_followed) && self.are_true_for(item)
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
    pub(super) status: Status,
    /// Its path without any link; `None` if that cannot be found.
    pub real_path: Option<PathBuf>,
    has_true_number: bool,
}

impl KnownFile {
    pub fn of(handle: impl AsFd) -> io::Result<Self> {
        let real_path = std::fs::read_link(as_path(&path_of(&handle))).ok().filter(|path| path.is_absolute());
        Ok(Self {
            status: Status::of(&rustix::fs::fstat(&handle)?),
            real_path,
            has_true_number: has_true_inode_numbers(&handle),
        })
    }

    /// Follows links. An empty path is the current directory.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::of(rustix::fs::open(Path::new(".").join(path), HANDLE, Mode::empty())?)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.has(other.status.id, || other.real_path.clone())
    }

    pub fn is_item(&self, item: &Item) -> bool {
        self.has(item.status.id, || {
            // Resolving a path is slow, so the name is tried first.
            let has_name = self.real_path.as_ref()?.file_name()?.as_bytes() == &*item.leaf;
            (has_name || item.is_followed).then(|| item.source().canonicalize().ok())?
        })
    }

    /// Whether `other` may be this file under another spelling or through another mount, though nothing proves it.
    /// That is enough to refuse replacing it, but not to leave it out of an archive.
    pub fn resembles(&self, other: &Self) -> bool {
        let open = |known: &Self| File::open(known.real_path.as_ref()?).ok();
        !(self.has_true_number && other.has_true_number)
            && self.status.has_same_outline(&other.status)
            && open(self).zip(open(other)).is_none_or(|(a, b)| may_have_equal_content(&a, &b, self.status.size))
    }

    pub fn resembles_item(&self, item: &Item) -> bool {
        self.status.has_same_outline(&item.status) && Self::at(&item.source()).is_ok_and(|other| self.resembles(&other))
    }

    pub(super) fn has_true_number(&self) -> bool {
        self.has_true_number
    }

    fn has(&self, id: FileId, real_path: impl FnOnce() -> Option<PathBuf>) -> bool {
        if self.has_true_number || self.real_path.is_none() {
            return id == self.status.id;
        }
        id.device == self.status.id.device && real_path() == self.real_path
    }
}

/// False only if two files of this size are seen to differ.
pub(super) fn may_have_equal_content(a: &File, b: &File, size: u64) -> bool {
    let sample = |file: &File, offset| {
        let mut bytes = vec![0; size.min(SAMPLE_SIZE) as usize];
        file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    };
    let may_be_equal = |offset| sample(a, offset).zip(sample(b, offset)).is_none_or(|(a, b)| a == b);
    may_be_equal(0) && may_be_equal(size.saturating_sub(SAMPLE_SIZE))
}
