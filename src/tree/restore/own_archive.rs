//! Recognises the archive that an extraction is reading, so that no entry replaces it.

use std::fs::File;

use rustix::fs::{self, FileType, Mode, OFlags, Stat};

use super::directories::Parent;
use crate::storage::{Input, input};
use crate::sys::file::SAFE_OPEN_FLAGS;
use crate::sys::file::file_system::FileSystem;
use crate::sys::file::known_file::may_have_equal_content;
use crate::sys::file::status::FileId;

/// The archive file that is being extracted.
pub(crate) struct OwnArchive {
    /// Holding the file open keeps its inode number from changing.
    file: File,
    stat: Stat,
    file_system: FileSystem,
    /// The symbolic link that the archive was named by, if any.
    link: Option<Stat>,
}

impl OwnArchive {
    /// Returns `None` if the input is the caller's own reader, or cannot be opened.
    pub fn of(input: &Input) -> Option<Self> {
        let (file, link) = match input {
            Input::Path(path) => {
                // Opening a FIFO or a tape for reading has side effects, so only a regular file is opened that way.
                let access = if path.is_file() { OFlags::RDONLY | OFlags::NONBLOCK } else { OFlags::PATH };
                let open = |access| fs::open(*path, access | OFlags::CLOEXEC, Mode::empty());
                let link = fs::lstat(*path).ok().filter(|stat| FileType::from_raw_mode(stat.st_mode).is_symlink());
                (open(access).or_else(|_| open(OFlags::PATH)).ok()?.into(), link)
            }
            Input::StandardInput => (input::standard_input().ok()?, None),
            Input::Reader(_) | Input::Storage(_) => return None,
        };
        Some(Self { stat: fs::fstat(&file).ok()?, file_system: FileSystem::of(&file), file, link })
    }

    /// Whether the existing file at `name` is the archive, or the link that the archive was named by.
    pub(super) fn is_at(&self, parent: Parent, name: &[u8], occupant: &Stat) -> bool {
        let id = FileId::of(occupant);
        if self.link.is_some_and(|link| FileId::of(&link) == id && outline(&link) == outline(occupant)) {
            return true;
        }
        let has_same_id = id == FileId::of(&self.stat);
        if !self.file_system.is_non_posix() && !parent.directory.file_system.is_non_posix() {
            return has_same_id;
        }
        // On a non-POSIX file system, one file may have several inode numbers, and two files may share one.
        if !has_same_id && occupant.st_size != self.stat.st_size {
            return false;
        }
        fs::fstat(&self.file).is_ok_and(|now| outline(&now) == outline(occupant))
            && (has_same_id || FileType::from_raw_mode(occupant.st_mode).is_file() && self.may_equal(parent, name))
    }

    /// Returns false only if the named file's content is seen to differ from the archive's.
    fn may_equal(&self, parent: Parent, name: &[u8]) -> bool {
        let Ok(other) = fs::openat(parent.handle, name, OFlags::RDONLY | SAFE_OPEN_FLAGS, Mode::empty()) else {
            return true;
        };
        may_have_equal_content(&self.file, &other.into(), self.stat.st_size as u64)
    }
}

/// The part of a file's status that is the same through every mount and spelling.
fn outline(stat: &Stat) -> impl PartialEq + use<> {
    (FileType::from_raw_mode(stat.st_mode), stat.st_size, stat.st_mtime)
}
