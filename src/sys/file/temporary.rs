//! Files that get their name only when they are whole.
//!
//! Where the file system allows it they have no name at all until then, so not even SIGKILL leaves one behind.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::{path_of, stat_in};
use crate::api::Control;

/// Dropping it removes it, unless it has been given a name.
pub(crate) struct Temporary {
    pub file: File,
    parent: Arc<OwnedFd>,
    name: Option<String>,
    control: Control,
}

impl Temporary {
    pub fn create(parent: BorrowedFd, mode: Mode, control: &Control) -> Result<Self, Errno> {
        let parent = Arc::new(rustix::io::fcntl_dupfd_cloexec(parent, 0)?);
        let nameless = rustix::fs::openat(&parent, ".", OFlags::RDWR | OFlags::TMPFILE | OFlags::CLOEXEC, mode);
        // Naming it later needs `/proc`.
        match nameless.ok().filter(|file| rustix::fs::stat(path_of(file)).is_ok()) {
            Some(file) => Ok(Self { file: file.into(), parent, name: None, control: control.clone() }),
            None => Self::create_named(parent, mode, control),
        }
    }

    fn create_named(parent: Arc<OwnedFd>, mode: Mode, control: &Control) -> Result<Self, Errno> {
        let (_hold, name) = (control.temporaries().hold()?, fresh_name());
        let file = create_new(parent.as_fd(), name.as_bytes(), mode)?;
        control.temporaries().parents().insert(name.clone(), Arc::clone(&parent));
        Ok(Self { file, parent, name: Some(name), control: control.clone() })
    }

    /// `None` if it has no name yet.
    pub fn interim_name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn parent(&self) -> BorrowedFd<'_> {
        self.parent.as_fd()
    }

    /// Brings out any write error that is still to come.
    pub fn flush(&self, sync: bool) -> Result<(), Errno> {
        if sync { rustix::fs::fsync(&self.file) } else { close(rustix::io::fcntl_dupfd_cloexec(&self.file, 0)?.into()) }
    }

    /// Fails with `EXIST` if the name is taken.
    pub fn take_name(&self, name: &[u8]) -> Result<(), Errno> {
        let parent = self.parent();
        let Some(own_name) = &self.name else {
            return rustix::fs::linkat(CWD, path_of(&self.file), parent, name, AtFlags::SYMLINK_FOLLOW);
        };
        match rustix::fs::renameat_with(parent, own_name, parent, name, RenameFlags::NOREPLACE) {
            // Some network file systems lack the flag.
            Err(Errno::INVAL | Errno::NOSYS) if stat_in(parent, name).is_ok() => Err(Errno::EXIST),
            Err(Errno::INVAL | Errno::NOSYS) => rustix::fs::renameat(parent, own_name, parent, name),
            renamed => renamed,
        }
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            remove(self.parent(), name.as_bytes());
            self.control.temporaries().parents().remove(name);
        }
    }
}

pub(crate) fn fresh_name() -> String {
    format!(".warpack-{:016x}.part", RandomState::new().hash_one(0))
}

pub(crate) fn create_new(parent: BorrowedFd, name: &[u8], mode: Mode) -> Result<File, Errno> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, mode).map(File::from)
}

/// Network file systems report a full disk only when a descriptor is closed, which `File` does in silence.
#[allow(unsafe_code)]
pub(crate) fn close(file: File) -> Result<(), Errno> {
    // SAFETY: the file has given up its descriptor.
    unsafe { rustix::io::try_close(file.into_raw_fd()) }
}

/// Cleans up after another failure, which is the one to report.
pub(crate) fn remove(parent: BorrowedFd, name: &[u8]) {
    let _ = rustix::fs::unlinkat(parent, name, AtFlags::empty());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_temporary_goes_when_dropped_or_abandoned_and_replaces_nothing() {
        let (directory, control) = (tempfile::tempdir().unwrap(), Control::default());
        let parent = Arc::new(OwnedFd::from(File::open(&directory).unwrap()));
        let create = || Temporary::create_named(Arc::clone(&parent), Mode::RUSR, &control);
        let count = || directory.path().read_dir().unwrap().count();
        create().unwrap().take_name(b"kept").unwrap();
        assert_eq!(create().unwrap().take_name(b"kept"), Err(Errno::EXIST));
        assert_eq!(count(), 1);
        let _unfinished = create().unwrap();
        assert_eq!(count(), 2);
        control.abandon();
        assert_eq!((create().err(), count()), (Some(Errno::CANCELED), 1));
        assert!(directory.path().join("kept").exists());
    }
}
