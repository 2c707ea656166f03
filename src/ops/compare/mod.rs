//! Compares an archive with the disk, as a check before the files are deleted.

pub(crate) mod disk;
mod extra;
pub(crate) mod matcher;

use std::collections::HashSet;
use std::io;
use std::path::{Component, Path};
use std::sync::Arc;

use crate::api::path::{NameHash, as_path, check_relative, means_directory, split, stored_name};
use crate::api::{Difference, DifferenceKind, Entry, IoContext, Notice, NoticeKind, ReadOptions, Result, Summary};
use crate::engine::Engine;
use crate::format::header::Header;
use crate::reader::catalog::latest::Latest;
use crate::reader::decode::ReadJob;
use crate::reader::decode::entries::Entries;
use crate::reader::decode::preview::{FileMatch, FilePart, Preview};
use crate::reader::records::record::Member;
use crate::reader::select::{Selection, is_root};
use crate::storage::Input;
use crate::sys::file::known_file::KnownFile;
use crate::tree::scan::item::{Folder, FolderOpener, Item};
use disk::DiskComparer;
use extra::ExtraFiles;
use matcher::match_parts;

/// Passes to `differs` each entry that is not the same under `directory`, and then each file there that an archived
/// or selected directory lacks. The times of directories are not compared.
///
/// What `options` excludes is passed over on both sides. If no entry is left to compare, `notify` is told.
pub fn compare(
    input: Input,
    directory: &Path,
    options: &ReadOptions,
    notify: &mut dyn FnMut(Notice),
    differs: &mut dyn FnMut(Difference),
) -> Result<Summary> {
    Engine::new(options.engine).compare(input, directory, options, notify, differs)
}

impl Engine {
    /// [`compare`], on this engine.
    pub fn compare(
        &self,
        input: Input,
        directory: &Path,
        options: &ReadOptions,
        notify: &mut dyn FnMut(Notice),
        differs: &mut dyn FnMut(Difference),
    ) -> Result<Summary> {
        options.remote.refuse_url(directory)?;
        let job = ReadJob::open(self, input, options)?;
        let (selection, resources, archives) = (job.selection.clone(), Arc::clone(&job.resources), job.places().files);
        rustix::fs::stat(directory.join(".")).or_cannot("enter", directory)?;
        if directory == Path::new(".") {
            for selector in options.selectors.iter().filter(|selector| lies_elsewhere(selector)) {
                let reason = "the entries of that name are looked for in the current directory, and not there";
                notify(Notice::new(selector, NoticeKind::Skipped(reason)));
            }
        }
        let (follows_links, control) = (job.source.header.has(Header::DEREFERENCED), job.source.control.clone());
        let matcher = |parts: &[FilePart]| {
            let mut finder = FileFinder { root: directory, folder: None };
            match_parts(parts, |name, opener| {
                control.check().ok()?;
                check_relative(name).ok()?;
                finder.find(name, opener, follows_links).ok()
            })
        };
        let compared = job.in_order_with(Preview::Match(&matcher), notify, |entries| {
            let (source, held_text) = (entries.decoded.source, entries.decoded.held_text);
            let mut comparison = Comparison::new(directory, source.header, options)?;
            let mut extra_files = ExtraFiles::new(directory, (source, archives), selection, options);
            // Where names repeat, the last entry decides, so differences are held back.
            let mut held_back = Latest::default();
            while let Some(member) = entries.advance()?.cloned() {
                let (entry, name) = (member.entry(), member.entry().name_bytes());
                if let Err(refusal) = check_relative(name) {
                    (entries.decoded.damage_log.notify)(Notice::new(entry.path(), refusal));
                    continue;
                }

                let difference = comparison.compare(entries, &member)?;
                if !matches!(difference, Some(DifferenceKind::Missing)) {
                    extra_files.add(entry, held_text)?;
                }
                let difference = difference.map(|kind| Difference { path: entry.path().into(), kind });
                if source.header.has(Header::NAMES_MAY_REPEAT) {
                    held_text.add(difference.as_ref().map_or(0, |_| name.len()))?;
                    held_back.replace(name, difference);
                } else {
                    difference.into_iter().for_each(&mut *differs);
                }
            }
            held_back.into_values().for_each(&mut *differs);
            extra_files.search(&comparison.names, &resources, differs)?;
            let findings = [
                (extra_files.has_met_archive, NoticeKind::InsideComparedTree),
                (comparison.names.is_empty(), NoticeKind::NothingCompared),
            ];
            for (_, kind) in findings.into_iter().filter(|(applies, _)| *applies) {
                (entries.decoded.damage_log.notify)(Notice::new(&source.name, kind));
            }
            Ok(())
        });
        compared.map(|((), summary)| summary)
    }
}

