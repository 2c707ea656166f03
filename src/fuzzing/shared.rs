//! Feeds archives with recipes and a base to the readers and to the edits, which must agree on what they hold.

use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use tempfile::NamedTempFile;

use super::archives::{ENGINE, check_archive, create_options, fix_checksums, without_identity};
use super::sharing_parts::{STORED_SIZE, sample_recipe};
use super::{Random, Shape};
use crate::api::{Base, CreateOptions, Entry, EntryKind, ReadOptions, Result};
use crate::codec::{Coding, CpuEngine};
use crate::format::block::{AssemblyHeader, BlockHeader, BlockPrefix};
use crate::format::entries::{EntryTable, Position};
use crate::format::frame::FrameKind;
use crate::format::header::Header;
use crate::format::index::{self, BlockPagePlace, BlockPlace, EntryPagePlace, IndexDirectory};
use crate::format::reuse::{self, REUSE_LIST, Reuse};
use crate::format::row::Row;
use crate::format::run::BlockId;
use crate::frames::writer::{BodyStamp, FrameWriter};
use crate::reader::archive::Archive;
use crate::storage::{Input, Output};

const MAX_FILE_SIZE: u64 = 1 << 16;

/// The base of all samples, with the offset of its only block.
static BASE: LazyLock<(NamedTempFile, Base, u64)> = LazyLock::new(|| {
    let (file, mut offset) = (NamedTempFile::new().expect("a temporary file"), 0);
    let fill =
        |builder: &mut crate::ops::Builder| builder.add(&Entry::new("a", EntryKind::File), &[7; STORED_SIZE][..]);
    crate::ops::build(Output::writer(&file), &create_options(), &mut |_| {}, fill).expect("a valid base");
    let info = crate::ops::info(Input::path(file.path()), &ReadOptions::default(), &mut |block| offset = block.offset);
    let identity = info.ok().and_then(|info| info.identity).expect("a valid base");
    (file, Base { identity, name: "base".into() }, offset)
});

/// Returns a valid archive with a base, in which each of a few files has an assembled block.
pub fn valid_shared_archive(seed: u64) -> Vec<u8> {
    let mut sink = Vec::new();
    let header = Header { required_features: Header::SHARED_DATA, ..Header::new(4096, 0) };
    write_sample(FrameWriter::plain(&mut sink, header), &mut Random::new(seed)).expect("memory takes all bytes");
    without_identity(sink)
}

fn write_sample(mut frames: FrameWriter, random: &mut Random) -> std::io::Result<()> {
    let (_, base, offset) = &*BASE;
    frames.write_bases(std::slice::from_ref(base))?;
    let (mut blocks, mut places) = (vec![BlockId { archive: 1, offset: *offset }], Vec::new());
    let (mut all, mut end, engine) = (EntryTable::default(), Position::default(), &mut CpuEngine::default());
    for name in &["a", "b", "c", "d"][..2 + random.below(3)] {
        // The entries frame comes first, so the block has no offset yet.
        let own = BlockId::own(u64::MAX);
        let recipe = sample_recipe(random, &[&blocks[..], &[own]].concat());
        let row = Row::from(Entry { size: recipe.size() as u64, ..Entry::new(name, EntryKind::File) });
        frames.write(
            FrameKind::Entries,
            &EntryTable { start: end, closed: vec![row.clone()], open: None }.to_payload(engine),
        )?;

        let (bytes, mut body) = (recipe.to_bytes(own), Shape::Random.bytes(STORED_SIZE, random.word()));
        let header =
            BlockHeader { original_size: STORED_SIZE, original_crc: crc32fast::hash(&body), coding: Coding::STORED };
        let (original_size, recipe_size, recipe_crc) = (recipe.size(), bytes.len(), crc32fast::hash(&bytes));
        let assembly = Some(AssemblyHeader { original_size, checked_crc: 0, recipe_size, recipe_crc });
        blocks.push(BlockId::own(frames.offset()));
        places.push(BlockPlace { offset: frames.offset(), data_offset: end.data, original_size });
        let stamp = BodyStamp::of(&mut body, None, None);
        frames.write_block(BlockPrefix { data_offset: end.data, header, assembly }, bytes, Arc::new(body), stamp)?;
        end = Position { entry: end.entry + 1, data: end.data + row.entry.size };
        all.closed.push(row);
    }

    let entry_pages = vec![EntryPagePlace::new(frames.offset(), all.start, &all.closed)];
    frames.write(FrameKind::EntryPage, &all.to_payload(engine))?;
    let block_pages = vec![BlockPagePlace { offset: frames.offset(), data_offset: 0 }];
    frames.write(FrameKind::BlockPage, &index::block_page_to_payload(&places, engine))?;
    let hints =
        places.iter().map(|place| (place.offset, Reuse { users: random.below(3) as u64, slices: random.word() }));
    frames.postpone(REUSE_LIST, reuse::to_payload(hints));
    let index_offset = entry_pages[0].offset;
    frames.finish(&IndexDirectory { entry_pages, block_pages }, index_offset, end).map(drop)
}

/// Checks that an archive which verifies gives the same files to every reader, and keeps them through every edit.
pub fn read_shared_archive(input: &[u8]) {
    check_shared_archive(input);
}

/// Does the work of `read_shared_archive`, and returns whether the archive verifies.
pub(super) fn check_shared_archive(input: &[u8]) -> bool {
    let (archive, base_paths) = (fix_checksums(input.to_vec()), vec![BASE.0.path().to_owned()]);
    check_archive(input, &base_paths);
    let read = ReadOptions { engine: ENGINE, base_paths: base_paths.clone(), ..ReadOptions::default() };
    let options = CreateOptions { base_paths, ..create_options() };
    let (mut joined, mut rest, notify) = (Vec::new(), Vec::new(), &mut |_| {});
    let edits = [
        crate::ops::join(Output::writer(&mut joined), vec![Input::storage(&archive)], &options, notify),
        crate::ops::delete(Input::storage(&archive), Some(Output::writer(&mut rest)), &["a"], &options, notify),
    ];
    if crate::ops::verify(Input::storage(&archive), &read, notify).is_err() {
        return false;
    }

    assert!(edits.iter().all(Result::is_ok), "{edits:?}");
    let mut files = files_of(archive, &read);
    assert_eq!(files_of(joined, &ReadOptions { base_paths: Vec::new(), ..read.clone() }), files);
    files.retain(|(path, _)| !path.starts_with("a"));
    assert_eq!(files_of(rest, &read), files);
    true
}

/// The start of each file of a valid archive, in the order of their paths.
fn files_of(bytes: Vec<u8>, options: &ReadOptions) -> Vec<(PathBuf, Vec<u8>)> {
    crate::ops::verify(Input::storage(&bytes), options, &mut |_| {}).expect("the archive is valid");
    let archive = Archive::with_bases(bytes, &options.base_paths).expect("the archive is valid");
    let content = |entry: Entry| -> Result<_> {
        let mut bytes = Vec::new();
        archive.open_file(entry.path())?.take(MAX_FILE_SIZE).read_to_end(&mut bytes)?;
        Ok((entry.path().into(), bytes))
    };
    let files = archive.entries().map(|entry| entry.expect("the archive is valid")).filter(Entry::is_file);
    let mut files = Vec::from_iter(files.map(|entry| content(entry).expect("the archive is valid")));
    files.sort();
    files
}
