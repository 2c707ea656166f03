//! Keeps the block frames that the reader of a stream may need again, in a temporary file.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;

use crate::frames::reader::FrameReader;
use crate::storage::FileStorage;
use crate::sys::threads::locked;

/// Each frame is here as it is in the archive, sealed or not, and at the same offset. The rest of the file stays a hole.
pub(super) struct Spool {
    file: File,
    pub frames: FrameReader<'static>,
    offsets: Mutex<HashSet<u64>>,
}

impl Spool {
    pub fn create(source: &FrameReader, directory: &Path) -> io::Result<Self> {
        let file = tempfile::tempfile_in(directory)?;
        let mut frames = source.with_storage(FileStorage::growing(file.try_clone()?, directory.into()));
        // Damage that is found here is the archive's.
        frames.name.clone_from(&source.name);
        Ok(Self { file, frames, offsets: Mutex::default() })
    }

    /// Adds a frame, which is given in consecutive parts.
    pub fn add(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        let write = |offset, part: &&[u8]| self.file.write_all_at(part, offset).map(|()| offset + part.len() as u64);
        parts.iter().try_fold(offset, write).map(|_| _ = locked(&self.offsets).insert(offset))
    }

    pub fn has(&self, offset: u64) -> bool {
        locked(&self.offsets).contains(&offset)
    }
}
