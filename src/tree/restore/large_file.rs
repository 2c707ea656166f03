//! Fills a file of several blocks.

use std::io;

use super::directories::TrackedDirectory;
use crate::sys::file::temporary::Temporary;
use crate::sys::file::{holes, writeback};
use crate::sys::memory::buffer::HUGE_PAGE;
use crate::sys::memory::huge_pages::HugePages;

/// A file that many threads may fill before it has a name. Dropping it unfinished removes it.
pub(crate) struct LargeFile {
    pub(super) temporary: Temporary,
    pub(super) directory: TrackedDirectory,
    pub(super) huge_pages: Option<HugePages>,
    /// Whether the file will be synced, so that each part should go to the disk as soon as it is written.
    pub(super) writes_behind: bool,
}

impl LargeFile {
    /// The name is empty unless the file was begun as a shared one, or its file system needs one.
    pub fn hidden_name(&self) -> &[u8] {
        self.temporary.hidden_name().unwrap_or_default().as_bytes()
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_to_cache(offset, bytes)?;
        if self.writes_behind {
            writeback::start(&self.temporary.file, offset..offset + bytes.len() as u64);
        }
        Ok(())
    }

    fn write_to_cache(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let file = &self.temporary.file;
        let Some(huge_pages) = self.huge_pages.as_ref().filter(|_| offset.is_multiple_of(HUGE_PAGE as u64)) else {
            return holes::write_sparsely(file, offset, bytes).map(drop);
        };
        for (part, offset) in bytes.chunks(HUGE_PAGE).zip((offset..).step_by(HUGE_PAGE)) {
            let page = (part.len() == HUGE_PAGE && !holes::has_any(part)).then(|| huge_pages.make(file, offset));
            if !page.flatten().is_some_and(|mut page| page.write(0, part)) {
                holes::write_sparsely(file, offset, part)?;
            }
        }
        Ok(())
    }
}
