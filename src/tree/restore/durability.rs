//! Flushes all that an extraction has written to the disk.
//!
//! One `syncfs` does that for a native file system. It does not reach a FUSE daemon or a file server, so on a non-POSIX
//! one each file and directory is synced as well.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{self, Mode};
use rustix::io::Errno;

use super::directories::Parent;
use crate::sys::file::READABLE_DIRECTORY;
use crate::sys::threads::locked;

/// The file systems and directories that must be synced when the extraction ends.
pub(super) struct Durability {
    /// An open directory on each device, to pass to `syncfs`, or `None` if no directory there could be opened.
    devices: Mutex<HashMap<u64, Option<OwnedFd>>>,
    /// The directories above the destination in which this job has made a subdirectory.
    above: Vec<PathBuf>,
}

impl Durability {
    /// `made` lists the directories that this job made in order to create the destination, including the destination.
    pub fn new(made: &[&Path]) -> Self {
        let above = made.iter().filter_map(|path| path.parent()).map(|parent| Path::new(".").join(parent)).collect();
        Self { devices: Mutex::default(), above }
    }

    pub fn note_directory(&self, Parent { handle, directory }: Parent) {
        let mut devices = locked(&self.devices);
        let known = devices.entry(directory.id.device).or_default();
        if known.is_none() {
            *known = fs::openat(handle, ".", READABLE_DIRECTORY, Mode::empty()).ok();
        }
    }

    /// Call this once the files and directories below `root` are done.
    pub fn finish(&self, root: Parent) -> Result<(), Errno> {
        if root.directory.file_system.is_non_posix() {
            let above = self.above.iter().map(|path| fs::open(path, READABLE_DIRECTORY, Mode::empty()));
            for opened in std::iter::once(fs::openat(root.handle, ".", READABLE_DIRECTORY, Mode::empty())).chain(above)
            {
                match opened {
                    // Syncing a directory needs a readable handle, so one that denies reading is skipped.
                    Err(Errno::ACCESS) => {}
                    opened => sync_directory(opened?)?,
                }
            }
        }
        for directory in locked(&self.devices).values() {
            match directory {
                Some(directory) => fs::syncfs(directory)?,
                None => fs::sync(),
            }
        }
        Ok(())
    }
}

pub(super) fn sync_directory(directory: impl AsFd) -> Result<(), Errno> {
    match fs::fsync(directory) {
        // These answers mean that the file system has no such step for a directory.
        Err(Errno::INVAL | Errno::NOTSUP | Errno::NOSYS) => Ok(()),
        synced => synced,
    }
}
