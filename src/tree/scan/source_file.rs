//! Reads a source file, and notices when it changes meanwhile.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::item::{FolderOpener, Item};
use crate::sys::file::extents::Extents;
use crate::sys::file::holes;
use crate::sys::file::status::Status;
use crate::sys::memory::mapping;

/// For a smaller read, setting up a mapping costs more than it saves.
const MIN_MAPPED: usize = 1 << 20;

/// An open source file, with the status that it is expected to keep while it is read.
pub(crate) struct SourceFile {
    file: File,
    /// The status that the file's entry records.
    pub expected: Status,
    /// How many bytes of the file's size have no blocks on the disk.
    pub unallocated: u64,
    may_map: bool,
    extents: OnceLock<Extents>,
}

/// How many bytes one read gave, and the error that ended it early, if any.
#[derive(Default)]
pub(crate) struct ReadOutcome {
    pub size: usize,
    pub error: Option<io::Error>,
}

impl SourceFile {
    /// Opens the file, and expects it to have the status that the walk saw.
    pub fn open(opener: &mut FolderOpener, item: &Item, may_map: bool) -> io::Result<Self> {
        let mut flags = OFlags::RDONLY | crate::sys::file::SAFE_OPEN_FLAGS;
        flags.set(OFlags::NOFOLLOW, !item.is_followed);
        let parent = opener.enter(&item.folder)?;
        let open = |flags| rustix::fs::openat(parent, &*item.leaf, flags, Mode::empty());
        let file = match open(flags) {
            Err(Errno::AGAIN) => wait_for_lease(open(flags | OFlags::PATH)?)?,
            opened => opened?,
        };
        Ok(Self { file: file.into(), expected: item.status, unallocated: 0, may_map, extents: OnceLock::new() })
    }

    /// Opens the file, and expects it to keep the status that it has now.
    pub fn open_afresh(opener: &mut FolderOpener, item: &Item, may_map: bool) -> io::Result<Self> {
        let source = Self::open(opener, item, may_map)?;
        let stat = rustix::fs::fstat(&source.file)?;
        let expected = Status::of(&stat);
        if !expected.file_type().is_file() {
            return Err(io::Error::other("it is no longer a regular file"));
        }
        let unallocated = expected.size.saturating_sub((stat.st_blocks as u64).saturating_mul(512));
        Ok(Self { expected, unallocated, ..source })
    }

    /// Whether the file is in sysfs, where the stated size is only an upper bound.
    pub fn overstates_size(&self) -> bool {
        const SYSFS: rustix::fs::FsWord = 0x6265_6572;
        self.unallocated > 0 && rustix::fs::fstatfs(&self.file).is_ok_and(|system| system.f_type == SYSFS)
    }

    /// Fills as much of `out` as the file has from `offset`.
    pub fn read(&self, offset: u64, out: &mut [u8]) -> ReadOutcome {
        // Mapping a hole in tmpfs would fill it in.
        let may_map = self.may_map && out.len() >= MIN_MAPPED && self.unallocated == 0;
        // If the file shrinks, a mapping shows zeros to the end of the last page, so the status is checked too.
        if may_map
            && offset + out.len() as u64 <= self.expected.size
            && mapping::copy(&self.file, offset, out)
            && !self.has_changed()
        {
            return ReadOutcome { size: out.len(), error: None };
        }
        // Holes are skipped, since reading one would fill the page cache with zeros.
        let mut size = 0;
        for data in self.extents().within(offset..offset + out.len() as u64) {
            let part = (data.start - offset) as usize..(data.end - offset) as usize;
            out[size..part.start].fill(0);
            let outcome = self.read_data(data.start, &mut out[part.clone()]);
            size = part.start + outcome.size;
            if size < part.end {
                return ReadOutcome { size, ..outcome };
            }
        }
        out[size..].fill(0);
        ReadOutcome { size: out.len(), error: None }
    }

    fn read_data(&self, offset: u64, out: &mut [u8]) -> ReadOutcome {
        let mut outcome = ReadOutcome::default();
        while outcome.size < out.len() && outcome.error.is_none() {
            match self.file.read_at(&mut out[outcome.size..], offset + outcome.size as u64) {
                Ok(0) => break,
                Ok(size) => outcome.size += size,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => outcome.error = Some(error),
            }
        }
        outcome
    }

    fn extents(&self) -> &Extents {
        let has_holes = self.unallocated > 0;
        self.extents
            .get_or_init(|| if has_holes { Extents::of(&self.file, self.expected.size) } else { Extents::dense() })
    }

    /// The offset of the first data at or after `offset`, or the expected size if only a hole follows.
    pub fn skip_hole(&self, offset: u64) -> u64 {
        self.extents().within(offset..self.expected.size).next().map_or(self.expected.size, |data| data.start)
    }

    /// Cuts the file at multiples of `piece_size`, and gives the part of each piece that is worth reading.
    pub fn pieces(&self, piece_size: usize) -> impl Iterator<Item = Range<u64>> {
        self.pieces_within(0..self.expected.size, piece_size)
    }

    /// Like `pieces`, for a range that starts at a cut.
    pub fn pieces_within(&self, range: Range<u64>, piece_size: usize) -> impl Iterator<Item = Range<u64>> {
        let (size, step, mut reached) = (range.end, piece_size as u64, range.start);
        std::iter::from_fn(move || {
            let first = Some(self.skip_hole(reached)).filter(|&data| data < size)?;
            let piece = first - first % step..size.min(first - first % step + step);
            reached = piece.end;
            let last = self.extents().within(piece.clone()).next_back()?.end;
            Some(holes::around(first..last, piece))
        })
    }

    /// Whether the file is known to have no extended attributes.
    pub fn lacks_attributes(&self) -> bool {
        // No name fits in one byte, so the call succeeds only if the list is empty.
        rustix::fs::flistxattr(&self.file, &mut [0u8]) == Ok(0)
    }

    pub fn current_status(&self) -> Option<Status> {
        rustix::fs::fstat(&self.file).ok().map(|stat| Status::of(&stat))
    }

    pub fn has_changed(&self) -> bool {
        !self.current_status().is_some_and(|status| status.is_same_version(&self.expected))
    }

    pub fn has_shrunk(&self) -> bool {
        self.current_status().is_some_and(|status| status.size < self.expected.size)
    }
}

/// Opens a file on which another program, such as a file server, holds a lease. The call blocks until the kernel has
/// broken the lease. Reopening the checked `handle` ensures that it does not block on a FIFO instead.
fn wait_for_lease(handle: OwnedFd) -> Result<OwnedFd, Errno> {
    if !Status::of(&rustix::fs::fstat(&handle)?).file_type().is_file() {
        return Err(Errno::AGAIN);
    }
    let open = || rustix::fs::open(crate::sys::file::path_of(&handle), OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    rustix::io::retry_on_intr(open)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_cut_short_gives_only_what_it_still_has() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, vec![7; 3 << 20]).unwrap();
        let expected = Status::of(&rustix::fs::fstat(&file).unwrap());
        let source = SourceFile {
            file: file.reopen().unwrap(),
            expected,
            unallocated: 0,
            may_map: true,
            extents: OnceLock::new(),
        };
        let mut out = vec![0; 2 << 20];
        assert_eq!((source.read(0, &mut out).size, source.has_changed()), (2 << 20, false));
        for size in [(2 << 20) - 10, 5000] {
            file.as_file().set_len(size as u64).unwrap();
            assert_eq!((source.read(0, &mut out).size, source.has_changed()), (size, true));
        }
    }
}
