//! Creates a name in the destination, and decides whether what already has that name may be replaced.

use rustix::fs::{self, AtFlags, FileType, Stat};
use rustix::io::Errno;

use super::claims::lists_two;
use super::destination::{Destination, Restored};
use super::directories::{DirectoryState, Parent};
use super::navigate::Navigator;
use crate::api::path::{fold_case, split};
use crate::api::{Existing, NoticeKind};
use crate::sys::file::status::Status;
use crate::sys::file::{stat_in, temporary};

pub(crate) const COLLISION: NoticeKind = NoticeKind::Refused("another entry has taken its name at the destination");
const IS_A_DIRECTORY: NoticeKind = NoticeKind::Refused("a directory has its name");
const IS_A_BASE: NoticeKind =
    NoticeKind::Refused("it would replace a base of the archive that is being read, or a volume");
const IS_THE_ARCHIVE: NoticeKind = NoticeKind::Refused("it would replace the archive that is being read");

/// An entry's path in the destination, and how that path relates to those of earlier entries.
#[derive(Clone, Copy)]
pub(crate) struct EntryPath<'a> {
    pub path: &'a [u8],
    /// This job has written an earlier entry of the same name, which this entry replaces.
    pub supersedes: bool,
    /// An earlier entry's name differs from this one only in case.
    pub has_case_clash: bool,
}

impl<'a> EntryPath<'a> {
    /// A path that no earlier entry has used.
    pub fn unused(path: &'a [u8]) -> Self {
        Self { path, supersedes: false, has_case_clash: false }
    }
}

/// The open directory that an entry goes into, with the entry's name there.
pub(super) struct OpenParent<'a> {
    pub destination: &'a Destination,
    pub parent: Parent<'a>,
    pub name: &'a [u8],
    supersedes: bool,
    has_case_clash: bool,
}

impl<'a> OpenParent<'a> {
    pub fn find(
        destination: &'a Destination,
        navigator: &'a mut Navigator,
        entry_path: EntryPath<'a>,
    ) -> Restored<Self> {
        let (parent, _) = navigator.parent_of(entry_path.path)?;
        Ok(Self::within(destination, parent, entry_path))
    }

    pub fn within(destination: &'a Destination, parent: Parent<'a>, entry_path: EntryPath<'a>) -> Self {
        let EntryPath { path, supersedes, has_case_clash } = entry_path;
        Self { destination, parent, name: split(path).1, supersedes, has_case_clash }
    }

    /// Whether the job records the names that it writes. It need not if every existing file is reported and kept.
    fn records_claims(&self) -> bool {
        self.destination.existing != Existing::Report
    }

    pub fn lock_names(&self) -> Option<impl Sized> {
        self.records_claims().then(|| self.destination.claims.lock_names(self.parent.directory))
    }

    fn claim(&self) -> Result<(), Errno> {
        if self.records_claims() {
            self.destination.claims.insert(self.parent.directory, self.name, &stat_in(self.parent.handle, self.name)?);
        }
        Ok(())
    }

    fn occupant(&self) -> Result<Option<Stat>, Errno> {
        match stat_in(self.parent.handle, self.name) {
            Err(Errno::NOENT) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Returns the status of the file that already has the name, if any. Fails if that file may not be replaced.
    pub fn replaceable_occupant(&self) -> Restored<Option<Stat>> {
        let Some(occupant) = self.occupant()? else { return Ok(None) };
        if is_directory(&occupant) {
            self.check_may_replace_directory(&occupant)
        } else {
            self.check_may_replace_file(&occupant)
        }?;
        Ok(Some(occupant))
    }

    fn check_may_replace_directory(&self, occupant: &Stat) -> Restored {
        let is_own = self.destination.own_directory(self.parent, self.name, occupant)?.is_some();
        match (is_own, self.supersedes) {
            (true, true) => Ok(()),
            (false, false) if self.destination.existing == Existing::Skip => Err(NoticeKind::Exists),
            _ => Err(IS_A_DIRECTORY),
        }
    }

    fn check_may_replace_file(&self, occupant: &Stat) -> Restored {
        let Destination { archive, bases, claims, existing, .. } = self.destination;
        if archive.as_ref().is_some_and(|archive| archive.is_at(self.parent, self.name, occupant)) {
            return Err(if *existing == Existing::Skip { NoticeKind::Exists } else { IS_THE_ARCHIVE });
        }
        if bases.iter().any(|base| base.may_have(&Status::of(occupant))) {
            return Err(if *existing == Existing::Skip { NoticeKind::Exists } else { IS_A_BASE });
        }
        if self.supersedes {
            return Ok(());
        }
        if claims.contains(self.parent, self.name, occupant)? || self.is_taken_by_case_clash()? {
            return Err(COLLISION);
        }
        if *existing == Existing::Overwrite { Ok(()) } else { Err(NoticeKind::Exists) }
    }

    /// Whether the existing file belongs to an earlier entry whose name differs only in case. It does unless the
    /// directory lists both spellings.
    fn is_taken_by_case_clash(&self) -> Result<bool, Errno> {
        Ok(self.has_case_clash && {
            let folded = fold_case(self.name);
            !lists_two(self.parent, |listed| fold_case(listed) == folded)?
        })
    }

    /// Creates the entry under its name or, if it replaces a file, under a temporary name that is then renamed. `make`
    /// must fail with `EXIST` if the name that it is given is taken, and `finish` is given the same name.
    pub fn place<T>(
        &self,
        make: impl Fn(&[u8]) -> Result<T, Errno>,
        finish: impl FnOnce(T, &[u8]) -> Restored,
    ) -> Restored {
        let _hold = self.destination.control.temporaries().hold()?;
        let names = self.lock_names();
        match make(self.name) {
            Err(Errno::EXIST) => {
                self.replaceable_occupant()?;
                drop(names);
                let temporary_name = temporary::random_name().into_bytes();
                let placed =
                    finish(make(&temporary_name)?, &temporary_name).and_then(|()| self.replace_with(&temporary_name));
                // `rename` does nothing if both names are links to one file, as they are when a hard link is repeated.
                if placed.is_err() || self.supersedes {
                    temporary::remove(self.parent.handle, &temporary_name);
                }
                placed
            }
            made => {
                let (made, claimed) = (made?, self.claim());
                drop(names);
                let placed = claimed.map_err(Into::into).and_then(|()| finish(made, self.name));
                placed.inspect_err(|_| temporary::remove(self.parent.handle, self.name))
            }
        }
    }

    fn replace_with(&self, temporary_name: &[u8]) -> Restored {
        let (_names, parent) = (self.lock_names(), self.parent.handle);
        if let Some(directory) = self.replaceable_occupant()?.filter(is_directory) {
            let number = self.destination.own_directory(self.parent, self.name, &directory)?.ok_or(IS_A_DIRECTORY)?;
            fs::unlinkat(parent, self.name, AtFlags::REMOVEDIR).map_err(|_| IS_A_DIRECTORY)?;
            self.destination.tree().node_mut(number).state = DirectoryState::Removed;
        }
        fs::renameat(parent, temporary_name, parent, self.name)?;
        Ok(self.claim()?)
    }
}

fn is_directory(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode).is_dir()
}
