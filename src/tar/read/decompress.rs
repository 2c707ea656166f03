//! Decompresses gzip or zstd input, which is recognised by its content and may be several streams in a row.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};
use std::mem;
use std::path::Path;

use flate2::bufread::GzDecoder;
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge as WINDOW_TOO_LARGE;
use zstd::zstd_safe::{self, FrameHeaderStatus};

use super::memory::TarMemory;
use crate::api::Error;
use crate::api::IoContext;
use crate::format::signature::{self, GZIP, SAMPLE_SIZE, ZSTD};
use crate::storage::input::fill;

/// The log of the largest zstd window that is accepted, which is what `zstd --long=31` writes.
const MAX_WINDOW_LOG: u32 = 31;
/// The size of the longest zstd frame header, which also covers any magic number.
const MAX_FRAME_HEADER_SIZE: usize = 18;

/// The bytes that were read ahead to recognise the format, followed by the rest of the input.
type Raw<'a> = Chain<Cursor<Vec<u8>>, BufReader<NamedReader<'a>>>;

/// Wraps a reader's errors in the crate's own, with the path, so that they can be told from a decompressor's.
struct NamedReader<'a>(Box<dyn Read + Send + 'a>, &'a Path);

impl Read for NamedReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self.0.read(out) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => self.read(out),
            read => Ok(read.or_cannot("read", self.1)?),
        }
    }
}

enum DecompressState<'a> {
    Plain(Raw<'a>),
    Gzip(Box<GzDecoder<Raw<'a>>>),
    Zstd(zstd::Decoder<'static, Raw<'a>>),
    Ended,
}

/// A reader of the tar's plain bytes, whether or not the input is compressed.
pub(super) struct Decompressed<'a> {
    state: DecompressState<'a>,
    name: &'a Path,
    pub memory: TarMemory,
    /// How much memory the current zstd frame takes for its window.
    pub window_size: u64,
    /// Data that is neither compressed nor padding follows the last compressed stream.
    pub has_trailing_data: bool,
}

impl<'a> Decompressed<'a> {
    pub fn new(reader: Box<dyn Read + Send + 'a>, name: &'a Path, memory: TarMemory) -> io::Result<Self> {
        let raw = Cursor::default().chain(BufReader::with_capacity(256 << 10, NamedReader(reader, name)));
        let mut decompressed =
            Self { state: DecompressState::Ended, name, memory, window_size: 0, has_trailing_data: false };
        decompressed.state = decompressed.recognise(raw, SAMPLE_SIZE)?;
        Ok(decompressed)
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.state, DecompressState::Plain(_))
    }

    fn next_stream(&mut self) -> io::Result<()> {
        let mut raw = match mem::replace(&mut self.state, DecompressState::Ended) {
            DecompressState::Gzip(decoder) => decoder.into_inner(),
            DecompressState::Zstd(decoder) => decoder.finish(),
            DecompressState::Plain(_) | DecompressState::Ended => return Ok(()),
        };
        // Writers to pipes and tapes pad their output.
        while let zeros @ 1.. = raw.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
            raw.consume(zeros);
        }
        match self.recognise(raw, MAX_FRAME_HEADER_SIZE)? {
            DecompressState::Plain(mut rest) => self.has_trailing_data = !rest.fill_buf()?.is_empty(),
            stream => self.state = stream,
        }
        Ok(())
    }

    fn recognise(&mut self, mut raw: Raw<'a>, sample_size: usize) -> io::Result<DecompressState<'a>> {
        let mut start = vec![0; sample_size];
        let size = fill(&mut raw, &mut start)?;
        start.truncate(size);
        let (kind, (mut earlier, reader)) = (signature::recognise(&start), raw.into_inner());
        if kind == Some(ZSTD) {
            self.check_zstd_frame(&start)?;
        }
        earlier.read_to_end(&mut start)?;
        let raw = Cursor::new(start).chain(reader);
        Ok(match kind {
            Some(GZIP) => DecompressState::Gzip(Box::new(GzDecoder::new(raw))),
            Some(ZSTD) => {
                let mut decoder = zstd::Decoder::with_buffer(raw)?.single_frame();
                decoder.window_log_max(MAX_WINDOW_LOG)?;
                DecompressState::Zstd(decoder)
            }
            _ => DecompressState::Plain(raw),
        })
    }

    /// Refuses a valid zstd frame that cannot be decoded here. The decoder is left to report a damaged one.
    fn check_zstd_frame(&mut self, start: &[u8]) -> crate::api::Result<()> {
        const TOO_WIDE: &str = "a zstd file whose window exceeds 2 GiB";
        let refusal = |found| Err(Error::NotAnArchive { path: self.name.into(), expected: "tar", found: Some(found) });
        // A skippable frame has another magic number, and no window.
        if start.first() != Some(&zstd_safe::MAGICNUMBER.to_le_bytes()[0]) {
            return Ok(());
        }
        let header = match zstd_safe::get_frame_header(start) {
            Ok(FrameHeaderStatus::Complete(header)) => header,
            Err(code) if zstd_safe::is_error_kind(code, WINDOW_TOO_LARGE) => return refusal(TOO_WIDE),
            _ => return Ok(()),
        };
        if header.windowSize > 1 << MAX_WINDOW_LOG {
            return refusal(TOO_WIDE);
        }
        if header.dictID != 0 {
            return refusal("a zstd file that needs a dictionary");
        }
        // An unknown content size is all ones, so the window's size counts then.
        self.window_size = header.windowSize.min(header.frameContentSize);
        let cause = format!("its zstd window of {}M", self.window_size.div_ceil(1 << 20));
        self.memory.check(self.window_size, self.name, &cause)
    }
}

impl Read for Decompressed<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let size = match &mut self.state {
                DecompressState::Plain(raw) => raw.read(out)?,
                DecompressState::Gzip(decoder) => decoder.read(out)?,
                DecompressState::Zstd(decoder) => decoder.read(out)?,
                DecompressState::Ended => return Ok(0),
            };
            if size > 0 || out.is_empty() {
                return Ok(size);
            }
            self.next_stream()?;
        }
    }
}
