//! Reads the index's entry pages in order, several in one call.

use std::collections::VecDeque;

use super::index::Index;
use crate::api::Result;
use crate::codec::CpuEngine;
use crate::format::frame::FrameKind;
use crate::frames::reader::FrameReader;
use crate::reader::records::record::Member;

/// A pass reads this many bytes at a time.
pub(super) const MAX_PASS_READ: u64 = 1 << 20;

pub(crate) struct PagePass {
    next_page: usize,
    /// The payloads of the next pages, which were read together.
    payloads: VecDeque<Result<Vec<u8>>>,
    engine: CpuEngine,
}

impl PagePass {
    pub fn from_page(next_page: usize) -> Self {
        Self { next_page, payloads: VecDeque::new(), engine: CpuEngine::default() }
    }

    /// The members of the next page; `None` after the last.
    pub fn next(&mut self, source: &FrameReader, index: &Index) -> Result<Option<Vec<Member>>> {
        if self.payloads.is_empty() {
            let mut extents = (self.next_page..index.pages.len()).map(|number| index.extent_of(number));
            let mut run = Vec::from_iter(extents.next());
            let end = run.first().map_or(0, |first| first.start.saturating_add(MAX_PASS_READ));
            run.extend(extents.take_while(|extent| extent.end <= end));
            self.payloads = source.payloads(run, FrameKind::EntryPage, MAX_PASS_READ).collect();
        }
        let Some(payload) = self.payloads.pop_front() else { return Ok(None) };
        self.next_page += 1;
        let table = index.parse_page(source, (self.next_page - 1, &payload?), &mut self.engine)?;
        Ok(Some(Member::all_of(table).collect()))
    }
}
