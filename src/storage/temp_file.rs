//! Keeps data for a while in a file that has no name, and that is encrypted if the archive is.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use aes::Aes256;
use ctr::Ctr64BE;
use ctr::cipher::{KeyIvInit, StreamCipher, StreamCipherSeek};
use zeroize::Zeroizing;

/// Data is encrypted in a copy, this much at a time.
const WRITE_STEP: usize = 256 << 10;

/// Where and how a job makes its temporary files.
#[derive(Clone, Default)]
pub(crate) struct TempSpace {
    pub directory: PathBuf,
    is_secret: bool,
}

impl TempSpace {
    /// Without a `directory`, the system's is used.
    pub fn new(directory: Option<&Path>, is_secret: bool) -> Self {
        Self { directory: directory.map_or_else(std::env::temp_dir, PathBuf::from), is_secret }
    }

    pub fn create(&self) -> io::Result<TempFile> {
        let mut key = self.is_secret.then(|| Box::new(Zeroizing::new([0; 32])));
        key.iter_mut().try_for_each(|key| getrandom::fill(&mut key[..])).map_err(io::Error::other)?;
        Ok(TempFile { file: tempfile::tempfile_in(&self.directory)?, key })
    }
}

/// A file in which each offset is written at most once. Its key, if it has one, exists only in this value.
pub(crate) struct TempFile {
    file: File,
    key: Option<Box<Zeroizing<[u8; 32]>>>,
}

impl From<File> for TempFile {
    fn from(file: File) -> Self {
        Self { file, key: None }
    }
}

impl TempFile {
    pub fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if self.key.is_none() {
            return self.file.write_all_at(bytes, offset);
        }
        bytes.chunks(WRITE_STEP).zip((offset..).step_by(WRITE_STEP)).try_for_each(|(part, offset)| {
            let mut part = part.to_vec();
            self.apply_key_stream(&mut part, offset).and_then(|()| self.file.write_all_at(&part, offset))
        })
    }

    pub fn read_exact_at(&self, out: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(out, offset).and_then(|()| self.apply_key_stream(out, offset))
    }

    /// Encrypts or decrypts with AES in counter mode, where the counter follows the offset.
    fn apply_key_stream(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        let Some(key) = &self.key else { return Ok(()) };
        let mut cipher = Ctr64BE::<Aes256>::new((&***key).into(), &Default::default());
        cipher.try_seek(offset).and_then(|()| cipher.try_apply_keystream(bytes)).map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Shape;

    #[test]
    fn a_secret_file_gives_back_any_range_and_shows_none_of_it() {
        let (file, text) = (TempSpace::new(None, true).create().unwrap(), Shape::Text.bytes(600_000, 1));
        for part in [0..5, 5..7, 7..600_000] {
            file.write_all_at(&text[part.clone()], part.start as u64).unwrap();
        }
        for part in [0..0, 3..4, 15..17, 16..32, 100..599_999] {
            let mut bytes = vec![0; part.len()];
            file.read_exact_at(&mut bytes, part.start as u64).unwrap();
            assert!(bytes == text[part]);
        }
        let stored = io::Read::bytes(io::BufReader::new(&file.file)).map(Result::unwrap);
        assert!(stored.zip(&text).filter(|(stored, byte)| stored == *byte).count() < text.len() / 128);
    }
}
