//! Writes a file that gets its name only when it is whole.

use std::fs;
use std::io::{self, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Mode;
use rustix::io::Errno;

use super::output_files::{Exclusions, OutputFile};
use super::parallel_write::SequentialWriter;
use super::sink::{SharedBytes, Sink};
use crate::api::{Control, CreateOptions, Error, VolumeSize};
use crate::sys::file::known_file::KnownFile;
use crate::sys::file::status::Status;
use crate::sys::file::temporary::{self, Temporary};
use crate::sys::file::{DIRECTORY_HANDLE, READABLE_DIRECTORY, open_directory};

/// Linux follows at most this many symbolic links in a path.
const MAX_LINKS: usize = 40;

/// What a job's options say about the file that it writes.
#[derive(Clone, Copy)]
pub(crate) struct FilePolicy {
    pub overwrite: bool,
    pub sync: bool,
    /// What the job has read and replaces, if it is such an edit. The new file then gets the old one's owner too.
    pub edited: Option<Edited>,
    pub volume_size: Option<VolumeSize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Edited {
    File,
    Volumes,
}

impl From<&CreateOptions> for FilePolicy {
    fn from(options: &CreateOptions) -> Self {
        Self { overwrite: options.overwrite, sync: options.sync, edited: None, volume_size: options.volume_size }
    }
}

/// A sink that writes a temporary file, and names it on commit. Dropping it without a commit removes the file.
pub(super) struct NewFile {
    temporary: Temporary,
    writer: SequentialWriter,
    /// The path as the caller gave it, for messages.
    path: PathBuf,
    /// The file's final name, in the same directory as the temporary file.
    leaf: Vec<u8>,
    overwrite: bool,
    control: Control,
}

impl NewFile {
    /// `replaces` tells whether a file is there that is to be replaced.
    pub fn create(
        given: &Path,
        policy: FilePolicy,
        replaces: bool,
        control: &Control,
    ) -> io::Result<(Self, Exclusions)> {
        let path = follow_links(given);
        let (parent, leaf) = parent_and_leaf(&path)?;
        let old = replaces.then(|| KnownFile::at(&path)).transpose()?;
        let (temporary, writer) = begin_file(&parent, policy, old.as_ref().map(|old| &old.status), control)?;
        let outputs = old.map(|old| OutputFile::new(old, &path, true)).into_iter().collect();
        let file =
            Self { temporary, writer, path: given.into(), leaf, overwrite: policy.overwrite, control: control.clone() };
        Ok((file, Exclusions { control: control.clone(), outputs }))
    }

    fn give_name(&self, sync: bool) -> Result<(), Errno> {
        let (temporary, leaf) = (&self.temporary, self.leaf.as_slice());
        let parent = temporary.parent();
        let replaces = self.overwrite && crate::sys::file::stat_in(parent, leaf).is_ok();
        // Without a sync, a crash soon after the rename could lose both the old archive and the new one.
        temporary.flush(sync || replaces)?;
        self.control.check().map_err(|_| Errno::CANCELED)?;
        let hold = self.control.temporaries().hold()?;
        if replaces {
            let link_name = temporary::random_name();
            temporary.take_name(link_name.as_bytes())?;
            rustix::fs::renameat(parent, &link_name, parent, leaf)
                .inspect_err(|_| temporary::remove(parent, link_name.as_bytes()))?;
        } else {
            temporary.take_name(leaf)?;
        }
        drop(hold);
        if sync { sync_directory(parent, &temporary.file) } else { Ok(()) }
    }
}

pub(super) fn parent_and_leaf(path: &Path) -> io::Result<(Arc<OwnedFd>, Vec<u8>)> {
    let leaf = path.file_name().filter(|leaf| path.as_os_str().as_bytes().ends_with(leaf.as_bytes()));
    let leaf = leaf.ok_or(Errno::NOENT)?.as_bytes().to_vec();
    Ok((Arc::new(open_directory(path.parent().unwrap_or(path).as_os_str().as_bytes(), DIRECTORY_HANDLE)?), leaf))
}

/// Makes a temporary file, with the mode of the `old` one that it is to replace.
pub(super) fn begin_file(
    parent: &Arc<OwnedFd>,
    policy: FilePolicy,
    old: Option<&Status>,
    control: &Control,
) -> io::Result<(Temporary, SequentialWriter)> {
    let first_mode = Mode::from_raw_mode(if old.is_some() { 0o600 } else { 0o666 });
    let temporary = Temporary::create_in(Arc::clone(parent), first_mode, control)?;
    if let Some(old) = old {
        // Some file systems refuse this, and then the archive has the mode that they give it.
        let _ = rustix::fs::fchmod(&temporary.file, Mode::from_raw_mode(old.mode & 0o777));
        if policy.edited.is_some() {
            // Only root may give a file away, but others may still keep its group.
            let _ = fchown(&temporary.file, None, Some(old.gid));
            let _ = fchown(&temporary.file, Some(old.uid), None);
        }
    }
    let writer = SequentialWriter::new(temporary.file.try_clone()?, policy.sync || old.is_some());
    Ok((temporary, writer))
}

/// If the directory cannot be opened for reading, this syncs the whole file system that `file` is on.
pub(super) fn sync_directory(parent: BorrowedFd, file: &fs::File) -> Result<(), Errno> {
    match rustix::fs::openat(parent, ".", READABLE_DIRECTORY, Mode::empty()) {
        Ok(directory) => rustix::fs::fsync(directory),
        Err(_) => rustix::fs::syncfs(file),
    }
}

/// The error for a file that could not be given the name `path`.
pub(super) fn naming_error(errno: Errno, path: &Path) -> io::Error {
    match errno {
        Errno::EXIST => Error::Exists(path.into()).into(),
        Errno::CANCELED => Error::Cancelled.into(),
        other => other.into(),
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Sink for NewFile {
    fn prepare(&mut self, threads: usize, memory: usize) {
        self.writer.prepare(threads, memory);
    }

    fn write_shared(&mut self, bytes: SharedBytes) -> io::Result<()> {
        self.writer.write_shared(bytes)
    }

    fn write_pending(&mut self, size: usize, bytes: SharedBytes) -> io::Result<()> {
        self.writer.write_pending(size, bytes)
    }

    fn commit(&mut self, sync: bool) -> io::Result<()> {
        self.writer.commit(sync)?;
        self.give_name(sync).map_err(|errno| naming_error(errno, &self.path))
    }
}

/// Resolves symbolic links, so that the archive goes where a link points and does not replace the link.
pub(crate) fn follow_links(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS + 1).last().unwrap_or_default()
}
