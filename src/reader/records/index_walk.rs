//! Gives the records that a scan would, from the index alone.

use std::collections::VecDeque;
use std::ops::Range;

use super::record::{Block, Member, Record};
use crate::api::Result;
use crate::format::entries::Position;
use crate::format::index::{BlockPlace, blocks_holding};
use crate::frames::reader::FrameReader;
use crate::reader::catalog::index::Index;
use crate::reader::catalog::pass::PagePass;

/// A position in the index, from which records are made in the archive's order.
pub(super) struct IndexWalk {
    index: Index,
    pages: PagePass,
    /// The members of the last page that have not been passed on yet.
    members: VecDeque<Member>,
    /// The open file, and the data for which pieces are still to come.
    open: Option<(Member, Range<u64>)>,
    pub has_ended: bool,
}

impl IndexWalk {
    pub fn new(index: Index) -> Self {
        Self { index, pages: PagePass::from_page(0), members: VecDeque::new(), open: None, has_ended: false }
    }

    /// Goes on from where a scan has stopped. Returns `None` if the index does not agree about that place.
    pub fn resume(
        source: &FrameReader,
        index: Index,
        (position, reached): (Position, Option<u64>),
    ) -> Result<Option<Self>> {
        let mut walk = Self { pages: PagePass::from_page(index.page_of(position.entry)), ..Self::new(index) };
        walk.read_page(source)?;
        walk.members.retain(|member| member.number >= position.entry);
        let next = walk.members.front().map(|next| Position { entry: next.number, data: next.data_offset });
        if next.unwrap_or(walk.index.end) != position {
            return Ok(None);
        }
        if let Some(reached) = reached {
            let Some(file) =
                walk.members.pop_front().filter(|file| file.entry().is_file() && file.row.origin.is_none())
            else {
                return Ok(None);
            };
            let rest = reached..file.data().end;
            walk.open = Some((file, rest));
        }
        Ok(Some(walk))
    }

    /// A walk of one file, which gives only the pieces that overlap `window`.
    pub fn of_file(index: Index, file: Member, window: &Range<u64>, out: &mut VecDeque<Record>) -> Self {
        let data = file.data_within(window);
        out.push_back(Record::Open(Box::new(file.clone())));
        Self { pages: PagePass::from_page(usize::MAX), open: Some((file, data)), ..Self::new(index) }
    }

    fn read_page(&mut self, source: &FrameReader) -> Result<()> {
        match self.pages.next(source, &self.index)? {
            Some(members) => self.members = members.into(),
            None => self.has_ended = true,
        }
        Ok(())
    }

    pub fn step(&mut self, source: &FrameReader, out: &mut VecDeque<Record>) -> Result<()> {
        let unread = |place| Block { place, head: None };
        if let Some((file, mut rest)) = self.open.take() {
            match blocks_holding(&self.index.blocks, &rest).first() {
                Some(&place) => {
                    out.push_back(Record::Piece(unread(place)));
                    rest.start = place.data().end;
                    self.open = Some((file, rest));
                }
                None => out.push_back(Record::Closed(Box::new(file))),
            }
            return Ok(());
        }
        if self.members.is_empty() {
            return self.read_page(source);
        }

        let mut place: Option<BlockPlace> = None;
        let mut joins = |member: &mut Member| {
            let data = member.data();
            let holds = |block: &BlockPlace| block.data_offset <= data.start && data.end <= block.data().end;
            if member.has_own_data() && place.is_none() {
                place = blocks_holding(&self.index.blocks, &data).first().copied().filter(holds);
            }
            !member.has_own_data() || place.as_ref().is_some_and(holds)
        };
        let group: Vec<Member> = std::iter::from_fn(|| self.members.pop_front_if(&mut joins)).collect();
        if !group.is_empty() {
            out.push_back(Record::Group(group, place.map(unread)));
        } else if let Some(file) = self.members.pop_front() {
            out.push_back(Record::Open(Box::new(file.clone())));
            let data = file.data();
            self.open = Some((file, data));
        }
        Ok(())
    }
}
