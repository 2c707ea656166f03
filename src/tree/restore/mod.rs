//! Writes single entries into the destination. No partial file is left under its final name: a small file is removed if
//! writing fails, and a large file, or one that replaces another, gets its name only when it is complete.

mod claims;
pub(crate) mod destination;
mod directories;
mod durability;
pub(crate) mod fingerprint;
pub(crate) mod finish;
mod large_file;
mod metadata;
mod navigate;
pub(crate) mod open_parent;
pub(crate) mod own_archive;

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::api::path::{NameHash, as_path};
use crate::api::setting::DEVICE_NODE_SKIPPED;
use crate::api::{Control, Entry, EntryKind, Notice, NoticeKind};
use crate::sys::file::temporary::{self, Temporary};
use crate::sys::file::{holes, path_of, stat_in};
use crate::sys::memory::huge_pages::HugePages;
use destination::{Destination, Restored};
use directories::{DirectoryNumber, Parent, Pending};
use fingerprint::Fingerprint;
pub(crate) use large_file::LargeFile;
use metadata::Handle;
use navigate::Navigator;
use open_parent::{COLLISION, EntryPath, OpenParent};

const PRIVATE: Mode = Mode::RUSR.union(Mode::WUSR);

/// A directory keeps the stripped part of its stored path only for notices, and only up to this length.
const MAX_KEPT_PREFIX: usize = 255;

/// A directory's number and a name in that directory. Unlike a path, a location does not grow with its depth.
#[derive(Clone)]
pub(crate) struct Location {
    parent: DirectoryNumber,
    name: Box<[u8]>,
}

/// Restores entries on one thread.
pub(crate) struct Restorer<'a> {
    destination: &'a Destination,
    navigator: Navigator<'a>,
    /// A second navigator finds the files that links and copies are made from, so that the first keeps its place.
    origins: Navigator<'a>,
    /// The notices about entries that were restored, but not exactly.
    pub notices: Vec<Notice>,
}

impl<'a> Restorer<'a> {
    pub fn new(destination: &'a Destination) -> Self {
        let (navigator, origins) = (Navigator::new(destination), Navigator::new(destination));
        Self { destination, navigator, origins, notices: Vec::new() }
    }

    /// Makes the directory, or merges into an existing one. Its metadata is applied when the extraction finishes.
    pub fn directory(&mut self, entry_path: EntryPath, entry: &Entry) -> Restored {
        let destination = self.destination;
        let open_parent = OpenParent::find(destination, &mut self.navigator, entry_path)?;
        let _names = open_parent.lock_names();
        let enter = || {
            destination.enter(
                open_parent.parent,
                open_parent.name,
                destination.metadata.initial_mode(open_parent.parent.directory, entry),
            )
        };
        let (_, directory) = match enter()? {
            Some(entered) => entered,
            None if destination.kept_link_target(open_parent.parent.directory.number, open_parent.name)?.is_some() => {
                return Ok(());
            }
            None => {
                open_parent.replaceable_occupant()?;
                fs::unlinkat(open_parent.parent.handle, open_parent.name, AtFlags::empty())?;
                enter()?.ok_or(COLLISION)?
            }
        };
        let prefix = entry.name_bytes().strip_suffix(entry_path.path).filter(|prefix| prefix.len() <= MAX_KEPT_PREFIX);
        let entry = Entry { name: as_path(prefix.unwrap_or_default()).into(), ..entry.clone() };
        let (path, mut tree) = (NameHash::of(entry_path.path), destination.tree());
        let pending = &mut tree.node_mut(directory.number).pending;
        if pending.as_ref().is_some_and(|earlier| earlier.path != path) {
            return Err(COLLISION);
        }
        *pending = Some(Box::new(Pending { path, entry }));
        Ok(())
    }

