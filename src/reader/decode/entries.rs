//! Hands out the selected entries one after another, each with its content.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::Path;

use super::ReadJob;
use super::collect::DecodedRecords;
use super::preview::{BlockFindings, FileMatch, Preview};
use crate::api::{Entry, Error, IoContext, Notice, Result, Summary};
use crate::format::index::BlockPlace;
use crate::reader::content::span::Span;
use crate::reader::records::record::{Member, Record, Uncertainty};
use crate::sys::file::holes::ZEROS;
use crate::sys::file::status::Status;

/// The entries of the archive that [`read`](crate::read) is decoding.
///
/// Reading from this gives the content of the entry last returned, and fails where that is lost to damage.
pub struct Entries<'a, 'b> {
    pub(crate) decoded: &'a mut DecodedRecords<'b, BlockFindings>,
    /// The rest of the last group.
    queue: std::vec::IntoIter<Member>,
    /// The block that is in the pipeline's slot, decoded.
    block: Option<BlockPlace>,
    pub(super) findings: BlockFindings,
    /// The data of the shared files of which a sieve has kept nothing.
    pub(super) dropped_files: HashSet<Range<u64>>,
    pub(super) current: Option<CurrentEntry>,
    /// Whether the data of shared files is kept for the entries that refer to it.
    pub(crate) keeps_shared: bool,
}

/// The entry that was returned last, and how far it has been read.
pub(super) struct CurrentEntry {
    pub member: Member,
    /// How many of its bytes have been read.
    offset: u64,
    /// While the file is open, the data offset up to which its pieces have come.
    reached: Option<u64>,
    /// Whether the pipeline has already passed its blocks, so that they must be decoded again.
    pub is_reread: bool,
}

impl CurrentEntry {
    /// The data offset of the next byte to read.
    pub fn position(&self) -> u64 {
        self.member.data_offset.saturating_add(self.offset)
    }

    /// Whether `data` comes next, and lies within the open file. That has no end yet if its size is unknown.
    fn goes_on_with(&self, data: Range<u64>) -> bool {
        data.start == self.position() && (self.member.entry().size == 0 || data.end <= self.member.data().end)
    }
}

/// The next part of a file.
pub(crate) enum Chunk<'a> {
    Data(&'a [u8]),
    Hole(u64),
    Lost(u64),
}

impl Chunk<'_> {
    pub fn size(&self) -> u64 {
        match *self {
            Self::Data(bytes) => bytes.len() as u64,
            Self::Hole(size) | Self::Lost(size) => size,
        }
    }
}

impl ReadJob<'_> {
    pub fn in_order<T>(
        self,
        notify: &mut dyn FnMut(Notice),
        visit: impl FnOnce(&mut Entries) -> Result<T>,
    ) -> Result<(T, Summary)> {
        self.in_order_with(Preview::Nothing, notify, visit)
    }

    /// Like `in_order`, but the workers first pass each decoded block to `preview`.
    pub fn in_order_with<T>(
        self,
        preview: Preview,
        notify: &mut dyn FnMut(Notice),
        visit: impl FnOnce(&mut Entries) -> Result<T>,
    ) -> Result<(T, Summary)> {
        self.run((&preview, None), notify, |decoded| {
            visit(&mut Entries {
                decoded,
                queue: Vec::new().into_iter(),
                block: None,
                findings: BlockFindings::default(),
                dropped_files: HashSet::new(),
                current: None,
                keeps_shared: true,
            })
        })
    }
}

