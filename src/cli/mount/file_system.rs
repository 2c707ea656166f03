//! Answers the kernel's requests for a mounted archive.
//!
//! Nothing ever changes, so the kernel may cache all answers, and need not even open files. A small file then costs
//! one request.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use fuser::{
    Errno, FileHandle, Filesystem, FopenFlags, Generation, INodeNo, InitFlags, KernelConfig, LockOwner, OpenFlags,
    ReplyAttr, ReplyData, ReplyDirectoryPlus, ReplyEntry, ReplyLseek, ReplyOpen, ReplyStatfs, ReplyXattr, Request,
};
use warpack::{Archive, EntryKind, Error, FileState, MemberReader};

use super::MountEvent;
use super::inodes::{InodeContent, InodeTable, MAX_NAME, MountedInode};

const FOREVER: Duration = Duration::from_secs(1 << 30);

type FuseResult<T> = Result<T, Errno>;

pub struct ArchiveFileSystem {
    inodes: InodeTable,
    enforces_acls: bool,
    /// What the kernel has agreed to.
    capabilities: InitFlags,
    events: Sender<MountEvent>,
}

impl ArchiveFileSystem {
    pub fn new(archive: Archive, enforces_acls: bool, events: Sender<MountEvent>) -> Self {
        Self { inodes: InodeTable::new(archive), enforces_acls, capabilities: InitFlags::empty(), events }
    }

    fn inode(&self, number: INodeNo) -> FuseResult<Arc<MountedInode>> {
        self.inodes.get(number).ok_or(Errno::ESTALE)
    }

    /// The reader gets only an error number, so the cause goes to the user who mounted the archive.
    fn fail(&self, error: Error) -> Errno {
        // Once the main thread has gone, the process is ending.
        let _ = self.events.send(MountEvent::Failed(error));
        Errno::EIO
    }

    /// Calls `read` with the content of a regular file.
    fn with_file<T>(&self, number: INodeNo, read: impl FnOnce(&MemberReader) -> FuseResult<T>) -> FuseResult<T> {
        let inode = self.inode(number)?;
        if inode.entry().state == FileState::Incomplete {
            let cause = io::Error::other("it was not archived whole");
            return Err(self.fail(Error::io(inode.entry().path(), "read", cause)));
        }
        match &inode.content {
            InodeContent::File(file) => read(file),
            // This tells why the file could not be opened when it was listed.
            InodeContent::Other(entry) => {
                read(&self.inodes.archive.open_file(entry.path()).map_err(|error| self.fail(error))?)
            }
        }
    }

    fn bytes_at(&self, file: &MemberReader, offset: u64, size: u32) -> FuseResult<Vec<u8>> {
        let mut bytes = vec![0; file.entry().size.saturating_sub(offset).min(size.into()) as usize];
        // The kernel would take a short answer for the file's end. After an error it asks again, a page at a time.
        file.read_at(offset, &mut bytes).map(|_| bytes).map_err(|error| self.fail(error))
    }

    fn seek(file: &MemberReader, offset: i64, whence: i32) -> FuseResult<u64> {
        let offset = u64::try_from(offset).ok().filter(|&offset| offset < file.entry().size).ok_or(Errno::ENXIO)?;
        match (whence, file.stored_ranges(offset).next()) {
            (libc::SEEK_DATA, data) => data.map(|data| data.start).ok_or(Errno::ENXIO),
            (libc::SEEK_HOLE, data) => Ok(data.filter(|data| data.start == offset).map_or(offset, |data| data.end)),
            _ => Err(Errno::EINVAL),
        }
    }

    fn list(&self, number: INodeNo, offset: u64, reply: &mut ReplyDirectoryPlus) -> FuseResult<()> {
        let directory = self.inode(number)?;
        let (parent, children) =
            (self.inode(directory.parent)?, self.inodes.children(&directory).map_err(|error| self.fail(error))?);
        for place in offset as usize..children.len() + 2 {
            let (name, inode) = match place {
                0 => (".".as_ref(), &directory),
                1 => ("..".as_ref(), &parent),
                _ => (children[place - 2].0.as_os_str(), &children[place - 2].1),
            };
            if reply.add(inode.status.ino, place as u64 + 1, name, &FOREVER, &inode.status, Generation(0)) {
                break;
            }
        }
        Ok(())
    }
}

