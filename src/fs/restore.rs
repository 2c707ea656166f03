//! Writes single entries into the destination. A name never holds a partly written file for long:
//! small files are removed if writing fails, and all others are finished under a temporary name.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, RenameFlags, Timespec, Timestamps, UTIME_OMIT};
use rustix::io::Errno;

use super::destination::{Destination, Navigator, make_directory};
use crate::{Entry, NoticeKind};

/// Restoring these for the extracting user would hand out that user's rights.
pub(crate) const PRIVILEGE_BITS: u32 = 0o6000;

type Restored<T = ()> = Result<T, NoticeKind>;

/// Restores entries on one thread.
pub(crate) struct Restorer<'a> {
    destination: &'a Destination,
    navigator: Navigator<'a>,
    overwrite: bool,
}

impl<'a> Restorer<'a> {
    pub fn new(destination: &'a Destination, overwrite: bool) -> Self {
        Self { destination, navigator: destination.navigator(), overwrite }
    }

    /// Makes the directory, private until it is finished. False if it was already there.
    pub fn begin_directory(&mut self, entry: &Entry) -> Restored<bool> {
        let (parent, name) = self.navigator.parent_of(entry.name_bytes())?;
        if make_directory(parent, name, 0o700)? {
            return Ok(true);
        }
        match occupant(parent, name)? {
            Some(FileType::Directory) => Ok(false),
            _ if !self.overwrite => Err(NoticeKind::Exists),
            _ => {
                rustix::fs::unlinkat(parent, name, AtFlags::empty())?;
                Ok(make_directory(parent, name, 0o700)?)
            }
        }
    }

    /// Call this after everything inside is finished. A directory that was already there keeps its mode.
    pub fn finish_directory(&mut self, entry: &Entry, is_new: bool) -> Restored {
        let (parent, name) = self.navigator.parent_of(entry.name_bytes())?;
        if !is_new {
            return match rustix::fs::utimensat(parent, name, &times(entry), AtFlags::SYMLINK_NOFOLLOW) {
                // Another user's directory may be merged into, but its time is not ours to set.
                Err(Errno::PERM) => Ok(()),
                set => Ok(set?),
            };
        }
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let directory = rustix::fs::openat(parent, name, flags, Mode::empty())?;
        // On a directory, setgid only passes its group on.
        set_mode_and_time(directory.as_fd(), entry.mode, entry)
    }

    pub fn symlink(&mut self, entry: &Entry, target: &[u8]) -> Restored {
        let (parent, name) = self.navigator.parent_of(entry.name_bytes())?;
        let make = |name: &[u8]| {
            rustix::fs::symlinkat(target, parent, name)?;
            rustix::fs::utimensat(parent, name, &times(entry), AtFlags::SYMLINK_NOFOLLOW)
        };
        make_or_replace(parent, name, self.overwrite, make)
    }

    pub fn small_file(&mut self, entry: &Entry, content: &[u8]) -> Restored {
        let (parent, name) = self.navigator.parent_of(entry.name_bytes())?;
        let make = |name: &[u8]| {
            let mut file = create_private(parent, name)?;
            let written = file.write_all(content).map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO));
            written.and_then(|()| set_file_attributes(&file, entry)).inspect_err(|_| remove(parent, name))
        };
        make_or_replace(parent, name, self.overwrite, make)
    }

    pub fn begin_large_file(&mut self, entry: &Entry) -> Restored<LargeFile<'a>> {
        let (parent, name) = self.navigator.parent_of(entry.name_bytes())?;
        match occupant(parent, name)? {
            Some(_) if !self.overwrite => return Err(NoticeKind::Exists),
            Some(FileType::Directory) => return Err(IS_A_DIRECTORY),
            _ => {}
        }
        let temporary = temporary_name();
        let file = create_private(parent, temporary.as_bytes())?;
        Ok(LargeFile {
            destination: self.destination,
            path: entry.name_bytes().to_vec(),
            temporary,
            file,
            is_named: false.into(),
        })
    }

    pub fn finish_large_file(&mut self, large: &LargeFile, entry: &Entry) -> Restored {
        set_file_attributes(&large.file, entry)?;
        let (parent, name) = self.navigator.parent_of(&large.path)?;
        rename(parent, large.temporary.as_bytes(), name, self.overwrite)?;
        large.is_named.store(true, std::sync::atomic::Ordering::Relaxed);
        Ok(())
    }
}

