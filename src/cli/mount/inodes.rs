//! Gives the entries of a mounted archive their inode numbers, a directory at a time, as they are visited.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use std::time::{Duration, UNIX_EPOCH};

use fuser::{FileAttr, FileType, INodeNo};
use rustix::process::{getegid, geteuid};
use warpack::{Archive, Entry, EntryKind, Error, MemberReader, Result};

/// Linux has these limits, so `extract` cannot make such entries either.
pub const MAX_NAME: usize = 255;
const MAX_TARGET: usize = 4095;
/// Programs size their reads by this.
const PREFERRED_READ: u32 = 128 << 10;

pub struct MountedInode {
    pub content: InodeContent,
    pub status: FileAttr,
    pub parent: INodeNo,
    /// A directory's contents, sorted by name.
    children: OnceLock<Vec<(OsString, Arc<MountedInode>)>>,
}

pub enum InodeContent {
    /// A file stays open, since looking it up for each read would need all of the index in memory.
    File(Box<MemberReader<'static>>),
    Other(Entry),
}

impl InodeContent {
    fn entry(&self) -> &Entry {
        match self {
            Self::File(file) => file.entry(),
            Self::Other(entry) => entry,
        }
    }
}

impl MountedInode {
    pub fn entry(&self) -> &Entry {
        self.content.entry()
    }
}

pub struct InodeTable {
    pub archive: Archive,
    /// The inodes by their numbers, which start at 1. Each stays until the mount ends.
    inodes: RwLock<Vec<Arc<MountedInode>>>,
    /// The files with several names, by their numbers in the archive.
    linked: Mutex<HashMap<u64, Arc<MountedInode>>>,
}

/// What an entry does not tell about its file.
#[derive(Clone, Copy)]
struct FileFacts {
    number: u64,
    link_count: u64,
    stored_size: u64,
}

impl InodeTable {
    pub fn new(archive: Archive) -> Self {
        let table = Self { archive, inodes: RwLock::default(), linked: Mutex::default() };
        let mut root = Entry::new("", EntryKind::Directory);
        root.modified.seconds = UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64);
        table.add(InodeContent::Other(root), INodeNo::ROOT, None);
        table
    }

    pub fn get(&self, number: INodeNo) -> Option<Arc<MountedInode>> {
        self.inodes.read().unwrap_or_else(PoisonError::into_inner).get(number.0.checked_sub(1)? as usize).cloned()
    }

    pub fn children<'a>(&self, directory: &'a MountedInode) -> Result<&'a [(OsString, Arc<MountedInode>)]> {
        if let Some(children) = directory.children.get() {
            return Ok(children);
        }
        let entries = self.archive.read_dir(directory.entry().path())?.into_iter().filter(fits_linux);
        let found = entries.map(|entry| self.open(entry)).collect::<Result<Vec<_>>>()?;
        let add = |(content, facts): (InodeContent, _)| {
            (name_of(content.entry()).into(), self.add_once(content, directory.status.ino, facts))
        };
        Ok(directory.children.get_or_init(|| found.into_iter().map(add).collect()))
    }

    pub fn child<'a>(&self, directory: &'a MountedInode, name: &OsStr) -> Result<Option<&'a MountedInode>> {
        let children = self.children(directory)?;
        Ok(children.binary_search_by(|(own, _)| own.as_os_str().cmp(name)).ok().map(|place| &*children[place].1))
    }

    /// An entry whose origin is damaged is listed all the same, and fails when it is read.
    fn open(&self, entry: Entry) -> Result<(InodeContent, Option<FileFacts>)> {
        let facts = |file: &MemberReader| {
            let stored_size = file.stored_ranges(0).map(|range| range.end - range.start).sum();
            file.link_count().map(|link_count| FileFacts { number: file.file_number(), link_count, stored_size })
        };
        let opened = match entry.kind {
            EntryKind::Directory => Ok((None, None)),
            EntryKind::File => {
                self.archive.open_file(entry.path()).and_then(|file| Ok((Some(facts(&file)?), Some(file))))
            }
            _ => self.archive.member(entry.path()).and_then(|other| Ok((other.as_ref().map(facts).transpose()?, None))),
        };
        let (facts, file) = if let Err(Error::Damaged { .. }) = opened { (None, None) } else { opened? };
        Ok((file.map_or(InodeContent::Other(entry), |file| InodeContent::File(file.into())), facts))
    }

    fn add_once(&self, content: InodeContent, parent: INodeNo, facts: Option<FileFacts>) -> Arc<MountedInode> {
        let Some(file) = facts.filter(|facts| facts.link_count > 1) else { return self.add(content, parent, facts) };
        let mut linked = self.linked.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(linked.entry(file.number).or_insert_with(|| self.add(content, parent, facts)))
    }

    fn add(&self, content: InodeContent, parent: INodeNo, facts: Option<FileFacts>) -> Arc<MountedInode> {
        let mut inodes = self.inodes.write().unwrap_or_else(PoisonError::into_inner);
        let status = status_of(content.entry(), INodeNo(inodes.len() as u64 + 1), facts);
        let inode = Arc::new(MountedInode { content, status, parent, children: OnceLock::new() });
        inodes.push(Arc::clone(&inode));
        inode
    }
}

