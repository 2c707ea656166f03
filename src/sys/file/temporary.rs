//! Makes files that get their final name only when they are complete.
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

/// A file that is being written. Dropping it removes the file, unless `take_name` has succeeded.
pub(crate) struct Temporary {
    pub file: File,
    parent: Arc<OwnedFd>,
    name: Option<HiddenName>,
    control: Control,
}

/// The name of an unfinished file. It is removed when this is dropped, or when the job is abandoned.
pub(crate) struct HiddenName {
    pub name: String,
    parent: Arc<OwnedFd>,
    control: Control,
}

impl HiddenName {
    /// `make` gives a file the name that it gets.
    fn new<T>(
        parent: &Arc<OwnedFd>,
        control: &Control,
        make: impl FnOnce(&[u8]) -> Result<T, Errno>,
    ) -> Result<(Self, T), Errno> {
        let (_hold, name) = (control.temporaries().hold()?, random_name());
        // A walk that sees the file must find it in this list.
        control.temporaries().parents().insert(name.clone(), Arc::clone(parent));
        let made = make(name.as_bytes()).inspect_err(|_| _ = control.temporaries().parents().remove(&name))?;
        Ok((Self { name, parent: Arc::clone(parent), control: control.clone() }, made))
    }
}

impl Drop for HiddenName {
    fn drop(&mut self) {
        remove(self.parent.as_fd(), self.name.as_bytes());
        self.control.temporaries().parents().remove(&self.name);
    }
}

impl Temporary {
    pub fn create(parent: BorrowedFd, mode: Mode, control: &Control) -> Result<Self, Errno> {
        Self::create_in(Arc::new(rustix::io::fcntl_dupfd_cloexec(parent, 0)?), mode, control)
    }

    pub fn create_in(parent: Arc<OwnedFd>, mode: Mode, control: &Control) -> Result<Self, Errno> {
        let nameless = rustix::fs::openat(&parent, ".", OFlags::RDWR | OFlags::TMPFILE | OFlags::CLOEXEC, mode);
        // An unnamed file can be linked later only through `/proc`, so it is used only if that is mounted.
        match nameless.ok().filter(|file| rustix::fs::stat(path_of(file)).is_ok()) {
            Some(file) => Ok(Self { file: file.into(), parent, name: None, control: control.clone() }),
            None => Self::create_named(parent, mode, control),
        }
    }

    pub fn create_named(parent: Arc<OwnedFd>, mode: Mode, control: &Control) -> Result<Self, Errno> {
        let (name, file) = HiddenName::new(&parent, control, |name| create_new(parent.as_fd(), name, mode))?;
        Ok(Self { file, parent, name: Some(name), control: control.clone() })
    }

    /// Closes the file, which needs a name from now on.
    pub fn into_hidden_name(mut self) -> Result<HiddenName, Errno> {
        let link = |own: &Self| HiddenName::new(&own.parent, &own.control, |name| own.take_name(name));
        self.name.take().map_or_else(|| link(&self).map(|(name, ())| name), Ok)
    }

    pub fn hidden_name(&self) -> Option<&str> {
        self.name.as_ref().map(|hidden| &*hidden.name)
    }

    pub fn parent(&self) -> BorrowedFd<'_> {
        self.parent.as_fd()
    }

    /// Reports any delayed write error, by syncing the file or by closing a duplicate of its descriptor.
    pub fn flush(&self, sync: bool) -> Result<(), Errno> {
        if sync { rustix::fs::fsync(&self.file) } else { close(rustix::io::fcntl_dupfd_cloexec(&self.file, 0)?.into()) }
    }

    /// Gives the file its final name. Fails with `EXIST` if the name is taken.
    pub fn take_name(&self, name: &[u8]) -> Result<(), Errno> {
        let parent = self.parent();
        let Some(HiddenName { name: own_name, .. }) = &self.name else {
            return rustix::fs::linkat(CWD, path_of(&self.file), parent, name, AtFlags::SYMLINK_FOLLOW);
        };
        rename_to_new(parent, own_name.as_bytes(), name)
    }
}

/// Fails with `EXIST` if the new name is taken.
pub(crate) fn rename_to_new(parent: BorrowedFd, old: &[u8], new: &[u8]) -> Result<(), Errno> {
    match rustix::fs::renameat_with(parent, old, parent, new, RenameFlags::NOREPLACE) {
        // Some network file systems do not support `NOREPLACE`.
        Err(Errno::INVAL | Errno::NOSYS) if stat_in(parent, new).is_ok() => Err(Errno::EXIST),
        Err(Errno::INVAL | Errno::NOSYS) => rustix::fs::renameat(parent, old, parent, new),
        renamed => renamed,
    }
}

pub(crate) fn random_name() -> String {
    format!(".warpack-{:016x}.part", RandomState::new().hash_one(0))
}

pub(crate) fn create_new(parent: BorrowedFd, name: &[u8], mode: Mode) -> Result<File, Errno> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, mode).map(File::from)
}

/// Closes a file and returns the error that dropping would ignore. NFS, for one, may report a full disk only then.
#[allow(unsafe_code)]
pub(crate) fn close(file: File) -> Result<(), Errno> {
    // SAFETY: the file has given up its descriptor.
    unsafe { rustix::io::try_close(file.into_raw_fd()) }
}

/// Removes a name after a failure. An error here is ignored, since the first failure is the one to report.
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
