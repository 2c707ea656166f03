//! Adds entries to an archive one by one, and remembers those that later links and duplicates may refer to.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

use blake3::Hash;

use super::content::{ContentSource, SequentialContent};
use super::plan::BlockPlanner;
use super::task::PendingEntry;
use crate::api::path::{NameHash, stored_name};
use crate::api::{CreateOptions, Entry, Error, FileState, Result};
use crate::format::Flaw;
use crate::format::row::{self, Origin};
use crate::pipeline::JobResources;

/// A smaller file is not checked for duplicates, because storing it again costs less.
pub(crate) const MIN_DUPLICATE: u64 = 256;

/// The producer's end of a writing job, which takes the entries.
pub(crate) struct EntryWriter<S: ContentSource> {
    pub planner: BlockPlanner<S>,
    pub options: Arc<CreateOptions>,
    pub resources: Arc<JobResources>,
    earlier: EarlierEntries,
    /// Whether a step has failed, which may have left a file half added.
    has_failed: bool,
}

impl<S: ContentSource> EntryWriter<S> {
    pub(super) fn new(planner: BlockPlanner<S>, options: Arc<CreateOptions>, resources: Arc<JobResources>) -> Self {
        Self { planner, options, resources, earlier: EarlierEntries::default(), has_failed: false }
    }

    /// Stops adding entries. The archive is finished if `outcome` is a success and no entry has failed.
    pub fn end(mut self, outcome: Result<()>) {
        let outcome = outcome.and_then(|()| self.guarded(|writer| writer.planner.end_group()));
        self.planner.feed.end(outcome);
    }

    /// Notes that entries with these paths are being added through the planner, so that nothing refers to the earlier
    /// entries that they replace.
    pub fn forget(&mut self, paths: impl Iterator<Item = Vec<u8>>) {
        if !self.earlier.names.is_empty() {
            paths.for_each(|path| _ = self.earlier.names.remove(&NameHash::of(&path)));
        }
    }

    /// Runs a step that may leave an entry half added, after which the archive cannot be finished.
    pub fn guarded(&mut self, add: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.has_failed {
            return Err(earlier_failure());
        }
        // The flag is set first, so that it also stays set after a panic that the caller catches.
        self.has_failed = true;
        add(self).inspect(|()| self.has_failed = false)
    }

    fn new_pending(&mut self, entry: Entry, text_size: usize) -> (PendingEntry<S>, NameHash) {
        self.resources.control.count_entries(1);
        let (name, mut pending) = (NameHash::of(entry.name_bytes()), self.planner.new_pending(entry));
        pending.row.is_shared = !pending.row.entry.is_directory();
        if pending.row.is_shared {
            self.earlier.names.insert(name, (pending.label, text_size));
        } else {
            self.earlier.names.remove(&name);
        }
        (pending, name)
    }

    /// Adds an entry, with the content of `stream` if it is a file. `entry` must have come from `storable`.
    pub(crate) fn add_stream(
        &mut self,
        entry: Entry,
        stream: &mut dyn SequentialContent,
        size: Option<u64>,
        is_hollow: bool,
    ) -> Result<()> {
        let text_size = row::text_size(&entry);
        let (mut pending, name) = self.new_pending(entry, text_size);
        self.guarded(|Self { planner, earlier, options, .. }| {
            if !pending.row.entry.is_file() {
                return planner.add(pending);
            }

            pending.row.is_hollow = is_hollow && options.reproducible.is_none();
            let share = |pending: &mut PendingEntry<S>| {
                let hash = pending.content.as_deref().and_then(|content| duplicate_key(content, options));
                earlier.share(pending, name, hash);
            };
            planner.add_stream(pending, (stream, size), share, |_| None)
        })
    }

    /// Like `add_stream`, for an entry whose content fits in a block. `hash` is the content's `duplicate_key`.
    #[cfg(feature = "tar")]
    pub(crate) fn add_small(&mut self, entry: Entry, content: Vec<u8>, hash: Option<Hash>) -> Result<()> {
        let text_size = row::text_size(&entry);
        let (mut pending, name) = self.new_pending(entry, text_size);
        if pending.row.entry.is_file() {
            (pending.row.entry.size, pending.content) = (content.len() as u64, Some(content));
            self.earlier.share(&mut pending, name, hash);
        }
        self.guarded(|writer| writer.planner.add(pending))
    }

