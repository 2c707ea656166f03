//! Keeps an archive in several files, `NAME.001`, `NAME.002` and so on.

pub(super) mod objects;
pub(crate) mod read;
pub(super) mod write;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The path of a volume of the archive `name`. Numbers start at 1.
pub(crate) fn volume_path(name: &Path, number: u64) -> PathBuf {
    let mut path = name.as_os_str().to_owned();
    path.push(suffix_of(number));
    path.into()
}

fn suffix_of(number: u64) -> String {
    format!(".{number:03}")
}

/// The name of the archive, if `path` is that of a first volume.
pub(crate) fn archive_name(path: &Path) -> Option<&Path> {
    path.as_os_str().as_bytes().strip_suffix(b".001").map(|name| OsStr::from_bytes(name).as_ref())
}

/// The number of the volume of the archive `name` that has the file name of `path`, if any has.
fn number_in(name: &Path, path: &Path) -> Option<u64> {
    let number = path.extension()?.to_str()?.parse::<u32>().ok()?.into();
    (number > 0 && volume_path(name, number).file_name() == path.file_name()).then_some(number)
}

/// The numbers of the files that are named as volumes of the archive `name`, in order.
fn volume_numbers(name: &Path) -> Vec<u64> {
    let first = Path::new(".").join(volume_path(name, 1));
    let mut numbers = match first.parent().map(Path::read_dir) {
        Some(Ok(children)) => Vec::from_iter(children.flatten().filter_map(|child| number_in(name, &child.path()))),
        // A directory may allow opening files without listing them.
        _ => (1..).take_while(|&number| volume_path(name, number).exists()).collect(),
    };
    numbers.sort_unstable();
    numbers
}
