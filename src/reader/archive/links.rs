//! Follows symbolic links within an archive.

use std::io;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

use super::Archive;
use crate::api::{EntryKind, Error, IoContext, Result, escaped};

/// Linux follows as many.
const MAX_LINKS: usize = 40;

impl Archive {
    /// The stored path that `path` leads to, with each symbolic link in it followed, as [`std::fs::canonicalize`] does.
    ///
    /// A link never leads out of the archive. One that tries to, or that dangles, is an [`Error::Io`] of the kind
    /// `NotFound`.
    pub fn canonicalize(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        let path = path.as_ref();
        self.follow(PathBuf::new(), path, &mut 0).map_err(|error| match error {
            Error::NotFound(_) => Error::NotFound(path.into()),
            other => other,
        })
    }

    /// Walks `path` from the directory `place`.
    fn follow(&self, mut place: PathBuf, path: &Path, links: &mut usize) -> Result<PathBuf> {
        for component in path.components() {
            match component {
                Component::Normal(part) => {
                    let next = place.join(part);
                    place = match &self.stat(&next)?.kind {
                        EntryKind::Symlink(target) => self.follow_link(place, &next, target, links)?,
                        _ => next,
                    };
                }
                Component::ParentDir if !place.pop() => return Err(Error::NotFound(path.into())),
                _ => {}
            }
        }
        Ok(place)
    }

    fn follow_link(&self, parent: PathBuf, link: &Path, target: &Path, links: &mut usize) -> Result<PathBuf> {
        *links += 1;
        if *links > MAX_LINKS {
            return Err(Errno::LOOP).or_cannot("follow", link);
        }
        match target.is_relative().then(|| self.follow(parent, target, links)) {
            None | Some(Err(Error::NotFound(_))) => {
                let reason = format!("it is a link to {}, which is not in the archive", escaped(target));
                Err(io::Error::new(io::ErrorKind::NotFound, reason)).or_cannot("follow", link)
            }
            Some(outcome) => outcome,
        }
    }
}
