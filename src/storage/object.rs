//! Lets the objects of a store hold archives.

use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::time::SystemTime;

use super::address::ObjectAddress;
use super::{Sink, Storage};
use crate::api::{Control, Error, IoContext, Object, Replace, Result, Upload, Url};

/// An object that a job must recognise, so as not to replace it.
#[derive(Clone)]
pub(crate) struct KnownObject {
    pub address: ObjectAddress,
    pub version: String,
    pub modified: Option<SystemTime>,
    pub has_sure_end: bool,
}

impl KnownObject {
    /// One object may be reached by both an `s3://` and an `https://` URL.
    pub(super) fn may_be(&self, other: &Self) -> bool {
        let [own, other_url] = [self, other].map(|known| &known.address.url);
        match own.has_host_of(other_url) {
            true => own.decoded_path() == other_url.decoded_path(),
            false => {
                self.version == other.version && own.decoded_path().file_name() == other_url.decoded_path().file_name()
            }
        }
    }
}

pub(crate) struct ObjectStorage {
    object: Box<dyn Object>,
    pub known: KnownObject,
}

impl ObjectStorage {
    pub(super) fn open(address: &ObjectAddress, control: &Control) -> Result<Self> {
        let object = address.store.open(&address.url, control).or_cannot("read", &address.url.name())?;
        let known = KnownObject {
            address: address.clone(),
            version: object.version().into(),
            modified: object.modified(),
            has_sure_end: object.has_sure_end(),
        };
        Ok(Self { object, known })
    }

    /// Fails if the object can only be read in order.
    pub(super) fn seekable(self) -> Result<Self> {
        self.size().ok_or_else(ranges_ignored).or_cannot("seek", &self.name()).map(|_| self)
    }
}

impl Storage for ObjectStorage {
    fn size(&self) -> Option<u64> {
        self.object.size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        self.object.read_at(offset, out)
    }

    fn name(&self) -> PathBuf {
        self.known.address.url.name()
    }

    fn will_read(&self, range: Range<u64>) {
        self.object.will_read(range);
    }
}

pub(crate) fn ranges_ignored() -> io::Error {
    io::Error::new(ErrorKind::NotSeekable, "the server ignores ranges")
}

pub(crate) fn is_missing(error: &Error) -> bool {
    matches!(error, Error::Io { source, .. } if source.kind() == ErrorKind::NotFound)
}

/// S3 also answers so for a missing object, to whoever may not list the bucket.
pub(crate) fn is_denied(error: &Error) -> bool {
    matches!(error, Error::Io { source, .. } if source.kind() == ErrorKind::PermissionDenied)
}

/// Returns the object that a new one at `address` would replace. Fails if there may be one, unless `may_replace`.
pub(super) fn occupant(address: &ObjectAddress, may_replace: bool, control: &Control) -> Result<Option<KnownObject>> {
    match ObjectStorage::open(address, control) {
        Ok(_) if !may_replace => Err(Error::Exists(address.url.name())),
        Ok(old) => Ok(Some(old.known)),
        Err(error) if is_missing(&error) || may_replace && is_denied(&error) => Ok(None),
        Err(Error::Io { path, source, .. }) => Err(Error::io(path, "tell whether it exists", source)),
        Err(error) => Err(error),
    }
}

/// A sink that uploads one object, and publishes it on commit.
pub(super) struct NewObject {
    upload: Box<dyn Upload>,
    url: Url,
    is_edit: bool,
}

impl NewObject {
    pub fn begin(address: &ObjectAddress, replace: Replace, control: &Control) -> Result<Self> {
        let (url, is_edit) = (address.url.clone(), matches!(replace, Replace::Version(_)));
        let upload = address.store.upload(&url, replace, control).or_cannot("write", &url.name())?;
        Ok(Self { upload, url, is_edit })
    }

    pub fn finish(&mut self) -> Result<()> {
        self.upload.finish().or_cannot("write", &self.url.name())
    }

    pub fn publish(&mut self) -> Result<()> {
        match self.upload.publish() {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            Err(_) if self.is_edit => Err(io::Error::other("another program has changed it meanwhile")),
            Err(_) => return Err(Error::Exists(self.url.name())),
            Ok(()) => Ok(()),
        }
        .or_cannot("write", &self.url.name())
    }
}

impl Write for NewObject {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.upload.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.upload.flush()
    }
}

impl Sink for NewObject {
    fn commit(&mut self, _: bool) -> io::Result<()> {
        Ok(self.finish().and_then(|()| self.publish())?)
    }
}
