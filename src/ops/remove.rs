//! Removes the sources that a finished archive is proven to hold.
//!
//! Nothing is removed until the whole archive has been synced and read back, so at any moment each file is on the
//! disk or in the archive.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::Advice;

use super::compare::disk::DiskComparer;
use super::compare::matcher::match_parts;
use crate::api::path::NameHash;
use crate::api::{
    CreateOptions, DifferenceKind, Error, FileState, Notice, NoticeKind, ReadOptions, Result, Severity, Summary,
};
use crate::engine::Engine;
use crate::reader::decode::ReadJob;
use crate::reader::decode::entries::Entries;
use crate::reader::decode::preview::{FilePart, Preview};
use crate::reader::records::record::Member;
use crate::storage::Input;
use crate::storage::new_file::follow_links;
use crate::sys::threads::locked;
use crate::tree::remove::{Candidate, Remover};
use crate::tree::scan::item::{FolderOpener, Item};

/// Sees the sources of a job before any is stored.
pub(super) type OnSources<'a> = &'a mut dyn FnMut(&[Item]);

/// Runs `write`, which stores `paths` in the file `archive` or in a stream. Then it removes them, if the options say so.
pub(super) fn removing_sources(
    engine: &Engine,
    (archive, paths): (Option<&Path>, &[&Path]),
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
    write: impl FnOnce(&CreateOptions, &mut dyn FnMut(Notice), OnSources) -> Result<Summary>,
) -> Result<Summary> {
    if !options.remove_sources {
        return write(options, notify, &mut |_| {});
    }
    let Some(archive) = archive.filter(|path| path.metadata().map_or(true, |old| old.is_file())) else {
        return Err(Error::Usage("sources are removed only if the archive is a file, which can be read back".into()));
    };
    if options.reproducible.is_some() {
        return Err(Error::Usage("sources cannot be removed, as a reproducible archive lacks their metadata".into()));
    }
    if !options.overrides.is_empty() {
        return Err(Error::Usage("sources cannot be removed if their entries get other paths, times or owners".into()));
    }
    let (mut items, mut options) = (Vec::new(), CreateOptions { sync: true, ..options.clone() });
    // The job leaves the new archive's key here, and the caller's keys must not gain it.
    options.keys.forget_opened();
    let followed = follow_links(archive);
    let summary = write(&options, notify, &mut |found| items = found.to_vec())?;
    let archive = if options.volume_size.is_some() { archive } else { &followed };
    remove_sources(engine, archive, paths, items, &options, notify).map(|()| summary)
}

/// Reads the archive back, and removes the sources that it holds. `items` are what the walk found under `paths`.
fn remove_sources(
    engine: &Engine,
    archive: &Path,
    paths: &[&Path],
    items: Vec<Item>,
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<()> {
    let files = Input::path(archive).open_archive(&options.remote, &options.control)?.1.places().files;
    for path in files.iter().filter_map(|file| file.real_path.as_deref()).chain([archive]) {
        // Dropping the cache makes the proof read the disk itself. A file system may ignore this.
        let _ = File::open(path).map(|file| rustix::fs::fadvise(&file, 0, None, Advice::DontNeed));
    }
    let sources = prove(engine, archive, items, options, notify)?;
    Remover::new(files, options, notify).remove(sources, paths)
}

/// Compares each source with its entry in the archive, and returns it with the result.
fn prove(
    engine: &Engine,
    archive: &Path,
    items: Vec<Item>,
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Vec<Candidate>> {
    // The CPU decodes, since a device that encodes wrongly might decode wrongly in the same way.
    let engine = &engine.on_cpu();
    let read = ReadOptions {
        base_paths: options.base.iter().chain(&options.base_paths).cloned().collect(),
        ..options.for_reading()
    };
    let numbers: HashMap<NameHash, usize> = items.iter().map(|item| NameHash::of(&item.name())).zip(0..).collect();
    // Trouble with single files was reported when they were stored, so only damage is passed on.
    let notify = &mut |notice: Notice| {
        if notice.severity() == Severity::Damage || matches!(notice.kind, NoticeKind::NeedsRepair(_)) {
            notify(notice)
        }
    };
    let sources = Vec::from_iter(items.into_iter().map(|item| Mutex::new(Candidate::unproven(item))));
    let source_of = |name: &[u8]| numbers.get(&NameHash::of(name)).map(|&number| &sources[number]);
    let find = |name: &[u8], _: &mut FolderOpener| {
        source_of(name).filter(|_| !options.control.is_cancelled()).map(|source| locked(source).item.clone())
    };
    let matcher = |parts: &[FilePart]| match_parts(parts, find);
    let job = ReadJob::open(engine, Input::path(archive), &read)?;
    let (bases, source) = (job.bases_and_volumes(), Arc::clone(&job.source));
    let proven = job.in_order_with(Preview::Match(&matcher), notify, |entries| {
        let mut disk = DiskComparer::new(entries.decoded.source.header);
        while let Some(member) = entries.advance()?.cloned() {
            if let Some(source) = source_of(member.entry().name_bytes()) {
                // The lock is not held meanwhile, since the workers need the item for the file's later pieces.
                let mut item = locked(source).item.clone();
                let mut proof = prove_one(entries, &mut disk, &member, &mut item)?;
                if bases.iter().any(|base| base.may_have(&item.status)) {
                    proof = Err(io::Error::other("the archive needs it as a base"));
                }
                *locked(source) = Candidate { item, proof };
            }
        }
        Ok(())
    });
    proven?;
    // A disk that has spoiled the archive already is not to be trusted with the only copy.
    if let Some(&damage) = source.mended().first() {
        return Err(Error::Damaged { path: archive.into(), damage });
    }
    Ok(sources.into_iter().map(|source| source.into_inner().unwrap_or_else(PoisonError::into_inner)).collect())
}

/// Brings `item` up to date, and says why the entry cannot replace it, if it cannot.
fn prove_one(
    entries: &mut Entries,
    disk: &mut DiskComparer,
    member: &Member,
    item: &mut Item,
) -> Result<io::Result<()>> {
    if let Err(error) = item.refresh(&mut disk.opener).and_then(|()| item.read_attributes(&mut disk.opener)) {
        return Ok(Err(error));
    }
    let difference = disk.compare(entries, member, item)?;
    // A large file's state is known only at its end.
    let is_whole = entries.finish()?.is_some_and(|member| member.entry().state == FileState::Whole);
    Ok(match difference {
        _ if !is_whole => Err(io::Error::other("it was not archived whole")),
        None => Ok(()),
        Some(DifferenceKind::Unreadable { source }) => Err(source),
        Some(_) => Err(io::Error::other("it differs from its entry in the archive")),
    })
}
