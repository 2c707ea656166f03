//! Opens the input that a caller names.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Storage;
use super::access::ReadFrom;
use super::file::FileStorage;
use super::pipe::{Interruptible, Pipe};
use super::regular_file::RegularFile;
use super::spooled::SpooledInput;
use super::temp_file::TempSpace;
use super::volumes::read::VolumeSet;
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
    /// A file, FIFO or device. For an archive in volumes, this is its first volume or its name without the number.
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

    /// Like `open`, for an archive, which may be in volumes.
    pub(crate) fn open_archive(self) -> Result<(PathBuf, Opened<'a>)> {
        match self {
            Self::Path(path) => Ok((path.into(), Opened::archive_at(path)?)),
            other => other.open(),
        }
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
    Regular(RegularFile),
    Volumes(Arc<VolumeSet>),
    Storage(Box<dyn Storage + 'a>),
    Shared(SharedInput),
}

/// An input that several readers can open, each with a state of its own.
#[derive(Clone)]
pub(crate) struct SharedInput {
    storage: Arc<dyn Storage>,
    files: Vec<KnownFile>,
    volumes: Option<Arc<VolumeSet>>,
}

impl SharedInput {
    pub fn new(opened: Opened<'static>, name: &Path) -> Result<Self> {
        let (files, volumes) = (opened.files(), opened.volumes());
        Ok(Self { storage: opened.into_storage(name, &Control::default())?.into(), files, volumes })
    }
}

impl<'a> Opened<'a> {
    fn at(path: &Path) -> Result<Self> {
        Self::of(File::open(path).or_cannot("read", path)?, path)
    }

    pub fn archive_at(path: &Path) -> Result<Self> {
        VolumeSet::find(path)?.map_or_else(|| Self::at(path), |volumes| Ok(Self::Volumes(Arc::new(volumes))))
    }

    /// Opens an archive whose name is not to be trusted.
    pub fn regular(path: &Path) -> Result<Self> {
        match VolumeSet::find(path)? {
            Some(volumes) => Ok(Self::Volumes(Arc::new(volumes))),
            None => RegularFile::open(path).map(Self::Regular).or_cannot("read", path),
        }
    }

    fn of(file: File, name: &Path) -> Result<Self> {
        refuse_terminal(&file, name).map(|()| Self::File(file))
    }

    /// The files or the disk that are read, which the job must not overwrite. A pipe or a socket is none, since writing
    /// to one destroys no input.
    pub fn files(&self) -> Vec<KnownFile> {
        let holds_data =
            |file: &File| file.metadata().is_ok_and(|found| found.is_file() || found.file_type().is_block_device());
        match self {
            Self::File(file) if holds_data(file) => KnownFile::of(file).into_iter().collect(),
            Self::Regular(file) => vec![file.known.clone()],
            Self::Volumes(volumes) => volumes.files().cloned().collect(),
            Self::Shared(shared) => shared.files.clone(),
            Self::File(_) | Self::Storage(_) => Vec::new(),
        }
    }

    pub fn volumes(&self) -> Option<Arc<VolumeSet>> {
        match self {
            Self::Volumes(volumes) => Some(Arc::clone(volumes)),
            Self::Shared(shared) => shared.volumes.clone(),
            _ => None,
        }
    }

    pub fn into_storage(self, name: &Path, control: &Control) -> Result<Box<dyn Storage + 'a>> {
        Ok(match self {
            Self::File(file) if FileStorage::suits(&file) => Box::new(FileStorage::new(file, name)?),
            Self::File(file) => Box::new(Pipe::new(Interruptible::new(file, control), name)),
            Self::Regular(file) => Box::new(file),
            Self::Volumes(volumes) => Box::new(volumes),
            Self::Storage(storage) => storage,
            Self::Shared(shared) => Box::new(shared.storage),
        })
    }

    /// Adapts the input for content that is read once from start to end, such as a tar.
    pub fn into_reader(self, name: &Path, control: &Control) -> Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::File(file) => Box::new(Interruptible::new(file, control)),
            other => Box::new(ReadFrom { storage: other.into_storage(name, control)?, offset: 0 }),
        })
    }

    /// Unless the input is in regular files, this copies it to a temporary one.
    pub fn into_files(self, name: &Path, temp: &TempSpace, control: &Control) -> Result<Opened<'static>> {
        let storage = match self {
            Self::File(file) if FileStorage::suits(&file) => return Ok(Opened::File(file)),
            Self::Regular(file) => return Ok(Opened::Regular(file)),
            Self::Volumes(volumes) => return Ok(Opened::Volumes(volumes)),
            other => other.into_storage(name, control)?,
        };
        Ok(Opened::Storage(Box::new(SpooledInput::copy_of(&storage, name, temp, control)?)))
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
