//! Reads parts of a plain tar by their offsets, on any thread.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::content::CUT_SHORT;
use crate::api::{Damage, Error, IoContext, Notice, NoticeKind, Result};
use crate::storage::Storage;
use crate::storage::access::ReadFrom;
use crate::storage::input::fill;
use crate::sys::threads::locked;
use crate::writer::content::{ContentSource, OpenContent};

/// A tar that is not compressed, in storage that can be read at any offset.
pub(crate) struct SeekableTar<'a> {
    storage: Arc<dyn Storage + 'a>,
    name: &'a Path,
    pub size: u64,
    /// The first failure to read a member on a worker.
    failure: Mutex<Option<Error>>,
}

impl<'a> SeekableTar<'a> {
    pub(super) fn new(storage: Arc<dyn Storage + 'a>, name: &'a Path, size: u64) -> Self {
        Self { storage, name, size, failure: Mutex::default() }
    }

    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let size = fill(&mut ReadFrom { storage: &self.storage, offset }, out).or_cannot("read", self.name)?;
        let damage = Damage { offset: offset + size as u64, reason: CUT_SHORT };
        if size == out.len() { Ok(()) } else { Err(Error::Damaged { path: self.name.into(), damage }) }
    }

    pub fn has_failed(&self) -> bool {
        locked(&self.failure).is_some()
    }

    /// Fails if a worker could not read a member. The archive must then not be finished.
    pub fn check(&self) -> Result<()> {
        locked(&self.failure).take().map_or(Ok(()), Err)
    }
}

/// The content of one member, which has no holes.
#[derive(Clone)]
pub(crate) struct MemberContent<'a> {
    pub tar: Arc<SeekableTar<'a>>,
    pub start: u64,
}

impl ContentSource for MemberContent<'_> {
    type Opener = ();
    type Open = Self;

    fn open(&self, (): &mut (), _: bool) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn notice(&self, kind: NoticeKind) -> Notice {
        Notice::new(self.tar.name, kind)
    }
}

impl OpenContent for MemberContent<'_> {
    fn read_at(&self, offset: u64, out: &mut [u8]) -> (usize, Option<io::Error>) {
        let Err(error) = self.tar.read(self.start + offset, out) else { return (out.len(), None) };
        let reason = io::Error::other(error.to_string());
        locked(&self.tar.failure).get_or_insert(error);
        (0, Some(reason))
    }

    fn has_changed(&self) -> bool {
        false
    }

    fn has_shrunk(&self) -> bool {
        false
    }
}