impl Entries<'_, '_> {
    /// The next entry. Coming from a stream, a large file may have size 0 and claim to be whole, since
    /// that is known only at its end.
    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        Ok(self.advance()?.map(|member| member.entry().clone()))
    }

    pub(crate) fn advance(&mut self) -> Result<Option<&Member>> {
        self.finish()?;
        let (member, reached) = loop {
            if let Some(member) = self.queue.next() {
                break (member, None);
            }
            match self.pull()? {
                None => return Ok(None),
                Some(Record::Group(members, _)) => self.queue = members.into_iter(),
                Some(Record::Open(file)) if file.is_selected => break (Member::clone(&file), Some(file.data_offset)),
                Some(_) => {}
            }
        };
        let is_reread = member.row.origin.is_some();
        Ok(Some(&self.current.insert(CurrentEntry { member, offset: 0, reached, is_reread }).member))
    }

    fn pull(&mut self) -> Result<Option<Record>> {
        self.block = None;
        let Some(task) = self.decoded.next()? else { return Ok(None) };
        self.block = task.decoded_block();
        if self.keeps_shared && task.shared_files > 0 {
            self.decoded.keep_block()?;
        }
        self.findings = task.state;
        Ok(Some(task.record))
    }

    /// Takes the next record of the open file.
    fn pull_piece(&mut self) -> Result<()> {
        let record = self.pull()?;
        let Some(current) = &mut self.current else { return Ok(()) };
        match record {
            Some(Record::Piece(block)) => current.reached = Some(block.place.data().end),
            Some(Record::Closed(file)) => (current.member, current.reached) = (*file, None),
            Some(_) => {}
            None => (current.member.uncertainty, current.reached) = (Some(Uncertainty::All), None),
        }
        Ok(())
    }

    /// The file in which the matcher has found what the last record holds of the current entry.
    pub(crate) fn file_match(&self) -> Option<FileMatch> {
        self.findings.match_of(&self.current.as_ref()?.member)
    }

    /// Passes over the next pieces of an open file, for as long as they were found in `file`, and returns their size.
    pub(crate) fn skip_matched(&mut self, file: Status) -> Result<u64> {
        let mut size = 0;
        loop {
            self.pull_to_position()?;
            let is_matched = self.is_open() && self.file_match().is_some_and(|found| found.status == file);
            let is_next =
                |block: &BlockPlace| self.current.as_ref().is_some_and(|current| current.goes_on_with(block.data()));
            let Some(block) = self.block.filter(is_next).filter(|_| is_matched) else { return Ok(size) };
            self.skip(block.original_size as u64);
            size += block.original_size as u64;
        }
    }

    /// Takes records until the open file's next byte has come, or the file is closed.
    pub(super) fn pull_to_position(&mut self) -> Result<()> {
        self.decoded.source.control.check()?;
        let is_ahead = |current: &CurrentEntry| current.reached.is_some_and(|reached| current.position() >= reached);
        while self.current.as_ref().is_some_and(is_ahead) {
            self.pull_piece()?;
        }
        Ok(())
    }

    pub(crate) fn is_open(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.reached.is_some())
    }

    /// Passes over the rest of the current entry, reports any trouble with it, and returns it in its final form.
    pub(crate) fn finish(&mut self) -> Result<Option<Member>> {
        while self.is_open() {
            self.pull_piece()?;
        }
        let member = self.current.take().map(|current| current.member);
        member.iter().for_each(|member| self.decoded.damage_log.report(member));
        Ok(member)
    }

    /// Keeps all the blocks of the current entry, and returns it in its final form, for `revisit`.
    pub(crate) fn set_aside(&mut self) -> Result<Option<Member>> {
        if self.current.as_ref().is_some_and(|current| current.member.has_own_data()) {
            self.decoded.keep_block()?;
        }
        while self.is_open() {
            self.pull_piece()?;
            self.decoded.keep_block()?;
        }
        Ok(self.current.take().map(|current| current.member))
    }

    pub(crate) fn revisit(&mut self, member: Member) {
        self.current = Some(CurrentEntry { member, offset: 0, reached: None, is_reread: true });
    }

    /// The ranges of a file that are not holes. All of the file's blocks must be known by now.
    #[cfg(feature = "tar")]
    pub(crate) fn extents(&self, member: &Member) -> impl Iterator<Item = Range<u64>> {
        let start = member.data_offset;
        crate::reader::content::span::stored_parts(self.decoded.earlier_blocks.places(), member.data())
            .map(move |(_, part)| part.start - start..part.end - start)
    }

    pub(crate) fn skip(&mut self, size: u64) {
        self.current.iter_mut().for_each(|current| current.offset = current.offset.saturating_add(size));
    }

    /// Takes the next part of the current entry, of at most `most` bytes. `None` at its end.
    pub(crate) fn chunk(&mut self, most: u64) -> Result<Option<Chunk<'_>>> {
        self.pull_to_position()?;
        let Some(current) = &mut self.current else { return Ok(None) };
        let start = current.position();
        // A block may go on with other files' data. Only an open file of unknown size has no end yet.
        let file_end =
            Some(current.member.data().end).filter(|_| current.reached.is_none() || current.member.entry().size > 0);
        let mut end = [file_end, current.reached].into_iter().flatten().fold(start.saturating_add(most), u64::min);
        if start >= end {
            return Ok(None);
        }
        let lost = if current.member.uncertainty == Some(Uncertainty::All) {
            Some(start..end)
        } else {
            self.decoded.damage_log.next_loss(start)
        };
        if let Some(lost) = lost {
            if lost.start <= start {
                current.offset += end.min(lost.end) - start;
                return Ok(Some(Chunk::Lost(end.min(lost.end) - start)));
            }
            end = end.min(lost.start);
        }
        let blocks = if current.is_reread { self.decoded.earlier_blocks.places() } else { self.block.as_slice() };
        let span = Span::first(blocks, &(start..end));
        let size = span.size();
        current.offset += size;
        Ok(Some(match span.block {
            None => Chunk::Hole(size),
            Some(block) if current.is_reread => {
                self.decoded.reread(block, span.data)?.map_or(Chunk::Lost(size), Chunk::Data)
            }
            Some(block) => Chunk::Data(&self.decoded.results.bytes()[block.part(&span.data)]),
        }))
    }

    /// The error for content that turned out to be lost.
    pub(crate) fn loss(&self) -> Error {
        self.decoded.damage_log.verdict().err().unwrap_or(Error::Cancelled)
    }

    /// Whether the current entry, read to its end, may really be longer.
    pub(super) fn lacks_end(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.member.uncertainty.is_some())
    }
}

