//! Ends an extraction, even a failed one, by giving the directories their metadata and syncing.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

use super::destination::{Destination, Restored};
use super::directories::{DirectoryNumber, DirectoryState};
use super::durability::sync_directory;
use super::metadata::Handle;
use super::navigate::Navigator;
use crate::api::path::as_path;
use crate::api::{Entry, Notice, NoticeKind};
use crate::sys::file::READABLE_DIRECTORY;
use crate::sys::file::file_system::FileSystem;
use crate::sys::file::status::FileId;

/// Finishes the directories, once nothing more is written to them. Only a failure to sync is an error.
pub(crate) fn finish(destination: &Destination, notify: &mut dyn FnMut(Notice)) -> Result<(), Errno> {
    let mut finisher = Finisher { destination, navigator: Navigator::new(destination), notices: Vec::new() };
    let mut synced = Ok(());
    // Children go first, since a parent's mode may bar the way to them.
    let numbers = destination.tree().children_first();
    for number in numbers {
        let (pending, state, file_system) = {
            let mut tree = destination.tree();
            let node = tree.node_mut(number);
            (node.pending.take(), node.state, node.directory.file_system)
        };
        let entry = pending.as_ref().map(|pending| &pending.entry);
        let needs_sync = destination.durability.is_some() && file_system.is_non_posix();
        if state == DirectoryState::Removed
            || !(entry.is_some() || needs_sync || matches!(state, DirectoryState::Unlocked(_)))
        {
            continue;
        }
        match finisher.apply_metadata(number, state, entry) {
            Ok(Some(handle)) if needs_sync && !destination.control.is_cancelled() => {
                synced = synced.and_then(|()| sync_directory(handle));
            }
            Ok(_) => {}
            Err(failure) => finisher.notices.push(Notice::new("", failure)),
        }
        for notice in finisher.notices.drain(..) {
            let path = destination.tree().path(DirectoryNumber::ROOT, number);
            notify(Notice::new(as_path(&[entry.map_or(&[][..], Entry::name_bytes), &path].concat()), notice.kind));
        }
    }
    destination.durability.as_ref().map_or(Ok(()), |durability| durability.finish(destination.root())).and(synced)
}

/// Applies the metadata of one directory after another.
struct Finisher<'a> {
    destination: &'a Destination,
    navigator: Navigator<'a>,
    /// These notices have no path yet, since a directory's path is built only if there is something to report.
    notices: Vec<Notice>,
}

impl Finisher<'_> {
    /// Returns the open directory, or `None` if it existed before and this user may not open it.
    fn apply_metadata(
        &mut self,
        number: DirectoryNumber,
        state: DirectoryState,
        entry: Option<&Entry>,
    ) -> Restored<Option<OwnedFd>> {
        let (directory, parent, name) = {
            let tree = self.destination.tree();
            let node = tree.node(number);
            (node.directory, node.parent, node.name.clone())
        };
        let (parent, flags) = (self.navigator.open(parent)?.handle, READABLE_DIRECTORY | OFlags::NOFOLLOW);
        let opened = match fs::openat(parent, &*name, flags, Mode::empty()) {
            Err(Errno::ACCESS) if state == DirectoryState::Found => return Ok(None),
            opened => opened?,
        };
        let stat = fs::fstat(&opened)?;
        if directory.file_system == FileSystem::Native && FileId::of(&stat) != directory.id {
            return Err(NoticeKind::Refused("another directory has taken its place"));
        }
        let (handle, metadata) = (Handle::Open(opened.as_fd()), &self.destination.metadata);
        match entry {
            Some(entry) if state == DirectoryState::Made => {
                metadata.apply_to_directory(handle, stat.st_mode, entry, &mut self.notices);
            }
            Some(entry) => metadata.apply_to_existing(handle, entry, &mut self.notices),
            None => {}
        }
        if let DirectoryState::Unlocked(mode) = state {
            handle.set_mode(mode.as_raw_mode())?;
        }
        Ok(Some(opened))
    }
}
