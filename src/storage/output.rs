//! Opens the output that a caller names.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::address::{Address, ObjectAddress};
use super::input::{Places, refuse_terminal};
use super::new_file::{FilePolicy, NewFile, follow_links};
use super::object::{KnownObject, NewObject, occupant};
use super::output_files::{Exclusions, OutputFile};
use super::pipe::widen;
use super::sink::{Sink, StreamSink};
use super::volumes::objects::{self, NewObjectVolumes};
use super::volumes::{self, write::NewVolumes};
use crate::api::{Control, Error, IoContext, Notice, NoticeKind, Remote, Replace, Result};
use crate::sys::file::blocking::Blocking;
use crate::sys::file::known_file::KnownFile;
use crate::sys::file::{real_parent, temporary};

/// Where an archive is written to.
#[non_exhaustive]
pub enum Output<'a> {
    /// Made by [`Output::path`].
    #[non_exhaustive]
    Path(&'a Path),
    /// This process's standard output, unless that is a terminal.
    StandardOutput,
    /// Made by [`Output::writer`].
    #[non_exhaustive]
    Writer(Box<dyn Write + 'a>),
    /// Made by [`Output::sink`].
    #[non_exhaustive]
    Sink(Box<dyn Sink + 'a>),
}

impl<'a> Output<'a> {
    /// A file, which appears only once it is whole; or a FIFO or device, which is written directly.
    ///
    /// With a [`Remote`] in the options, it may also be a URL.
    pub fn path(path: &'a (impl AsRef<Path> + ?Sized)) -> Self {
        Self::Path(path.as_ref())
    }

    /// Any stream.
    pub fn writer(writer: impl Write + 'a) -> Self {
        Self::Writer(Box::new(writer))
    }

    /// Storage of the caller's own, which is told when the archive is whole.
    pub fn sink(sink: impl Sink + 'a) -> Self {
        Self::Sink(Box::new(sink))
    }
}

/// An open output: its sink, its name, and the files that it writes.
pub(crate) struct Target<S> {
    pub sink: S,
    /// The name of the output in messages.
    pub name: PathBuf,
    pub exclusions: Exclusions,
    /// The objects that the output may replace.
    pub replaced: Vec<KnownObject>,
    /// Whether the output is an object that has the name of a set of volumes.
    hides_objects: bool,
    /// The directory that the output goes to, with all links resolved, if it is a file or an object.
    pub directory: Option<Address>,
}

impl<S: Sink> Target<S> {
    /// Wraps a caller's sink.
    pub fn of(sink: S, policy: FilePolicy) -> Result<Self> {
        refuse_volumes(policy)?;
        Self::in_place(sink, "output".as_ref())
    }

    /// Wraps a sink that writes in place. A walk can leave its file out only if `Sink::file` gives that file.
    fn in_place(sink: S, name: &Path) -> Result<Self> {
        let (mut exclusions, mut directory) = (Exclusions::default(), None);
        if let Some(known) = sink.file().map(KnownFile::of).transpose().or_cannot("write", name)? {
            let path = known.real_path.clone().unwrap_or_default();
            directory =
                path.parent().filter(|_| known.status.file_type().is_file()).map(|parent| Address::File(parent.into()));
            exclusions.outputs = [OutputFile::new(known, &path, false)].into();
        }
        Ok(Self::new(sink, name, exclusions, directory))
    }

    fn new(sink: S, name: &Path, exclusions: Exclusions, directory: Option<Address>) -> Self {
        Self { sink, name: name.into(), exclusions, replaced: Vec::new(), hides_objects: false, directory }
    }

    /// Fails if finishing would change or replace one of `inputs`.
    pub fn refuse_inputs(&self, inputs: &Places) -> Result<()> {
        let outputs = || self.exclusions.outputs.iter().map(|output| &output.file);
        let is_output = |input| outputs().any(|output| output.is(input) || output.resembles(input));
        let is_replaced = |input| self.replaced.iter().any(|old| old.may_be(input));
        if inputs.files.iter().any(is_output) || inputs.objects.iter().any(is_replaced) {
            Err(Error::IsInput(self.name.clone()))
        } else {
            Ok(())
        }
    }

    /// A notice if the output is a file that hides volumes of its name from readers.
    pub fn hidden_volumes(&self) -> Option<Notice> {
        let has_volume = |number| volumes::volume_path(&self.name, number).is_file();
        let hides =
            matches!(self.directory, Some(Address::File(_))) && has_volume(1) && has_volume(2) && self.name.is_file();
        (hides || self.hides_objects).then(|| Notice::new(&self.name, NoticeKind::HidesVolumes))
    }

    /// Tells the sink that it has the whole archive.
    pub fn commit(&mut self, sync: bool) -> Result<()> {
        self.sink.commit(sync).or_cannot("write", &self.name)
    }
}

impl<'a> Target<Box<dyn Sink + 'a>> {
    pub fn open(output: Output<'a>, policy: FilePolicy, remote: &Remote, control: &Control) -> Result<Self> {
        let target = match output {
            Output::Path(path) => Target::at(&Address::of(path, remote)?, policy, control)?,
            Output::StandardOutput => {
                refuse_volumes(policy)?;
                Target::direct(io::stdout().as_fd().try_clone_to_owned().map(File::from), "standard output".as_ref())?
            }
            Output::Writer(writer) => return Self::of(Box::new(StreamSink(writer)), policy),
            Output::Sink(sink) => return Self::of(sink, policy),
        };
        Ok(target.into_any())
    }
}

impl Target<Box<dyn Sink + Send>> {
    pub fn into_any<'a>(self) -> Target<Box<dyn Sink + 'a>> {
        let Self { sink, name, exclusions, replaced, hides_objects, directory } = self;
        Target { sink, name, exclusions, replaced, hides_objects, directory }
    }

    pub fn at(address: &Address, policy: FilePolicy, control: &Control) -> Result<Self> {
        match address {
            Address::File(path) => Self::at_path(path, policy, control),
            Address::Object(address) => Self::in_store(address, policy, control),
        }
    }

    /// Takes the place of an object that the job has read, unless another has done so first.
    pub fn in_place_of(old: &KnownObject, control: &Control) -> Result<Self> {
        let object = NewObject::begin(&old.address, Replace::Version(old.version.clone()), control)?;
        Ok(Self::of_objects(Box::new(object), &old.address, vec![old.clone()]))
    }

    fn in_store(address: &ObjectAddress, policy: FilePolicy, control: &Control) -> Result<Self> {
        if address.url.bucket_and_key().is_none() {
            return Err(Error::Usage(format!("{}: a web server can only be read; write to s3://", address.url)));
        }
        if let Some(size) = policy.volume_size {
            let name = objects::archive_of(address).unwrap_or_else(|| address.clone());
            let (volumes, replaced) = NewObjectVolumes::begin(&name, size, policy.overwrite, control)?;
            return Ok(Self::of_objects(Box::new(volumes), &name, replaced));
        }
        let replaced = Vec::from_iter(occupant(address, policy.overwrite, control)?);
        let replace = if policy.overwrite { Replace::Anything } else { Replace::Nothing };
        let target = Self::of_objects(Box::new(NewObject::begin(address, replace, control)?), address, replaced);
        Ok(Self { hides_objects: objects::has_first_volume(address, control), ..target })
    }

    fn of_objects(sink: Box<dyn Sink + Send>, address: &ObjectAddress, replaced: Vec<KnownObject>) -> Self {
        let directory = Address::Object(address.clone()).parent();
        Self { replaced, ..Self::new(sink, &address.url.name(), Exclusions::default(), directory) }
    }

    fn at_path(path: &Path, policy: FilePolicy, control: &Control) -> Result<Self> {
        if let Some(size) = policy.volume_size {
            // Readers take the first volume's name for the archive's, so a set cannot have that as its own.
            let path = match volumes::archive_name(path) {
                Some(_) if policy.edited.is_some() => {
                    return Err(Error::Usage(
                        "an archive with a volume's name cannot be cut in place; name an output".into(),
                    ));
                }
                name => name.unwrap_or(path),
            };
            let (volumes, exclusions) = NewVolumes::create(path, size, policy, control)?;
            return Ok(Self::new(Box::new(volumes), path, exclusions, real_parent(path).map(Address::File)));
        }
        let open_directly = || Self::direct(File::options().write(true).open(path), path);
        let replaces = match fs::metadata(path) {
            Ok(old) if old.file_type().is_char_device() || old.file_type().is_fifo() => return open_directly(),
            Ok(old) if old.is_dir() => return Err(Errno::ISDIR).or_cannot("write", path),
            Ok(_) if !policy.overwrite => return Err(Error::Exists(path.into())),
            Ok(old) if old.is_file() => true,
            Ok(_) => return open_directly(),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error).or_cannot("write", path),
            Err(_) if !policy.overwrite && path.is_symlink() => return Err(Error::Exists(path.into())),
            Err(_) => false,
        };
        let (file, exclusions) = NewFile::create(path, policy, replaces, control).or_cannot("write", path)?;
        Ok(Self::new(Box::new(file), path, exclusions, real_parent(&follow_links(path)).map(Address::File)))
    }

    fn direct(file: io::Result<File>, name: &Path) -> Result<Self> {
        let file = file.or_cannot("write", name)?;
        refuse_terminal(&file, name)?;
        widen(&file);
        Self::in_place(Box::new(DirectFile(Blocking(file))), name)
    }
}

fn refuse_volumes(policy: FilePolicy) -> Result<()> {
    policy
        .volume_size
        .map_or(Ok(()), |_| Err(Error::Usage("volumes need a name, so a stream cannot be cut into them".into())))
}

/// A pipe, a device or standard output, which is written in place.
struct DirectFile(Blocking<File>);

impl Write for DirectFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for DirectFile {
    fn file(&self) -> Option<BorrowedFd<'_>> {
        Some(self.0.0.as_fd())
    }

    fn commit(&mut self, sync: bool) -> io::Result<()> {
        match sync.then(|| rustix::fs::fsync(&self.0.0)) {
            // Pipes have nothing to sync. Some file systems report a failed write only when a descriptor is closed.
            None | Some(Ok(()) | Err(Errno::INVAL | Errno::ROFS)) => Ok(temporary::close(self.0.0.try_clone()?)?),
            Some(failed) => Ok(failed?),
        }
    }
}
