//! An archive that is a regular file, and so can be read at any offset.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use crate::api::Control;
use crate::sys::file::extents::Extents;
use crate::sys::file::holes::{self, ZEROS};

pub(crate) struct ArchiveFile {
    pub file: File,
    /// Where the archive ends. Only padding may follow.
    pub size: u64,
    /// The file's length and time when it was opened; `None` for a file that this job writes itself.
    version: Option<(u64, SystemTime)>,
}

impl ArchiveFile {
    pub fn can_be(mut file: &File) -> bool {
        file.metadata().is_ok_and(|metadata| metadata.is_file())
            && file.stream_position().is_ok_and(|position| position == 0)
    }

    pub fn open(file: File) -> io::Result<Self> {
        let version = version_of(&file)?;
        Ok(Self { file, size: version.0, version: Some(version) })
    }

    pub fn growing(file: File) -> Self {
        Self { file, size: u64::MAX, version: None }
    }

    /// Whether it has been written to since it was opened. A new name, mode or link does not count.
    pub fn has_changed(&self) -> bool {
        self.version.is_some_and(|version| version_of(&self.file).is_ok_and(|now| now != version))
    }

    /// Fills as much of `out` as the archive has.
    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let size = self.size.saturating_sub(offset).min(out.len() as u64) as usize;
        self.file.read_exact_at(&mut out[..size], offset).map(|()| size)
    }

    /// The offset after the last byte that is not zero.
    pub fn end_of_nonzero_bytes(&self, control: &Control) -> io::Result<u64> {
        // A medium's image may end in a hole of any size, which need not be read.
        let last_data = Extents::of(&self.file, self.size).within(0..self.size).next_back();
        let (mut end, mut bytes) = (last_data.map_or(0, |data| data.end), vec![0; ZEROS.len()]);
        while end > 0 {
            control.check()?;
            let start = end.saturating_sub(bytes.len() as u64);
            let size = self.read_at(start, &mut bytes)?;
            if !holes::is_zero(&bytes[..size]) {
                let zeros = bytes[..size].iter().rev().take_while(|&&byte| byte == 0).count();
                return Ok(start + (size - zeros) as u64);
            }
            end = start;
        }
        Ok(0)
    }
}

fn version_of(file: &File) -> io::Result<(u64, SystemTime)> {
    file.metadata().and_then(|metadata| Ok((metadata.len(), metadata.modified()?)))
}
