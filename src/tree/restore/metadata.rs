//! Gives a restored entry its owner, attributes, mode and time.

use std::collections::HashSet;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{self, AtFlags, Gid, Mode, Stat, Timespec, Timestamps, UTIME_NOW, Uid, XattrFlags};
use rustix::io::Errno;

use super::directories::TrackedDirectory;
use crate::api::path::join;
use crate::api::{Attribute, Entry, EntryKind, ExtractOptions, Notice, NoticeKind, Owner};
use crate::sys::acl;
use crate::sys::file::{path_of, stat_in};
use crate::sys::threads::locked;
use crate::tree::accounts::Accounts;

/// The setuid and setgid bits. On a file that the extracting user owns, they would hand out that user's rights.
const PRIVILEGE_BITS: u32 = 0o6000;
const SETGID: u32 = 0o2000;

/// The file that metadata is applied to.
#[derive(Clone, Copy)]
pub(super) enum Handle<'a> {
    Open(BorrowedFd<'a>),
    /// A link, FIFO or device node must not be opened, so it is given by its directory and its name.
    Named(BorrowedFd<'a>, &'a [u8]),
}

/// Applies entries' metadata as the options ask, and reports what the destination cannot hold.
pub(super) struct Metadata {
    preserve_all: bool,
    numeric_owner: bool,
    is_root: bool,
    /// Some directory of the destination has a default ACL, which new files may inherit.
    may_inherit: AtomicBool,
    accounts: Mutex<Accounts>,
    /// The kinds of lost metadata that have been reported, so that each kind gets only one notice.
    reported: Mutex<HashSet<&'static str>>,
}

impl Metadata {
    pub fn new(options: &ExtractOptions) -> Self {
        Self {
            preserve_all: options.preserve_all,
            numeric_owner: options.numeric_owner,
            is_root: rustix::process::geteuid().is_root(),
            may_inherit: false.into(),
            accounts: Mutex::default(),
            reported: Mutex::default(),
        }
    }

    /// Checks whether the directory has a default ACL. Call this before anything is made in the directory.
    pub fn note_directory(&self, directory: BorrowedFd) {
        let has_default = || {
            matches!(fs::getxattr(path_of(directory), Attribute::DEFAULT_ACL, &mut [0u8]), Ok(_) | Err(Errno::RANGE))
        };
        if !self.may_inherit.load(Relaxed) && has_default() {
            self.may_inherit.store(true, Relaxed);
        }
    }

    /// The mode to make a directory with, which is normally private until the extraction finishes. Where a later
    /// `chmod` would drop an inherited setgid bit, and no owner or ACL is to be set, it is the final mode at once.
    pub fn initial_mode(&self, parent: TrackedDirectory, entry: &Entry) -> Mode {
        let is_plain = !self.preserve_all && entry.attributes.is_empty() && !self.may_inherit.load(Relaxed);
        let early_bits = if parent.is_setgid_to_other_group && is_plain { entry.mode & !PRIVILEGE_BITS } else { 0 };
        Mode::RWXU | Mode::from_raw_mode(early_bits)
    }

    /// Applies the metadata of a file, link or node that this job has just made, and that is still private.
    pub fn apply(&self, handle: Handle, entry: &Entry, notices: &mut Vec<Notice>) {
        self.apply_to_new(handle, None, entry, notices);
    }

    /// Applies the metadata of a directory that this job has made, and whose current mode is `mode`.
    pub fn apply_to_directory(&self, handle: Handle, mode: u32, entry: &Entry, notices: &mut Vec<Notice>) {
        self.apply_to_new(handle, Some(mode & 0o7777), entry, notices);
    }

    fn apply_to_new(&self, handle: Handle, directory_mode: Option<u32>, entry: &Entry, notices: &mut Vec<Notice>) {
        let mut mode = entry.mode;
        // The owner is set first, since a change of owner clears setuid bits and capabilities.
        let owner = entry.owner.as_deref().filter(|_| self.preserve_all);
        let is_owned = owner.is_none_or(|owner| self.note("owners", self.set_owner(handle, owner), entry, notices));
        if !(self.preserve_all && is_owned) {
            // A setgid bit that a directory has inherited is the destination's choice, and not the archive's.
            mode = mode & !PRIVILEGE_BITS | directory_mode.unwrap_or(0) & SETGID;
        }
        if self.may_inherit.load(Relaxed) {
            // An inherited ACL would let in users whom the entry's mode kept out.
            for key in [Attribute::ACCESS_ACL].into_iter().chain(entry.is_directory().then_some(Attribute::DEFAULT_ACL))
            {
                self.note("extended attributes", handle.remove_attribute(key), entry, notices);
            }
        }
        if !entry.attributes.is_empty() {
            mode &= self.set_attributes(handle, entry, notices);
        }
        let has_its_mode = directory_mode == Some(mode) && entry.attributes.is_empty();
        if !has_its_mode && !matches!(entry.kind, EntryKind::Symlink(_)) {
            self.note("modes", handle.set_mode(mode), entry, notices);
        }
        self.note("times", handle.set_time(entry), entry, notices);

        self.note_foreign_attributes(entry, notices);
        let has_other_owner =
            self.is_root && entry.owner.as_ref().is_some_and(|owner| (owner.uid, owner.gid) != (0, 0));
        let is_privileged = entry.mode & PRIVILEGE_BITS != 0 || entry.attributes.iter().any(Attribute::is_privileged);
        if !self.preserve_all && (has_other_owner || is_privileged) && locked(&self.reported).insert("privileges") {
            notices.push(Notice::new(entry.path(), NoticeKind::NotPreserved));
        }
    }

