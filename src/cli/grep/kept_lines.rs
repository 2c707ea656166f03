//! Reads the lines of a file that the sieve has kept, and remembers what lay between them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Read};

use memchr::{memchr, memchr_iter};
use warpack::{ContentPart, Entries, Result};

/// This much of a file is looked at before any of its lines is printed, to learn whether it is binary.
const READ_AHEAD: usize = 1 << 20;

/// What the searcher cannot see of the file that has been read so far.
#[derive(Default)]
pub struct Omissions {
    pub has_zero_byte: bool,
    /// For each gap that the search has not passed, the number of kept lines before it and of lines in it.
    gaps: VecDeque<(u64, u64)>,
    passed_lines: u64,
}

impl Omissions {
    /// The number in the file of the line that has this number among the kept ones. Lines must be asked for in order.
    pub fn line_number(&mut self, among_kept: u64) -> u64 {
        while let Some((_, lines)) = self.gaps.pop_front_if(|(before, _)| *before < among_kept) {
            self.passed_lines += lines;
        }
        among_kept + self.passed_lines
    }
}

pub struct KeptLines<'a, 'b, 'c> {
    entries: &'a mut Entries<'b, 'c>,
    buffer: &'a mut Vec<u8>,
    position: usize,
    /// The zeros of a hole that follow the buffer.
    zeros: u64,
    omissions: &'a RefCell<Omissions>,
    /// The kept lines so far, if lines are counted.
    lines: Option<u64>,
    /// Whether the lines of a binary file are printed, so that its holes must have their true length.
    is_all_text: bool,
}

impl<'a, 'b, 'c> KeptLines<'a, 'b, 'c> {
    pub fn new(
        entries: &'a mut Entries<'b, 'c>,
        buffer: &'a mut Vec<u8>,
        omissions: &'a RefCell<Omissions>,
        counts_lines: bool,
        is_all_text: bool,
    ) -> Self {
        Self { entries, buffer, position: 0, zeros: 0, omissions, lines: counts_lines.then_some(0), is_all_text }
    }

    /// Replaces the buffer's content. Returns false at the file's end.
    pub fn refill(&mut self) -> Result<bool> {
        let (mut omissions, mut seen) = (self.omissions.borrow_mut(), 0);
        let count = |bytes: &[u8]| memchr_iter(b'\n', bytes).count() as u64;
        self.buffer.clear();
        self.position = 0;
        while self.zeros == 0 && (seen < READ_AHEAD || self.buffer.is_empty()) {
            let (bytes, is_kept) = match self.entries.next_part()? {
                None => break,
                Some(ContentPart::Kept(bytes)) => (bytes, true),
                Some(ContentPart::Dropped(bytes)) => (bytes, false),
                Some(ContentPart::Hole(size)) if self.is_all_text => {
                    self.zeros = size;
                    continue;
                }
                Some(ContentPart::Hole(_)) => (&b"\0"[..], true),
                // What lies on either side of the loss is not one line.
                Some(ContentPart::Lost(_)) => (&b"\n"[..], true),
            };
            seen += bytes.len();
            omissions.has_zero_byte = omissions.has_zero_byte || !self.is_all_text && memchr(0, bytes).is_some();
            match &mut self.lines {
                Some(lines) if is_kept => *lines += count(bytes),
                Some(lines) => omissions.gaps.push_back((*lines, count(bytes))),
                None => {}
            }
            self.buffer.extend_from_slice(if is_kept { bytes } else { &[] });
        }
        Ok(!self.buffer.is_empty() || self.zeros > 0)
    }
}

impl Read for KeptLines<'_, '_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.position == self.buffer.len() && self.zeros == 0 {
            self.refill()?;
        }
        if self.position < self.buffer.len() {
            return (&self.buffer[self.position..]).read(out).inspect(|size| self.position += size);
        }
        io::repeat(0).take(self.zeros).read(out).inspect(|&size| self.zeros -= size as u64)
    }
}