/// A file that many threads fill under a temporary name. Dropping it unfinished removes it.
pub(crate) struct LargeFile<'a> {
    destination: &'a Destination,
    path: Vec<u8>,
    temporary: String,
    file: File,
    is_named: std::sync::atomic::AtomicBool,
}

impl LargeFile<'_> {
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Restored {
        Ok(self.file.write_all_at(bytes, offset)?)
    }
}

impl Drop for LargeFile<'_> {
    fn drop(&mut self) {
        if !*self.is_named.get_mut()
            && let Ok((parent, _)) = self.destination.navigator().parent_of(&self.path)
        {
            remove(parent, self.temporary.as_bytes());
        }
    }
}

const IS_A_DIRECTORY: NoticeKind = NoticeKind::Refused("a directory has its name");

/// `make` fails with `EXIST` if its name is taken.
fn make_or_replace(
    parent: BorrowedFd,
    name: &[u8],
    overwrite: bool,
    make: impl Fn(&[u8]) -> Result<(), Errno>,
) -> Restored {
    match make(name) {
        Err(Errno::EXIST) if overwrite => {
            let temporary = temporary_name();
            make(temporary.as_bytes())?;
            rename(parent, temporary.as_bytes(), name, true).inspect_err(|_| remove(parent, temporary.as_bytes()))
        }
        Err(Errno::EXIST) => Err(NoticeKind::Exists),
        made => Ok(made?),
    }
}

fn rename(parent: BorrowedFd, from: &[u8], to: &[u8], overwrite: bool) -> Restored {
    let flags = if overwrite { RenameFlags::empty() } else { RenameFlags::NOREPLACE };
    let renamed = match rustix::fs::renameat_with(parent, from, parent, to, flags) {
        // Some network file systems lack the flag.
        Err(Errno::INVAL | Errno::NOSYS) if !overwrite && occupant(parent, to)?.is_some() => Err(Errno::EXIST),
        Err(Errno::INVAL | Errno::NOSYS) => rustix::fs::renameat(parent, from, parent, to),
        renamed => renamed,
    };
    renamed.map_err(|errno| match errno {
        Errno::EXIST if !overwrite => NoticeKind::Exists,
        Errno::ISDIR | Errno::EXIST | Errno::NOTEMPTY => IS_A_DIRECTORY,
        other => other.into(),
    })
}

fn occupant(parent: BorrowedFd, name: &[u8]) -> Result<Option<FileType>, Errno> {
    match rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => Ok(None),
        found => Ok(Some(FileType::from_raw_mode(found?.st_mode))),
    }
}

fn temporary_name() -> String {
    format!(".warpack-{:016x}.part", RandomState::new().hash_one(0))
}

fn create_private(parent: BorrowedFd, name: &[u8]) -> Result<File, Errno> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, Mode::RUSR | Mode::WUSR).map(File::from)
}

/// Cleans up after another failure, which is the one to report.
fn remove(parent: BorrowedFd, name: &[u8]) {
    let _ = rustix::fs::unlinkat(parent, name, AtFlags::empty());
}

fn set_file_attributes(file: &File, entry: &Entry) -> Result<(), Errno> {
    set_mode_and_time(file.as_fd(), entry.mode & !PRIVILEGE_BITS, entry)
}

fn set_mode_and_time<E: From<Errno>>(handle: BorrowedFd, mode: u32, entry: &Entry) -> Result<(), E> {
    rustix::fs::fchmod(handle, Mode::from_raw_mode(mode))?;
    Ok(rustix::fs::futimens(handle, &times(entry))?)
}

fn times(entry: &Entry) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: entry.modified.seconds, tv_nsec: entry.modified.nanoseconds.into() },
    }
}
