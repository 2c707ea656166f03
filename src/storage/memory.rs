//! Lets byte slices and vectors hold archives.

use std::io::{self, Read};

use super::Storage;
use super::sink::Sink;

impl Storage for [u8] {
    fn size(&self) -> Option<u64> {
        Some(self.len() as u64)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        (&self[offset.min(self.len() as u64) as usize..]).read(out)
    }
}

impl Storage for Vec<u8> {
    fn size(&self) -> Option<u64> {
        self.as_slice().size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        self.as_slice().read_at(offset, out)
    }
}

impl Sink for Vec<u8> {}
