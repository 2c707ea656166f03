//! Copies an input to a temporary file, for a job that reads it more than once.

use std::io;
use std::path::{Path, PathBuf};

use super::Storage;
use super::access::{ReadFrom, is_unreadable, read_around_errors};
use super::input::fill;
use super::temp_file::{TempFile, TempSpace};
use crate::api::setting::SPOOL_DATA;
use crate::api::{Control, IoContext, Result};

const SPOOL_STEP: usize = 1 << 20;

pub(super) struct SpooledInput {
    file: TempFile,
    size: u64,
    name: PathBuf,
}

impl SpooledInput {
    /// Unreadable sectors become zeros, which are damage as well.
    pub fn copy_of(storage: &dyn Storage, name: &Path, temp: &TempSpace, control: &Control) -> Result<Self> {
        let read = |offset, out: &mut [u8]| match fill(&mut ReadFrom { storage, offset }, out) {
            Err(error) if is_unreadable(&error) && storage.size().is_some() => Ok(None),
            read => read.map(Some).or_cannot("read", name),
        };
        let file = temp.create().or_cannot(SPOOL_DATA, &temp.directory)?;
        let (mut copy, mut bytes) = (SpooledInput { file, size: 0, name: name.into() }, vec![0; SPOOL_STEP]);
        loop {
            control.check()?;
            let size = match read(copy.size, &mut bytes)? {
                Some(size) => size,
                None => {
                    read_around_errors(copy.size, &mut bytes, &read)?;
                    storage.size().unwrap_or(0).saturating_sub(copy.size).min(SPOOL_STEP as u64) as usize
                }
            };
            if size == 0 {
                return Ok(copy);
            }
            copy.file.write_all_at(&bytes[..size], copy.size).or_cannot(SPOOL_DATA, &temp.directory)?;
            copy.size += size as u64;
        }
    }
}

impl Storage for SpooledInput {
    fn size(&self) -> Option<u64> {
        Some(self.size)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let size = self.size.saturating_sub(offset).min(out.len() as u64) as usize;
        self.file.read_exact_at(&mut out[..size], offset).map(|()| size)
    }

    fn name(&self) -> PathBuf {
        self.name.clone()
    }
}
