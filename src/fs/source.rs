//! Reads a source file, and notices when it changes meanwhile.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags, Stat};

use super::{FileId, mapping};

/// Below this, setting up a mapping costs more than it saves.
const SMALLEST_MAPPED: usize = 1 << 20;

/// What a change to a file's content would alter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    id: FileId,
    size: u64,
    times: [i64; 4],
}

impl Fingerprint {
    pub fn of(stat: &Stat) -> Self {
        let times = [stat.st_mtime, stat.st_mtime_nsec as i64, stat.st_ctime, stat.st_ctime_nsec as i64];
        Self { id: FileId::of(stat), size: stat.st_size as u64, times }
    }
}

pub(crate) struct SourceFile {
    file: File,
    /// The file as the walk saw it, which is what its entry describes.
    expected: Fingerprint,
}

/// How reading one range went.
#[derive(Default)]
pub(crate) struct Reading {
    pub size: usize,
    pub changed: bool,
    pub error: Option<io::Error>,
}

impl SourceFile {
    pub fn open(path: &Path, expected: Fingerprint) -> io::Result<Self> {
        // The file may have become a link, a FIFO or a terminal since the walk saw it.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        Ok(Self { file: rustix::fs::open(path, flags, Mode::empty())?.into(), expected })
    }

    /// Fills as much of `out` as the file has from `offset`.
    pub fn read(&self, offset: u64, out: &mut [u8]) -> Reading {
        let may_map = out.len() >= SMALLEST_MAPPED && offset + out.len() as u64 <= self.expected.size;
        // A mapping shows zeros, not an error, from a new end to the end of its page.
        if may_map && mapping::copy(&self.file, offset, out) && !self.has_changed() {
            return Reading { size: out.len(), ..Reading::default() };
        }
        let mut reading = Reading::default();
        while reading.size < out.len() && reading.error.is_none() {
            match self.file.read_at(&mut out[reading.size..], offset + reading.size as u64) {
                Ok(0) => break,
                Ok(size) => reading.size += size,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => reading.error = Some(error),
            }
        }
        Reading { changed: self.has_changed(), ..reading }
    }

    fn has_changed(&self) -> bool {
        let same =
            |stat: Stat| FileType::from_raw_mode(stat.st_mode).is_file() && Fingerprint::of(&stat) == self.expected;
        !rustix::fs::fstat(&self.file).is_ok_and(same)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_cut_short_gives_only_what_it_still_has() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, vec![7; 3 << 20]).unwrap();
        let source = SourceFile::open(file.path(), Fingerprint::of(&rustix::fs::fstat(&file).unwrap())).unwrap();
        let mut out = vec![0; 2 << 20];
        let whole = source.read(0, &mut out);
        assert_eq!((whole.size, whole.changed), (2 << 20, false));
        for size in [(2 << 20) - 10, 5000] {
            file.as_file().set_len(size as u64).unwrap();
            let short = source.read(0, &mut out);
            assert_eq!((short.size, short.changed), (size, true));
        }
    }
}
