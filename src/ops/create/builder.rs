//! Adds entries to an archive one by one.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Mutex;

use blake3::Hash;

use crate::api::IoContext;
use crate::api::path::{NameHash, stored_name};
use crate::api::{CreateOptions, Entry, Error, FileState, Result, escaped};
use crate::format::Flaw;
use crate::format::row::{self, Origin};
use crate::pipeline::JobResources;
use crate::storage::input::fill;
use crate::storage::output_files::Exclusions;
use crate::tree::scan::item::Item;
use crate::tree::store::duplicates::MIN_DUPLICATE;
use crate::tree::store::{SourceSet, TreeWriter};
use crate::writer::plan::{BlockPlanner, SequentialContent};
use crate::writer::task::PendingEntry;

/// The archive that [`build`](crate::build) is writing. If one path is added twice, the last wins.
pub struct Builder<'a> {
    pub(super) planner: BlockPlanner<'a>,
    pub(super) options: &'a CreateOptions,
    pub(super) resources: &'a JobResources,
    pub(super) exclusions: Exclusions,
    pub(super) stale: &'a Mutex<Vec<Item>>,
    pub(super) known: Known,
    /// A failure may have left a file half added.
    pub(super) has_failed: bool,
}

/// The entries that later ones may refer to.
#[derive(Default)]
pub(super) struct Known {
    /// The label and the text size of what has each name now.
    names: HashMap<NameHash, (u64, usize)>,
    contents: HashMap<Hash, (u64, NameHash)>,
}

impl Builder<'_> {
    /// Adds `paths`, each with everything under it, as [`create`](crate::create) does.
    pub fn add_paths(&mut self, paths: &[impl AsRef<Path>]) -> Result<()> {
        let paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
        let sources = SourceSet::of(&paths, self.options, &self.exclusions, self.resources, &mut |_| {})?;
        if !self.known.names.is_empty() {
            sources.tree.items.iter().for_each(|item| _ = self.known.names.remove(&NameHash::of(&item.name())));
        }
        self.add_sources(sources)
    }

    /// Adds an entry. If it is a file, its content is all that `content` gives, whatever its `size` says.
    ///
    /// Its path is stored without `./`, a leading `/`, or anything up to its last `..`.
    pub fn add(&mut self, entry: &Entry, content: impl Read) -> Result<()> {
        let entry = storable(entry.clone())
            .map_err(|Flaw(reason)| Error::Usage(format!("{}: {reason}", escaped(entry.path()))))?;
        let name = entry.path().to_owned();
        self.add_stream(entry, &mut ReaderContent(content, &name), None, false)
    }

    pub(super) fn add_sources(&mut self, sources: SourceSet) -> Result<()> {
        self.guarded(|builder| TreeWriter::new(&mut builder.planner, builder.options).add(sources, builder.stale))
    }

    fn guarded(&mut self, add: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.check_sound()?;
        add(self).inspect_err(|_| self.has_failed = true)
    }

    pub(super) fn check_sound(&self) -> Result<()> {
        if self.has_failed {
            Err(Error::Usage("an earlier entry failed, so the archive cannot be finished".into()))
        } else {
            Ok(())
        }
    }

    fn pending(&mut self, entry: Entry, text_size: usize) -> (PendingEntry, NameHash) {
        self.resources.control.count_entries(1);
        let (name, mut pending) = (NameHash::of(entry.name_bytes()), self.planner.pending(entry));
        pending.row.is_shared = !pending.row.entry.is_directory();
        if pending.row.is_shared {
            self.known.names.insert(name, (pending.label, text_size));
        } else {
            self.known.names.remove(&name);
        }
        (pending, name)
    }

    /// `entry` has passed `storable`.
    pub(crate) fn add_stream(
        &mut self,
        entry: Entry,
        stream: &mut dyn SequentialContent,
        size: Option<u64>,
        is_hollow: bool,
    ) -> Result<()> {
        let text_size = row::text_size(&entry);
        let (mut pending, name) = self.pending(entry, text_size);
        self.guarded(|Self { planner, known, options, .. }| {
            if !pending.row.entry.is_file() {
                return planner.add(pending);
            }
            // Hard links of any size become copies then, and separate files must look the same.
            let smallest = if options.reproducible.is_some() { 0 } else { MIN_DUPLICATE };
            pending.row.is_hollow = is_hollow && options.reproducible.is_none();
            planner.add_stream(
                pending,
                (stream, size),
                |pending| {
                    if !options.no_dedup {
                        known.share(pending, name, smallest)
                    }
                },
                |_| None,
            )
        })
    }

    /// Adds a further name for what is at `target`. False if there is nothing, or only a directory.
    #[cfg(feature = "tar")]
    pub(crate) fn add_link(&mut self, entry: Entry, target: &Path) -> Result<bool> {
        let target = stored_name(target);
        let Some(&(label, text_size)) = self.known.names.get(&NameHash::of(&target)) else { return Ok(false) };
        if target != entry.name_bytes() {
            let (mut pending, _) = self.pending(entry, text_size);
            pending.row.origin = Some(Origin::Link(label));
            // The row will get its origin's attributes and target.
            self.planner.reserve_text(text_size);
            self.guarded(|builder| builder.planner.add(pending))?;
        }
        Ok(true)
    }

    /// Whether anything but a directory has this name.
    #[cfg(feature = "tar")]
    pub(crate) fn has_file(&self, name: NameHash) -> bool {
        self.known.names.contains_key(&name)
    }

    #[cfg(feature = "tar")]
    pub(crate) fn notify(&mut self, notice: crate::api::Notice) -> Result<()> {
        self.planner.notify(notice)
    }
}

impl Known {
    /// Makes a small file refer to an earlier one with its content, unless that has lost its name.
    fn share(&mut self, pending: &mut PendingEntry, name: NameHash, smallest: u64) {
        let Some(content) = pending.content.as_ref().filter(|content| content.len() as u64 >= smallest) else {
            return;
        };
        let first = self.contents.entry(blake3::hash(content)).or_insert((pending.label, name));
        if first.0 != pending.label && self.names.get(&first.1).is_some_and(|holder| holder.0 == first.0) {
            (pending.row.origin, pending.content) = (Some(Origin::Copy(first.0)), None);
        } else {
            *first = (pending.label, name);
        }
    }
}

/// Gives an entry from outside the form that the format demands.
pub(crate) fn storable(mut entry: Entry) -> Result<Entry, Flaw> {
    entry.name = OsString::from_vec(stored_name(entry.path()));
    (entry.size, entry.state, entry.hard_link) = (0, FileState::Whole, None);
    entry.attributes.sort();
    row::check_limits(&entry).map(|()| entry)
}

/// Any reader, and its name for messages.
pub(crate) struct ReaderContent<'a, R>(pub R, pub &'a Path);

impl<R: Read> SequentialContent for ReaderContent<'_, R> {
    fn fill(&mut self, out: &mut [u8]) -> Result<usize> {
        fill(&mut self.0, out).or_cannot("read", self.1)
    }
}
