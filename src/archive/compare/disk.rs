//! Holds one entry, or one directory's names, against the disk.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use walkdir::cursor::ReadDirBuffer;

use super::{Difference, DifferenceKind};
use crate::entry::{NameHash, as_path};
use crate::format::header::Header;
use crate::fs::accounts::Accounts;
use crate::fs::item::{Folder, Item, Opener};
use crate::fs::source::SourceFile;
use crate::fs::{self, FileId, holes, walk};
use crate::read::entries::Chunk;
use crate::{Entries, Entry, Result};

const READ_SIZE: u64 = 1 << 20;

pub(super) struct Disk<'a> {
    root: &'a Path,
    header: Header,
    folder: Option<Arc<Folder>>,
    opener: Opener,
    accounts: Accounts,
    /// The files on the disk that have several names, by the first name.
    inodes: HashMap<NameHash, FileId>,
    buffer: Vec<u8>,
}

impl<'a> Disk<'a> {
    pub fn new(root: &'a Path, header: Header) -> Self {
        let (opener, accounts, inodes, buffer) = Default::default();
        Self { root, header, folder: None, opener, accounts, inodes, buffer }
    }

    fn folder(&mut self, name: &[u8]) -> Arc<Folder> {
        let kept = self.folder.take().filter(|folder| folder.name == name);
        let fresh = || Arc::new(Folder { source: self.root.join(as_path(name)), name: name.into(), id: None });
        Arc::clone(self.folder.insert(kept.unwrap_or_else(fresh)))
    }

    fn find(&mut self, entry: &Entry) -> io::Result<Item> {
        let (parent, leaf) = fs::split(entry.name_bytes());
        let folder = self.folder(parent);
        let parent = self.opener.enter(&folder)?;
        let mut item = Item::find(parent, &folder, leaf, self.header.has(Header::DEREFERENCED))?;
        item.read_attributes().map(|()| item)
    }

    pub fn compare(
        &mut self,
        entries: &mut Entries,
        entry: &Entry,
        compared: &HashSet<NameHash>,
    ) -> Result<Option<DifferenceKind>> {
        let item = match self.find(entry) {
            Ok(item) => item,
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(Some(DifferenceKind::Missing));
            }
            Err(source) => return Ok(Some(DifferenceKind::Unreadable { source })),
        };
        let mut found = item.to_entry(&mut self.accounts);
        if item.is_socket() || std::mem::discriminant(&found.kind) != std::mem::discriminant(&entry.kind) {
            return Ok(Some(DifferenceKind::Differs { parts: vec!["type"] }));
        }
        let has_same_content = match entry.is_file().then(|| self.has_same_content(entries, &item)).transpose()? {
            Some(Err(source)) => return Ok(Some(DifferenceKind::Unreadable { source })),
            Some(Ok(same)) => same,
            None => true,
        };
        if self.header.has(Header::NORMALISED) {
            found.normalise(0);
            found.modified = entry.modified;
        }
        if item.has_other_names {
            self.inodes.insert(NameHash::of(entry.name_bytes()), item.status.id);
        }
        let first_name = entry.hard_link().map(|path| NameHash::of(path.as_os_str().as_encoded_bytes()));
        let is_linked = |first| item.has_other_names && self.inodes.get(&first).is_none_or(|&id| id == item.status.id);
        let ids = |entry: &Entry| entry.owner.as_ref().map(|owner| (owner.uid, owner.gid));
        let parts = [
            ("content", has_same_content),
            ("target", found.kind == entry.kind && found.link_target() == entry.link_target()),
            // Where names repeat, its other names may be gone.
            (
                "hard link",
                first_name.filter(|first| compared.contains(first)).is_none_or(is_linked)
                    || self.header.has(Header::NAMES_MAY_REPEAT),
            ),
            ("mode", found.mode == entry.mode || entry.link_target().is_some()),
            ("owner", entry.owner.is_none() || ids(&found) == ids(entry)),
            ("time", found.modified == entry.modified || entry.is_directory()),
            ("attributes", found.attributes == entry.attributes),
        ];
        let parts: Vec<_> = parts.into_iter().filter(|&(_, is_same)| !is_same).map(|(part, _)| part).collect();
        Ok((!parts.is_empty()).then_some(DifferenceKind::Differs { parts }))
    }

    /// Bytes that the archive has lost count as the same here, since the ledger reports them.
    fn has_same_content(&mut self, entries: &mut Entries, item: &Item) -> Result<io::Result<bool>> {
        let file = match SourceFile::open_afresh(&mut self.opener, item, false) {
            Ok(file) => file,
            Err(error) => return Ok(Err(error)),
        };
        let mut offset = 0;
        while let Some(chunk) = entries.chunk(u64::MAX)? {
            let (start, end) = (offset, offset + chunk.size());
            while offset < end {
                if let Chunk::Hole(_) = chunk {
                    offset = file.skip_hole(offset).clamp(offset, end);
                }
                self.buffer.resize((end - offset).min(READ_SIZE) as usize, 0);
                let outcome = file.read(offset, &mut self.buffer);
                let is_same = match chunk {
                    Chunk::Data(bytes) => bytes[(offset - start) as usize..].starts_with(&self.buffer),
                    Chunk::Hole(_) => holes::is_zero(&self.buffer),
                    Chunk::Lost(_) => true,
                };
                if outcome.size < self.buffer.len() || !is_same {
                    return Ok(outcome.error.map_or(Ok(false), Err));
                }
                offset += outcome.size as u64;
            }
        }
        let beyond = file.read(offset, &mut [0]);
        Ok(beyond.error.map_or(Ok(beyond.size == 0 && !file.has_changed()), Err))
    }

    pub fn find_extra(
        &mut self,
        name: Vec<u8>,
        names: &HashSet<NameHash>,
        mut is_left_out: impl FnMut(&Item) -> bool,
        differs: &mut dyn FnMut(Difference),
    ) {
        let folder = self.folder(&name);
        let (parent, leaves) = match walk::read_names(&folder, &mut ReadDirBuffer::new()) {
            Ok(listing) => listing,
            // That has been reported with its entry.
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => return,
            Err(source) => {
                return differs(Difference {
                    path: as_path(&name).into(),
                    kind: DifferenceKind::Unreadable { source },
                });
            }
        };
        for leaf in leaves {
            let path = fs::join(&name, &leaf);
            let found = || Item::find(parent.as_fd(), &folder, &leaf, false);
            if !names.contains(&NameHash::of(&path)) && !found().is_ok_and(|item| is_left_out(&item)) {
                differs(Difference { path: as_path(&path).into(), kind: DifferenceKind::NotArchived });
            }
        }
    }
}
