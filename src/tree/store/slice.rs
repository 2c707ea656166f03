//! Stores one range of a huge file, of which other archives hold the rest.

use std::ops::Range;
use std::sync::Arc;

use super::{MIN_HOLLOW_BYTES, TreeWriter};
use crate::api::path::as_path;
use crate::api::{NoticeKind, Result};
use crate::sys::file::status::Status;
use crate::tree::scan::item::Item;
use crate::tree::scan::source_file::SourceFile;

pub(crate) struct FileSlice {
    /// The file, with the status that it must have for all its slices to be of one version.
    pub item: Item,
    /// This starts at a multiple of the block size.
    pub range: Range<u64>,
    pub name: Vec<u8>,
}

impl TreeWriter<'_> {
    /// Adds an entry of the file's size, in which all but the slice is a hole.
    pub fn add_slice(mut self, FileSlice { mut item, range, name }: FileSlice) -> Result<()> {
        let mut source = match SourceFile::open_afresh(&mut self.opener, &item, !self.options.no_mmap) {
            Ok(source) => source,
            Err(error) => return self.planner.notify(item.notice(NoticeKind::Unreadable(error))),
        };
        source.expected = Status { id: source.expected.id, ..item.status };
        let keeps_metadata = self.options.reproducible.is_none();
        if keeps_metadata && let Err(error) = item.read_attributes(&mut self.opener) {
            self.planner.notify(item.notice(NoticeKind::AttributesLeftOut(error)))?;
        }
        let (mut pending, source) = (self.new_pending(item), Arc::new(source));
        pending.row.entry.name = as_path(&name).into();
        pending.row.is_hollow = keeps_metadata && source.unallocated >= MIN_HOLLOW_BYTES;
        self.planner.add_large(pending, (&source, None), source.pieces_within(range, self.planner.block_size))
    }
}
