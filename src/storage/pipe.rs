//! A reader that is addressed by offset, like a file, as long as the offsets only go forward.

use std::io::{self, BufReader, Read};
use std::sync::Mutex;

use super::input::fill;
use crate::sys::threads::locked;

/// Behind this trait, the reader's lifetime does not fix that of everything that refers to it.
pub(crate) trait Pipe: Send + Sync {
    /// Fills as much of `out` as the stream has. Unless this is a peek, no later call may start before its end.
    fn read_at(&self, offset: u64, out: &mut [u8], is_peek: bool) -> io::Result<usize>;
    /// How much has been consumed.
    fn offset(&self) -> u64;
}

pub(crate) fn new<'a>(reader: Box<dyn Read + Send + 'a>) -> Box<dyn Pipe + 'a> {
    Box::new(Mutex::new(PipeState { reader: BufReader::new(reader), held: Vec::new(), offset: 0 }))
}

impl Pipe for Mutex<PipeState<'_>> {
    fn read_at(&self, offset: u64, out: &mut [u8], is_peek: bool) -> io::Result<usize> {
        locked(self).read_at(offset, out, is_peek)
    }

    fn offset(&self) -> u64 {
        locked(self).offset
    }
}

struct PipeState<'a> {
    reader: BufReader<Box<dyn Read + Send + 'a>>,
    /// Bytes that were only peeked at, and so may be asked for again.
    held: Vec<u8>,
    /// That of the first byte in `held`, or else of the reader's next.
    offset: u64,
}

impl PipeState<'_> {
    fn read_at(&mut self, offset: u64, out: &mut [u8], is_peek: bool) -> io::Result<usize> {
        if offset < self.offset {
            return Err(io::Error::other("a stream cannot go back"));
        }
        self.drop_before(offset)?;
        if self.offset < offset {
            return Ok(0);
        }
        let reused = self.held.len().min(out.len());
        out[..reused].copy_from_slice(&self.held[..reused]);
        let size = reused + fill(&mut self.reader, &mut out[reused..])?;
        if is_peek {
            self.held.extend(&out[reused..size]);
        } else {
            self.held.drain(..reused);
            self.offset += size as u64;
        }
        Ok(size)
    }

    fn drop_before(&mut self, offset: u64) -> io::Result<()> {
        self.offset += self.held.drain(..(offset - self.offset).min(self.held.len() as u64) as usize).len() as u64;
        if self.offset < offset {
            self.offset += io::copy(&mut (&mut self.reader).take(offset - self.offset), &mut io::sink())?;
        }
        Ok(())
    }
}
