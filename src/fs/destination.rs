//! The directory that an extraction writes into, as all its threads share it.

use std::collections::HashMap;
use std::collections::hash_map::Entry::Vacant;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Mutex;

use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;

use super::claims::{self, Claims};
use super::metadata::{Handle, Metadata};
use super::navigate::Navigator;
use super::{DIRECTORY_HANDLE, FileId, READABLE_DIRECTORY};
use crate::error::IoContext;
use crate::sync::locked;
use crate::{Control, Entry, Existing, ExtractOptions, Notice, NoticeKind, Result};

/// How restoring one entry went.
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

pub(crate) struct Destination {
    pub(super) root: OwnedFd,
    pub(super) existing: Existing,
    pub(super) preserve_all: bool,
    pub(super) sync: bool,
    pub(super) metadata: Metadata,
    pub(super) claims: Claims,
    pub(super) control: Control,
    /// A directory on each file system that is to be synced.
    file_systems: Mutex<HashMap<u64, OwnedFd>>,
}

impl Destination {
    /// Makes the directory if it is missing. This path is the user's own, so its links are followed.
    pub fn open(path: &Path, options: &ExtractOptions, control: &Control) -> Result<Self> {
        let missing: Vec<&Path> =
            path.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()).collect();
        for directory in missing.into_iter().rev() {
            claims::make_directory(CWD, directory.as_os_str().as_encoded_bytes(), 0o777)
                .or_cannot("create", directory)?;
        }
        let destination = Self {
            root: rustix::fs::open(path, DIRECTORY_HANDLE, Mode::empty()).or_cannot("enter", path)?,
            existing: options.existing,
            preserve_all: options.preserve_all,
            sync: options.sync,
            metadata: Metadata::new(options),
            claims: Claims::default(),
            control: control.clone(),
            file_systems: Mutex::default(),
        };
        destination.note_directory(destination.root.as_fd()).or_cannot("sync", path)?;
        Ok(destination)
    }

    /// FUSE and SMB may fold case and yet give each spelling an inode number of its own.
    pub fn may_hide_collisions(&self) -> bool {
        const TYPES: [u32; 3] = [0x6573_5546, 0xff53_4d42, 0xfe53_4d42];
        rustix::fs::fstatfs(&self.root).is_ok_and(|system| TYPES.contains(&(system.f_type as u32)))
    }

    pub fn may_go_on(&self) -> bool {
        self.control.check().is_ok()
    }

    pub(super) fn note_directory(&self, directory: BorrowedFd) -> Result<(), Errno> {
        self.metadata.note_directory(directory);
        if self.sync
            && let Vacant(place) = locked(&self.file_systems).entry(FileId::of_open(directory)?.device)
        {
            place.insert(rustix::fs::openat(directory, ".", READABLE_DIRECTORY, Mode::empty())?);
        }
        Ok(())
    }

    /// Gives the directories their metadata, once nothing more is written into them, and syncs if asked to.
    pub fn finish(&self, notify: &mut dyn FnMut(Notice)) -> Result<(), Errno> {
        let directories = std::mem::take(&mut *locked(&self.claims.directories));
        let mut claimed: Vec<_> = directories
            .into_iter()
            .filter_map(|(id, directory)| Some((directory.claim?, id, directory.old_mode)))
            .collect();
        // Deepest first, since a parent's mode may bar the way to its children.
        claimed.sort_unstable_by(|(a, ..), (b, ..)| b.0.cmp(&a.0));
        let (mut navigator, mut notices) = (Navigator::new(self), Vec::new());
        for (claim, id, old_mode) in claimed {
            let (path, entry) = &*claim;
            let finished =
                navigator.parent_of(path).and_then(|at| self.finish_directory(at, id, old_mode, entry, &mut notices));
            notices.extend(finished.err().map(|kind| Notice::new(entry.path(), kind)));
            notices.drain(..).for_each(&mut *notify);
        }
        locked(&self.file_systems).values().try_for_each(rustix::fs::syncfs)
    }

    fn finish_directory(
        &self,
        (parent, name): (BorrowedFd, &[u8]),
        id: FileId,
        old_mode: Option<u32>,
        entry: &Entry,
        notices: &mut Vec<Notice>,
    ) -> Restored {
        let directory = match rustix::fs::openat(parent, name, READABLE_DIRECTORY | OFlags::NOFOLLOW, Mode::empty()) {
            // Another user's, and so not ours to change.
            Err(Errno::ACCESS) if old_mode.is_some() => return Ok(()),
            opened => opened?,
        };
        if FileId::of_open(&directory)? != id {
            return Err(NoticeKind::Refused("another directory has taken its place"));
        }
        let handle = Handle::Open(directory.as_fd());
        let Some(old_mode) = old_mode else {
            self.metadata.apply(handle, entry, notices);
            return Ok(());
        };
        self.metadata.apply_to_existing(handle, entry, notices);
        if rustix::fs::fstat(&directory)?.st_mode != old_mode && claims::is_locked(old_mode) {
            handle.set_mode(old_mode & 0o7777)?;
        }
        Ok(())
    }
}