fn name_of(entry: &Entry) -> &OsStr {
    entry.path().file_name().unwrap_or_default()
}

fn fits_linux(entry: &Entry) -> bool {
    name_of(entry).len() <= MAX_NAME
        && !matches!(&entry.kind, EntryKind::Symlink(target) if target.as_os_str().len() > MAX_TARGET)
}

fn status_of(entry: &Entry, ino: INodeNo, facts: Option<FileFacts>) -> FileAttr {
    let (kind, size, device) = match &entry.kind {
        EntryKind::Directory => (FileType::Directory, 0, None),
        EntryKind::Symlink(target) => (FileType::Symlink, target.as_os_str().len() as u64, None),
        EntryKind::Fifo => (FileType::NamedPipe, 0, None),
        EntryKind::CharacterDevice(device) => (FileType::CharDevice, 0, Some(device)),
        EntryKind::BlockDevice(device) => (FileType::BlockDevice, 0, Some(device)),
        _ => (FileType::RegularFile, entry.size, None),
    };
    let seconds = Duration::from_secs(entry.modified.seconds.unsigned_abs());
    let time =
        if entry.modified.seconds < 0 { UNIX_EPOCH.checked_sub(seconds) } else { UNIX_EPOCH.checked_add(seconds) };
    let time = time.and_then(|time| time.checked_add(Duration::from_nanos(entry.modified.nanoseconds.into())));
    let time = time.unwrap_or(UNIX_EPOCH);
    // Linux takes this number for no owner at all, and would refuse the inode.
    let owner = entry.owner.as_ref().filter(|owner| owner.uid != u32::MAX && owner.gid != u32::MAX);
    let (uid, gid) = owner.map_or_else(|| (geteuid().as_raw(), getegid().as_raw()), |owner| (owner.uid, owner.gid));
    FileAttr {
        ino,
        size,
        blocks: facts.map_or(entry.size, |facts| facts.stored_size).div_ceil(512),
        atime: time,
        mtime: time,
        ctime: time,
        crtime: time,
        kind,
        perm: if kind == FileType::Symlink { 0o777 } else { entry.mode as u16 },
        // For a directory, 1 tells programs that its subdirectories are not counted.
        nlink: facts.map_or(1, |facts| facts.link_count.try_into().unwrap_or(u32::MAX)),
        uid,
        gid,
        rdev: device.and_then(|device| rustix::fs::makedev(device.major, device.minor).try_into().ok()).unwrap_or(0),
        blksize: PREFERRED_READ,
        flags: 0,
    }
}