    /// Makes a symbolic link, FIFO or device node.
    pub fn node(&mut self, entry_path: EntryPath, entry: &Entry) -> Restored {
        let (file_type, device) = match entry.kind {
            EntryKind::CharacterDevice(device) => (FileType::CharacterDevice, Some(device)),
            EntryKind::BlockDevice(device) => (FileType::BlockDevice, Some(device)),
            _ => (FileType::Fifo, None),
        };
        if device.is_some() && !self.destination.preserve_all {
            return Err(NoticeKind::Skipped(DEVICE_NODE_SKIPPED));
        }
        let number = device.map_or(0, |device| fs::makedev(device.major, device.minor));
        // The kernel would drop the upper bits, and so make a node for another device.
        if number > u32::MAX.into() {
            return Err(NoticeKind::Skipped("its device number is too large for Linux"));
        }
        let open_parent = OpenParent::find(self.destination, &mut self.navigator, entry_path)?;
        let make = |name: &[u8]| match entry.link_target() {
            Some(target) => fs::symlinkat(target, open_parent.parent.handle, name),
            None => fs::mknodat(open_parent.parent.handle, name, file_type, PRIVATE, number),
        };
        let placed = open_parent.place(make, |(), name| {
            self.destination.metadata.apply(Handle::Named(open_parent.parent.handle, name), entry, &mut self.notices);
            Ok(())
        });
        match placed {
            Err(NoticeKind::WriteFailed(error))
                if matches!(Errno::from_io_error(&error), Some(Errno::PERM | Errno::NOTSUP | Errno::NOSYS)) =>
            {
                Err(NoticeKind::Skipped("the destination does not let this user make its type of file"))
            }
            placed => placed,
        }
    }

    pub fn small_file(&mut self, entry_path: EntryPath, entry: &Entry, content: &[u8]) -> Restored {
        let open_parent = OpenParent::find(self.destination, &mut self.navigator, entry_path)?;
        let fill = |file: File, name: &[u8]| {
            if !holes::write_sparsely(&file, 0, content)? {
                file.set_len(content.len() as u64)?;
            }
            self.destination.metadata.apply(Handle::Open(file.as_fd()), entry, &mut self.notices);
            let replaces = name != open_parent.name;
            if self.destination.durability.is_some()
                && (replaces || open_parent.parent.directory.file_system.is_non_posix())
            {
                file.sync_all()?;
            }
            Ok(temporary::close(file)?)
        };
        open_parent.place(|name| temporary::create_new(open_parent.parent.handle, name, PRIVATE), fill)
    }

    pub fn begin_large_file(&mut self, entry_path: EntryPath) -> Restored<LargeFile> {
        self.begin_file(entry_path, |parent, control| Temporary::create(parent, PRIVATE, control))
    }

    /// Begins a large file under a hidden name, by which other machines can [open](Self::open_beside) it.
    pub fn begin_shared_file(&mut self, entry_path: EntryPath) -> Restored<LargeFile> {
        self.begin_file(entry_path, |parent, control| {
            Temporary::create_named(rustix::io::fcntl_dupfd_cloexec(parent, 0)?.into(), PRIVATE, control)
        })
    }

    /// Opens the file `name` for writing, in the directory that holds `path`.
    pub fn open_beside(&mut self, path: &[u8], name: &[u8]) -> Restored<File> {
        let parent = self.navigator.parent_of(path)?.0.handle;
        Ok(fs::openat(parent, name, OFlags::WRONLY | crate::sys::file::SAFE_OPEN_FLAGS, Mode::empty())?.into())
    }

    /// Whether anything but a directory is at `path`.
    pub fn has_file_at(&mut self, path: &[u8]) -> bool {
        let found = self.navigator.parent_of(path).ok().and_then(|(parent, name)| stat_in(parent.handle, name).ok());
        found.is_some_and(|stat| !FileType::from_raw_mode(stat.st_mode).is_dir())
    }

    fn begin_file(
        &mut self,
        entry_path: EntryPath,
        create: impl FnOnce(BorrowedFd, &Control) -> Result<Temporary, Errno>,
    ) -> Restored<LargeFile> {
        let open_parent = OpenParent::find(self.destination, &mut self.navigator, entry_path)?;
        open_parent.replaceable_occupant()?;
        let temporary = create(open_parent.parent.handle, &self.destination.control)?;
        Ok(LargeFile {
            huge_pages: HugePages::of(&temporary.file, self.destination.threads),
            writes_behind: self.destination.durability.is_some(),
            temporary,
            directory: open_parent.parent.directory,
        })
    }