impl Read for Entries<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self.chunk(out.len() as u64)? {
            Some(Chunk::Data(bytes)) => {
                out[..bytes.len()].copy_from_slice(bytes);
                return Ok(bytes.len());
            }
            Some(Chunk::Hole(size)) => {
                out[..size as usize].fill(0);
                return Ok(size as usize);
            }
            Some(Chunk::Lost(size)) => self.current.iter_mut().for_each(|current| current.offset -= size),
            None => {
                if out.is_empty() || !self.lacks_end() {
                    return Ok(0);
                }
            }
        }
        // The position does not advance, so that reading on fails again and never looks like the end of the file.
        Err(self.loss().into())
    }
}

/// Copies up to `most` bytes of the current entry, and returns how many, or `None` if it meets bytes that are lost.
pub(crate) fn copy(entries: &mut Entries, most: u64, out: &mut dyn Write, name: &Path) -> Result<Option<u64>> {
    let mut left = most;
    while let Some(chunk) = entries.chunk(left.min(16 << 20))? {
        left -= chunk.size();
        let written = match chunk {
            Chunk::Data(bytes) => out.write_all(bytes),
            Chunk::Hole(size) => (0..size)
                .step_by(ZEROS.len())
                .try_for_each(|done| out.write_all(&ZEROS[..ZEROS.len().min((size - done) as usize)])),
            Chunk::Lost(_) => return Ok(None),
        };
        written.or_cannot("write", name)?;
    }
    Ok(Some(most - left))
}
