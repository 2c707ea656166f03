//! Follows an archive's frames from the header to the trailer, and checks that their order is valid. After damage it
//! finds the next sound frame, and works out from that frame's position what was lost.

use std::collections::VecDeque;
use std::ops::Range;

use super::index_check::{self, Digest};
use super::record::{Block, Member, Record, Uncertainty};
use crate::api::{Identity, Result};
use crate::codec::CpuEngine;
use crate::format::closing::Closing;
use crate::format::entries::{EntryTable, Position};
use crate::format::frame::{FrameHeader, FrameKind};
use crate::format::header::Header;
use crate::format::{Flaw, MAX_DATA_SIZE, bases, require};
use crate::frames::block::BlockHead;
use crate::frames::cursor::FrameCursor;
use crate::frames::reader::FrameReader;

pub(super) const OUT_OF_ORDER: Flaw = Flaw("a frame is out of order");

type Out = VecDeque<Record>;

/// Turns an archive's frames into records.
pub(super) struct Scanner<'a> {
    frames: FrameCursor<'a>,
    engine: CpuEngine,
    /// The position after the closed entries that have been passed on.
    position: Position,
    /// Entries that wait for their block, and the position after the closed ones.
    waiting: Option<(EntryTable, Position)>,
    /// The open file, and the data offset that its pieces have reached.
    open: Option<(Member, u64)>,
    digest: Digest,
    was_damaged: bool,
    /// Whether frames may have been lost since the last one that followed on from those before it.
    is_lost: bool,
    /// The numbers of the entries whose frames were lost, in order. The index may still name them.
    unnamed: VecDeque<Range<u64>>,
    pub has_ended: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(source: &'a FrameReader) -> Self {
        let has_lost_start = source.first_frame > source.start;
        Self {
            frames: FrameCursor::new(source),
            engine: CpuEngine::default(),
            position: Position::default(),
            waiting: None,
            open: None,
            digest: Digest::new(),
            was_damaged: has_lost_start,
            is_lost: has_lost_start,
            unnamed: VecDeque::new(),
            has_ended: false,
        }
    }

    pub(super) fn offset(&self) -> u64 {
        self.frames.offset()
    }

    pub(super) fn identity(&self) -> Option<Identity> {
        self.frames.identity()
    }

    /// The position after the closed entries that have been passed on, and the data offset reached in the open file.
    pub(super) fn progress(&self) -> (Position, Option<u64>) {
        (self.position, self.open.as_ref().map(|open| open.1))
    }

    /// Reads one frame, or the whole index. After damage, call `recover` before the next step.
    pub fn step(&mut self, out: &mut Out) -> Result<()> {
        let (source, frame) = (self.frames.source, self.frames.next()?);
        let fitted = match frame.kind {
            FrameKind::Entries => EntryTable::from_payload(&source.payload(&frame)?, &mut self.engine)
                .and_then(|table| self.entries(table, out)),
            FrameKind::Block | FrameKind::AssembledBlock => self.block(self.frames.block_head(frame)?, out),
            FrameKind::Closing => {
                Closing::from_payload(&source.payload(&frame)?).and_then(|closing| self.closing(closing, out))
            }
            FrameKind::BaseList if frame.offset == source.start => {
                bases::from_payload(&source.payload(&frame)?).map(drop)
            }
            FrameKind::BaseList => Err(OUT_OF_ORDER),
            _ if self.was_damaged => return self.salvage_index(frame, out),
            _ if self.waiting.is_some() || self.open.is_some() => Err(OUT_OF_ORDER),
            _ => {
                self.has_ended = true;
                return index_check::check(&mut self.frames, frame, &self.digest, &mut self.engine);
            }
        };
        source.check(frame.offset, fitted)
    }

    pub(super) fn recover(&mut self, out: &mut Out) -> Result<()> {
        (self.was_damaged, self.is_lost) = (true, true);
        if !self.frames.resynchronise()? {
            self.abandon_unfinished(out);
            self.has_ended = true;
        }
        Ok(())
    }

    fn entries(&mut self, table: EntryTable, out: &mut Out) -> Result<(), Flaw> {
        let (start, end) = (table.start, table.end()?);
        if self.is_lost {
            self.abandon_unfinished(out);
            require(start.entry >= self.position.entry && start.data >= self.position.data, OUT_OF_ORDER.0)?;
            self.skip_to(start, out);
        }
        require(self.waiting.is_none() && self.open.is_none(), OUT_OF_ORDER.0)?;
        require(start == self.position, "entries are missing or repeated")?;
        self.waiting = Some((table, end));
        if end.data == start.data {
            self.release(None, out);
        }
        Ok(())
    }

    fn skip_to(&mut self, position: Position, out: &mut Out) {
        self.unnamed.push_back(self.position.entry..position.entry);
        out.push_back(Record::Lost(self.position.data..position.data));
        (self.position, self.is_lost) = (position, false);
    }

    /// Passes on the waiting entries. Without a block, their data is lost.
    fn release(&mut self, block: Option<Block>, out: &mut Out) {
        let Some((table, end)) = self.waiting.take() else { return };
        if block.is_none() && end.data > self.position.data {
            out.push_back(Record::Lost(self.position.data..end.data));
        }
        table.closed.iter().for_each(|row| self.digest.add_row(row));
        let has_open = table.open.is_some();
        let mut members: Vec<Member> = Member::all_of(table).collect();
        let open = members.pop_if(|_| has_open);
        if !members.is_empty() {
            out.push_back(Record::Group(members, block));
        }
        out.extend(open.clone().map(|open| Record::Open(Box::new(open))));
        (self.position, self.open) = (end, open.map(|open| (open, end.data)));
    }

    fn block(&mut self, head: BlockHead, out: &mut Out) -> Result<(), Flaw> {
        let (block, data) = (Block { place: head.place, head: Some(head) }, head.place.data());
        self.digest.add_block(head.place);
        if let Some((_, end)) = &self.waiting {
            if data == (self.position.data..end.data) {
                self.is_lost = false;
                self.release(Some(block), out);
                return Ok(());
            }
            require(self.is_lost, "a block does not match its files' sizes")?;
            self.release(None, out);
        }
        match &mut self.open {
            Some((file, reached))
                if data.start >= *reached && (file.row.entry.size == 0 || data.end <= file.data().end) =>
            {
                if std::mem::take(&mut self.is_lost) {
                    out.push_back(Record::Lost(*reached..data.start));
                }
                *reached = data.end;
                out.push_back(Record::Piece(block));
            }
            // The block belongs to entries whose frame is lost.
            _ if self.is_lost => self.abandon_unfinished(out),
            _ => return Err(OUT_OF_ORDER),
        }
        Ok(())
    }

    fn closing(&mut self, closing: Closing, out: &mut Out) -> Result<(), Flaw> {
        if self.is_lost {
            self.release(None, out);
        }
        let fits = |(file, reached): &mut (Member, u64)| {
            let sizes = *reached - file.data_offset..=MAX_DATA_SIZE - file.data_offset;
            closing.entry == file.number
                && sizes.contains(&closing.size)
                && [0, closing.size].contains(&file.row.entry.size)
        };
        match self.open.take_if(fits) {
            Some((mut file, reached)) => {
                (file.row.entry.size, file.row.entry.state) = (closing.size, closing.state);
                self.close(file, reached, out);
                self.is_lost = false;
            }
            None if self.is_lost => self.abandon_unfinished(out),
            None => return Err(Flaw("a closing does not match its file")),
        }
        Ok(())
    }

    fn close(&mut self, file: Member, reached: u64, out: &mut Out) {
        if self.is_lost {
            out.push_back(Record::Lost(reached..file.data().end));
        }
        self.digest.add_row(&file.row);
        self.position = Position { entry: file.number + 1, data: file.data().end };
        out.push_back(Record::Closed(Box::new(file)));
    }

    fn abandon_unfinished(&mut self, out: &mut Out) {
        self.release(None, out);
        if let Some((mut file, reached)) = self.open.take() {
            (file.row.entry.size, file.uncertainty) =
                (file.row.entry.size.max(reached - file.data_offset), Some(Uncertainty::End));
            self.close(file, reached, out);
        }
    }

    /// Takes the names of lost entries from a frame of the index, which cannot be checked against damaged frames.
    fn salvage_index(&mut self, frame: FrameHeader, out: &mut Out) -> Result<()> {
        let source = self.frames.source;
        self.is_lost |= self.waiting.is_some() || self.open.is_some();
        if self.is_lost {
            self.abandon_unfinished(out);
            self.skip_to(Position { entry: u64::MAX, data: u64::MAX }, out);
        }
        self.has_ended = frame.kind == FrameKind::Trailer;
        let payload = source.payload(&frame)?;
        if frame.kind != FrameKind::EntryPage {
            return Ok(());
        }
        let table = source.check(frame.offset, EntryTable::from_payload(&payload, &mut self.engine))?;
        let mut members: Vec<Member> = Member::all_of(table).collect();
        members.retain_mut(|member| {
            while self.unnamed.pop_front_if(|numbers| numbers.end <= member.number).is_some() {}
            // The entry comes out of order, so restoring it could undo a later entry of the same name.
            member.uncertainty = source.header.has(Header::NAMES_MAY_REPEAT).then_some(Uncertainty::All);
            self.unnamed.front().is_some_and(|numbers| numbers.contains(&member.number))
        });
        out.push_back(Record::Group(members, None));
        Ok(())
    }
}
