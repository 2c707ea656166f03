//! Lets the writer read files from the disk.

use std::io;

use crate::api::{Notice, NoticeKind, Result};
use crate::tree::scan::item::{FolderOpener, Item};
use crate::tree::scan::source_file::SourceFile;
use crate::writer::content::{ContentSource, OpenContent, ReadTrouble, SequentialContent};

impl ContentSource for Item {
    type Opener = FolderOpener;
    type Open = SourceFile;

    fn open(&self, opener: &mut FolderOpener, may_map: bool) -> io::Result<SourceFile> {
        SourceFile::open(opener, self, may_map)
    }

    fn notice(&self, kind: NoticeKind) -> Notice {
        Item::notice(self, kind)
    }
}

impl OpenContent for SourceFile {
    fn read_at(&self, offset: u64, out: &mut [u8]) -> (usize, Option<io::Error>) {
        let outcome = self.read(offset, out);
        (outcome.size, outcome.error)
    }

    fn has_changed(&self) -> bool {
        SourceFile::has_changed(self)
    }

    fn has_shrunk(&self) -> bool {
        SourceFile::has_shrunk(self)
    }
}

/// Reads a file in order up to its size, or to its end if its size is 0, as it is under `/proc`.
pub(super) struct SequentialFile {
    pub source: SourceFile,
    pub offset: u64,
    pub error: Option<io::Error>,
}

impl SequentialContent for SequentialFile {
    fn fill(&mut self, out: &mut [u8]) -> Result<usize> {
        let left = match self.source.expected.size {
            // An ordinary file that has begun to grow might never end.
            0 if self.offset > 0 && self.source.has_changed() => 0,
            0 => u64::MAX,
            size => size - self.offset,
        };
        let wanted = left.min(out.len() as u64) as usize;
        let outcome = self.source.read(self.offset, &mut out[..wanted]);
        let was_cut = outcome.size < wanted && left != u64::MAX && self.source.has_changed();
        self.offset += outcome.size as u64;
        self.error = outcome.error.or_else(|| was_cut.then(ReadTrouble::shrank));
        Ok(outcome.size)
    }
}
