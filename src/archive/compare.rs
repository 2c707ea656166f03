//! Compares an archive with the disk: the check before the originals are deleted.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use walkdir::cursor::ReadDirBuffer;

use crate::entry::{NameHash, as_path};
use crate::error::IoContext;
use crate::format::header::Header;
use crate::fs::accounts::Accounts;
use crate::fs::item::{Folder, Item, Opener};
use crate::fs::navigate::check_relative;
use crate::fs::source::SourceFile;
use crate::fs::{self, FileId, holes, walk};
use crate::read::decode::Reading;
use crate::read::entries::Chunk;
use crate::read::select::Selection;
use crate::{Entries, Entry, Input, Notice, ReadOptions, Result, Summary, escaped};

const PIECE_SIZE: u64 = 1 << 20;

/// A path at which the archive and the disk disagree.
#[derive(Debug)]
#[non_exhaustive]
pub struct Difference {
    /// The stored path.
    pub path: PathBuf,
    /// How they disagree.
    pub kind: DifferenceKind,
}

/// How an archive and the disk disagree.
#[derive(Debug)]
#[non_exhaustive]
pub enum DifferenceKind {
    /// Only the archive has it.
    Missing,
    /// Only the disk has it, in a directory that the archive has.
    NotArchived,
    /// These parts differ, such as `content` or `mode`.
    Differs(Vec<&'static str>),
    /// It cannot be read from the disk.
    Unreadable(io::Error),
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: ", escaped(&self.path))?;
        match &self.kind {
            DifferenceKind::Missing => out.write_str("missing from the disk"),
            DifferenceKind::NotArchived => out.write_str("not in the archive"),
            DifferenceKind::Differs(parts) => write!(out, "differs in {}", parts.join(", ")),
            DifferenceKind::Unreadable(cause) => write!(out, "cannot compare: {cause}"),
        }
    }
}

/// Passes to `differs` each entry that is not the same under `directory`, and then each file there that
/// an archived directory lacks. The times of directories are not compared.
///
/// What `options` excludes is passed over on both sides.
pub fn compare(
    input: Input,
    directory: &Path,
    options: &ReadOptions,
    notify: &mut dyn FnMut(Notice),
    differs: &mut dyn FnMut(Difference),
) -> Result<Summary> {
    let reading = Reading::open(input, options, Selection::new(options)?)?;
    rustix::fs::stat(directory.join(".")).or_cannot("enter", directory)?;
    let (header, archive) = (reading.source.header, reading.source.id());
    let mut disk = Disk {
        root: directory,
        header,
        folder: None,
        opener: Opener::default(),
        accounts: Accounts::default(),
        inodes: HashMap::new(),
        piece: Vec::new(),
    };
    let compared = reading.in_order(notify, |entries| {
        let (mut names, mut directories) =
            (HashSet::new(), Vec::from_iter(header.has(Header::HOLDS_ITS_ROOT).then(Vec::new)));
        // Held back, since a later entry of the same name decides.
        let mut differences = BTreeMap::new();
        while let Some(entry) = entries.next_entry()? {
            let name = entry.name_bytes();
            if let Err(refusal) = check_relative(name) {
                (entries.decoded.ledger.notify)(Notice::new(entry.path(), refusal));
                continue;
            }
            if !names.insert(NameHash::of(name)) {
                differences.remove(name);
            }
            match disk.compare(entries, &entry)? {
                Some(kind) if header.has(Header::NAMES_MAY_REPEAT) => drop(differences.insert(name.to_vec(), kind)),
                Some(kind) => differs(Difference { path: entry.path().into(), kind }),
                None => {}
            }
            directories.extend(entry.is_directory().then(|| name.to_vec()));
        }
        differences.into_iter().for_each(|(name, kind)| differs(Difference { path: as_path(&name).into(), kind }));
        directories.sort_unstable();
        directories.dedup();
        let mut selection = Selection::new(options)?;
        for name in directories {
            options.control.check()?;
            let is_left_out = |item: &Item| {
                item.is_socket()
                    || Some(item.status.id) == archive
                    || !selection.takes(&Entry::new(as_path(&item.name()), item.kind()))
            };
            disk.find_extra(name, &names, is_left_out, differs);
        }
        Ok(())
    });
    compared.map(|((), summary)| summary)
}

struct Disk<'a> {
    root: &'a Path,
    header: Header,
    folder: Option<Arc<Folder>>,
    opener: Opener,
    accounts: Accounts,
    /// The files on the disk that have several names, by the first name.
    inodes: HashMap<NameHash, FileId>,
    piece: Vec<u8>,
}

impl Disk<'_> {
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

    fn compare(&mut self, entries: &mut Entries, entry: &Entry) -> Result<Option<DifferenceKind>> {
        let item = match self.find(entry) {
            Ok(item) => item,
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(Some(DifferenceKind::Missing));
            }
            Err(error) => return Ok(Some(DifferenceKind::Unreadable(error))),
        };
        let mut found = item.to_entry(&mut self.accounts);
        if item.is_socket() || std::mem::discriminant(&found.kind) != std::mem::discriminant(&entry.kind) {
            return Ok(Some(DifferenceKind::Differs(vec!["type"])));
        }
        let has_same_content = match entry.is_file().then(|| self.has_same_content(entries, &item)).transpose()? {
            Some(Err(error)) => return Ok(Some(DifferenceKind::Unreadable(error))),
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
            ("hard link", first_name.is_none_or(is_linked) || self.header.has(Header::NAMES_MAY_REPEAT)),
            ("mode", found.mode == entry.mode || entry.link_target().is_some()),
            ("owner", entry.owner.is_none() || ids(&found) == ids(entry)),
            ("time", found.modified == entry.modified || entry.is_directory()),
            ("attributes", found.attributes == entry.attributes),
        ];
        let parts: Vec<_> = parts.into_iter().filter(|&(_, is_same)| !is_same).map(|(part, _)| part).collect();
        Ok((!parts.is_empty()).then_some(DifferenceKind::Differs(parts)))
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
                self.piece.resize((end - offset).min(PIECE_SIZE) as usize, 0);
                let reading = file.read(offset, &mut self.piece);
                let is_same = match chunk {
                    Chunk::Data(bytes) => bytes[(offset - start) as usize..].starts_with(&self.piece),
                    Chunk::Hole(_) => holes::is_zero(&self.piece),
                    Chunk::Lost(_) => true,
                };
                if reading.size < self.piece.len() || !is_same {
                    return Ok(reading.error.map_or(Ok(false), Err));
                }
                offset += reading.size as u64;
            }
        }
        let beyond = file.read(offset, &mut [0]);
        Ok(beyond.error.map_or(Ok(beyond.size == 0 && !file.has_changed()), Err))
    }

    fn find_extra(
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
            Err(error) => {
                return differs(Difference { path: as_path(&name).into(), kind: DifferenceKind::Unreadable(error) });
            }
        };
        for leaf in leaves {
            let path = fs::join(&name, &leaf);
            let found = || Item::find(std::os::fd::AsFd::as_fd(&parent), &folder, &leaf, false);
            if !names.contains(&NameHash::of(&path)) && !found().is_ok_and(|item| is_left_out(&item)) {
                differs(Difference { path: as_path(&path).into(), kind: DifferenceKind::NotArchived });
            }
        }
    }
}
