//! Reads the fields of a member's header, as its extended headers amend them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use ::tar::Header;

use super::extensions::Overrides;
use crate::api::path::as_path;
use crate::api::{DeviceNumber, Entry, EntryKind, Owner, Timestamp};
use crate::format::MAX_DATA_SIZE;
use crate::format::row::{MAX_ACCOUNT_NAME, MAX_PATH_SIZE};
use crate::tar::{pax, until_nul};

/// A member's header with its overrides. Each method that returns an `Option` gives `None` for a malformed number.
pub(crate) struct HeaderFields<'a> {
    pub header: &'a Header,
    pub overrides: &'a Overrides<'a>,
}

impl HeaderFields<'_> {
    pub fn flag(&self) -> u8 {
        self.header.as_old().linkflag[0]
    }

    /// The size that the header states for the data after it.
    pub fn size(&self) -> Option<u64> {
        let size = self.overrides.size.map_or_else(|| unsigned(&self.header.as_old().size), pax::decimal);
        // Readers ignore this field of a hard link, so writers may leave anything there.
        size.filter(|&size| size <= MAX_DATA_SIZE).or((self.flag() == b'1').then_some(0))
    }

    pub fn link_target(&self) -> PathBuf {
        to_path(self.overrides.link_target.unwrap_or(until_nul(&self.header.as_old().linkname)))
    }

    /// The entry without its attributes. Consecutive members mostly have one owner, so `last_owner` is shared if equal.
    pub fn entry(&self, last_owner: &mut Arc<Owner>) -> Option<Entry> {
        let (old, short_path) = (self.header.as_old(), self.header.path_bytes());
        let path = self.overrides.sparse_name.or(self.overrides.path).unwrap_or(&short_path);
        let owner = self.owner()?;
        if owner != **last_owner {
            *last_owner = Arc::new(owner);
        }
        let whole_seconds = || Some(Timestamp { seconds: i64::try_from(number(&old.mtime)?).ok()?, nanoseconds: 0 });
        Some(Entry {
            mode: (number(&old.mode)? & 0o7777) as u32,
            modified: self.overrides.modified.map_or_else(whole_seconds, pax::parse_time)?,
            owner: Some(Arc::clone(last_owner)),
            ..Entry::new(to_path(path), self.kind(path)?)
        })
    }

    fn kind(&self, path: &[u8]) -> Option<EntryKind> {
        Some(match self.flag() {
            b'1' => EntryKind::File,
            b'2' => EntryKind::Symlink(self.link_target()),
            b'3' => EntryKind::CharacterDevice(self.device()?),
            b'4' => EntryKind::BlockDevice(self.device()?),
            b'5' | b'D' => EntryKind::Directory,
            b'6' => EntryKind::Fifo,
            // Before directories had a type of their own, a slash marked them.
            0 | b'0' | b'7' if path.ends_with(b"/") => EntryKind::Directory,
            _ if path.ends_with(b"/") && self.size()? == 0 => EntryKind::Directory,
            // POSIX has readers take an unknown type for a regular file.
            _ => EntryKind::File,
        })
    }

    fn device(&self) -> Option<DeviceNumber> {
        let gnu = self.header.as_gnu().map(|gnu| (gnu.dev_major, gnu.dev_minor));
        let ustar = self.header.as_ustar().map(|ustar| (ustar.dev_major, ustar.dev_minor));
        let (major, minor) = gnu.or(ustar).unwrap_or_default();
        Some(DeviceNumber {
            major: id(self.overrides.device_major, &major)?,
            minor: id(self.overrides.device_minor, &minor)?,
        })
    }

    fn owner(&self) -> Option<Owner> {
        // A longer name matches no account, so it is dropped and the number is used.
        let name = |text: Option<&[u8]>| {
            OsStr::from_bytes(text.filter(|text| text.len() <= MAX_ACCOUNT_NAME).unwrap_or_default()).to_owned()
        };
        Some(Owner {
            uid: id(self.overrides.uid, &self.header.as_old().uid)?,
            gid: id(self.overrides.gid, &self.header.as_old().gid)?,
            user: name(self.overrides.user.or(self.header.username_bytes())),
            group: name(self.overrides.group.or(self.header.groupname_bytes())),
        })
    }
}

/// Converts a path, and cuts one that is far too long to store, since it is copied several times before it is refused.
fn to_path(text: &[u8]) -> PathBuf {
    const MAX_KEPT_SIZE: usize = 2 * MAX_PATH_SIZE;
    if text.len() <= MAX_KEPT_SIZE {
        return as_path(text).into();
    }
    // The dots keep the cut path too long, whatever its start shrinks to when it is made relative.
    as_path(&[&text[..MAX_PATH_SIZE], &[b'.'; MAX_PATH_SIZE + 1]].concat()).into()
}

/// Reads a 32-bit id from a PAX value or else a header field. Some systems write `nobody` as -2.
fn id(text: Option<&[u8]>, field: &[u8]) -> Option<u32> {
    let id = text.map_or_else(|| number(field), |text| str::from_utf8(text).ok()?.parse().ok())?;
    u32::try_from(id).ok().or(i32::try_from(id).ok().map(i32::cast_unsigned))
}

/// Reads a numeric field: octal digits up to a space or a 0 byte or, if the top bit is set, two's complement in the
/// bits below it. A blank field is 0.
fn number(field: &[u8]) -> Option<i128> {
    match field {
        [first @ 0x80..=0xff, rest @ ..] => {
            Some(rest.iter().fold(i128::from((first << 1) as i8 >> 1), |sum, &byte| sum << 8 | i128::from(byte)))
        }
        _ => match until_nul(field).trim_ascii_start().split(u8::is_ascii_whitespace).next()? {
            [] => Some(0),
            digits => i128::from_str_radix(str::from_utf8(digits).ok()?, 8).ok(),
        },
    }
}

pub(crate) fn unsigned(field: &[u8]) -> Option<u64> {
    u64::try_from(number(field)?).ok()
}
