//! Lists directories one after another.

use std::io;
use std::os::fd::OwnedFd;

use walkdir::cursor::{Dir, ReadDirBuffer};

use super::anchor::Anchor;
use super::item::Folder;
use crate::sys::file::READABLE_DIRECTORY;

/// Reads directories, and reuses its buffer and its anchor from one to the next.
#[derive(Default)]
pub(crate) struct Lister {
    buffer: ReadDirBuffer,
    anchor: Anchor,
}

impl Lister {
    /// Returns the open directory and the sorted names in it.
    pub fn list(&mut self, folder: &Folder) -> io::Result<(OwnedFd, Vec<Vec<u8>>)> {
        let handle = folder.open_from(&mut self.anchor, READABLE_DIRECTORY)?;
        let (mut reader, mut leaves) = (Dir::from(handle.try_clone()?).read_dir(&mut self.buffer)?, Vec::new());
        while let Some(child) = reader.next() {
            leaves.push(child?.file_name().as_encoded_bytes().to_vec());
        }
        leaves.sort_unstable();
        // A directory that changes while it is listed may give a name twice.
        leaves.dedup();
        Ok((handle, leaves))
    }
}