/// A `size` of 0 asks for the size alone.
fn reply_with_attribute(bytes: FuseResult<Vec<u8>>, size: u32, reply: ReplyXattr) {
    match bytes {
        Ok(bytes) if size == 0 => reply.size(bytes.len() as u32),
        Ok(bytes) if bytes.len() > size as usize => reply.error(Errno::ERANGE),
        Ok(bytes) => reply.data(&bytes),
        Err(errno) => reply.error(errno),
    }
}

impl Filesystem for ArchiveFileSystem {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let wanted = InitFlags::FUSE_PARALLEL_DIROPS | InitFlags::FUSE_CACHE_SYMLINKS | InitFlags::FUSE_NO_OPEN_SUPPORT;
        let needed = InitFlags::FUSE_DO_READDIRPLUS
            | if self.enforces_acls { InitFlags::FUSE_POSIX_ACL } else { InitFlags::empty() };
        self.capabilities = config.capabilities() & wanted | needed;
        config.add_capabilities(self.capabilities).map_err(|_| io::Error::other("this kernel's FUSE is too old"))
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let find = |directory: Arc<MountedInode>| {
            let child = self.inodes.child(&directory, name).map_err(|error| self.fail(error))?;
            // The number 0 lets the kernel remember that there is no such name.
            Ok(child.map_or(fuser::FileAttr { ino: INodeNo(0), ..directory.status }, |child| child.status))
        };
        match self.inode(parent).and_then(find) {
            Ok(status) => reply.entry(&FOREVER, &status, Generation(0)),
            Err(errno) => reply.error(errno),
        }
    }

    fn getattr(&self, _: &Request, number: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        match self.inode(number) {
            Ok(inode) => reply.attr(&FOREVER, &inode.status),
            Err(errno) => reply.error(errno),
        }
    }

    fn readlink(&self, _: &Request, number: INodeNo, reply: ReplyData) {
        match self.inode(number).as_ref().map(|inode| &inode.entry().kind) {
            Ok(EntryKind::Symlink(target)) => reply.data(target.as_os_str().as_bytes()),
            _ => reply.error(Errno::EINVAL),
        }
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        // `ENOSYS` tells a kernel with this capability not to ask again.
        match self.capabilities.contains(InitFlags::FUSE_NO_OPEN_SUPPORT) {
            true => reply.error(Errno::ENOSYS),
            false => reply.opened(FileHandle(0), FopenFlags::FOPEN_KEEP_CACHE),
        }
    }

    /// The kernel must go on asking this, because FUSE's helper tells a dead mount by failing to open it.
    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.opened(FileHandle(0), FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_CACHE_DIR);
    }

    fn read(
        &self,
        _: &Request,
        number: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        match self.with_file(number, |file| self.bytes_at(file, offset, size)) {
            Ok(bytes) => reply.data(&bytes),
            Err(errno) => reply.error(errno),
        }
    }

    fn lseek(&self, _: &Request, number: INodeNo, _: FileHandle, offset: i64, whence: i32, reply: ReplyLseek) {
        match self.with_file(number, |file| Self::seek(file, offset, whence)) {
            Ok(offset) => reply.offset(offset as i64),
            Err(errno) => reply.error(errno),
        }
    }

    fn readdirplus(&self, _: &Request, number: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectoryPlus) {
        match self.list(number, offset, &mut reply) {
            Ok(()) => reply.ok(),
            Err(errno) => reply.error(errno),
        }
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        reply.statfs(0, 0, 0, 0, 0, 4096, MAX_NAME as u32, 4096);
    }

    fn getxattr(&self, _: &Request, number: INodeNo, name: &OsStr, size: u32, reply: ReplyXattr) {
        let value = self.inode(number).and_then(|inode| {
            let found = inode.entry().attributes.iter().find(|attribute| attribute.name == name);
            found.map(|attribute| attribute.value.clone()).ok_or(Errno::ENODATA)
        });
        reply_with_attribute(value, size, reply);
    }

    fn listxattr(&self, _: &Request, number: INodeNo, size: u32, reply: ReplyXattr) {
        let names = self.inode(number).map(|inode| {
            inode.entry().attributes.iter().flat_map(|attribute| [attribute.name.as_bytes(), &[0]].concat()).collect()
        });
        reply_with_attribute(names, size, reply);
    }
}
