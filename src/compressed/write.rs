//! Compresses a tar as the extension of its file name asks.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bzip2::write::BzEncoder;
use flate2::write::GzEncoder;
use lz4_flex::frame::{FrameEncoder, FrameInfo};
use lzma_rust2::{XzOptions, XzWriter};

use crate::api::{Error, Result, escaped};

/// An encoder is given at most this many bytes at a time, which keeps its pending output small.
const MAX_STEP: usize = 128 << 10;

#[derive(Clone, Copy)]
pub(crate) enum StreamFormat {
    Plain,
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    Lz4,
}

impl StreamFormat {
    /// Chooses by the extension. Fails if that names an unsupported compression, as a plain tar would mislead.
    pub fn from_extension(path: &Path) -> Result<Self> {
        let name = path.file_name().unwrap_or_default().as_bytes();
        let Some(dot) = memchr::memrchr(b'.', name) else { return Ok(Self::Plain) };
        let ending = &name[dot + 1..];
        let program = match &ending.to_ascii_lowercase()[..] {
            // Only the case tells `.taZ` from `.taz`.
            _ if matches!(ending, b"Z" | b"taZ" | b"tZ") => "compress",
            b"gz" | b"tgz" | b"taz" | b"gzip" => return Ok(Self::Gzip),
            b"zst" | b"tzst" | b"zstd" => return Ok(Self::Zstd),
            b"xz" | b"txz" => return Ok(Self::Xz),
            b"bz2" | b"bz" | b"tbz" | b"tbz2" | b"tz2" | b"tb2" => return Ok(Self::Bzip2),
            b"lz4" | b"tlz4" => return Ok(Self::Lz4),
            b"bz3" => "bzip3",
            b"lzma" | b"tlz" => "lzma",
            b"lz" => "lzip",
            b"lzo" | b"tzo" => "lzop",
            b"lrz" => "lrzip",
            b"br" => "brotli",
            b"zip" => "bsdtar -cf - --format zip @-",
            b"7z" => "bsdtar -cf - --format 7zip @-",
            _ => return Ok(Self::Plain),
        };
        Err(Error::Usage(format!(
            "{}: only gzip, zstd, xz, bzip2 and lz4 can be written; send the tar to standard output (-) and pipe it through `{program}`",
            escaped(path)
        )))
    }

    /// About how much memory the encoder takes.
    pub fn memory(self) -> usize {
        match self {
            Self::Plain => 0,
            Self::Gzip => 1 << 20,
            Self::Zstd => 4 << 20,
            Self::Bzip2 | Self::Lz4 => 8 << 20,
            Self::Xz => 94 << 20,
        }
    }
}

/// The encoders write to buffers, so that one that is dropped after a failure cannot make the output look complete.
enum StreamEncoder {
    Plain,
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Xz(Box<XzWriter<Vec<u8>>>),
    Bzip2(BzEncoder<Vec<u8>>),
    Lz4(Box<FrameEncoder<Vec<u8>>>),
}

/// A writer that compresses into `out`. The output is complete only after `finish`.
pub(crate) struct Compressor<W> {
    encoder: StreamEncoder,
    out: W,
}

impl<W: Write> Compressor<W> {
    /// Uses the level and the checksum that each format's own program defaults to.
    pub fn new(compression: StreamFormat, out: W) -> io::Result<Self> {
        let encoder = match compression {
            StreamFormat::Plain => StreamEncoder::Plain,
            StreamFormat::Gzip => {
                StreamEncoder::Gzip(Box::new(GzEncoder::new(Vec::new(), flate2::Compression::default())))
            }
            StreamFormat::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                StreamEncoder::Zstd(encoder)
            }
            StreamFormat::Xz => StreamEncoder::Xz(Box::new(XzWriter::new(Vec::new(), XzOptions::with_preset(6))?)),
            StreamFormat::Bzip2 => StreamEncoder::Bzip2(BzEncoder::new(Vec::new(), bzip2::Compression::best())),
            StreamFormat::Lz4 => {
                let frame = FrameInfo::new().content_checksum(true);
                StreamEncoder::Lz4(Box::new(FrameEncoder::with_frame_info(frame, Vec::new())))
            }
        };
        Ok(Self { encoder, out })
    }

    pub fn finish(mut self) -> io::Result<()> {
        let rest = match self.encoder {
            StreamEncoder::Plain => Vec::new(),
            StreamEncoder::Gzip(encoder) => encoder.finish()?,
            StreamEncoder::Zstd(encoder) => encoder.finish()?,
            StreamEncoder::Xz(encoder) => encoder.finish()?,
            StreamEncoder::Bzip2(encoder) => encoder.finish()?,
            StreamEncoder::Lz4(encoder) => encoder.finish()?,
        };
        self.out.write_all(&rest)?;
        self.out.flush()
    }
}

impl<W: Write> Write for Compressor<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let step = &bytes[..bytes.len().min(MAX_STEP)];
        let (size, pending) = match &mut self.encoder {
            StreamEncoder::Plain => return self.out.write(bytes),
            StreamEncoder::Gzip(encoder) => (encoder.write(step)?, encoder.get_mut()),
            StreamEncoder::Zstd(encoder) => (encoder.write(step)?, encoder.get_mut()),
            StreamEncoder::Xz(encoder) => (encoder.write(step)?, encoder.inner_mut()),
            StreamEncoder::Bzip2(encoder) => (encoder.write(step)?, encoder.get_mut()),
            StreamEncoder::Lz4(encoder) => (encoder.write(step)?, encoder.get_mut()),
        };
        self.out.write_all(pending)?;
        pending.clear();
        Ok(size)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
