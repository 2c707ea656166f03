//! Reads a source file, and notices when it changes meanwhile.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::item::{Item, Opener, Status};
use super::mapping;

/// Below this, setting up a mapping costs more than it saves.
const SMALLEST_MAPPED: usize = 1 << 20;

pub(crate) struct SourceFile {
    file: File,
    /// The file as its entry describes it.
    pub expected: Status,
    /// How much of its size the file system says that it has no blocks for.
    pub unallocated: u64,
    may_map: bool,
}

/// How reading one range went.
#[derive(Default)]
pub(crate) struct ReadOutcome {
    pub size: usize,
    pub error: Option<io::Error>,
}

impl SourceFile {
    /// Expects the file to be as the walk saw it.
    pub fn open(opener: &mut Opener, item: &Item, may_map: bool) -> io::Result<Self> {
        let mut flags = OFlags::RDONLY | super::WARY;
        flags.set(OFlags::NOFOLLOW, !item.is_followed);
        let file = rustix::fs::openat(opener.enter(&item.folder)?, &*item.leaf, flags, Mode::empty())?.into();
        Ok(Self { file, expected: item.status, unallocated: 0, may_map })
    }

    /// Expects the file to stay as it is now.
    pub fn open_afresh(opener: &mut Opener, item: &Item, may_map: bool) -> io::Result<Self> {
        let source = Self::open(opener, item, may_map)?;
        let stat = rustix::fs::fstat(&source.file)?;
        let expected = Status::of(&stat);
        if !expected.file_type().is_file() {
            return Err(io::Error::other("it is no longer a regular file"));
        }
        let unallocated = expected.size.saturating_sub((stat.st_blocks as u64).saturating_mul(512));
        Ok(Self { expected, unallocated, ..source })
    }

    /// Files under `/sys` claim a size that is only a bound.
    pub fn overstates_size(&self) -> bool {
        const SYSFS: rustix::fs::FsWord = 0x6265_6572;
        self.unallocated > 0 && rustix::fs::fstatfs(&self.file).is_ok_and(|system| system.f_type == SYSFS)
    }

    /// Fills as much of `out` as the file has from `offset`.
    pub fn read(&self, offset: u64, out: &mut [u8]) -> ReadOutcome {
        // Mapping a hole in tmpfs would fill it in.
        let may_map = self.may_map && out.len() >= SMALLEST_MAPPED && self.unallocated == 0;
        // A mapping shows zeros, not an error, from a new end to the end of its page.
        if may_map
            && offset + out.len() as u64 <= self.expected.size
            && mapping::copy(&self.file, offset, out)
            && !self.has_changed()
        {
            return ReadOutcome { size: out.len(), error: None };
        }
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

    /// The file has only zeros from `offset` up to the result, which is at most its expected size.
    pub fn skip_hole(&self, offset: u64) -> u64 {
        match (self.unallocated > 0).then(|| rustix::fs::seek(&self.file, SeekFrom::Data(offset))) {
            Some(Ok(data)) => data.max(offset).min(self.expected.size),
            Some(Err(Errno::NXIO)) => self.expected.size,
            _ => offset,
        }
    }

    /// The offsets of the pieces that may hold anything but zeros.
    pub fn piece_offsets(&self, piece_size: usize) -> impl Iterator<Item = u64> {
        let (size, step) = (self.expected.size, piece_size as u64);
        let from =
            move |offset| Some(self.skip_hole(offset)).filter(|&data| data < size).map(|data| data - data % step);
        std::iter::successors(from(0), move |offset| from(offset + step))
    }

    /// False also if that cannot be told.
    pub fn lacks_attributes(&self) -> bool {
        // No name fits in one byte.
        rustix::fs::flistxattr(&self.file, &mut [0u8]) == Ok(0)
    }

    pub fn has_changed(&self) -> bool {
        !rustix::fs::fstat(&self.file).is_ok_and(|stat| Status::of(&stat) == self.expected)
    }

    pub fn has_shrunk(&self) -> bool {
        rustix::fs::fstat(&self.file).is_ok_and(|stat| (stat.st_size as u64) < self.expected.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_cut_short_gives_only_what_it_still_has() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, vec![7; 3 << 20]).unwrap();
        let expected = Status::of(&rustix::fs::fstat(&file).unwrap());
        let source = SourceFile { file: file.reopen().unwrap(), expected, unallocated: 0, may_map: true };
        let mut out = vec![0; 2 << 20];
        assert_eq!((source.read(0, &mut out).size, source.has_changed()), (2 << 20, false));
        for size in [(2 << 20) - 10, 5000] {
            file.as_file().set_len(size as u64).unwrap();
            assert_eq!((source.read(0, &mut out).size, source.has_changed()), (size, true));
        }
    }
}
