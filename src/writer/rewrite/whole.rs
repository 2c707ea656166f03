//! Begins an archive with all of another one. Its entries keep their numbers, so even its tables can be copied.

use std::path::Path;
use std::sync::Arc;

use crate::api::{IoContext, Result};
use crate::format::frame::FrameKind;
use crate::format::index::INDEX_DISAGREES;
use crate::format::require;
use crate::format::run::BlockId;
use crate::frames::cursor::FrameCursor;
use crate::frames::writer::BodyStamp;
use crate::reader::catalog::index::MAX_LOOKUP_READ;
use crate::reader::indexed::IndexedArchive;
use crate::writer::archive::ArchiveWriter;
use crate::writer::block_names::BlockNames;
use crate::writer::task::FinishedBlock;

/// An archive that the new one starts with. Its blocks have their old offsets as their labels.
pub(crate) struct Beginning {
    pub archive: Arc<IndexedArchive>,
    /// The total size of its files.
    pub content_size: u64,
}

impl Beginning {
    /// The label of the first block that follows.
    pub fn next_label(&self) -> u64 {
        self.archive.source.known_size()
    }

    pub fn name_blocks(&self, names: &mut BlockNames) {
        names
            .copied
            .extend(self.archive.index.blocks.iter().map(|place| BlockId::own(place.offset)).map(|id| (id, id)));
    }

    /// Copies the groups, and notes the index's pages. `name` is that of the output.
    pub(in crate::writer) fn write(self, writer: &mut ArchiveWriter, name: &Path) -> Result<()> {
        let IndexedArchive { source, index, .. } = &*self.archive;
        let (mut frames, mut places) = (FrameCursor::new(source), index.blocks.iter());
        loop {
            source.control.check()?;
            let frame = frames.next()?;
            let written = match frame.kind {
                FrameKind::Entries | FrameKind::Closing => writer.copy_frame(frame.kind, &source.payload(&frame)?),
                FrameKind::Block | FrameKind::AssembledBlock => {
                    let head = frames.block_head(frame)?;
                    source.check(frame.offset, require(places.next() == Some(&head.place), INDEX_DISAGREES))?;
                    let (recipe, mut body) = (head.recipe(source)?, vec![0; head.body_size()]);
                    let assembly = head.prefix.assembly.map(|assembly| (recipe, assembly.checked_crc));
                    let block = FinishedBlock { assembly, ..FinishedBlock::copied(source, &head, &mut body)? };
                    source.control.advance_to(head.place.data().end);
                    let stamp = BodyStamp::of(&mut body, block.body_crc, writer.cipher());
                    writer.block((frame.offset, head.place.data_offset), block, Arc::new(body), stamp)
                }
                FrameKind::BaseList => Ok(()),
                _ => break source.check(frame.offset, require(places.next().is_none(), INDEX_DISAGREES))?,
            };
            written.or_cannot("write", name)?;
        }
        let pages = index
            .pages
            .iter()
            .cloned()
            .zip(index.page_payloads(source, MAX_LOOKUP_READ))
            .map(|(page, payload)| Ok((page, payload?)));
        writer.resume(pages.collect::<Result<_>>()?, index.end, self.content_size);
        Ok(())
    }
}
