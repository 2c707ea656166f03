//! Turns source trees into entries, each directory before its sorted contents.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType};
use walkdir::cursor::{Cursor, CursorEntry};

use super::FileId;
use super::roots::Root;
use super::source::Fingerprint;
use crate::format::entries::MAX_PATH_SIZE;
use crate::{Entry, EntryKind, FileState, Notice, NoticeKind, Result, Timestamp};

/// An entry, and where its content is.
pub(crate) struct Found {
    pub entry: Entry,
    pub source: PathBuf,
    pub fingerprint: Fingerprint,
}

/// Files that must not go into the archive.
#[derive(Default)]
pub(crate) struct Exclusions {
    /// The file being written, under a name that the user never sees.
    pub temporary: Option<FileId>,
    /// The file that the user knows as the archive.
    pub archive: Option<FileId>,
}

pub(crate) fn walk(
    root: &Root,
    exclusions: &Exclusions,
    mut visit: impl FnMut(Result<Found, Notice>) -> Result<()>,
) -> Result<()> {
    let mut cursor = Cursor::builder().follow_root_links(false).sort_by_file_name().build(&root.source);
    while let Some(step) = cursor.next() {
        let found = match step {
            Ok(item) => {
                describe(root, &item, exclusions).map_err(|kind| Notice::new(item.dir_entry().path(), kind)).transpose()
            }
            Err(error) => {
                let path = error.path().unwrap_or(&root.source).to_owned();
                let cause = error.into_io_error().unwrap_or_else(|| io::ErrorKind::Other.into());
                Some(Err(Notice::new(path, NoticeKind::Unlistable(cause))))
            }
        };
        found.map_or(Ok(()), &mut visit)?;
    }
    Ok(())
}

/// `None` for what is left out without a word.
fn describe(root: &Root, item: &CursorEntry, exclusions: &Exclusions) -> Result<Option<Found>, NoticeKind> {
    let source = item.dir_entry().path();
    let name = match item.dir_entry().depth() {
        0 => root.name.clone(),
        _ => root.name.join(item.dir_entry().relative_path()),
    };
    if name.as_os_str().is_empty() {
        return Ok(None);
    }
    let unreadable = |errno: rustix::io::Errno| NoticeKind::Unreadable(errno.into());
    if name.as_os_str().len() > MAX_PATH_SIZE {
        return Err(unreadable(rustix::io::Errno::NAMETOOLONG));
    }
    let (parent, relative) = match item.parent() {
        Some(parent) => (parent.as_fd(), Path::new(item.dir_entry().file_name())),
        None => (CWD, source),
    };
    let stat = rustix::fs::statat(parent, relative, AtFlags::SYMLINK_NOFOLLOW).map_err(unreadable)?;
    let id = Some(FileId::of(&stat));
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile if id == exclusions.temporary => return Ok(None),
        FileType::RegularFile if id == exclusions.archive => return Err(NoticeKind::IsTheArchive),
        FileType::RegularFile => EntryKind::File,
        FileType::Directory => EntryKind::Directory,
        FileType::Symlink => {
            let target = rustix::fs::readlinkat(parent, relative, Vec::new()).map_err(unreadable)?;
            if target.is_empty() {
                return Err(NoticeKind::UnsupportedType("link with no target"));
            }
            EntryKind::Symlink(OsString::from_vec(target.into_bytes()).into())
        }
        FileType::Fifo => return Err(NoticeKind::UnsupportedType("FIFO")),
        FileType::Socket => return Err(NoticeKind::UnsupportedType("socket")),
        _ => return Err(NoticeKind::UnsupportedType("device")),
    };
    let entry = Entry {
        name: name.into(),
        size: if kind == EntryKind::File { stat.st_size as u64 } else { 0 },
        kind,
        mode: stat.st_mode & 0o7777,
        modified: Timestamp { seconds: stat.st_mtime, nanoseconds: (stat.st_mtime_nsec as u32).min(999_999_999) },
        state: FileState::Whole,
    };
    Ok(Some(Found { entry, source: source.to_owned(), fingerprint: Fingerprint::of(&stat) }))
}
