//! Gives advice when a command's output already exists, and refuses an output that is also an input.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use warpack::{Archive, Error, Result};

use super::is_dash;

/// The kind of file that a command writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    Archive,
    /// An archive whose sources are then removed.
    OnlyCopy,
    Tar,
    /// The result of `compress`, in either direction.
    Single,
}

/// Ends the sentence "PATH: already exists". `--overwrite` is advised only for an earlier file of the same kind,
/// since anything else is more likely a source, given where the output's name was forgotten.
pub fn advice(path: &Path, product: Product) -> &'static str {
    if product == Product::Single {
        return "; use -f to replace it";
    }
    let (is_archive, is_known_format) = match path.is_file().then(|| Archive::open(path)) {
        None => return "; use --overwrite to replace it",
        Some(Err(Error::NotAnArchive { found, .. })) => (false, found.is_some()),
        Some(Err(Error::Io { .. })) => return ", and cannot be read",
        Some(_) => (true, false),
    };
    match product {
        Product::Tar if !is_known_format => ", and is not a tar; was the name of the tar to write left out?",
        Product::Archive | Product::OnlyCopy if !is_archive => {
            ", and is not an archive; was the name of the archive to write left out?"
        }
        Product::OnlyCopy => ", and may hold the only copy of files that were removed; choose another name",
        _ => "; use --overwrite to replace it",
    }
}

/// Fails if `output` is the same file as one of `inputs`. This covers the cases that the library cannot check, such as
/// list files and output that the command prints itself.
pub fn refuse_own_input(inputs: &[impl AsRef<Path>], output: &Path) -> Result<()> {
    let identify = |path: &Path, stream: &str| {
        let found = if is_dash(path) { Path::new(stream) } else { path }.metadata().ok()?;
        // Some file systems give two files one inode number, so the size and the time are compared too.
        found.is_file().then(|| (found.dev(), found.ino(), found.len(), found.mtime(), found.mtime_nsec()))
    };
    let Some(written) = identify(output, "/dev/stdout") else { return Ok(()) };
    let input = inputs.iter().map(AsRef::as_ref).find(|input| identify(input, "/dev/stdin") == Some(written));
    input.map_or(Ok(()), |input| Err(Error::IsInput(input.into())))
}

/// Fails if an archive would go to standard output, under any name, where the command prints its summary.
pub fn refuse_shared_output(archive: &Path) -> Result<()> {
    let identify = |path: &Path| {
        let found = path.metadata().ok().filter(|found| !found.file_type().is_char_device())?;
        Some((found.dev(), found.ino()))
    };
    if is_dash(archive) || identify(archive).is_some_and(|id| Some(id) == identify("/dev/stdout".as_ref())) {
        return Err(Error::Usage("--json prints to standard output, so the archive cannot go there too".into()));
    }
    Ok(())
}
