//! Writes single entries into the destination. Nothing partial stays under its own name: a small file
//! is removed if writing fails, and a large one, or one that replaces another, is named when it is whole.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::claims::{self, Directory};
use super::destination::{Destination, Restored};
use super::huge::HugePages;
use super::metadata::Handle;
use super::navigate::Navigator;
use super::site::{COLLISION, Site, Spot, is_directory};
use super::temporary::{self, Temporary};
use super::{FileId, holes, path_of, stat_in};
use crate::buffer::HUGE_PAGE;
use crate::sync::locked;
use crate::{Entry, EntryKind, Notice, NoticeKind};

const PRIVATE: Mode = Mode::RUSR.union(Mode::WUSR);

/// Restores entries on one thread.
pub(crate) struct Restorer<'a> {
    destination: &'a Destination,
    navigator: Navigator<'a>,
    /// For the files that links and copies are made from.
    origins: Navigator<'a>,
    /// About entries that were restored, but not exactly.
    pub notices: Vec<Notice>,
}

impl<'a> Restorer<'a> {
    pub fn new(destination: &'a Destination) -> Self {
        let (navigator, origins) = (Navigator::new(destination), Navigator::new(destination));
        Self { destination, navigator, origins, notices: Vec::new() }
    }

    /// Makes the directory, private until the destination is finished, or merges into the one that is there.
    pub fn directory(&mut self, spot: Spot, entry: &Entry) -> Restored {
        let (site, claims) = (Site::find(self.destination, &mut self.navigator, spot)?, &self.destination.claims);
        let _names = site.lock_names()?;
        let mut stat = claims.make_directory(site.parent, site.name, 0o700)?;
        if !is_directory(&stat) {
            site.judge(&stat)?;
            fs::unlinkat(site.parent, site.name, AtFlags::empty())?;
            locked(&claims.others).remove(&FileId::of(&stat));
            stat = claims.make_directory(site.parent, site.name, 0o700)?;
        }
        let mut directories = locked(&claims.directories);
        let directory = directories.entry(FileId::of(&stat)).or_insert_with(|| {
            // If it is another user's, the entries that cannot be written will say so.
            let _ = claims::unlock(site.parent, site.name, &stat);
            Directory { old_mode: Some(stat.st_mode), claim: None }
        });
        if directory.claim.as_ref().is_some_and(|claim| claim.0 != spot.path) || site.is_taken_by_namesake()? {
            return Err(COLLISION);
        }
        directory.claim = Some(Box::new((spot.path.to_vec(), entry.clone())));
        Ok(())
    }

