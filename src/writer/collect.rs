//! Takes the finished jobs in order, gives their entries numbers, and has the frames written.

use std::sync::{Arc, Mutex};
use std::{io, mem};

use super::task::{Ending, Group, Job, Member, Step, Trouble};
use crate::api::{CreateOptions, Entry, FileState, Notice};
use crate::format::row::Origin;
use crate::frames::writer::ArchiveWriter;
use crate::pipeline::Results;
use crate::storage::parallel_write::Borrower;
use crate::sys::threads::locked;
use crate::tree::scan::item::Item;
use crate::tree::store::duplicates::PieceHashes;

/// A smaller body is copied sooner than its buffer would come back.
const SMALLEST_LOAN: usize = 256 << 10;

/// An entry that later ones may refer to.
struct Shared {
    label: u64,
    number: u64,
    /// Without its name.
    entry: Entry,
    /// Whether it holds what its copies were found to hold.
    is_as_expected: bool,
}

struct OpenFile {
    member: Member,
    hashes: PieceHashes,
    error: Option<io::Error>,
}

pub(crate) struct Collector<'a, W> {
    pub writer: ArchiveWriter<W>,
    options: &'a CreateOptions,
    notify: &'a mut dyn FnMut(Notice),
    stale: &'a Mutex<Vec<Item>>,
    /// In the order of their labels.
    shared: Vec<Shared>,
    open: Option<OpenFile>,
}

impl<'a, W: Borrower> Collector<'a, W> {
    pub fn new(
        writer: ArchiveWriter<W>,
        options: &'a CreateOptions,
        notify: &'a mut dyn FnMut(Notice),
        stale: &'a Mutex<Vec<Item>>,
    ) -> Self {
        Self { writer, options, notify, stale, shared: Vec::new(), open: None }
    }

    pub fn collect(&mut self, Job { step, block }: Job, results: &mut Results<Job>) -> io::Result<()> {
        let mut data_offset = self.writer.position().data;
        match (step, &mut self.open) {
            (Step::Group(group), _) => self.write_entries(*group)?,
            (Step::Piece(piece), Some(open)) => {
                data_offset += piece.offset;
                open.error = open.error.take().or(piece.error);
                piece.hash.into_iter().for_each(|hash| open.hashes.add(piece.offset, hash));
            }
            (Step::End(ending), Some(_)) => self.close(ending)?,
            (_, None) => return Err(io::Error::other("content came for a file that is not open")),
        }
        if let Some((header, body_crc)) = block {
            let size = results.bytes().len();
            let out = self.writer.begin_block(data_offset, header, size, body_crc)?;
            match (size >= SMALLEST_LOAN && out.wants_loans()).then(|| results.lend()).flatten() {
                Some(body) => out.write_loan(Arc::new(body))?,
                None => out.write_all(results.bytes())?,
            }
        }
        self.options.control.reach(data_offset + block.map_or(0, |(header, _)| header.original_size as u64));
        Ok(())
    }

    fn write_entries(&mut self, Group { members, open, notices }: Group) -> io::Result<()> {
        notices.into_iter().for_each(&mut *self.notify);
        let mut rows = Vec::with_capacity(members.len());
        for mut member in members {
            if member.is_stale || !self.resolve(&mut member) {
                locked(self.stale).extend(member.item);
                continue;
            }
            self.finish(&mut member, self.writer.position().entry + rows.len() as u64);
            rows.push(member.row);
        }
        self.open = open.map(|member| OpenFile { member, hashes: PieceHashes::default(), error: None });
        let mut open_row = self.open.as_ref().map(|open| open.member.row.clone());
        open_row.iter_mut().for_each(|row| normalise(&mut row.entry, self.options));
        self.writer.entries(rows, open_row)
    }

    /// Turns the label of the member's origin into its number. False if that is not what the member needs.
    fn resolve(&self, member: &mut Member) -> bool {
        let Some(origin) = member.row.origin else { return true };
        let Ok(place) = self.shared.binary_search_by_key(&origin.number(), |shared| shared.label) else { return false };
        let (original, row) = (&self.shared[place], &mut member.row);
        row.origin = Some(origin.with_number(original.number));
        if let Origin::Copy(_) = origin {
            return original.is_as_expected && original.entry.size == row.entry.size;
        }
        row.entry = Entry { name: mem::take(&mut row.entry.name), ..original.entry.clone() };
        if self.options.reproducible.is_some() {
            row.origin = row.entry.is_file().then_some(Origin::Copy(original.number));
        }
        true
    }

    fn finish(&mut self, member: &mut Member, number: u64) {
        let entry = &mut member.row.entry;
        normalise(entry, self.options);
        if member.row.is_shared {
            // What came from a stream was hashed as it was stored.
            let is_as_expected =
                entry.state == FileState::Whole && (member.expected.is_some() || member.item.is_none());
            let entry = Entry { name: "".into(), ..entry.clone() };
            self.shared.push(Shared { label: member.label, number, entry, is_as_expected });
        }
    }

    fn close(&mut self, Ending { size, source, trouble }: Ending) -> io::Result<()> {
        let Some(OpenFile { mut member, hashes, error }) = self.open.take() else { return Ok(()) };
        let trouble = trouble.or_else(|| Trouble::of(&*source?, error));
        trouble.and_then(|trouble| trouble.befall(&mut member)).into_iter().for_each(&mut *self.notify);
        member.row.entry.size = size;
        member.expected.take_if(|expected| hashes.finish(size) != **expected);
        self.finish(&mut member, self.writer.position().entry);
        self.writer.close(member.row)
    }
}

fn normalise(entry: &mut Entry, options: &CreateOptions) {
    if let Some(latest) = options.reproducible {
        entry.normalise(latest);
    }
}
