//! Decompresses a zip's member, and checks its size and its CRC.

use std::io::{self, BufReader, Read};

use rawzip::CompressionMethod as Method;

use super::{ZipMember, ZipReader, failure};
use crate::api::{Damage, Error, Result};
use crate::compressed::read::Decompressed;
use crate::writer::content::SequentialContent;

const READ_SIZE: u64 = 256 << 10;
const BAD_DATA: &str = "a member's compression is damaged";

impl ZipMember {
    /// Why the content cannot be read, if it cannot.
    pub fn obstacle(&self) -> Option<&'static str> {
        match self.method {
            _ if self.entry.size == 0 => None,
            _ if self.is_encrypted => Some("it is encrypted"),
            Method::STORE | Method::DEFLATE | Method::DEFLATE64 => None,
            Method::BZIP2 | Method::LZMA | Method::XZ | Method::ZSTD => None,
            _ => Some("it is compressed by a method other than deflate, bzip2, lzma, xz and zstd"),
        }
    }

    /// Whether the decompressor's memory is small, so that every thread may have one.
    pub fn has_small_window(&self) -> bool {
        matches!(self.method, Method::STORE | Method::DEFLATE | Method::DEFLATE64)
    }
}

/// The rest of a member's content. The read that reaches its end fails if the CRC is wrong.
pub(crate) struct ZipContent<'a> {
    zip: &'a ZipReader<'a>,
    member: &'a ZipMember,
    decoder: Box<dyn Read + 'a>,
    left: u64,
    crc: crc32fast::Hasher,
}

impl<'a> ZipReader<'a> {
    /// Opens a member that has no `obstacle`.
    pub fn content(&'a self, member: &'a ZipMember) -> Result<ZipContent<'a>> {
        let damage = Damage { offset: member.offset, reason: "a member's local header is damaged" };
        let stored = self.archive.get_entry(member.place).map_err(|error| failure(error, self.name, damage))?;
        let buffer_size = member.place.compressed_size_hint().min(READ_SIZE) as usize;
        let decoder = self.decoder(member, BufReader::with_capacity(buffer_size, stored.reader()));
        let decoder = decoder.map_err(|error| self.read_failure(error, member))?;
        Ok(ZipContent { zip: self, member, decoder, left: member.entry.size, crc: crc32fast::Hasher::new() })
    }

    pub fn read_whole(&self, member: &ZipMember) -> Result<Vec<u8>> {
        let mut bytes = vec![0; member.entry.size as usize];
        if bytes.is_empty() {
            // An encrypted member may have 0 in place of its CRC, which is also that of no bytes.
            return if member.crc == 0 { Ok(bytes) } else { Err(self.wrong_crc(member)) };
        }
        self.content(member)?.fill(&mut bytes).map(|_| bytes)
    }

    fn decoder(&self, member: &ZipMember, mut raw: BufReader<impl Read + Send + 'a>) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match member.method {
            Method::STORE => Box::new(raw),
            Method::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(raw)),
            Method::DEFLATE64 => Box::new(deflate64::Deflate64Decoder::with_buffer(raw)),
            Method::LZMA => {
                // A version and the size of the properties come first.
                let mut head = [0; 9];
                raw.read_exact(&mut head)?;
                let [_, _, _, _, properties, window @ ..] = head;
                let window = u64::from(u32::from_le_bytes(window)).min(member.entry.size);
                self.memory.check_window(window, self.name, "lzma")?;
                Box::new(lzma_rust2::LzmaReader::new_with_props(
                    raw,
                    member.entry.size,
                    properties,
                    window as u32,
                    None,
                )?)
            }
            _ => Box::new(Decompressed::new(Box::new(raw), self.name, self.memory)?),
        })
    }

    fn read_failure(&self, error: io::Error, member: &ZipMember) -> Error {
        error.downcast().unwrap_or_else(|_| self.damaged(member.offset, BAD_DATA))
    }

    fn wrong_crc(&self, member: &ZipMember) -> Error {
        self.damaged(member.offset, "a member fails its checksum")
    }
}

impl SequentialContent for ZipContent<'_> {
    fn fill(&mut self, out: &mut [u8]) -> Result<usize> {
        let size = self.left.min(out.len() as u64) as usize;
        self.decoder.read_exact(&mut out[..size]).map_err(|error| self.zip.read_failure(error, self.member))?;
        self.crc.update(&out[..size]);
        self.left -= size as u64;
        if self.left == 0 && self.crc.clone().finalize() != self.member.crc {
            return Err(self.zip.wrong_crc(self.member));
        }
        Ok(size)
    }
}
