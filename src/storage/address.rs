//! Tells the names of files from those of objects.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::volumes::read::VolumeSet;
use crate::api::{Error, ObjectStore, Remote, Result, Url};

/// Where an archive or a directory of them is. A name from inside an archive is only ever joined to one of these, so
/// it cannot make a local archive reach for the network, nor a remote one for a file.
#[derive(Clone)]
pub(crate) enum Address {
    File(PathBuf),
    Object(ObjectAddress),
}

/// A URL, and the client that reaches it.
#[derive(Clone)]
pub(crate) struct ObjectAddress {
    pub url: Url,
    pub(super) store: Arc<dyn ObjectStore>,
}

impl ObjectAddress {
    pub(super) fn at(&self, url: Url) -> Self {
        Self { url, store: Arc::clone(&self.store) }
    }
}

impl Address {
    /// The address that a caller means by `path`.
    pub fn of(path: &Path, remote: &Remote) -> Result<Self> {
        match remote.0.clone().zip(Url::parse(path)) {
            None => Ok(Self::File(path.into())),
            Some((_, url)) if path.to_str().is_none() => Err(Error::Usage(format!("{url}: a URL must be UTF-8"))),
            Some((store, url)) => Ok(Self::Object(ObjectAddress { url, store })),
        }
    }

    /// The name in messages.
    pub fn name(&self) -> PathBuf {
        match self {
            Self::File(path) => path.clone(),
            Self::Object(object) => object.url.name(),
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    pub fn parent(&self) -> Option<Self> {
        match self {
            Self::File(path) => path.parent().map(|parent| Self::File(parent.into())),
            Self::Object(_) => Some(self.join("..".as_ref())),
        }
    }

    pub fn join(&self, relative: &Path) -> Self {
        match self {
            Self::File(path) => Self::File(path.join(relative)),
            Self::Object(object) => Self::Object(object.at(object.url.join(relative))),
        }
    }

    /// Whether it is worth trying to open an archive here. Only opening an object tells whether it exists.
    pub fn may_exist(&self) -> bool {
        match self {
            Self::File(path) => path.symlink_metadata().is_ok() || VolumeSet::may_exist(path),
            Self::Object(_) => true,
        }
    }

    /// The path that leads here from `directory`, if one does. File paths must have their links resolved.
    pub fn relative_to(&self, directory: &Self) -> Option<PathBuf> {
        match (self, directory) {
            (Self::File(path), Self::File(directory)) => pathdiff::diff_paths(path, directory),
            (Self::Object(own), Self::Object(directory)) if own.url.has_host_of(&directory.url) => {
                pathdiff::diff_paths(own.url.decoded_path(), directory.url.decoded_path())
            }
            _ => None,
        }
    }

    pub fn file_name(&self) -> PathBuf {
        let path = if let Self::Object(object) = self { object.url.decoded_path() } else { self.name() };
        path.file_name().unwrap_or_default().into()
    }
}
