//! Tells whether two names refer to the same file, even where inode numbers are unreliable.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{Mode, OFlags};

use super::item::Item;
use crate::sys::file::DIRECTORY_HANDLE;
use crate::sys::file::file_system::has_true_inode_numbers;
use crate::sys::file::known_file::{HANDLE, KnownFile};

/// Remembers for each device whether its inode numbers identify its files.
#[derive(Default)]
pub(crate) struct InodeNumbers(HashMap<u64, bool>);

impl InodeNumbers {
    pub fn are_true_for(&mut self, item: &Item) -> bool {
        *self.0.entry(item.status.id.device).or_insert_with(|| {
            let mut flags = HANDLE;
            flags.set(OFlags::NOFOLLOW, !item.is_followed);
            let open = |parent| Ok(rustix::fs::openat(parent, &*item.leaf, flags, Mode::empty())?);
            item.folder.open(DIRECTORY_HANDLE).and_then(open).is_ok_and(has_true_inode_numbers)
        })
    }

    /// Whether another item may be the same file as `item`, and inode numbers can be trusted to show that.
    pub fn can_reveal_aliases_of(&mut self, item: &Item) -> bool {
        (item.has_other_names || item.is_followed) && self.are_true_for(item)
    }
}

/// Whether two items with the same leaf name are the same source.
pub(super) fn is_same_source(a: &Item, b: &Item) -> bool {
    let folder = |item: &Item| KnownFile::at(&item.folder.source);
    let has_same_folder = || folder(a).is_ok_and(|own| folder(b).is_ok_and(|other| own.is(&other)));
    let has_same_number = || a.status.id == b.status.id && InodeNumbers::default().are_true_for(a);
    a.is_followed == b.is_followed && (a.source() == b.source() || has_same_folder()) || has_same_number()
}

impl Item {
    /// Whether this item is the known file.
    pub fn is(&self, known: &KnownFile) -> bool {
        known.has(self.status.id, || {
            // Resolving a path is slow, so the name is tried first.
            let has_name = known.real_path.as_ref()?.file_name()?.as_bytes() == &*self.leaf;
            (has_name || self.is_followed).then(|| self.source().canonicalize().ok())?
        })
    }

    /// Whether this item may be the known file, though nothing proves it.
    pub fn resembles(&self, known: &KnownFile) -> bool {
        known.status.has_same_outline(&self.status)
            && KnownFile::at(&self.source()).is_ok_and(|own| known.resembles(&own))
    }
}
