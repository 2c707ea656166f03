//! Opens inputs that may be pipes, and reads them without outlasting the job.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::api::IoContext;
use crate::api::{Control, Error, Result, escaped};
use crate::sys::file::known_file::KnownFile;

pub(crate) const STANDARD_INPUT: &str = "standard input";
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Where an archive is read from.
#[non_exhaustive]
pub enum Input<'a> {
    /// Made by [`Input::path`].
    #[non_exhaustive]
    Path(&'a Path),
    /// This process's standard input, unless that is a terminal.
    StandardInput,
    /// Made by [`Input::reader`].
    #[non_exhaustive]
    Reader(Box<dyn Read + Send + 'a>),
}

impl<'a> Input<'a> {
    /// A file, FIFO or device.
    pub fn path(path: &'a (impl AsRef<Path> + ?Sized)) -> Self {
        Self::Path(path.as_ref())
    }

    /// Any stream.
    pub fn reader(reader: impl Read + Send + 'a) -> Self {
        Self::Reader(Box::new(reader))
    }
}

pub(crate) enum Opened<'a> {
    File(File),
    Reader(Box<dyn Read + Send + 'a>),
}

impl<'a> Input<'a> {
    /// Also returns the name that messages give it.
    pub(crate) fn open(self) -> Result<(&'a Path, Opened<'a>)> {
        let (name, file) = match self {
            Self::Path(path) => (path, File::open(path).or_cannot("read", path)?),
            Self::StandardInput => (Path::new(STANDARD_INPUT), standard_input()?),
            Self::Reader(reader) => return Ok((Path::new("input"), Opened::Reader(reader))),
        };
        refuse_terminal(&file, name).map(|()| (name, Opened::File(file)))
    }
}

impl<'a> Opened<'a> {
    /// The file or disk that is read. Writing to a pipe or a socket takes nothing from its reader.
    pub fn place(&self) -> Option<KnownFile> {
        let Self::File(file) = self else { return None };
        let kind = file.metadata().ok()?.file_type();
        (kind.is_file() || kind.is_block_device()).then(|| KnownFile::of(file).ok())?
    }

    pub fn into_reader(self, control: &Control) -> Box<dyn Read + Send + 'a> {
        match self {
            Self::File(file) => {
                widen(&file);
                Box::new(Interruptible(file, control.clone()))
            }
            Self::Reader(reader) => reader,
        }
    }
}

pub(crate) fn standard_input() -> Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from).or_cannot("read", STANDARD_INPUT.as_ref())
}

pub(super) fn refuse_terminal(file: &File, name: &Path) -> Result<()> {
    if file.is_terminal() {
        return Err(Error::Usage(format!("{} is a terminal; an archive needs a file or a pipe", escaped(name))));
    }
    Ok(())
}

/// A wider pipe needs fewer wake-ups. Other files refuse, which is harmless.
pub(super) fn widen(file: &File) {
    let _ = rustix::pipe::fcntl_setpipe_size(file, 1 << 20);
}

/// Reads until `out` is full or the input ends.
pub(crate) fn fill(reader: &mut (impl Read + ?Sized), out: &mut [u8]) -> io::Result<usize> {
    let mut size = 0;
    while size < out.len() {
        match reader.read(&mut out[size..]) {
            Ok(0) => break,
            Ok(more) => size += more,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(size)
}

/// A reader that fails when its job stops, even while the other end is silent.
struct Interruptible(File, Control);

impl Read for Interruptible {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            self.1.check()?;
            match poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&POLL_INTERVAL)) {
                Ok(0) | Err(Errno::INTR) => {}
                ready => match ready.map_err(Into::into).and_then(|_| self.0.read(out)) {
                    // Another reader of a non-blocking pipe has taken the bytes.
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    read => return read,
                },
            }
        }
    }
}