    /// Applies only the time and the `user.` attributes, so that an existing directory keeps its access rights.
    pub fn apply_to_existing(&self, handle: Handle, entry: &Entry, notices: &mut Vec<Notice>) {
        let harmless = entry.attributes.iter().filter(|attribute| attribute.name.as_bytes().starts_with(b"user."));
        for attribute in harmless {
            self.note("extended attributes", handle.set_attribute(attribute), entry, notices);
        }
        // Another user's directory may be merged into, but its time is not ours to set.
        let set = handle.set_time(entry).or_else(|errno| if errno == Errno::PERM { Ok(()) } else { Err(errno) });
        self.note("times", set, entry, notices);
        self.note_foreign_attributes(entry, notices);
    }

    fn note_foreign_attributes(&self, entry: &Entry, notices: &mut Vec<Notice>) {
        if entry.attributes.iter().any(Attribute::is_foreign) && locked(&self.reported).insert("foreign attributes") {
            notices.push(Notice::new(entry.path(), NoticeKind::ForeignAttributes));
        }
    }

    fn restores(&self, attribute: &Attribute) -> bool {
        !attribute.is_foreign() && (self.preserve_all || !attribute.is_privileged())
    }

    /// Reports the first failure to restore each `part` of the metadata, and returns whether `step` succeeded.
    pub fn note(&self, part: &'static str, step: Result<(), Errno>, entry: &Entry, notices: &mut Vec<Notice>) -> bool {
        if let Err(errno) = step
            && locked(&self.reported).insert(part)
        {
            notices.push(Notice::new(entry.path(), NoticeKind::NotHeld(part, errno.into())));
        }
        step.is_ok()
    }

    fn set_owner(&self, handle: Handle, owner: &Owner) -> Result<(), Errno> {
        let (mut uid, mut gid) = (owner.uid, owner.gid);
        if !self.numeric_owner {
            let mut accounts = locked(&self.accounts);
            (uid, gid) = (accounts.uid(&owner.user).unwrap_or(uid), accounts.gid(&owner.group).unwrap_or(gid));
        }
        // `chown` takes an id of all ones to mean "leave unchanged".
        if uid == u32::MAX || gid == u32::MAX {
            return Err(Errno::INVAL);
        }
        let (uid, gid) = (Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)));
        match handle {
            Handle::Open(file) => fs::fchown(file, uid, gid),
            Handle::Named(parent, name) => fs::chownat(parent, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW),
        }
    }

    /// Sets the attributes, and returns a mask of the mode bits that are safe, which are fewer if the ACL failed.
    fn set_attributes(&self, handle: Handle, entry: &Entry, notices: &mut Vec<Notice>) -> u32 {
        if entry.is_file() {
            // Setting attributes takes write permission, which the umask may have withheld.
            self.note("modes", handle.set_mode(0o600), entry, notices);
        }
        let mut allowed = u32::MAX;
        // The order is reversed so that `user.` attributes are set before an ACL can take write permission away.
        for attribute in entry.attributes.iter().rev().filter(|attribute| self.restores(attribute)) {
            let is_set = self.note("extended attributes", handle.set_attribute(attribute), entry, notices);
            if !is_set && attribute.name == Attribute::ACCESS_ACL {
                allowed = acl::mode_without(entry.mode, &attribute.value);
            }
        }
        allowed
    }
}

impl Handle<'_> {
    /// A file system may refuse every change of mode, which is no loss if the file has that mode already.
    pub fn set_mode(self, mode: u32) -> Result<(), Errno> {
        let set = match self {
            Self::Open(file) => fs::fchmod(file, Mode::from_raw_mode(mode)),
            Self::Named(parent, name) => fs::chmodat(parent, name, Mode::from_raw_mode(mode), AtFlags::empty()),
        };
        set.or_else(|errno| if self.stat()?.st_mode & 0o7777 == mode { Ok(()) } else { Err(errno) })
    }

    fn stat(self) -> Result<Stat, Errno> {
        match self {
            Self::Open(file) => fs::fstat(file),
            Self::Named(parent, name) => stat_in(parent, name),
        }
    }

    fn set_attribute(self, Attribute { name: key, value }: &Attribute) -> Result<(), Errno> {
        match self {
            Self::Open(file) => fs::fsetxattr(file, key, value, XattrFlags::empty()),
            Self::Named(parent, name) => fs::lsetxattr(join(&path_of(parent), name), key, value, XattrFlags::empty()),
        }
    }

    fn remove_attribute(self, key: &str) -> Result<(), Errno> {
        let removed = match self {
            Self::Open(file) => fs::fremovexattr(file, key),
            Self::Named(parent, name) => fs::lremovexattr(join(&path_of(parent), name), key),
        };
        removed.or_else(|errno| if matches!(errno, Errno::NODATA | Errno::NOTSUP) { Ok(()) } else { Err(errno) })
    }

    fn set_time(self, entry: &Entry) -> Result<(), Errno> {
        let seconds = entry.modified.seconds;
        let times = Timestamps {
            // libfuse 2 silently ignores a request that leaves out one of the two times.
            last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
            last_modification: Timespec { tv_sec: seconds, tv_nsec: entry.modified.nanoseconds.into() },
        };
        match self {
            Self::Open(file) => fs::futimens(file, &times)?,
            Self::Named(parent, name) => fs::utimensat(parent, name, &times, AtFlags::SYMLINK_NOFOLLOW)?,
        }
        if (0..=i32::MAX.into()).contains(&seconds) {
            return Ok(());
        }
        // A file system silently clamps a time outside its range.
        if self.stat()?.st_mtime == seconds { Ok(()) } else { Err(Errno::RANGE) }
    }
}
