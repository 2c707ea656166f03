//! Where an archive is written. A file gets its name only when it is whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::io::Errno;

use super::input;
use super::output_files::{Exclusions, OutputFile};
use super::parallel_write::{SequentialWriter, WriteShared};
use crate::api::IoContext;
use crate::api::{Control, Error, Result};
use crate::sys::file::blocking::Blocking;
use crate::sys::file::known_file::KnownFile;
use crate::sys::file::temporary::{self, Temporary};
use crate::sys::file::{DIRECTORY_HANDLE, READABLE_DIRECTORY, open_directory};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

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
}

impl<'a> Output<'a> {
    /// A file, which appears only once it is whole; or a FIFO or device, which is written directly.
    pub fn path(path: &'a (impl AsRef<Path> + ?Sized)) -> Self {
        Self::Path(path.as_ref())
    }

    /// Any stream.
    pub fn writer(writer: impl Write + 'a) -> Self {
        Self::Writer(Box::new(writer))
    }
}

pub(crate) struct Target<'a> {
    sink: Sink<'a>,
    /// How messages name it.
    pub name: PathBuf,
    pub exclusions: Exclusions,
    control: Control,
}

enum Sink<'a> {
    Pending { temporary: Temporary, writer: SequentialWriter, leaf: Vec<u8>, overwrite: bool },
    Direct(Blocking<File>),
    Writer(Box<dyn Write + 'a>),
}

impl<'a> Target<'a> {
    pub fn open(output: Output<'a>, overwrite: bool, control: &Control) -> Result<Self> {
        let (name, (sink, exclusions)) = match output {
            Output::Path(path) => (path, at(path, overwrite, control)?),
            Output::StandardOutput => {
                let name = Path::new("standard output");
                (name, direct(io::stdout().as_fd().try_clone_to_owned().map(File::from), name)?)
            }
            Output::Writer(writer) => (Path::new("output"), (Sink::Writer(writer), Exclusions::default())),
        };
        Ok(Self { sink, name: name.to_owned(), exclusions, control: control.clone() })
    }

    /// Fails if finishing would change or replace `input`.
    pub fn refuse_input(&self, input: Option<&KnownFile>) -> Result<()> {
        let is_input = self
            .exclusions
            .output
            .as_ref()
            .zip(input)
            .is_some_and(|(output, input)| output.file.is(input) || output.file.resembles(input));
        if is_input { Err(Error::IsInput(self.name.clone())) } else { Ok(()) }
    }

    /// `threads` may share the writing, within `memory`.
    pub fn writer(&mut self, threads: usize, memory: usize) -> &mut (dyn WriteShared + 'a) {
        match &mut self.sink {
            Sink::Pending { writer, .. } => writer.with_threads(threads, memory),
            Sink::Direct(file) => file,
            Sink::Writer(writer) => writer,
        }
    }

    /// Gives the finished archive its name. Dropping the target instead removes it.
    pub fn commit(mut self, sync: bool) -> Result<()> {
        if let Sink::Pending { writer, .. } = &mut self.sink {
            writer.finish().or_cannot("write", &self.name)?;
        }
        let committed = match self.sink {
            Sink::Pending { ref temporary, ref leaf, overwrite, .. } => {
                self.give_name(temporary, leaf, overwrite, sync)
            }
            Sink::Direct(Blocking(file)) => match sync.then(|| rustix::fs::fsync(&file)) {
                // Pipes have nothing to sync.
                None | Some(Ok(()) | Err(Errno::INVAL | Errno::ROFS)) => temporary::close(file),
                Some(failed) => failed,
            },
            Sink::Writer(_) => Ok(()),
        };
        match committed {
            Err(Errno::EXIST) => Err(Error::Exists(self.name)),
            Err(Errno::CANCELED) => Err(Error::Cancelled),
            other => other.or_cannot("write", &self.name),
        }
    }

