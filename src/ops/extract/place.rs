//! Restores one member: from its block, or from a file that this job has written.

use std::sync::Arc;

use super::prepare::Extraction;
use super::written::{StoredName, Written};
use crate::format::index::BlockPlace;
use crate::reader::records::record::{Extent, Member, OriginEntry};
use crate::storage::temp_file::TempFile;
use crate::sys::threads::locked;
use crate::tree::restore::destination::Restored;
use crate::tree::restore::open_parent::EntryPath;
use crate::tree::restore::{LargeFile, Location, Restorer};

/// Restores members, and records in `Extraction::written` where the shared ones are.
pub(super) struct Placer<'a, 'b> {
    pub extraction: &'a Extraction<'b>,
    pub restorer: &'a mut Restorer<'b>,
}

/// A file that is being put together from extents.
pub(super) struct Assembly {
    content: AssemblyContent,
    /// The extents so far. They are kept only if later entries may refer to the file.
    extents: Option<Vec<Extent>>,
}

enum AssemblyContent {
    Small(Vec<u8>),
    Large(LargeFile),
}

impl Assembly {
    /// Adds the bytes at `offset`, which must lie within the file.
    pub fn add(&mut self, offset: u64, bytes: &[u8]) -> Restored {
        self.extents.iter_mut().for_each(|extents| extents.push(Extent::of(offset, bytes)));
        match &mut self.content {
            AssemblyContent::Small(content) => content[offset as usize..][..bytes.len()].copy_from_slice(bytes),
            AssemblyContent::Large(file) => file.write(offset, bytes)?,
        }
        Ok(())
    }
}

impl Placer<'_, '_> {
    pub fn without_content(&mut self, member: &Member, entry_path: EntryPath) -> Restored {
        let entry = member.entry();
        match entry.kind {
            crate::api::EntryKind::Directory => self.restorer.directory(entry_path, entry)?,
            crate::api::EntryKind::File => self.restorer.small_file(entry_path, entry, &[])?,
            _ => self.restorer.node(entry_path, entry)?,
        }
        self.remember(member, entry_path, || [].into());
        Ok(())
    }

    /// Restores a member from its record's block or the files written so far, or returns `None` if it needs more.
    /// Before its turn, a hard link also gives `None` if its origin is not written yet.
    pub fn try_restore(
        &mut self,
        member: &Member,
        entry_path: EntryPath,
        block: Option<(BlockPlace, &[u8])>,
        is_its_turn: bool,
    ) -> Option<Restored> {
        if let Some(inode) = member.inode.as_ref().filter(|_| member.entry().hard_link().is_some()) {
            match self.link(member, entry_path, inode) {
                Ok(false) if is_its_turn => {}
                Ok(false) => return None,
                linked => return Some(linked.map(drop)),
            }
        }
        if member.entry().size == 0 {
            return Some(self.without_content(member, entry_path));
        }
        if let Some(holder) = &member.holder {
            return self.copy(member, entry_path, holder).transpose();
        }
        let (place, original) = block.filter(|_| member.has_own_data())?;
        let content = member.bytes_in(place, original);
        let restored = self.restorer.small_file(entry_path, member.entry(), content);
        Some(restored.map(|()| self.remember(member, entry_path, || [Extent::of(0, content)].into())))
    }

    fn name_after(&self, origin: &OriginEntry, previous: Option<StoredName>) -> Option<(StoredName, Location)> {
        locked(&self.extraction.written).name_after(origin, previous)
    }

    fn link(&mut self, member: &Member, entry_path: EntryPath, inode: &OriginEntry) -> Restored<bool> {
        let files = &self.extraction.written;
        let Some(written) = locked(files).get(inode) else { return Ok(false) };
        while let Some((name, target)) = self.name_after(inode, None) {
            let Some(is_linked) = self.restorer.hard_link(entry_path, member.entry(), &target, written.fingerprint)?
            else {
                locked(files).remove_name(inode, name);
                continue;
            };
            if is_linked && let Some(location) = self.restorer.locate(entry_path.path) {
                locked(files).add_name(inode, StoredName::of(member.entry()), location);
            }
            return Ok(is_linked);
        }
        Ok(false)
    }

    /// Returns a file with the origin's bytes, and where they start in it.
    pub fn reopen(&mut self, origin: &OriginEntry, written: &Written) -> Option<(Arc<TempFile>, u64)> {
        let mut tried = None;
        while let Some((name, location)) = self.name_after(origin, tried) {
            if let Some(file) = self.restorer.reopen(&location, written.fingerprint) {
                return Some((Arc::new(file.into()), 0));
            }
            tried = Some(name);
        }
        written.saved.as_deref().cloned()
    }

    /// Copies a duplicate from the file that was written for `holder`. Returns `None` if that is gone or has changed.
    fn copy(&mut self, member: &Member, entry_path: EntryPath, holder: &OriginEntry) -> Restored<Option<()>> {
        let Some(written) = locked(&self.extraction.written).get(holder) else { return Ok(None) };
        let Some((file, start)) = self.reopen(holder, &written) else { return Ok(None) };
        let (mut assembly, mut bytes) = (self.begin(member, entry_path)?, Vec::new());
        for extent in written.extents.iter() {
            bytes.resize(extent.size as usize, 0);
            let is_intact =
                file.read_exact_at(&mut bytes, start + extent.offset).is_ok() && crc32fast::hash(&bytes) == extent.crc;
            if !is_intact || self.extraction.destination.is_stopping() {
                return Ok(None);
            }
            assembly.add(extent.offset, &bytes)?;
        }
        self.finish(assembly, member, entry_path, true).map(Some)
    }

    pub fn begin(&mut self, member: &Member, entry_path: EntryPath) -> Restored<Assembly> {
        let content = match member.entry().size {
            size if size <= self.extraction.block_size as u64 => AssemblyContent::Small(vec![0; size as usize]),
            _ => AssemblyContent::Large(self.restorer.begin_large_file(entry_path)?),
        };
        Ok(Assembly { content, extents: member.inode.is_some().then(Vec::new) })
    }

    pub fn finish(&mut self, assembly: Assembly, member: &Member, entry_path: EntryPath, is_whole: bool) -> Restored {
        match &assembly.content {
            AssemblyContent::Small(content) => self.restorer.small_file(entry_path, member.entry(), content)?,
            AssemblyContent::Large(file) => self.restorer.finish_large_file(file, entry_path, member.entry())?,
        }
        if is_whole {
            self.remember(member, entry_path, || assembly.extents.unwrap_or_default().into());
        }
        Ok(())
    }

    /// Notes where the member was written, for its hard links and duplicates.
    pub fn remember(&mut self, member: &Member, entry_path: EntryPath, extents: impl FnOnce() -> Arc<[Extent]>) {
        let Some(inode) = &member.inode else { return };
        let Some(location) = self.restorer.locate(entry_path.path) else { return };
        let Some(fingerprint) = self.restorer.fingerprint(&location) else { return };
        let (written, name) =
            (Written { fingerprint, extents: extents(), saved: None }, StoredName::of(member.entry()));
        let mut files = locked(&self.extraction.written);
        files.insert(inode, written);
        files.add_name(inode, name, location);
    }
}
