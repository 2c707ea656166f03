//! Opens the input that a caller names.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::Storage;
use super::access::ReadFrom;
use super::file::FileStorage;
use super::pipe::{Interruptible, Pipe};
use crate::api::{Control, Error, IoContext, Result, escaped};
use crate::sys::file::known_file::KnownFile;

pub(crate) const STANDARD_INPUT: &str = "standard input";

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
    /// Made by [`Input::storage`].
    #[non_exhaustive]
    Storage(Box<dyn Storage + 'a>),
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

    /// Memory, or any other [`Storage`]. If that has a size, a job uses the index, as it does for a file.
    pub fn storage(storage: impl Storage + 'a) -> Self {
        Self::Storage(Box::new(storage))
    }

    /// Opens the input, and returns it with its name for messages.
    pub(crate) fn open(self) -> Result<(PathBuf, Opened<'a>)> {
        let storage: Box<dyn Storage> = match self {
            Self::Path(path) => return Ok((path.into(), Opened::at(path)?)),
            Self::StandardInput => {
                return Ok((STANDARD_INPUT.into(), Opened::of(standard_input()?, STANDARD_INPUT.as_ref())?));
            }
            Self::Reader(reader) => Box::new(Pipe::new(reader, "input".as_ref())),
            Self::Storage(storage) => storage,
        };
        Ok((storage.name(), Opened::Storage(storage)))
    }
}

/// An input that is open, and of which nothing has been read.
pub(crate) enum Opened<'a> {
    File(File),
    Storage(Box<dyn Storage + 'a>),
}

impl<'a> Opened<'a> {
    pub fn at(path: &Path) -> Result<Self> {
        Self::of(File::open(path).or_cannot("read", path)?, path)
    }

    fn of(file: File, name: &Path) -> Result<Self> {
        refuse_terminal(&file, name).map(|()| Self::File(file))
    }

    /// The file or disk that is read, which the job must not overwrite. `None` for a pipe or a socket, since writing to
    /// one destroys no input.
    pub fn known_file(&self) -> Option<KnownFile> {
        let Self::File(file) = self else { return None };
        let kind = file.metadata().ok()?.file_type();
        (kind.is_file() || kind.is_block_device()).then(|| KnownFile::of(file).ok())?
    }

    pub fn into_storage(self, name: &Path, control: &Control) -> Result<Box<dyn Storage + 'a>> {
        Ok(match self {
            Self::File(file) if FileStorage::suits(&file) => Box::new(FileStorage::new(file, name)?),
            Self::File(file) => Box::new(Pipe::new(Interruptible::new(file, control), name)),
            Self::Storage(storage) => storage,
        })
    }

    /// Adapts the input for content that is read once from start to end, such as a tar.
    pub fn into_reader(self, control: &Control) -> Box<dyn Read + Send + 'a> {
        match self {
            Self::File(file) => Box::new(Interruptible::new(file, control)),
            Self::Storage(storage) => Box::new(ReadFrom { storage, offset: 0 }),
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
