//! Remembers where shared entries were written, for their hard links and duplicates.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;

use crate::api::Entry;
use crate::api::path::NameHash;
use crate::reader::records::record::{Extent, OriginEntry};
use crate::storage::temp_file::TempFile;
use crate::tree::restore::Location;
use crate::tree::restore::fingerprint::Fingerprint;

/// The file that was written for a shared entry.
#[derive(Clone)]
pub(super) struct Written {
    pub fingerprint: Fingerprint,
    pub extents: Arc<[Extent]>,
    /// The file and offset where its bytes were saved when it lost its last name.
    pub saved: Option<Box<(Arc<TempFile>, u64)>>,
}

/// Identifies an entry's path. Short paths sort first, so that a link is made from the name that is quickest to reach.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StoredName {
    length: u16,
    hash: NameHash,
}

impl StoredName {
    const MIN: Self = Self { length: 0, hash: NameHash::MIN };
    const MAX: Self = Self { length: u16::MAX, hash: NameHash::MAX };

    pub fn of(entry: &Entry) -> Self {
        let path = entry.name_bytes();
        Self { length: path.len().try_into().unwrap_or(u16::MAX), hash: NameHash::of(path) }
    }
}

/// An origin is identified by its address, which is not reused until the last record has been read.
type Key = usize;

fn key_of(origin: &OriginEntry) -> Key {
    std::ptr::from_ref(origin).addr()
}

struct WrittenFile {
    written: Written,
    /// Most files have only this one name, which takes far less memory here than in the map of further names.
    name: Option<(StoredName, Location)>,
}

/// The written file of each shared entry, with the names that it has in the destination.
#[derive(Default)]
pub(super) struct WrittenFiles {
    files: HashMap<Key, Box<WrittenFile>>,
    further_names: BTreeMap<(Key, StoredName), Location>,
}

impl WrittenFiles {
    /// Records the origin's file, and forgets any earlier one with its names.
    pub fn insert(&mut self, origin: &OriginEntry, written: Written) {
        if self.files.insert(key_of(origin), Box::new(WrittenFile { written, name: None })).is_some() {
            while let Some((name, _)) = self.name_after(origin, None) {
                self.remove_name(origin, name);
            }
        }
    }

    pub fn get(&self, origin: &OriginEntry) -> Option<Written> {
        self.files.get(&key_of(origin)).map(|file| file.written.clone())
    }

    pub fn set_saved(&mut self, origin: &OriginEntry, saved: (Arc<TempFile>, u64)) {
        if let Some(file) = self.files.get_mut(&key_of(origin)) {
            file.written.saved = Some(Box::new(saved));
        }
    }

    pub fn add_name(&mut self, origin: &OriginEntry, name: StoredName, location: Location) {
        self.remove_name(origin, name);
        match self.files.get_mut(&key_of(origin)).filter(|file| file.name.is_none()) {
            Some(file) => file.name = Some((name, location)),
            None => drop(self.further_names.insert((key_of(origin), name), location)),
        }
    }

    pub fn remove_name(&mut self, origin: &OriginEntry, name: StoredName) {
        if let Some(file) = self.files.get_mut(&key_of(origin)) {
            file.name.take_if(|(own, _)| *own == name);
        }
        self.further_names.remove(&(key_of(origin), name));
    }

    /// Steps through the names of the origin's file, so that the caller need not hold a lock while it tries one.
    pub fn name_after(&self, origin: &OriginEntry, previous: Option<StoredName>) -> Option<(StoredName, Location)> {
        let key = key_of(origin);
        let own = self.files.get(&key).and_then(|file| file.name.as_ref()).filter(|(name, _)| Some(*name) > previous);
        let start = previous.map_or(Included((key, StoredName::MIN)), |previous| Excluded((key, previous)));
        let further = self.further_names.range((start, Included((key, StoredName::MAX)))).next();
        let candidates =
            [own.map(|(name, location)| (*name, location)), further.map(|(key, location)| (key.1, location))];
        candidates.into_iter().flatten().min_by_key(|(name, _)| *name).map(|(name, location)| (name, location.clone()))
    }

    pub fn has_other_name(&self, origin: &OriginEntry, name: StoredName) -> bool {
        let is_first_other = self.name_after(origin, None).is_some_and(|(first, _)| first != name);
        is_first_other || self.name_after(origin, Some(name)).is_some()
    }
}