/// Finds each entry's file under a directory.
struct FileFinder<'a> {
    root: &'a Path,
    /// The directory of the last entry.
    folder: Option<Arc<Folder>>,
}

impl FileFinder<'_> {
    fn find(&mut self, name: &[u8], opener: &mut FolderOpener, follow: bool) -> io::Result<Item> {
        let (folder, leaf) = self.place_of(name);
        Item::find(opener.enter(folder)?, folder, leaf, follow)
    }

    fn place_of<'n>(&mut self, name: &'n [u8]) -> (&Arc<Folder>, &'n [u8]) {
        let (parent, leaf) = split(name);
        let kept = self.folder.take().filter(|folder| folder.name == parent);
        let new_folder = || Arc::new(Folder::new(self.root.join(as_path(parent)), parent.into()));
        (self.folder.insert(kept.unwrap_or_else(new_folder)), leaf)
    }
}

/// Compares the entries with their files, in order.
struct Comparison<'a> {
    finder: FileFinder<'a>,
    header: Header,
    disk: DiskComparer,
    /// The paths of the entries so far.
    names: HashSet<NameHash>,
    /// The selectors that end in `/`.
    with_slash: Selection,
}

impl<'a> Comparison<'a> {
    fn new(root: &'a Path, header: Header, options: &ReadOptions) -> Result<Self> {
        let selectors = Vec::from_iter(options.selectors.iter().filter(|given| means_directory(given)).cloned());
        let with_slash = Selection::new(&ReadOptions { selectors, ..ReadOptions::default() })?;
        Ok(Self {
            finder: FileFinder { root, folder: None },
            header,
            disk: DiskComparer::new(header),
            names: HashSet::new(),
            with_slash,
        })
    }

    fn compare(&mut self, entries: &mut Entries, member: &Member) -> Result<Option<DifferenceKind>> {
        let entry = member.entry();
        self.names.insert(NameHash::of(entry.name_bytes()));
        // `rm -r link/` would delete all that is behind the link, which the archive does not have.
        if entry.link_target().is_some() && self.with_slash.names(entry.name_bytes()) {
            let reason = "the archive has only the symbolic link, and nothing that it leads to";
            (entries.decoded.damage_log.notify)(Notice::new(entry.path().join(""), NoticeKind::Skipped(reason)));
        }
        match self.find(entry, entries.file_match()) {
            Ok(item) => self.disk.compare(entries, member, &item),
            Err(error) if is_missing(&error) => Ok(Some(DifferenceKind::Missing)),
            Err(source) => Ok(Some(DifferenceKind::Unreadable { source })),
        }
    }

    fn find(&mut self, entry: &Entry, found: Option<FileMatch>) -> io::Result<Item> {
        if let Some(FileMatch { status, has_other_names, lacks_attributes: true, .. }) = found {
            let (folder, leaf) = self.finder.place_of(entry.name_bytes());
            return Ok(Item::plain_file(folder, leaf, status, has_other_names, self.header.has(Header::DEREFERENCED)));
        }
        let follow =
            self.header.has(Header::DEREFERENCED) || self.may_be_behind_link(entry, split(entry.name_bytes()).0);
        let mut item = self.finder.find(entry.name_bytes(), &mut self.disk.opener, follow)?;
        item.read_attributes(&mut self.disk.opener).map(|()| item)
    }

    /// Whether a directory entry may be a symbolic link on the disk. A directory that was given as `link/` is stored
    /// under the link's name, but one that a walk found never is.
    fn may_be_behind_link(&self, entry: &Entry, parent: &[u8]) -> bool {
        let has_archived_parent = || match parent {
            [] => self.header.has(Header::HOLDS_ITS_ROOT),
            parent => self.names.contains(&NameHash::of(parent)),
        };
        entry.is_directory() && !self.header.has(Header::REAL_DIRECTORIES) && !has_archived_parent()
    }
}

/// Whether a selector such as `../p` or `/p` names a different file from the one at its stored path.
fn lies_elsewhere(selector: &Path) -> bool {
    let is_shortened = selector.components().any(|part| matches!(part, Component::RootDir | Component::ParentDir));
    let compared = || KnownFile::at(as_path(&stored_name(selector)));
    is_shortened
        && !is_root(selector)
        && KnownFile::at(selector).is_ok_and(|typed| !compared().is_ok_and(|compared| compared.is(&typed)))
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