    /// Like `add_stream`, for a file that is larger than a block, and that the workers can read. Its pieces stop
    /// once `has_failed` says that one could not be read.
    #[cfg(feature = "tar")]
    pub(crate) fn add_large(&mut self, entry: Entry, content: S, size: u64, has_failed: impl Fn() -> bool) -> Result<()>
    where
        S: ContentSource<Open = S>,
    {
        let (text_size, step) = (row::text_size(&entry), self.planner.block_size);
        let (mut pending, _) = self.new_pending(entry, text_size);
        pending.row.entry.size = size;
        let parts =
            (0..size).step_by(step).take_while(|_| !has_failed()).map(|start| start..size.min(start + step as u64));
        let (open, arrival) = (Arc::new(content.clone()), super::sharer::Arrival::InTar(&content, step as u64));
        self.guarded(|writer| writer.planner.add_large(pending, (&open, Some(arrival)), parts))
    }

    /// Adds a hard link to the entry at `target`. Returns false if there is none, or if it is a directory.
    pub fn add_link(&mut self, entry: Entry, target: &Path) -> Result<bool> {
        let target = stored_name(target);
        let Some(&(label, text_size)) = self.earlier.names.get(&NameHash::of(&target)) else { return Ok(false) };
        if target != entry.name_bytes() {
            let (mut pending, _) = self.new_pending(entry, text_size);
            pending.row.origin = Some(Origin::Link(label));
            // The row will get its origin's attributes and target.
            self.planner.reserve_text(text_size);
            self.guarded(|writer| writer.planner.add(pending))?;
        }
        Ok(true)
    }

    /// Whether anything but a directory has this name.
    #[cfg(feature = "tar")]
    pub(crate) fn has_file(&self, name: NameHash) -> bool {
        self.earlier.names.contains_key(&name)
    }

    #[cfg(feature = "tar")]
    pub(crate) fn notify(&mut self, notice: crate::api::Notice) -> Result<()> {
        self.planner.notify(notice)
    }
}

/// The earlier entries that hard links and duplicates may refer to, by path and by content.
#[derive(Default)]
struct EarlierEntries {
    /// By the hash of each path, the label and the text size of its last entry.
    names: HashMap<NameHash, (u64, usize)>,
    /// By the hash of its content, the label and the name of a small file.
    contents: HashMap<Hash, (u64, NameHash)>,
}

impl EarlierEntries {
    /// Makes a small file a duplicate of an earlier one with the same content, unless that one has been replaced.
    fn share<S>(&mut self, pending: &mut PendingEntry<S>, name: NameHash, hash: Option<Hash>) {
        let Some(hash) = hash else { return };
        let first = self.contents.entry(hash).or_insert((pending.label, name));
        if first.0 != pending.label && self.names.get(&first.1).is_some_and(|holder| holder.0 == first.0) {
            (pending.row.origin, pending.content) = (Some(Origin::Copy(first.0)), None);
        } else {
            *first = (pending.label, name);
        }
    }
}

/// The hash by which duplicates of a small file are found, unless none are looked for.
pub(crate) fn duplicate_key(content: &[u8], options: &CreateOptions) -> Option<Hash> {
    // A reproducible archive stores hard links of any size as duplicates, and equal files must look the same.
    let smallest = if options.reproducible.is_some() { 0 } else { MIN_DUPLICATE };
    (!options.no_dedup && content.len() as u64 >= smallest).then(|| blake3::hash(content))
}

/// Gives a caller's entry the form that the format demands, or says why it cannot be stored.
pub(crate) fn storable(mut entry: Entry) -> Result<Entry, Flaw> {
    entry.name = OsString::from_vec(stored_name(entry.path()));
    (entry.size, entry.state, entry.hard_link) = (0, FileState::Whole, None);
    entry.attributes.sort();
    row::check_limits(&entry).map(|()| entry)
}

pub(crate) fn earlier_failure() -> Error {
    Error::Usage("an earlier entry failed, so the archive cannot be finished".into())
}