    fn give_name(&self, temporary: &Temporary, leaf: &[u8], overwrite: bool, sync: bool) -> Result<(), Errno> {
        let parent = temporary.parent();
        let replaces = overwrite && crate::sys::file::stat_in(parent, leaf).is_ok();
        // Without a sync, a crash soon after could lose both archives.
        temporary.flush(sync || replaces)?;
        self.control.check().map_err(|_| Errno::CANCELED)?;
        let hold = self.control.temporaries().hold()?;
        if replaces {
            let interim = temporary::fresh_name();
            temporary.take_name(interim.as_bytes())?;
            rustix::fs::renameat(parent, &interim, parent, leaf)
                .inspect_err(|_| temporary::remove(parent, interim.as_bytes()))?;
        } else {
            temporary.take_name(leaf)?;
        }
        drop(hold);
        if !sync {
            return Ok(());
        }
        match rustix::fs::openat(parent, ".", READABLE_DIRECTORY, Mode::empty()) {
            Ok(directory) => rustix::fs::fsync(directory),
            Err(_) => rustix::fs::syncfs(&temporary.file),
        }
    }
}

fn at<'a>(path: &Path, overwrite: bool, control: &Control) -> Result<(Sink<'a>, Exclusions)> {
    let open_directly = || direct(File::options().write(true).open(path), path);
    match fs::metadata(path) {
        Ok(old) if old.file_type().is_char_device() || old.file_type().is_fifo() => open_directly(),
        Ok(old) if old.is_dir() => Err(Errno::ISDIR).or_cannot("write", path),
        Ok(_) if !overwrite => Err(Error::Exists(path.to_owned())),
        Ok(old) if old.is_file() => beside(path, overwrite, Some(old.mode()), control).or_cannot("write", path),
        Ok(_) => open_directly(),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).or_cannot("write", path),
        Err(_) if !overwrite && path.is_symlink() => Err(Error::Exists(path.to_owned())),
        Err(_) => beside(path, overwrite, None, control).or_cannot("write", path),
    }
}

fn direct<'a>(file: io::Result<File>, name: &Path) -> Result<(Sink<'a>, Exclusions)> {
    let file = file.or_cannot("write", name)?;
    input::refuse_terminal(&file, name)?;
    input::widen(&file);
    let known = KnownFile::of(&file).or_cannot("write", name)?;
    let path = known.real_path.clone().unwrap_or_default();
    let output = Some(OutputFile::new(known, &path, false));
    Ok((Sink::Direct(Blocking(file)), Exclusions { output, temporary_name: None }))
}

fn beside<'a>(
    path: &Path,
    overwrite: bool,
    old_mode: Option<u32>,
    control: &Control,
) -> io::Result<(Sink<'a>, Exclusions)> {
    let path = follow_links(path);
    let leaf = path.file_name().filter(|leaf| path.as_os_str().as_bytes().ends_with(leaf.as_bytes()));
    let leaf = leaf.ok_or(Errno::NOENT)?.as_bytes().to_vec();
    let parent = open_directory(path.parent().unwrap_or(&path).as_os_str().as_bytes(), DIRECTORY_HANDLE)?;
    let first_mode = Mode::from_raw_mode(if old_mode.is_some() { 0o600 } else { 0o666 });
    let temporary = Temporary::create(parent.as_fd(), first_mode, control)?;
    let mut exclusions = Exclusions { temporary_name: temporary.interim_name().map(String::from), output: None };
    if let Some(mode) = old_mode {
        // Some file systems refuse this, and then the archive has the mode that they give it.
        let _ = rustix::fs::fchmod(&temporary.file, Mode::from_raw_mode(mode & 0o777));
        exclusions.output = Some(OutputFile::new(KnownFile::at(&path)?, &path, true));
    }
    let writer = SequentialWriter::new(temporary.file.try_clone()?);
    Ok((Sink::Pending { temporary, writer, leaf, overwrite }, exclusions))
}

/// The archive goes where a link points, as it would for a program that writes in place.
pub(crate) fn follow_links(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS + 1).last().unwrap_or_default()
}
