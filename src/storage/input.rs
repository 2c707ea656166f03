//! Opens the input that a caller names.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Storage;
use super::access::ReadFrom;
use super::address::{Address, ObjectAddress};
use super::file::FileStorage;
use super::object::{KnownObject, ObjectStorage, is_denied, is_missing};
use super::pipe::{Interruptible, Pipe};
use super::regular_file::RegularFile;
use super::spooled::SpooledInput;
use super::temp_file::TempSpace;
use super::volumes::objects;
use super::volumes::read::VolumeSet;
use crate::api::{Control, Error, IoContext, Remote, Result, escaped};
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
    ///
    /// With a [`Remote`] in the options, it may also be a URL.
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
    pub(crate) fn open_archive(self, remote: &Remote, control: &Control) -> Result<(PathBuf, Opened<'a>)> {
        match self {
            Self::Path(path) => {
                let address = Address::of(path, remote)?;
                Ok((address.name(), Opened::archive_at(&address, control)?))
            }
            other => other.open(remote, control),
        }
    }

    /// Opens the input, and returns it with its name for messages.
    pub(crate) fn open(self, remote: &Remote, control: &Control) -> Result<(PathBuf, Opened<'a>)> {
        let storage: Box<dyn Storage> = match self {
            Self::Path(path) => {
                return match Address::of(path, remote)? {
                    Address::File(_) => Ok((path.into(), Opened::at(path)?)),
                    Address::Object(address) => {
                        Ok((address.url.name(), Opened::Object(ObjectStorage::open(&address, control)?)))
                    }
                };
            }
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
    Object(ObjectStorage),
    Volumes(Arc<VolumeSet>),
    Storage(Box<dyn Storage + 'a>),
    Shared(SharedInput),
}

/// The files or the disk, and the objects, that an input is read from. The job must not overwrite them.
#[derive(Clone, Default)]
pub(crate) struct Places {
    pub files: Vec<KnownFile>,
    pub objects: Vec<KnownObject>,
}

impl Places {
    pub(super) fn of_file(file: KnownFile) -> Self {
        Self { files: vec![file], objects: Vec::new() }
    }

    pub(super) fn of_object(object: KnownObject) -> Self {
        Self { files: Vec::new(), objects: vec![object] }
    }
}

impl<'a> FromIterator<&'a Places> for Places {
    fn from_iter<I: IntoIterator<Item = &'a Places>>(all: I) -> Self {
        all.into_iter().fold(Self::default(), |mut joined, places| {
            joined.files.extend_from_slice(&places.files);
            joined.objects.extend_from_slice(&places.objects);
            joined
        })
    }
}

/// An input that several readers can open, each with a state of its own.
#[derive(Clone)]
pub(crate) struct SharedInput {
    storage: Arc<dyn Storage>,
    places: Places,
    volumes: Option<Arc<VolumeSet>>,
}

impl SharedInput {
    pub fn new(opened: Opened<'static>, name: &Path) -> Result<Self> {
        let (places, volumes) = (opened.places(), opened.volumes());
        Ok(Self { storage: opened.into_storage(name, &Control::default())?.into(), places, volumes })
    }
}

impl<'a> Opened<'a> {
    fn at(path: &Path) -> Result<Self> {
        Self::of(File::open(path).or_cannot("read", path)?, path)
    }

    pub fn archive_at(address: &Address, control: &Control) -> Result<Self> {
        match address {
            Address::File(path) => {
                VolumeSet::find(path)?.map_or_else(|| Self::at(path), |set| Ok(Self::Volumes(set.into())))
            }
            Address::Object(address) => Self::archive_in_store(address, control),
        }
    }

    /// Opens an archive whose name is not to be trusted, and which must not be a stream.
    pub fn regular(address: &Address, control: &Control) -> Result<Self> {
        match address {
            Address::File(path) => match VolumeSet::find(path)? {
                Some(set) => Ok(Self::Volumes(set.into())),
                None => RegularFile::open(path).map(Self::Regular).or_cannot("read", path),
            },
            Address::Object(address) => match Self::archive_in_store(address, control)? {
                Self::Object(object) => object.seekable().map(Self::Object),
                volumes => Ok(volumes),
            },
        }
    }

    /// A name means the same as it does for [files](VolumeSet::find).
    fn archive_in_store(address: &ObjectAddress, control: &Control) -> Result<Self> {
        let name = objects::archive_of(address);
        let opened = ObjectStorage::open(address, control);
        let may_be_volumes = match &opened {
            Ok(_) => name.is_some(),
            Err(error) => is_missing(error) || is_denied(error),
        };
        if !may_be_volumes {
            return opened.map(Self::Object);
        }
        match objects::find(name.as_ref().unwrap_or(address), control)? {
            Some(set) if !(opened.is_ok() && set.is_one_whole_file()) => Ok(Self::Volumes(set.into())),
            _ => opened.map(Self::Object),
        }
    }

    fn of(file: File, name: &Path) -> Result<Self> {
        refuse_terminal(&file, name).map(|()| Self::File(file))
    }

    /// The files and objects that are read. A pipe or a socket does not count, since writing to one destroys no input.
    pub fn places(&self) -> Places {
        let holds_data =
            |file: &File| file.metadata().is_ok_and(|found| found.is_file() || found.file_type().is_block_device());
        match self {
            Self::File(file) if holds_data(file) => KnownFile::of(file).map(Places::of_file).unwrap_or_default(),
            Self::Regular(file) => Places::of_file(file.known.clone()),
            Self::Object(object) => Places::of_object(object.known.clone()),
            Self::Volumes(volumes) => volumes.places(),
            Self::Shared(shared) => shared.places.clone(),
            Self::File(_) | Self::Storage(_) => Places::default(),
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
            Self::Object(object) => Box::new(object),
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

    /// Unless the input is in regular files, or in objects that can be read at any offset, this copies it to a temporary one.
    pub fn into_files(self, name: &Path, temp: &TempSpace, control: &Control) -> Result<Opened<'static>> {
        let storage = match self {
            Self::File(file) if FileStorage::suits(&file) => return Ok(Opened::File(file)),
            Self::Regular(file) => return Ok(Opened::Regular(file)),
            Self::Object(object) if object.size().is_some() => return Ok(Opened::Object(object)),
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
