//! Saves the bytes of extracted files that are about to be replaced, since a stream cannot be read again.

use std::io;
use std::sync::Arc;

use crate::reader::records::record::Extent;
use crate::storage::temp_file::{TempFile, TempSpace};

/// A temporary file that keeps the content of replaced files, for the hard links and duplicates that still need it.
#[derive(Default)]
pub(super) struct ReplacedFiles {
    file: Option<Arc<TempFile>>,
    size: u64,
}

impl ReplacedFiles {
    /// Saves the extents of content that begins at `start` in `from`. Returns the temporary file, and the start there.
    pub fn save(
        &mut self,
        temp: &TempSpace,
        from: &TempFile,
        start: u64,
        extents: &[Extent],
    ) -> io::Result<(Arc<TempFile>, u64)> {
        let file = self.file.take().map_or_else(|| temp.create().map(Arc::new), Ok)?;
        let (file, saved_start, mut bytes) = (self.file.insert(file), self.size, Vec::new());
        for extent in extents {
            bytes.resize(extent.size as usize, 0);
            // If this fails, the extent's checksum will show it.
            let _ = from.read_exact_at(&mut bytes, start + extent.offset);
            file.write_all_at(&bytes, saved_start + extent.offset)?;
            self.size = saved_start + extent.offset + u64::from(extent.size);
        }
        Ok((Arc::clone(file), saved_start))
    }
}