    /// Gives the file its size, metadata and name. `entry_path` must be in the directory where the file was begun.
    pub fn finish_large_file(&mut self, file: &LargeFile, entry_path: EntryPath, entry: &Entry) -> Restored {
        let large = &file.temporary;
        large.file.set_len(entry.size)?;
        self.destination.metadata.apply(Handle::Open(large.file.as_fd()), entry, &mut self.notices);
        large.flush(self.destination.durability.is_some())?;
        let open_parent = OpenParent::within(
            self.destination,
            Parent { handle: large.parent(), directory: file.directory },
            entry_path,
        );
        open_parent.place(|name| large.take_name(name), |(), _| Ok(()))
    }

    /// Removes the entry that this job has written at `entry_path`, unless it is a directory.
    pub fn remove_entry(&mut self, entry_path: EntryPath) {
        self.navigator
            .parent_of(entry_path.path)
            .into_iter()
            .for_each(|(parent, name)| temporary::remove(parent.handle, name));
    }

    pub fn locate(&mut self, path: &[u8]) -> Option<Location> {
        let (parent, name) = self.navigator.parent_of(path).ok()?;
        Some(Location { parent: parent.directory.number, name: name.into() })
    }

    pub fn fingerprint(&mut self, location: &Location) -> Option<Fingerprint> {
        let parent = self.navigator.open(location.parent).ok()?;
        stat_in(parent.handle, &location.name).ok().map(|stat| Fingerprint::of(&stat, parent.directory.file_system))
    }

    /// Makes a hard link to `file`. Returns `None` if the file is no longer at `origin`, and `Some(false)` if the
    /// destination cannot make the link.
    pub fn hard_link(
        &mut self,
        entry_path: EntryPath,
        entry: &Entry,
        origin: &Location,
        file: Fingerprint,
    ) -> Restored<Option<bool>> {
        let Ok(Parent { handle: origin_parent, .. }) = self.origins.open(origin.parent) else { return Ok(None) };
        if !stat_in(origin_parent, &origin.name).is_ok_and(|stat| file.matches(&stat)) {
            return Ok(None);
        }
        let open_parent = OpenParent::find(self.destination, &mut self.navigator, entry_path)?;
        let link =
            |name: &[u8]| fs::linkat(origin_parent, &*origin.name, open_parent.parent.handle, name, AtFlags::empty());
        match open_parent.place(link, |(), _| Ok(())) {
            Err(NoticeKind::WriteFailed(error)) => match Errno::from_io_error(&error) {
                Some(errno @ (Errno::XDEV | Errno::MLINK | Errno::PERM | Errno::NOTSUP | Errno::NOSYS)) => {
                    Ok(Some(self.destination.metadata.note("hard links", Err(errno), entry, &mut self.notices)))
                }
                _ => Err(error.into()),
            },
            linked => linked.map(|()| Some(true)),
        }
    }

    /// Opens `file` for reading if it is still at `location`, even if its mode denies its owner that right. The caller
    /// must check the content, which may have changed.
    pub fn reopen(&mut self, location: &Location, file: Fingerprint) -> Option<File> {
        let parent = self.origins.open(location.parent).ok()?.handle;
        let open = |flags| {
            let opened =
                fs::openat(parent, &*location.name, flags | crate::sys::file::SAFE_OPEN_FLAGS, Mode::empty()).ok()?;
            file.matches_ignoring_time(&fs::fstat(&opened).ok()?).then_some(opened)
        };
        let file = open(OFlags::RDONLY).or_else(|| {
            let handle = open(OFlags::PATH)?;
            let mode = Mode::from_raw_mode(fs::fstat(&handle).ok()?.st_mode);
            fs::chmod(path_of(&handle), mode | Mode::RUSR).ok()?;
            let file = open(OFlags::RDONLY);
            fs::chmod(path_of(&handle), mode).ok().and(file)
        });
        file.map(File::from)
    }
}
