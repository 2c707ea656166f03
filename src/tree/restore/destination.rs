//! Holds the state of the destination directory, which all the threads of an extraction share.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use rustix::fs::{self, Access, AtFlags, CWD, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::claims::{Aliases, Claims};
use super::directories::{DirectoryNumber, DirectoryState, DirectoryTree, Parent, TrackedDirectory};
use super::durability::Durability;
use super::metadata::Metadata;
use super::own_archive::OwnArchive;
use crate::api::IoContext;
use crate::api::path::{NameHash, as_path};
use crate::api::{Control, Existing, ExtractOptions, NoticeKind, Result};
use crate::sys::file::DIRECTORY_HANDLE;
use crate::sys::file::file_system::FileSystem;
use crate::sys::file::known_file::KnownFile;
use crate::sys::threads::locked;

/// The mode of a directory that has no entry, before the umask.
pub(super) const IMPLIED_MODE: Mode = Mode::RWXU.union(Mode::RWXG).union(Mode::RWXO);

const LEADS_OUTSIDE: NoticeKind = NoticeKind::Refused("a symbolic link in its path leads out of the destination");

/// The result of restoring one entry. A failure becomes a notice, and does not end the job.
pub(crate) type Restored<T = ()> = Result<T, NoticeKind>;

impl From<Errno> for NoticeKind {
    fn from(errno: Errno) -> Self {
        Self::WriteFailed(errno.into())
    }
}

impl From<io::Error> for NoticeKind {
    fn from(error: io::Error) -> Self {
        Self::WriteFailed(error)
    }
}

/// The directory that an extraction writes into, with the job's options and a record of what it has made there.
pub(crate) struct Destination {
    /// How many threads restore entries.
    pub(super) threads: usize,
    root: (OwnedFd, TrackedDirectory),
    /// The root's path without any link, if links to directories are kept.
    pub(super) real_root: Option<PathBuf>,
    pub(super) archive: Option<OwnArchive>,
    pub(super) bases: Vec<KnownFile>,
    pub(super) existing: Existing,
    pub(super) preserve_all: bool,
    /// This is set if the job must end with everything on the disk.
    pub(super) durability: Option<Durability>,
    pub(super) metadata: Metadata,
    pub(super) claims: Claims,
    pub(super) control: Control,
    tree: Mutex<DirectoryTree>,
    /// This lock is held from making a directory until it is recorded, so that `tree` is not locked during I/O.
    aliases: Mutex<Aliases<DirectoryNumber>>,
}

