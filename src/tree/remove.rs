//! Removes the sources that are proven to be archived and are still unchanged, and reports everything that stays.

use std::collections::HashSet;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{AtFlags, StatxFlags, statx};
use rustix::io::Errno;

use super::scan::item::{Folder, FolderOpener, Item};
use super::scan::lister::Lister;
use super::scan::same_file::InodeNumbers;
use crate::api::path::{NameHash, fold_case, join, parents_of, stored_name};
use crate::api::{CreateOptions, Notice, NoticeKind, Result};
use crate::sys::file::known_file::KnownFile;
use crate::sys::file::status::Status;

/// A source that may be removed.
pub(crate) struct Candidate {
    /// The source as it was when it was compared with the archive.
    pub item: Item,
    /// `Ok` if the archive is proven to hold the source, or else the reason why the source must stay.
    pub proof: io::Result<()>,
}

impl Candidate {
    pub fn unproven(item: Item) -> Self {
        Self { item, proof: Err(io::Error::other("it could not be archived")) }
    }
}

/// Removes the sources of one finished archive.
pub(crate) struct Remover<'a> {
    /// Its file, or its volumes.
    archive: Vec<KnownFile>,
    options: &'a CreateOptions,
    notify: &'a mut dyn FnMut(Notice),
    opener: FolderOpener,
    lister: Lister,
    inode_numbers: InodeNumbers,
    /// The stored paths of the sources that stay. Each has been reported, or holds something that has.
    kept: HashSet<NameHash>,
}

impl<'a> Remover<'a> {
    pub fn new(archive: Vec<KnownFile>, options: &'a CreateOptions, notify: &'a mut dyn FnMut(Notice)) -> Self {
        let (opener, lister, inode_numbers, kept) = Default::default();
        Self { archive, options, notify, opener, lister, inode_numbers, kept }
    }

    /// Removes the files first and then the directories. `paths` are the paths that the user gave.
    pub fn remove(mut self, sources: Vec<Candidate>, paths: &[&Path]) -> Result<()> {
        let (mut directories, mut others): (Vec<_>, Vec<_>) =
            self.without_followed_links(sources).partition(|source| source.item.is_directory());
        let link_key = |source: &Candidate| source.item.has_other_names.then_some(source.item.status.id);
        // Symbolic links go last, since the path of another source may lead through one.
        others.sort_by_key(|source| (source.item.status.file_type().is_symlink(), link_key(source)));
        for names in others.chunk_by_mut(|a, b| link_key(a).is_some() && link_key(a) == link_key(b)) {
            self.options.control.check()?;
            self.remove_file(names);
        }
        // Sorting by falling path length puts each directory after all that it holds.
        directories.sort_by_key(|source| std::cmp::Reverse(source.item.folder.name.len() + source.item.leaf.len()));
        for directory in directories {
            self.options.control.check()?;
            self.remove_directory(directory);
        }
        for path in paths.iter().filter(|path| stored_name(path).is_empty()) {
            self.report_leftovers(Folder::new(self.options.walk.source_of(path), Vec::new()));
        }
        Ok(())
    }

    /// Keeps the followed links and, under `dereference`, what lies below them. The archive records neither such a link
    /// nor where its target is, which may be outside the given paths.
    fn without_followed_links(&mut self, sources: Vec<Candidate>) -> impl Iterator<Item = Candidate> + use<> {
        let followed = sources.iter().map(|source| &source.item).filter(|item| item.is_followed);
        let links: HashSet<NameHash> = followed.map(|item| NameHash::of(&item.name())).collect();
        // Without `dereference`, a link was followed only if it was given as `link/`, which asks for its contents.
        let keeps_contents = self.options.walk.dereference && !links.is_empty();
        let mut removable = Vec::new();
        for source in sources {
            if keeps_contents && parents_of(&source.item.name()).any(|parent| links.contains(&NameHash::of(parent))) {
                continue;
            }
            if source.item.is_followed {
                self.keep(&source.item, NoticeKind::Left("it is a symbolic link that was followed"));
            }
            if !(source.item.is_followed && keeps_contents) {
                removable.push(source);
            }
        }
        removable.into_iter()
    }

