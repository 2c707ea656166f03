//! Works out the names under which an archive records its bases.

use std::path::{Component, Path, PathBuf};

use crate::api::{Base, Error, Identity, Result, escaped};
use crate::format::{Flaw, bases};
use crate::frames::reader::FrameReader;

/// The archive's path with all links resolved. A link such as `latest.wpk` will lead elsewhere tomorrow.
pub(crate) fn real_path(archive: &FrameReader) -> PathBuf {
    archive.real_path().or_else(|| archive.name.canonicalize().ok()).unwrap_or_else(|| archive.name.clone())
}

/// Where `base` would be if it were under its recorded name.
pub(crate) fn expected_path(archive: &FrameReader, base: &Base) -> PathBuf {
    let mut path = real_path(archive);
    for part in [Component::ParentDir].into_iter().chain(base.name.components()) {
        match part {
            Component::ParentDir => _ = path.pop(),
            _ => path.push(part),
        }
    }
    path
}

/// Names the base at `path` from `directory`. Where an archive's directory is not known, its bases are expected beside it.
pub(crate) fn listed_as(identity: Identity, path: &Path, directory: Option<&Path>) -> Result<Base> {
    let relative = directory.and_then(|directory| pathdiff::diff_paths(path, directory));
    let base = Base { identity, name: relative.unwrap_or_else(|| path.file_name().unwrap_or_default().into()) };
    bases::check_name(&base).map_err(|Flaw(reason)| Error::Usage(format!("{}: {reason}", escaped(path))))?;
    Ok(base)
}
