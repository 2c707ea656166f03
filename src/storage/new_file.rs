//! Writes a file that gets its name only when it is whole.

use std::fs;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::io::Errno;

use super::output_files::{Exclusions, OutputFile};
use super::parallel_write::SequentialWriter;
use super::sink::{SharedBytes, Sink};
use crate::api::{Control, CreateOptions, Error};
use crate::sys::file::known_file::KnownFile;
use crate::sys::file::temporary::{self, Temporary};
use crate::sys::file::{DIRECTORY_HANDLE, READABLE_DIRECTORY, open_directory};

/// Linux follows at most this many symbolic links in a path.
const MAX_LINKS: usize = 40;

/// What a job's options say about the file that it writes.
#[derive(Clone, Copy)]
pub(crate) struct FilePolicy {
    pub overwrite: bool,
    pub sync: bool,
    /// Whether the file gets the owner of the one that it replaces, and not only its mode.
    pub keeps_owner: bool,
}

impl From<&CreateOptions> for FilePolicy {
    fn from(options: &CreateOptions) -> Self {
        Self { overwrite: options.overwrite, sync: options.sync, keeps_owner: false }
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
    /// `old_mode` is the mode of the file that is to be replaced, if there is one.
    pub fn create(
        given: &Path,
        FilePolicy { overwrite, sync, keeps_owner }: FilePolicy,
        old_mode: Option<u32>,
        control: &Control,
    ) -> io::Result<(Self, Exclusions)> {
        let path = follow_links(given);
        let leaf = path.file_name().filter(|leaf| path.as_os_str().as_bytes().ends_with(leaf.as_bytes()));
        let leaf = leaf.ok_or(Errno::NOENT)?.as_bytes().to_vec();
        let parent = open_directory(path.parent().unwrap_or(&path).as_os_str().as_bytes(), DIRECTORY_HANDLE)?;
        let first_mode = Mode::from_raw_mode(if old_mode.is_some() { 0o600 } else { 0o666 });
        let temporary = Temporary::create(parent.as_fd(), first_mode, control)?;
        let mut exclusions = Exclusions { temporary_name: temporary.temporary_name().map(String::from), output: None };
        if let Some(mode) = old_mode {
            // Some file systems refuse this, and then the archive has the mode that they give it.
            let _ = rustix::fs::fchmod(&temporary.file, Mode::from_raw_mode(mode & 0o777));
            let old = KnownFile::at(&path)?;
            if keeps_owner {
                // Only root may give a file away, but others may still keep its group.
                let _ = fchown(&temporary.file, None, Some(old.status.gid));
                let _ = fchown(&temporary.file, Some(old.status.uid), None);
            }
            exclusions.output = Some(OutputFile::new(old, &path, true));
        }
        let writer = SequentialWriter::new(temporary.file.try_clone()?, sync || old_mode.is_some());

        Ok((Self { temporary, writer, path: given.into(), leaf, overwrite, control: control.clone() }, exclusions))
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
        if !sync {
            return Ok(());
        }
        match rustix::fs::openat(parent, ".", READABLE_DIRECTORY, Mode::empty()) {
            Ok(directory) => rustix::fs::fsync(directory),
            Err(_) => rustix::fs::syncfs(&temporary.file),
        }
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

    fn commit(&mut self, sync: bool) -> io::Result<()> {
        self.writer.commit(sync)?;
        self.give_name(sync).map_err(|errno| match errno {
            Errno::EXIST => Error::Exists(self.path.clone()).into(),
            Errno::CANCELED => Error::Cancelled.into(),
            other => other.into(),
        })
    }
}

/// Resolves symbolic links, so that the archive goes where a link points and does not replace the link.
pub(crate) fn follow_links(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS + 1).last().unwrap_or_default()
}
