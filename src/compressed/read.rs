//! Decompresses input that is recognised by its content and may be several streams in a row.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};
use std::mem;
use std::path::Path;

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use lzma_rust2::{Action, XzReader, XzStream};
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge as WINDOW_TOO_LARGE;
use zstd::zstd_safe::{self, FrameHeaderStatus};

use super::memory::ReaderMemory;
use crate::api::Error;
use crate::api::IoContext;
use crate::format::signature::{self, BZIP2, GZIP, LZ4, SAMPLE_SIZE, XZ, ZSTD};
use crate::storage::input::fill;

/// The log of the largest zstd window that is accepted, which is what `zstd --long=31` writes.
const MAX_WINDOW_LOG: u32 = 31;
/// This covers any magic number, a zstd frame's header, and the usual headers of an xz stream and its first block.
const STREAM_HEADER_SIZE: usize = 64;
/// The memory of the largest bzip2 block, and of two lz4 blocks beside a compressed one.
const BZIP2_MEMORY: u64 = 4 << 20;
const LZ4_MEMORY: u64 = 16 << 20;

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
    Xz(Box<XzReader<Raw<'a>>>),
    Bzip2(BzDecoder<Raw<'a>>),
    Lz4(Box<lz4_flex::frame::FrameDecoder<Raw<'a>>>),
    Ended,
}

/// A reader of the input's plain bytes, whether or not it is compressed.
pub(crate) struct Decompressed<'a> {
    state: DecompressState<'a>,
    name: &'a Path,
    pub memory: ReaderMemory,
    /// How much memory the current stream takes for its window.
    pub window_size: u64,
    /// Data that is neither compressed nor padding follows the last compressed stream.
    pub has_trailing_data: bool,
}

impl<'a> Decompressed<'a> {
    pub fn new(reader: Box<dyn Read + Send + 'a>, name: &'a Path, memory: ReaderMemory) -> io::Result<Self> {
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
            DecompressState::Xz(decoder) => decoder.into_inner(),
            DecompressState::Bzip2(decoder) => decoder.into_inner(),
            DecompressState::Lz4(decoder) => decoder.into_inner(),
            DecompressState::Plain(_) | DecompressState::Ended => return Ok(()),
        };
        // Writers to pipes and tapes pad their output.
        while let zeros @ 1.. = raw.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
            raw.consume(zeros);
        }
        match self.recognise(raw, STREAM_HEADER_SIZE)? {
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
        match kind {
            Some(ZSTD) => self.check_zstd_frame(&start)?,
            Some(XZ) => self.take_window(xz_memory(&start), "xz")?,
            Some(BZIP2) => self.take_window(BZIP2_MEMORY, "bzip2")?,
            Some(LZ4) => self.take_window(LZ4_MEMORY, "lz4")?,
            _ => {}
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
            Some(XZ) => {
                // A later block of the stream may have a larger window than the first.
                let most_kib = u32::try_from(self.memory.most(self.window_size) >> 10).unwrap_or(u32::MAX);
                DecompressState::Xz(Box::new(XzReader::new_mem_limit(raw, false, most_kib)))
            }
            Some(BZIP2) => DecompressState::Bzip2(BzDecoder::new(raw)),
            Some(LZ4) => DecompressState::Lz4(Box::new(lz4_flex::frame::FrameDecoder::new(raw))),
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
        self.take_window(header.windowSize.min(header.frameContentSize), "zstd")
    }

    fn take_window(&mut self, size: u64, format: &str) -> crate::api::Result<()> {
        self.window_size = size;
        self.memory.check_window(size, self.name, format)
    }
}

/// The memory that the first block of an xz stream needs, or 0 if `start` does not tell.
fn xz_memory(start: &[u8]) -> u64 {
    // Without any memory to use, the decoder stops at the block's header.
    let mut probe = XzStream::new_mem_limit(false, 0);
    let _ = probe.process(start, &mut [0], Action::Run);
    u64::from(probe.memory_usage().unwrap_or(0)) << 10
}

impl Read for Decompressed<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // The xz decoder would take a read of no bytes for the end of a block.
        while !out.is_empty() {
            let size = match &mut self.state {
                DecompressState::Plain(raw) => raw.read(out)?,
                DecompressState::Gzip(decoder) => decoder.read(out)?,
                DecompressState::Zstd(decoder) => decoder.read(out)?,
                DecompressState::Xz(decoder) => decoder.read(out)?,
                DecompressState::Bzip2(decoder) => decoder.read(out)?,
                DecompressState::Lz4(decoder) => decoder.read(out)?,
                DecompressState::Ended => return Ok(0),
            };
            if size > 0 {
                return Ok(size);
            }
            self.next_stream()?;
        }
        Ok(0)
    }
}
