//! Takes the finished tasks in order, gives their entries numbers, and has the frames written.

use std::io;
use std::mem;
use std::sync::Mutex;

use super::archive::ArchiveWriter;
use super::content::{ContentSource, PieceHashes, ReadTrouble};
use super::task::{EncodeStep, EncodeTask, FileEnd, Group, PendingEntry};
use crate::api::{CreateOptions, Entry, Error, FileState, Notice, escaped};
use crate::format::Flaw;
use crate::format::row::{self, Origin};
use crate::pipeline::Results;
use crate::sys::threads::locked;

/// An entry that later ones may refer to.
struct SharedEntry {
    label: u64,
    number: u64,
    /// The name is left empty, to save memory.
    entry: Entry,
    /// Whether the stored content is what its duplicates were found to have.
    is_as_expected: bool,
}

/// The open file, with the hashes of its pieces so far and the first error in reading them.
struct FileInProgress<S> {
    pending: PendingEntry<S>,
    hashes: PieceHashes,
    error: Option<io::Error>,
}

/// The collector of a writing job.
pub(super) struct FrameCollector<'a, S> {
    pub writer: ArchiveWriter<'a>,
    options: &'a CreateOptions,
    notify: &'a mut dyn FnMut(Notice),
    stale: &'a Mutex<Vec<S>>,
    /// The shared entries so far, in the order of their labels.
    shared_entries: Vec<SharedEntry>,
    open: Option<FileInProgress<S>>,
}

impl<'a, S: ContentSource> FrameCollector<'a, S> {
    pub fn new(
        writer: ArchiveWriter<'a>,
        options: &'a CreateOptions,
        notify: &'a mut dyn FnMut(Notice),
        stale: &'a Mutex<Vec<S>>,
    ) -> Self {
        Self { writer, options, notify, stale, shared_entries: Vec::new(), open: None }
    }

    pub fn collect(
        &mut self,
        EncodeTask { step, label, block, stamp, .. }: EncodeTask<S>,
        results: &mut Results<EncodeTask<S>>,
    ) -> io::Result<()> {
        let mut data_offset = self.writer.position().data;
        match (step, &mut self.open) {
            (EncodeStep::Group(group), _) => self.write_entries(*group)?,
            (EncodeStep::Piece(piece), Some(open)) => {
                data_offset += piece.offset;
                open.error = open.error.take().or(piece.error);
                piece.hash.into_iter().for_each(|hash| open.hashes.add(piece.offset, hash));
            }
            (EncodeStep::End(ending), Some(_)) => self.close(ending)?,
            (_, None) => return Err(io::Error::other("content came for a file that is not open")),
        }
        let end = data_offset + block.as_ref().map_or(0, |block| block.original_size() as u64);
        if let Some(block) = block {
            let stamp = stamp.ok_or_else(|| io::Error::other("a block came without its checksum"))?;
            self.writer.block((label, data_offset), block, results.take_bytes(), stamp)?;
        }
        self.options.control.advance_to(end);
        Ok(())
    }

    fn write_entries(&mut self, Group { entries, open, notices }: Group<S>) -> io::Result<()> {
        notices.into_iter().for_each(&mut *self.notify);
        let mut rows = Vec::with_capacity(entries.len());
        for mut pending in entries {
            if pending.is_stale || !self.resolve(&mut pending) {
                locked(self.stale).extend(pending.source);
                continue;
            }
            self.finish(&mut pending, self.writer.position().entry + rows.len() as u64)?;
            rows.push(pending.row);
        }
        self.open = open.map(|pending| FileInProgress { pending, hashes: PieceHashes::default(), error: None });
        let mut open_row = self.open.as_ref().map(|open| open.pending.row.clone());
        open_row.iter_mut().try_for_each(|row| restate(&mut row.entry, self.options))?;
        self.writer.entries(rows, open_row)
    }

    /// Turns the label of the entry's origin into its number. Returns false if the origin was left out, or no longer
    /// has the content that the entry was to share.
    fn resolve(&self, pending: &mut PendingEntry<S>) -> bool {
        let Some(origin) = pending.row.origin else { return true };
        let Ok(place) = self.shared_entries.binary_search_by_key(&origin.number(), |shared| shared.label) else {
            return false;
        };
        let (origin_entry, row) = (&self.shared_entries[place], &mut pending.row);
        row.origin = Some(origin.with_number(origin_entry.number));
        if let Origin::Copy(_) = origin {
            return origin_entry.is_as_expected && origin_entry.entry.size == row.entry.size;
        }
        row.entry = Entry { name: mem::take(&mut row.entry.name), ..origin_entry.entry.clone() };
        if self.options.reproducible.is_some() {
            row.origin = row.entry.is_file().then_some(Origin::Copy(origin_entry.number));
        }
        true
    }

    fn finish(&mut self, pending: &mut PendingEntry<S>, number: u64) -> io::Result<()> {
        let entry = &mut pending.row.entry;
        restate(entry, self.options)?;
        if pending.row.is_shared {
            // Content that came from a stream or from another archive cannot have changed.
            let is_as_expected =
                pending.source.is_none() || entry.state == FileState::Whole && pending.expected.is_some();
            let entry = Entry { name: "".into(), ..entry.clone() };
            self.shared_entries.push(SharedEntry { label: pending.label, number, entry, is_as_expected });
        }
        Ok(())
    }

    fn close(&mut self, FileEnd { size, source, trouble, state }: FileEnd<S>) -> io::Result<()> {
        let Some(FileInProgress { mut pending, hashes, error }) = self.open.take() else { return Ok(()) };
        pending.row.entry.state = state;
        let trouble = trouble.or_else(|| ReadTrouble::of(&*source?, error));
        trouble.and_then(|trouble| pending.mark(trouble)).into_iter().for_each(&mut *self.notify);
        pending.row.entry.size = size;
        pending.expected.take_if(|expected| hashes.finish(size) != **expected);
        self.finish(&mut pending, self.writer.position().entry)?;
        self.writer.close(pending.row)
    }
}

/// Gives an entry the metadata that the options ask for in place of its own.
fn restate(entry: &mut Entry, options: &CreateOptions) -> Result<(), Error> {
    if let Some(latest) = options.reproducible {
        entry.normalise(latest);
    }
    if options.overrides.is_empty() {
        return Ok(());
    }
    options.overrides.apply(entry);
    row::check_limits(entry).map_err(|Flaw(reason)| Error::Usage(format!("{}: {reason}", escaped(entry.path()))))
}
