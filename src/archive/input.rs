//! Reads frames from a file, at any offset and on any thread, or from a stream, in order.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::Input;
use crate::error::IoContext;
use crate::format::Flaw;
use crate::format::frame::{self, FrameHeader};
use crate::format::header::{self, Header};
use crate::{Error, Result, escaped};

pub(super) const CUT_SHORT: Flaw = Flaw("the archive is cut short");

enum Bytes {
    File(File, u64),
    Stream(Mutex<BufReader<Box<dyn Read + Send>>>),
}

/// An archive whose header has been read.
pub(super) struct Archive {
    name: PathBuf,
    bytes: Bytes,
    pub header: Header,
}

impl Archive {
    pub fn open(input: Input) -> Result<Self> {
        let stream = |reader| Bytes::Stream(Mutex::new(BufReader::new(reader)));
        let piped = |file: File, name: &Path| {
            if file.is_terminal() {
                return Err(Error::Usage(format!(
                    "{} is a terminal; give an archive from a file or a pipe",
                    escaped(name)
                )));
            }
            Ok(stream(Box::new(file)))
        };
        let (name, bytes) = match input {
            Input::Path(path) => {
                let file = File::open(path).or_cannot("read", path)?;
                let metadata = file.metadata().or_cannot("read", path)?;
                (path, if metadata.is_file() { Bytes::File(file, metadata.len()) } else { piped(file, path)? })
            }
            Input::StandardInput => {
                let name = Path::new("standard input");
                (name, piped(io::stdin().as_fd().try_clone_to_owned().or_cannot("read", name)?.into(), name)?)
            }
            Input::Reader(reader) => (Path::new("archive"), stream(reader)),
        };
        let mut archive = Self { name: name.to_owned(), bytes, header: Header::new(0) };
        archive.header = archive.read_header()?;
        Ok(archive)
    }

    fn read_header(&self) -> Result<Header> {
        let mut bytes = [0; header::HEADER_SIZE];
        let (magic, rest) = bytes.split_at_mut(header::MAGIC.len());
        match self.read(0, magic) {
            Ok(()) if *magic == header::MAGIC => self.read(magic.len() as u64, rest)?,
            Ok(()) | Err(Error::Damaged { .. }) => return Err(Error::NotAnArchive(self.name.clone())),
            Err(error) => return Err(error),
        }
        let header = self.check(0, Header::from_bytes(&bytes))?;
        header.missing_support().map_or(Ok(header), |needs| Err(Error::Unsupported { path: self.name.clone(), needs }))
    }

    /// The size of a file; `None` for a stream.
    pub fn size(&self) -> Option<u64> {
        match self.bytes {
            Bytes::File(_, size) => Some(size),
            Bytes::Stream(_) => None,
        }
    }

    /// Turns a flaw in the part at `offset` into an error.
    pub fn check<T>(&self, offset: u64, result: Result<T, Flaw>) -> Result<T> {
        result.map_err(|Flaw(reason)| Error::Damaged { path: self.name.clone(), offset, reason })
    }

    /// For a stream, `offset` is where the last read ended.
    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let read = match &self.bytes {
            Bytes::File(_, size) if offset > *size => return self.check(*size, Err(CUT_SHORT)),
            Bytes::File(file, _) => file.read_exact_at(out, offset),
            Bytes::Stream(stream) => stream.lock().unwrap_or_else(PoisonError::into_inner).read_exact(out),
        };
        match read {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => self.check(offset, Err(CUT_SHORT)),
            read => read.or_cannot("read", &self.name),
        }
    }

    pub fn ends_at(&self, offset: u64) -> Result<bool> {
        let stream = match &self.bytes {
            Bytes::File(_, size) => return Ok(offset == *size),
            Bytes::Stream(stream) => stream,
        };
        loop {
            match stream.lock().unwrap_or_else(PoisonError::into_inner).fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                rest => return rest.map(<[u8]>::is_empty).or_cannot("read", &self.name),
            }
        }
    }

    pub fn frame(&self, offset: u64) -> Result<FrameHeader> {
        let mut bytes = [0; frame::HEADER_SIZE];
        self.read(offset, &mut bytes)?;
        self.check(offset, FrameHeader::from_bytes(&bytes, offset))
    }

    /// Reads and checks the payload of the frame whose header was just read.
    pub fn payload(&self, frame: &FrameHeader) -> Result<Vec<u8>> {
        let mut payload = vec![0; frame.payload_size];
        self.read(frame.offset + frame::HEADER_SIZE as u64, &mut payload)?;
        self.check(frame.offset, frame.check_payload(&[&payload])).map(|()| payload)
    }
}
