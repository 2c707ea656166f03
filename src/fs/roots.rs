//! Decides under which name each given path is stored.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use rustix::fs::FileType;

use super::FileId;
use crate::error::IoContext;
use crate::{Error, Result, escaped};

/// A tree to walk.
#[derive(Clone, Debug)]
pub(crate) struct Root {
    pub source: PathBuf,
    /// Empty for a directory of which only the contents are stored.
    pub name: PathBuf,
    id: FileId,
    is_directory: bool,
}

/// Checks that every path exists, drops those that another already covers, and refuses a name
/// that two sources would share.
pub(crate) fn resolve(directory: Option<&Path>, paths: &[&Path]) -> Result<Vec<Root>> {
    if let Some(directory) = directory {
        rustix::fs::stat(directory.join(".")).or_cannot("enter", directory)?;
    }
    let mut roots = Vec::new();
    for path in paths {
        if path.as_os_str().is_empty() {
            return Err(Error::Usage("a path is empty".into()));
        }
        let source = directory.map_or_else(|| path.to_path_buf(), |directory| directory.join(path));
        let stat = rustix::fs::lstat(&source).or_cannot("read", &source)?;
        let is_directory = FileType::from_raw_mode(stat.st_mode).is_dir();
        roots.push(Root { source, name: stored_name(path), id: FileId::of(&stat), is_directory });
    }

    let mut by_name: HashMap<&Path, Vec<usize>> = HashMap::new();
    let mut distinct = Vec::new();
    for (number, root) in roots.iter().enumerate() {
        let namesakes = by_name.entry(&root.name).or_default();
        if namesakes.iter().all(|&other| roots[other].id != root.id) {
            namesakes.push(number);
            distinct.push(number);
        }
    }
    let mut kept = Vec::new();
    for number in distinct {
        let root = &roots[number];
        let outer =
            root.name.ancestors().filter_map(|name| by_name.get(name)).flatten().filter(|&&other| other != number);
        let mut covered = false;
        for &other in outer {
            covered |= is_covered(root, &roots[other])?;
        }
        if !covered {
            kept.push(root.clone());
        }
    }
    Ok(kept)
}

/// The path without `.`, a leading `/`, or anything up to its last `..`.
fn stored_name(path: &Path) -> PathBuf {
    let mut name = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(part) => name.push(part),
            Component::ParentDir => name.clear(),
            _ => {}
        }
    }
    name
}

/// Whether walking `outer`, whose name begins `inner`'s, stores `inner` too.
fn is_covered(inner: &Root, outer: &Root) -> Result<bool> {
    if inner.name.as_os_str().is_empty() {
        // Neither has an entry of its own, so only their children can clash.
        for child in std::fs::read_dir(&inner.source).into_iter().flatten().flatten() {
            let rival = outer.source.join(child.file_name());
            if rival.symlink_metadata().is_ok() {
                return Err(clash(&child.path(), &rival, child.file_name().as_ref()));
            }
        }
        return Ok(false);
    }
    let (mut rival, mut rival_name) = (outer.source.clone(), outer.name.clone());
    let (mut id, mut is_directory) = (outer.id, outer.is_directory);
    for part in inner.name.components().skip(outer.name.components().count()) {
        if !is_directory {
            // The name is a file or a link for one source, and a directory for the other.
            return Err(clash(&rival, &inner.source, &rival_name));
        }
        rival.push(part);
        rival_name.push(part);
        let Ok(stat) = rustix::fs::lstat(&rival) else { return Ok(false) };
        (id, is_directory) = (FileId::of(&stat), FileType::from_raw_mode(stat.st_mode).is_dir());
    }
    if id == inner.id { Ok(true) } else { Err(clash(&inner.source, &rival, &inner.name)) }
}

fn clash(first: &Path, second: &Path, name: &Path) -> Error {
    let (first, second, name) = (escaped(first), escaped(second), escaped(name));
    Error::Usage(format!(
        "{first} and {second} would both be stored under the name {name}; archive them apart, or from a common parent"
    ))
}
