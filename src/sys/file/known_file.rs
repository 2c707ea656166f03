//! Recognises a file under any name, even where inode numbers are unreliable.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::file_system::has_true_inode_numbers;
use super::path_of;
use super::status::{FileId, Status};
use crate::api::path::as_path;

/// The flags for a handle that only identifies a file, so that opening it has no side effects.
pub(crate) const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// This many bytes are compared at each end of two files. That suffices for an archive, which ends in checksums.
const SAMPLE_SIZE: u64 = 4096;

/// A file or directory that a job must recognise under any name.
#[derive(Clone, Debug)]
pub(crate) struct KnownFile {
    pub status: Status,
    /// The file's path with all links resolved, or `None` if that cannot be found.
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

    /// Identifies the file at `path`, following links. An empty path is the current directory.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::of(rustix::fs::open(Path::new(".").join(path), HANDLE, Mode::empty())?)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.has(other.status.id, || other.real_path.clone())
    }

    /// Whether `other` may be this file under another spelling or through another mount, though nothing proves it.
    /// That is enough to refuse replacing it, but not to leave it out of an archive.
    pub fn resembles(&self, other: &Self) -> bool {
        let open = |known: &Self| File::open(known.real_path.as_ref()?).ok();
        !(self.has_true_number && other.has_true_number)
            && self.status.has_same_outline(&other.status)
            && open(self).zip(open(other)).is_none_or(|(a, b)| may_have_equal_content(&a, &b, self.status.size))
    }

    /// Whether a file with this status may be the known one. That is enough to refuse replacing or removing it.
    pub fn may_have(&self, status: &Status) -> bool {
        status.id == self.status.id || !self.has_true_number && status.has_same_outline(&self.status)
    }

    pub fn has_true_number(&self) -> bool {
        self.has_true_number
    }

    /// Whether the file with this `id` is the known file. Where inode numbers are unreliable, `real_path` decides.
    pub fn has(&self, id: FileId, real_path: impl FnOnce() -> Option<PathBuf>) -> bool {
        if self.has_true_number || self.real_path.is_none() {
            return id == self.status.id;
        }
        id.device == self.status.id.device && real_path() == self.real_path
    }
}

/// Compares both ends of two files of this size, and returns false only if they are seen to differ.
pub(crate) fn may_have_equal_content(a: &File, b: &File, size: u64) -> bool {
    let sample = |file: &File, offset| {
        let mut bytes = vec![0; size.min(SAMPLE_SIZE) as usize];
        file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    };
    let may_be_equal = |offset| sample(a, offset).zip(sample(b, offset)).is_none_or(|(a, b)| a == b);
    may_be_equal(0) && may_be_equal(size.saturating_sub(SAMPLE_SIZE))
}
