//! Undoes gzip or zstd compression, which is recognised by content, member after member.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};
use std::mem;
use std::path::Path;

use flate2::bufread::GzDecoder;

use crate::error::IoContext;
use crate::format::foreign::{self, GZIP, SAMPLE_SIZE, ZSTD};
use crate::fs::pipe::fill;

/// What `zstd --long=31` writes.
const LARGEST_WINDOW_LOG: u32 = 31;
const MAGIC_SIZE: usize = 4;

/// The input, after some bytes that were read from it to see what comes.
type Raw<'a> = Chain<Cursor<Vec<u8>>, BufReader<Named<'a>>>;

/// Turns a reader's errors into ours, which tells them from those of a decompressor.
struct Named<'a>(Box<dyn Read + Send + 'a>, &'a Path);

impl Read for Named<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self.0.read(out) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => self.read(out),
            read => Ok(read.or_cannot("read", self.1)?),
        }
    }
}

enum State<'a> {
    Plain(Raw<'a>),
    Gzip(Box<GzDecoder<Raw<'a>>>),
    Zstd(zstd::Decoder<'static, Raw<'a>>),
    Ended,
}

pub(super) struct Decompressed<'a> {
    state: State<'a>,
    /// Something that is neither compressed nor padding follows the last member.
    pub has_trailing_data: bool,
}

impl<'a> Decompressed<'a> {
    pub fn new(reader: Box<dyn Read + Send + 'a>, name: &'a Path) -> io::Result<Self> {
        let raw = Cursor::default().chain(BufReader::with_capacity(256 << 10, Named(reader, name)));
        Ok(Self { state: recognise(raw, SAMPLE_SIZE)?, has_trailing_data: false })
    }

    fn next_member(&mut self) -> io::Result<()> {
        let mut raw = match mem::replace(&mut self.state, State::Ended) {
            State::Gzip(decoder) => decoder.into_inner(),
            State::Zstd(decoder) => decoder.finish(),
            State::Plain(_) | State::Ended => return Ok(()),
        };
        // Writers to pipes and tapes pad their output.
        while let zeros @ 1.. = raw.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
            raw.consume(zeros);
        }
        match recognise(raw, MAGIC_SIZE)? {
            State::Plain(mut rest) => self.has_trailing_data = !rest.fill_buf()?.is_empty(),
            member => self.state = member,
        }
        Ok(())
    }
}

fn recognise(mut raw: Raw<'_>, sample_size: usize) -> io::Result<State<'_>> {
    let mut start = vec![0; sample_size];
    let size = fill(&mut raw, &mut start)?;
    start.truncate(size);
    let (kind, (mut earlier, reader)) = (foreign::recognise(&start), raw.into_inner());
    earlier.read_to_end(&mut start)?;
    let raw = Cursor::new(start).chain(reader);
    Ok(match kind {
        Some(GZIP) => State::Gzip(Box::new(GzDecoder::new(raw))),
        Some(ZSTD) => {
            let mut decoder = zstd::Decoder::with_buffer(raw)?.single_frame();
            decoder.window_log_max(LARGEST_WINDOW_LOG)?;
            State::Zstd(decoder)
        }
        _ => State::Plain(raw),
    })
}

impl Read for Decompressed<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let size = match &mut self.state {
                State::Plain(raw) => raw.read(out)?,
                State::Gzip(decoder) => decoder.read(out)?,
                State::Zstd(decoder) => decoder.read(out)?,
                State::Ended => return Ok(0),
            };
            if size > 0 || out.is_empty() {
                return Ok(size);
            }
            self.next_member()?;
        }
    }
}