impl Destination {
    /// Opens the destination, and makes it if it is missing. The user chose this path, so its links are followed.
    pub fn open(
        path: &Path,
        (archive, bases): (Option<OwnArchive>, Vec<KnownFile>),
        options: &ExtractOptions,
        control: &Control,
        threads: usize,
    ) -> Result<Self> {
        let missing: Vec<&Path> =
            path.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()).collect();
        for &directory in missing.iter().rev() {
            let name = directory.as_os_str().as_encoded_bytes();
            if make_directory(CWD, name, IMPLIED_MODE).or_cannot("create", directory)? {
                unlock(CWD, name, &fs::stat(name).or_cannot("create", directory)?);
            }
        }
        let handle = fs::open(path, DIRECTORY_HANDLE, Mode::empty()).or_cannot("enter", path)?;
        let stat = fs::fstat(&handle).or_cannot("enter", path)?;
        let root = TrackedDirectory::new(DirectoryNumber::ROOT, &stat, FileSystem::of(&handle));
        let destination = Self {
            threads,
            root: (handle, root),
            real_root: options
                .keep_directory_symlink
                .then(|| path.canonicalize())
                .transpose()
                .or_cannot("enter", path)?,
            archive,
            bases,
            existing: options.existing,
            preserve_all: options.preserve_all,
            durability: options.sync.then(|| Durability::new(&missing)),
            metadata: Metadata::new(options),
            claims: Claims::default(),
            control: control.clone(),
            tree: DirectoryTree::new(root).into(),
            aliases: Mutex::default(),
        };
        destination.note_existing(destination.root());
        Ok(destination)
    }

    /// Whether names that differ only in case should be restored in order, so that the first one wins.
    pub fn may_fold_case(&self) -> bool {
        self.root().directory.file_system.is_non_posix()
    }

    pub fn is_stopping(&self) -> bool {
        self.control.check().is_err()
    }

    pub(super) fn root(&self) -> Parent<'_> {
        Parent { handle: self.root.0.as_fd(), directory: self.root.1 }
    }

    pub(super) fn tree(&self) -> MutexGuard<'_, DirectoryTree> {
        locked(&self.tree)
    }

    /// Opens a subdirectory, makes it with `mode` if it is missing, and lets its owner write there. Returns `None` if
    /// the name belongs to something that is not a directory.
    pub(super) fn enter(
        &self,
        parent: Parent,
        name: &[u8],
        mode: Mode,
    ) -> Result<Option<(OwnedFd, TrackedDirectory)>, Errno> {
        let aliases = locked(&self.aliases);
        let is_new = make_directory(parent.handle, name, mode)?;
        let handle = match fs::openat(parent.handle, name, DIRECTORY_HANDLE | OFlags::NOFOLLOW, Mode::empty()) {
            Err(Errno::NOTDIR | Errno::LOOP) => return Ok(None),
            opened => opened?,
        };
        // The status comes from the handle, because opening an automount point changes it.
        let stat = fs::fstat(&handle)?;
        if !is_new && let Some(number) = self.recognise(&aliases, parent, name, &stat)? {
            let mut tree = self.tree();
            tree.add_name(parent.directory.number, name, number);
            return Ok(Some((handle, tree.node(number).directory)));
        }
        let is_mounted = stat.st_dev != parent.directory.id.device;
        let file_system = if is_mounted { FileSystem::of(&handle) } else { parent.directory.file_system };
        let directory = TrackedDirectory::new(self.tree().next_number()?, &stat, file_system);
        let state = if is_new {
            unlock(parent.handle, name, &stat);
            DirectoryState::Made
        } else if is_locked(&stat) && !has_full_access(parent, name) && unlock(parent.handle, name, &stat) {
            DirectoryState::Unlocked(Mode::from_raw_mode(stat.st_mode))
        } else {
            DirectoryState::Found
        };
        if !is_new {
            self.note_existing(Parent { handle: handle.as_fd(), directory });
        }
        aliases.insert(parent.directory, name, &stat, directory.number);
        self.tree().add(parent.directory.number, name, directory, state);
        Ok(Some((handle, directory)))
    }

    /// If `name` is a link to a directory and such links are kept, gives that directory's own path in the destination.
    ///
    /// The path is then entered like any other, so a link that changes meanwhile cannot lead outside either.
    pub(super) fn kept_link_target(&self, parent: DirectoryNumber, name: &[u8]) -> Restored<Option<Vec<u8>>> {
        let Some(root) = &self.real_root else { return Ok(None) };
        let link = root.join(as_path(&self.tree().path(DirectoryNumber::ROOT, parent))).join(as_path(name));
        let Some(target) = link.canonicalize().ok().filter(|target| target.is_dir()) else { return Ok(None) };
        let inside = target.strip_prefix(root).map_err(|_| LEADS_OUTSIDE)?;
        Ok(Some(inside.as_os_str().as_encoded_bytes().into()))
    }

    /// The number of the directory that has this name and status, if this job has made it.
    pub(super) fn own_directory(
        &self,
        parent: Parent,
        name: &[u8],
        stat: &Stat,
    ) -> Result<Option<DirectoryNumber>, Errno> {
        let known = self.recognise(&locked(&self.aliases), parent, name, stat)?;
        Ok(known.filter(|&number| self.tree().node(number).state == DirectoryState::Made))
    }

    /// The number of the directory called `name`, if the job has already entered it under any spelling.
    fn recognise(
        &self,
        aliases: &Aliases<DirectoryNumber>,
        parent: Parent,
        name: &[u8],
        stat: &Stat,
    ) -> Result<Option<DirectoryNumber>, Errno> {
        if let Some(child) = self.tree().child(parent.directory.number, name) {
            return Ok(Some(child.directory.number));
        }
        aliases.find(parent, name, stat, |number| {
            let tree = self.tree();
            Some(tree.node(number))
                .filter(|node| node.state != DirectoryState::Removed)
                .map(|node| NameHash::of(&node.name))
        })
    }

    /// Records the default ACL and the device of a directory that the job did not make. A new directory inherits both
    /// from its parent.
    fn note_existing(&self, directory: Parent) {
        self.metadata.note_directory(directory.handle);
        self.durability.iter().for_each(|durability| durability.note_directory(directory));
    }
}

/// Makes a directory, and returns false if the name was already taken.
fn make_directory(parent: BorrowedFd, name: &[u8], mode: Mode) -> Result<bool, Errno> {
    match fs::mkdirat(parent, name, mode) {
        Err(Errno::EXIST) => Ok(false),
        made => made.map(|()| true),
    }
}

fn is_locked(directory: &Stat) -> bool {
    !Mode::from_raw_mode(directory.st_mode).contains(Mode::RWXU)
}

/// Whether this user certainly has full access to the directory despite its mode, as root does. A non-POSIX file
/// system's answer to that question is not trusted.
fn has_full_access(parent: Parent, name: &[u8]) -> bool {
    let access = Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK;
    !parent.directory.file_system.is_non_posix() && fs::accessat(parent.handle, name, access, AtFlags::EACCESS).is_ok()
}

/// Gives a directory's owner full access, and returns whether the mode changed. A failure is ignored here, because each
/// entry that then cannot be written is reported.
fn unlock(parent: BorrowedFd, name: &[u8], stat: &Stat) -> bool {
    let mode = Mode::from_raw_mode(stat.st_mode) | Mode::RWXU;
    is_locked(stat) && fs::chmodat(parent, name, mode, AtFlags::empty()).is_ok()
}