    /// Removes the names of one file. Unlinking one changes the file's ctime, so all are checked before the first goes.
    fn remove_file(&mut self, names: &mut [Candidate]) {
        for source in names.iter_mut().filter(|source| source.proof.is_ok()) {
            source.proof = self.check_unchanged(&source.item, Status::is_same_version);
        }
        for (number, Candidate { item, proof }) in names.iter_mut().enumerate() {
            let is_alike = |old: &Status, new: &Status| old.metadata() == new.metadata();
            let removed = std::mem::replace(proof, Ok(()))
                .and_then(|()| if number > 0 { self.check_unchanged(item, is_alike) } else { Ok(()) })
                .and_then(|()| self.unlink(item, AtFlags::empty()));
            self.report(item, removed);
        }
    }

    fn check_unchanged(&mut self, item: &Item, is_same: impl Fn(&Status, &Status) -> bool) -> io::Result<()> {
        let has_true_number = self.inode_numbers.are_true_for(item);
        if !(has_true_number && self.archive.first().is_some_and(KnownFile::has_true_number))
            && self.has_name_of_archive(item)
        {
            return Err(io::Error::other("it may be the archive itself"));
        }
        let parent = self.opener.enter(&item.folder).map_err(io::Error::other)?;
        if !has_true_number {
            // A network file system answers from its cache unless it is told to ask its server.
            let _ = statx(
                parent,
                &*item.leaf,
                AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_FORCE_SYNC,
                StatxFlags::BASIC_STATS,
            );
        }
        let now = Status::of(&crate::sys::file::stat_in(parent, &item.leaf)?);
        if is_same(&item.status, &now) && (now.id == item.status.id || !has_true_number) {
            Ok(())
        } else {
            Err(io::Error::other("it has changed since it was compared"))
        }
    }

    /// Whether the item has the archive's name. Another mount or spelling may still show the file that the archive
    /// replaced, and unlinking that would remove the archive.
    fn has_name_of_archive(&self, item: &Item) -> bool {
        let mut names = self.archive.iter().filter_map(|file| file.real_path.as_ref()?.file_name());
        self.options.overwrite && names.any(|name| fold_case(name.as_encoded_bytes()) == fold_case(&item.leaf))
    }

    fn unlink(&mut self, item: &Item, flags: AtFlags) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(self.opener.enter(&item.folder)?, &*item.leaf, flags)?)
    }

    fn remove_directory(&mut self, Candidate { item, proof }: Candidate) {
        let removed =
            proof.and_then(|()| if item.is_followed { Ok(()) } else { self.unlink(&item, AtFlags::REMOVEDIR) });
        let errno = removed.as_ref().err().and_then(Errno::from_io_error);
        let may_hold_more = removed.is_err() || item.is_followed;
        let has_reported_cause = may_hold_more && self.report_leftovers(Folder::new(item.source(), item.name()));
        if has_reported_cause && matches!(errno, Some(Errno::NOTEMPTY | Errno::EXIST)) {
            self.kept.insert(NameHash::of(&item.name()));
        } else if errno == Some(Errno::BUSY) && self.options.walk.one_file_system {
            self.keep(&item, NoticeKind::Left("it is a mount point"));
        } else {
            self.report(&item, removed);
        }
    }

    fn report(&mut self, item: &Item, removed: io::Result<()>) {
        // A source that is already gone is not reported, since two of the given paths may have led to it.
        if let Some(cause) = removed.err().filter(|cause| cause.kind() != io::ErrorKind::NotFound) {
            self.keep(item, NoticeKind::NotRemoved(cause));
        }
    }

    fn keep(&mut self, item: &Item, kind: NoticeKind) {
        self.kept.insert(NameHash::of(&item.name()));
        (self.notify)(item.notice(kind));
    }

    /// Reports what a directory holds besides the sources that were kept, and returns whether it could be listed.
    fn report_leftovers(&mut self, folder: Folder) -> bool {
        let folder = Arc::new(folder);
        let Ok((directory, leaves)) = self.lister.list(&folder) else { return false };
        for leaf in leaves.iter().filter(|leaf| !self.kept.contains(&NameHash::of(&join(&folder.name, leaf)))) {
            let kind = match Item::find(directory.as_fd(), &folder, leaf, false) {
                Ok(item) if self.archive.iter().any(|file| item.is(file)) => NoticeKind::Left("it is the archive"),
                Ok(item) if self.options.walk.may_leave_out() || item.is_socket() => {
                    NoticeKind::Left("it is not in the archive")
                }
                _ => NoticeKind::NotRemoved(io::Error::other("it is not in the archive")),
            };
            (self.notify)(Notice::new(folder.source_of(leaf), kind));
        }
        true
    }
}