    /// A symbolic link, FIFO or device node.
    pub fn node(&mut self, spot: Spot, entry: &Entry) -> Restored {
        let (file_type, device) = match entry.kind {
            EntryKind::CharacterDevice(device) => (FileType::CharacterDevice, Some(device)),
            EntryKind::BlockDevice(device) => (FileType::BlockDevice, Some(device)),
            _ => (FileType::Fifo, None),
        };
        if device.is_some() && !self.destination.preserve_all {
            return Err(NoticeKind::Skipped("a device node is restored only with --preserve-all"));
        }
        let number = device.map_or(0, |device| fs::makedev(device.major, device.minor));
        // The kernel would drop the upper bits, and so make a node for another device.
        if number > u32::MAX.into() {
            return Err(NoticeKind::Skipped("its device number is too large for Linux"));
        }
        let site = Site::find(self.destination, &mut self.navigator, spot)?;
        let make = |name: &[u8]| match entry.link_target() {
            Some(target) => fs::symlinkat(target, site.parent, name),
            None => fs::mknodat(site.parent, name, file_type, PRIVATE, number),
        };
        let placed = site.place(make, |(), name| {
            self.destination.metadata.apply(Handle::Named(site.parent, name), entry, &mut self.notices);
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

    pub fn small_file(&mut self, spot: Spot, entry: &Entry, content: &[u8]) -> Restored {
        let site = Site::find(self.destination, &mut self.navigator, spot)?;
        let fill = |file: File, name: &[u8]| {
            if !holes::write_sparsely(&file, 0, content)? {
                file.set_len(content.len() as u64)?;
            }
            self.destination.metadata.apply(Handle::Open(file.as_fd()), entry, &mut self.notices);
            if self.destination.sync && name != site.name {
                file.sync_all()?;
            }
            Ok(temporary::close(file)?)
        };
        site.place(|name| temporary::create_new(site.parent, name, PRIVATE), fill)
    }

    pub fn begin_large_file(&mut self, spot: Spot) -> Restored<LargeFile> {
        let site = Site::find(self.destination, &mut self.navigator, spot)?;
        site.occupant()?.map_or(Ok(()), |occupant| site.judge(&occupant))?;
        let temporary = Temporary::create(site.parent, PRIVATE, &self.destination.control)?;
        Ok(LargeFile { huge_pages: HugePages::of(&temporary.file), temporary })
    }

    /// The spot is in the directory where the file was begun.
    pub fn finish_large_file(&mut self, file: &LargeFile, spot: Spot, entry: &Entry) -> Restored {
        let large = &file.temporary;
        large.file.set_len(entry.size)?;
        self.destination.metadata.apply(Handle::Open(large.file.as_fd()), entry, &mut self.notices);
        large.flush(self.destination.sync)?;
        let site = Site::within(self.destination, large.parent(), spot);
        site.place(|name| large.take_name(name), |(), _| Ok(()))
    }

    /// Removes what this job has put there, unless it is a directory.
    pub fn withdraw(&mut self, spot: Spot) {
        self.navigator.parent_of(spot.path).into_iter().for_each(|(parent, name)| temporary::remove(parent, name));
    }

    pub fn identify(&mut self, path: &[u8]) -> Option<FileId> {
        let (parent, name) = self.navigator.parent_of(path).ok()?;
        stat_in(parent, name).ok().map(|stat| FileId::of(&stat))
    }

    /// Gives the file `id` another name. `None` if it is no longer at `origin`, and false if the
    /// destination cannot link it.
    pub fn hard_link(&mut self, spot: Spot, entry: &Entry, origin: &[u8], id: FileId) -> Restored<Option<bool>> {
        let Ok((origin_parent, origin_name)) = self.origins.parent_of(origin) else { return Ok(None) };
        let is_ours = |stat: Stat| FileId::of(&stat) == id;
        if !stat_in(origin_parent, origin_name).is_ok_and(is_ours) {
            return Ok(None);
        }
        let site = Site::find(self.destination, &mut self.navigator, spot)?;
        if spot.supersedes && site.occupant()?.is_some_and(is_ours) {
            // Renaming one name of a file onto another would leave both.
            return Ok(Some(true));
        }
        let link = |name: &[u8]| fs::linkat(origin_parent, origin_name, site.parent, name, AtFlags::empty());
        match site.place(link, |(), _| Ok(())) {
            Err(NoticeKind::WriteFailed(error)) => match Errno::from_io_error(&error) {
                Some(errno @ (Errno::XDEV | Errno::MLINK | Errno::PERM | Errno::NOTSUP | Errno::NOSYS)) => {
                    Ok(Some(self.destination.metadata.note("hard links", Err(errno), entry, &mut self.notices)))
                }
                _ => Err(error.into()),
            },
            linked => linked.map(|()| Some(true)),
        }
    }

    /// Opens the file `id` for reading, if it is still at `path`, even if its mode does not let its owner.
    pub fn reopen(&mut self, path: &[u8], id: FileId) -> Option<File> {
        let (parent, name) = self.origins.parent_of(path).ok()?;
        let open = |flags| {
            let flags = flags | super::WARY;
            fs::openat(parent, name, flags, Mode::empty()).ok().filter(|file| FileId::of_open(file) == Ok(id))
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

/// A file that many threads may fill before it has a name. Dropping it unfinished removes it.
pub(crate) struct LargeFile {
    temporary: Temporary,
    huge_pages: Option<HugePages>,
}

impl LargeFile {
    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let file = &self.temporary.file;
        let Some(huge_pages) = self.huge_pages.as_ref().filter(|_| offset.is_multiple_of(HUGE_PAGE as u64)) else {
            return holes::write_sparsely(file, offset, bytes).map(drop);
        };
        for (part, offset) in bytes.chunks(HUGE_PAGE).zip((offset..).step_by(HUGE_PAGE)) {
            let page = (part.len() == HUGE_PAGE && !holes::has_any(part)).then(|| huge_pages.make(file, offset));
            if !page.flatten().is_some_and(|mut page| page.write(0, part)) {
                holes::write_sparsely(file, offset, part)?;
            }
        }
        Ok(())
    }
}
