//! Keeps decoded blocks in a temporary file, for duplicates that read a little of more blocks than can be cached.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use crate::storage::temp_file::{TempFile, TempSpace};

pub(super) struct Scratch {
    file: TempFile,
    size: u64,
    /// Where each block starts in the file, by the offset of its frame.
    starts: HashMap<u64, u64>,
    buffer: Vec<u8>,
}

impl Scratch {
    pub fn create(temp: &TempSpace) -> io::Result<Self> {
        Ok(Self { file: temp.create()?, size: 0, starts: HashMap::new(), buffer: Vec::new() })
    }

    pub fn add(&mut self, frame_offset: u64, original: &[u8]) -> io::Result<()> {
        self.file.write_all_at(original, self.size)?;
        self.starts.insert(frame_offset, self.size);
        self.size += original.len() as u64;
        Ok(())
    }

    /// Reads a part of a block, which `bytes` then gives. Returns false if the block is not here, or cannot be read.
    pub fn load(&mut self, frame_offset: u64, part: &Range<usize>) -> bool {
        let Some(start) = self.starts.get(&frame_offset) else { return false };
        self.buffer.resize(part.len(), 0);
        self.file.read_exact_at(&mut self.buffer, start + part.start as u64).is_ok()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }
}
