//! Gives advice when a command's output already exists, and refuses an output that is also an input.

use std::os::unix::fs::MetadataExt;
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
}

/// Ends the sentence "PATH: already exists". `--overwrite` is advised only for an earlier file of the same kind,
/// since anything else is more likely a source, given where the output's name was forgotten.
pub fn advice(path: &Path, product: Product) -> &'static str {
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
