//! The file that an archive is written to. It gets its name only when it is whole.

use std::fs::{self, File, Permissions};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::FileId;
use super::walk::Exclusions;
use crate::error::IoContext;
use crate::{Error, Result, escaped};

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

pub(crate) struct Target {
    pub file: File,
    /// How messages name it.
    pub name: PathBuf,
    pub exclusions: Exclusions,
    pending: Option<Rename>,
}

struct Rename {
    from: TempPath,
    to: PathBuf,
    overwrite: bool,
    replaces: bool,
}

impl Target {
    pub fn standard_output() -> Result<Self> {
        let name = Path::new("standard output");
        Self::direct(io::stdout().as_fd().try_clone_to_owned().or_cannot("write", name)?.into(), name)
    }

    pub fn at(path: &Path, overwrite: bool) -> Result<Self> {
        let open_directly = || Self::direct(File::options().write(true).open(path).or_cannot("write", path)?, path);
        match fs::metadata(path) {
            Ok(old) if old.file_type().is_char_device() || old.file_type().is_fifo() => open_directly(),
            Ok(old) if old.is_dir() => Err(io::Error::from(rustix::io::Errno::ISDIR)).or_cannot("write", path),
            Ok(_) if !overwrite => Err(Error::Exists(path.to_owned())),
            Ok(old) if old.is_file() => Self::beside(path, overwrite, Some(old.permissions())),
            Ok(_) => open_directly(),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).or_cannot("write", path),
            Err(_) if !overwrite && path.is_symlink() => Err(Error::Exists(path.to_owned())),
            Err(_) => Self::beside(path, overwrite, None),
        }
    }

    fn direct(file: File, name: &Path) -> Result<Self> {
        if file.is_terminal() {
            return Err(Error::Usage(format!("{} is a terminal; send the archive to a file or a pipe", escaped(name))));
        }
        // A wider pipe needs fewer wake-ups. Other files refuse, which is harmless.
        let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
        let exclusions = Exclusions { temporary: None, archive: Some(id_of(&file, name)?) };
        Ok(Self { file, name: name.to_owned(), exclusions, pending: None })
    }

    fn beside(path: &Path, overwrite: bool, old_mode: Option<Permissions>) -> Result<Self> {
        let to = follow_links(path);
        let directory = to.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let first_mode = if old_mode.is_some() { 0o600 } else { 0o666 };
        let create = |name: &Path| {
            use std::os::unix::fs::OpenOptionsExt;
            File::options().write(true).create_new(true).mode(first_mode).open(name)
        };
        let temporary = tempfile::Builder::new().prefix(".warpack-").suffix(".part").make_in(directory, create);
        let (file, from) = temporary.or_cannot("write", path)?.into_parts();
        if let Some(mode) = &old_mode {
            file.set_permissions(Permissions::from_mode(mode.mode() & 0o777)).or_cannot("write", path)?;
        }
        let archive = rustix::fs::stat(&to).ok().map(|stat| FileId::of(&stat));
        let exclusions = Exclusions { temporary: Some(id_of(&file, path)?), archive };
        let pending = Some(Rename { from, to, overwrite, replaces: old_mode.is_some() });
        Ok(Self { file, name: path.to_owned(), exclusions, pending })
    }

    /// Gives the finished archive its name. Dropping the target instead removes it.
    pub fn commit(self) -> Result<()> {
        let Some(Rename { from, to, overwrite, replaces }) = self.pending else { return Ok(()) };
        if replaces {
            // Or a crash soon after could lose both archives.
            self.file.sync_all().or_cannot("write", &self.name)?;
        }
        match if overwrite { from.persist(to) } else { from.persist_noclobber(to) } {
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Err(Error::Exists(self.name)),
            renamed => renamed.map_err(|failure| failure.error).or_cannot("write", &self.name),
        }
    }
}

fn id_of(file: &File, name: &Path) -> Result<FileId> {
    rustix::fs::fstat(file).map(|stat| FileId::of(&stat)).or_cannot("write", name)
}

/// The archive goes where a link points, as it would for a program that writes in place.
fn follow_links(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS + 1).last().unwrap_or_default()
}
