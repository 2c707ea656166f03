//! Puts something under a name in the destination, and decides about what is in the way.

use std::os::fd::BorrowedFd;

use rustix::fs::{self, AtFlags, FileType, Mode, Stat};
use rustix::io::Errno;

use super::destination::{Destination, Restored};
use super::navigate::Navigator;
use super::{FileId, stat_in, temporary};
use crate::sync::locked;
use crate::{Existing, NoticeKind};

pub(super) const COLLISION: NoticeKind = NoticeKind::Refused("another entry has taken its name at the destination");
const IS_A_DIRECTORY: NoticeKind = NoticeKind::Refused("a directory has its name");

/// Where an entry goes.
#[derive(Clone, Copy)]
pub(crate) struct Spot<'a> {
    pub path: &'a [u8],
    /// What is there is an earlier entry of the same name, which this job wrote.
    pub supersedes: bool,
    /// An earlier entry's name differs from this one only in case.
    pub has_namesake: bool,
}

impl<'a> Spot<'a> {
    pub fn fresh(path: &'a [u8]) -> Self {
        Self { path, supersedes: false, has_namesake: false }
    }
}

pub(crate) fn fold_case(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_lowercase()
}

/// A spot whose directory is open.
pub(super) struct Site<'a> {
    pub destination: &'a Destination,
    pub parent: BorrowedFd<'a>,
    pub name: &'a [u8],
    pub supersedes: bool,
    has_namesake: bool,
}

impl<'a> Site<'a> {
    pub fn find(destination: &'a Destination, navigator: &'a mut Navigator, spot: Spot<'a>) -> Restored<Self> {
        let (parent, _) = navigator.parent_of(spot.path)?;
        Ok(Self::within(destination, parent, spot))
    }

    pub fn within(destination: &'a Destination, parent: BorrowedFd<'a>, spot: Spot<'a>) -> Self {
        let Spot { path, supersedes, has_namesake } = spot;
        Self { destination, parent, name: super::split(path).1, supersedes, has_namesake }
    }

    /// Whether the occupant is the namesake. Where inode numbers go by spelling, only the listing tells.
    pub fn is_taken_by_namesake(&self) -> Result<bool, Errno> {
        if !self.has_namesake {
            return Ok(false);
        }
        let (folded, directory) =
            (fold_case(self.name), fs::openat(self.parent, ".", super::READABLE_DIRECTORY, Mode::empty())?);
        let mut spellings =
            fs::Dir::new(directory)?.flatten().filter(|child| fold_case(child.file_name().to_bytes()) == folded);
        Ok(spellings.nth(1).is_none())
    }

    /// By default anything in the way is reported and kept, so who made it does not matter.
    pub fn lock_names(&self) -> Result<Option<impl Sized>, Errno> {
        let matters = self.destination.existing != Existing::Report;
        matters.then(|| self.destination.claims.lock_names(self.parent)).transpose()
    }

    pub fn occupant(&self) -> Result<Option<Stat>, Errno> {
        match stat_in(self.parent, self.name) {
            Err(Errno::NOENT) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Whether the occupant may be replaced.
    pub fn judge(&self, occupant: &Stat) -> Restored {
        let (claims, id) = (&self.destination.claims, FileId::of(occupant));
        let is_own_directory = || locked(&claims.directories).get(&id).is_some_and(|known| known.old_mode.is_none());
        match is_directory(occupant) {
            true if self.supersedes && is_own_directory() => Ok(()),
            true if self.destination.existing == Existing::Skip && !self.supersedes && !is_own_directory() => {
                Err(NoticeKind::Exists)
            }
            true => Err(IS_A_DIRECTORY),
            false if self.supersedes => Ok(()),
            false if locked(&claims.others).contains(&id) || self.is_taken_by_namesake()? => Err(COLLISION),
            false if self.destination.existing == Existing::Overwrite => Ok(()),
            false => Err(NoticeKind::Exists),
        }
    }

    fn record(&self, name: &[u8]) -> Result<(), Errno> {
        if self.destination.existing != Existing::Report {
            let id = FileId::of(&stat_in(self.parent, name)?);
            locked(&self.destination.claims.others).insert(id);
        }
        Ok(())
    }

    /// Makes something under the site's name, or under another and then renames it. `make` fails with
    /// `EXIST` if the name it is given is taken, and `finish` is given the same name.
    pub fn place<T>(
        &self,
        make: impl Fn(&[u8]) -> Result<T, Errno>,
        finish: impl FnOnce(T, &[u8]) -> Restored,
    ) -> Restored {
        let _hold = self.destination.control.temporaries().hold()?;
        let names = self.lock_names()?;
        let (made, interim) = match make(self.name) {
            Err(Errno::EXIST) => {
                self.occupant()?.map_or(Ok(()), |occupant| self.judge(&occupant))?;
                let interim = temporary::fresh_name();
                (make(interim.as_bytes())?, Some(interim))
            }
            made => (made?, None),
        };
        let name = interim.as_ref().map_or(self.name, String::as_bytes);
        let recorded = self.record(name);
        drop(names);
        let finished = recorded.map_err(Into::into).and_then(|()| finish(made, name));
        let placed = finished.and_then(|()| if interim.is_some() { self.replace_with(name) } else { Ok(()) });
        placed.inspect_err(|_| temporary::remove(self.parent, name))
    }

    fn replace_with(&self, interim: &[u8]) -> Restored {
        let _names = self.lock_names()?;
        if let Some(occupant) = self.occupant()? {
            self.judge(&occupant)?;
            if is_directory(&occupant) {
                fs::unlinkat(self.parent, self.name, AtFlags::REMOVEDIR).map_err(|_| IS_A_DIRECTORY)?;
                locked(&self.destination.claims.directories).remove(&FileId::of(&occupant));
            }
        }
        Ok(fs::renameat(self.parent, interim, self.parent, self.name)?)
    }
}

pub(super) fn is_directory(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode).is_dir()
}
