//! Handles stored paths, which are the bytes that name an entry, with `/` between their parts.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use super::notice::NoticeKind;

/// The name that a path is stored under: the path without `.`, a leading `/`, or anything up to its last `..`.
pub(crate) fn stored_name(path: &Path) -> Vec<u8> {
    let mut name = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(part) => name.push(part),
            Component::ParentDir => name.clear(),
            _ => {}
        }
    }
    name.into_os_string().into_vec()
}

pub(crate) fn as_path(name: &[u8]) -> &Path {
    Path::new(std::ffi::OsStr::from_bytes(name))
}

/// Joins two parts of a stored path, of which the first may be empty.
pub(crate) fn join(parent: &[u8], leaf: &[u8]) -> Vec<u8> {
    if parent.is_empty() { leaf.into() } else { [parent, leaf].join(&b'/') }
}

/// Splits a stored path into its parent, which may be empty, and its last part.
pub(crate) fn split(name: &[u8]) -> (&[u8], &[u8]) {
    memchr::memrchr(b'/', name).map_or((&[], name), |slash| (&name[..slash], &name[slash + 1..]))
}

/// The path of each directory above `name`, deepest first.
pub(crate) fn parents_of(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr::memrchr_iter(b'/', name).map(|slash| &name[..slash])
}

pub(crate) fn check_relative(path: &[u8]) -> Result<(), NoticeKind> {
    if path.starts_with(b"/") {
        return Err(NoticeKind::Refused("its path is absolute"));
    }
    path.split(|&byte| byte == b'/').try_for_each(|part| match part {
        b".." => Err(NoticeKind::Refused("its path contains `..`")),
        b"" | b"." => Err(NoticeKind::Refused("its path has an empty or `.` part")),
        _ => Ok(()),
    })
}

/// Whether a path ends in `/` or `/.`, and so means the directory that a symbolic link leads to.
pub(crate) fn means_directory(path: &Path) -> bool {
    let text = path.as_os_str().as_encoded_bytes();
    text.ends_with(b"/") || text.ends_with(b"/.")
}

pub(crate) fn fold_case(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_lowercase()
}

/// A 128-bit hash that stands for a path in sets that would be too large if they held the paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NameHash([u8; 16]);

impl NameHash {
    pub const MIN: Self = Self([0; 16]);
    pub const MAX: Self = Self([u8::MAX; 16]);

    pub fn of(name: &[u8]) -> Self {
        let hash = blake3::hash(name);
        Self(std::array::from_fn(|place| hash.as_bytes()[place]))
    }
}
