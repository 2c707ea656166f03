//! Finds and writes volumes that are objects. No listing is needed, which a web server could not give.

use std::io::{self, Write};
use std::mem;

use super::read::{Volume, VolumeSet};
use super::suffix_of;
use crate::api::{Control, Error, Replace, Result, VolumeSize};
use crate::storage::address::{Address, ObjectAddress};
use crate::storage::object::{KnownObject, NewObject, ObjectStorage, is_denied, is_missing, occupant};
use crate::storage::{Sink, Storage};
use crate::sys::threads::side_by_side;

/// A set ends where a whole batch of names is missing. The first batch is small, since most names have no volumes.
const FIRST_BATCH: u64 = 3;
const LATER_BATCH: u64 = 16;

fn volume_at(name: &ObjectAddress, number: u64) -> ObjectAddress {
    name.at(name.url.with_suffix(&suffix_of(number)))
}

/// The address of the archive, if `address` is that of a first volume.
pub(in crate::storage) fn archive_of(address: &ObjectAddress) -> Option<ObjectAddress> {
    address.url.without_suffix(&suffix_of(1)).map(|url| address.at(url))
}

pub(in crate::storage) fn has_first_volume(name: &ObjectAddress, control: &Control) -> bool {
    ObjectStorage::open(&volume_at(name, 1), control).is_ok()
}

/// Opens the volumes of the archive `name`.
pub(in crate::storage) fn find(name: &ObjectAddress, control: &Control) -> Result<Option<VolumeSet>> {
    // Some web servers answer every name with one page. No volume has the number 0, so that shows the page.
    let first = u64::from(name.url.bucket_and_key().is_some());
    let (mut numbers, mut denial, mut stand_in) = (first..1 + FIRST_BATCH, None, None);
    let batches = std::iter::from_fn(|| {
        let (next, mut found) = (numbers.end..numbers.end + LATER_BATCH, Vec::new());
        let batch = Vec::from_iter(mem::replace(&mut numbers, next));
        let outline = |object: &ObjectStorage| Some((object.known.version.clone(), object.size()));
        for (&number, opened) in
            batch.iter().zip(side_by_side(&batch, |&at| ObjectStorage::open(&volume_at(name, at), control)))
        {
            match opened {
                Err(error) if is_missing(&error) || number == 0 && is_denied(&error) => {}
                Err(error) if is_denied(&error) => denial = denial.take().or(Some(error)),
                Ok(object) if number == 0 => stand_in = outline(&object),
                Ok(object) if outline(&object) == stand_in => {}
                opened => {
                    found.push(opened.and_then(ObjectStorage::seekable).map(|object| Volume::of_object(number, object)))
                }
            }
        }
        (!found.is_empty()).then_some(found)
    });
    match (VolumeSet::of(Address::Object(name.clone()), batches.flatten())?, denial) {
        // A volume that may not be read is no damage.
        (Some(set), Some(denial)) if !set.is_complete() => Err(denial),
        (set, _) => Ok(set),
    }
}

/// A sink that cuts an archive into uploads, and publishes them on commit, the first volume last.
pub(in crate::storage) struct NewObjectVolumes {
    name: ObjectAddress,
    volume_size: u64,
    may_replace: bool,
    finished: Vec<NewObject>,
    current: NewObject,
    /// How much more the current volume takes.
    room: u64,
    control: Control,
}

impl NewObjectVolumes {
    /// A store cannot replace several objects in one step, so only the later volumes of a set that never got its first
    /// may be replaced. Those are returned too.
    pub fn begin(
        name: &ObjectAddress,
        size: VolumeSize,
        may_replace: bool,
        control: &Control,
    ) -> Result<(Self, Vec<KnownObject>)> {
        let first = volume_at(name, 1);
        for address in [name, &first] {
            if occupant(address, may_replace, control)?.is_some() {
                let reason = "volumes cannot safely replace an archive in object storage; write to another name";
                return Err(Error::Usage(format!("{}: {reason}", address.url)));
            }
        }
        let leftovers = if may_replace { find(name, control)? } else { None };
        let current = NewObject::begin(&first, Replace::Nothing, control)?;
        let (name, volume_size, control) = (name.clone(), size.get(), control.clone());
        let volumes =
            Self { name, volume_size, may_replace, finished: Vec::new(), current, room: volume_size, control };
        Ok((volumes, leftovers.map_or(Vec::new(), |set| set.places().objects)))
    }

    fn begin_next(&mut self) -> Result<()> {
        self.current.finish()?;
        let address = volume_at(&self.name, self.finished.len() as u64 + 2);
        let replace = match self.may_replace {
            true => Replace::Anything,
            false => occupant(&address, false, &self.control).map(|_| Replace::Nothing)?,
        };
        let next = NewObject::begin(&address, replace, &self.control)?;
        self.finished.push(mem::replace(&mut self.current, next));
        self.room = self.volume_size;
        Ok(())
    }
}

impl Write for NewObjectVolumes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.room == 0 && !bytes.is_empty() {
            self.begin_next()?;
        }
        let size = self.current.write(&bytes[..self.room.min(bytes.len() as u64) as usize])?;
        self.room -= size as u64;
        Ok(size)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.current.flush()
    }
}

impl Sink for NewObjectVolumes {
    fn commit(&mut self, sync: bool) -> io::Result<()> {
        self.current.commit(sync)?;
        Ok(self.finished.iter_mut().rev().try_for_each(NewObject::publish)?)
    }
}
