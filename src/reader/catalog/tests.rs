//! Indexes whose frames are sound, and whose directory lies.

use super::index::Index;
use super::lookup::Catalog;
use crate::api::{Entry, EntryKind, Error, Result};
use crate::codec::CpuEngine;
use crate::format::entries::{EntryTable, Position};
use crate::format::frame::FrameKind;
use crate::format::header::Header;
use crate::format::index::{BlockPagePlace, BlockPlace, EntryPagePlace, IndexDirectory, block_page_to_payload};
use crate::frames::reader::FrameReader;
use crate::frames::writer::FrameWriter;

/// Writes an index of the paths `a`, `b` and `c`, one to a page, and two block pages. Then looks `path` up.
fn look_up(path: &str, falsify: impl FnOnce(&mut IndexDirectory, &mut Position)) -> Result<bool> {
    let (mut bytes, engine) = (Vec::new(), &mut CpuEngine::default());
    let mut frames = FrameWriter::plain(&mut bytes, Header::new(4096, 0));
    let (index_offset, mut directory, mut end) = (frames.offset(), IndexDirectory::default(), Position::default());
    for name in ["a", "b", "c"] {
        let table = EntryTable { start: end, closed: vec![Entry::new(name, EntryKind::File).into()], open: None };
        directory.entry_pages.push(EntryPagePlace::new(frames.offset(), end, &table.closed));
        frames.write(FrameKind::EntryPage, &table.to_payload(engine))?;
        end.entry += 1;
    }
    for data_offset in [100, 0] {
        let block = BlockPlace { offset: data_offset, data_offset, original_size: 1 };
        directory.block_pages.push(BlockPagePlace { offset: frames.offset(), data_offset });
        frames.write(FrameKind::BlockPage, &block_page_to_payload(&[block], engine))?;
    }
    falsify(&mut directory, &mut end);
    frames.finish(&directory, index_offset, end)?;
    let source = FrameReader::of(bytes)?;
    Ok(Catalog::new(Index::open(&source)?, usize::MAX).find(&source, path.as_bytes())?.is_some())
}

#[test]
fn a_directory_that_misplaces_its_pages_is_damage() {
    let with_one_block_page = |path, falsify: fn(&mut IndexDirectory, &mut Position)| {
        look_up(path, |directory, end| {
            directory.block_pages.truncate(1);
            falsify(directory, end);
        })
    };
    assert_eq!(["b", "d"].map(|path| with_one_block_page(path, |_, _| {}).unwrap()), [true, false]);
    let refusals = [
        // The blocks are then in order, but their pages are not.
        look_up("b", |directory, _| directory.block_pages.reverse()),
        with_one_block_page("b", |_, end| end.entry = 1),
        with_one_block_page("b", |directory, _| directory.entry_pages[2].offset -= 1),
        with_one_block_page("d", |directory, _| {
            let page = &mut directory.entry_pages[1];
            (page.lowest_key, page.highest_key) = (b"d".into(), b"d".into());
        }),
    ];
    assert!(refusals.iter().all(|found| matches!(found, Err(Error::Damaged { .. }))), "{refusals:?}");
}
