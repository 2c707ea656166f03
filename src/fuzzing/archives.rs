//! Feeds whole archives to the commands, with their checksums made valid first.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::PathBuf;

use super::tables::sample_entry;
use super::{Random, Shape};
use crate::api::{BlockSize, CreateOptions, DeviceChoice, EngineOptions, ExtractOptions, ReadOptions, Result};
use crate::codec::{Coding, CpuEngine, Layout, SLACK};
use crate::format::block::{ASSEMBLED_PREFIX_SIZE, BLOCK_HEADER_SIZE, PLAIN_PREFIX_SIZE};
use crate::format::{frame, header};
use crate::ops::ToTarOptions;
use crate::reader::archive::Archive;
use crate::storage::{Input, Output};

/// Output is cut off at this size, because a tiny archive can describe a file with enormous holes.
const MAX_OUTPUT: usize = 1 << 18;
pub(super) const ENGINE: EngineOptions =
    EngineOptions { device: DeviceChoice::Cpu, threads: Some(NonZeroUsize::MIN), memory: None, device_memory: None };

pub(super) fn create_options() -> CreateOptions {
    let mut options = CreateOptions { engine: ENGINE, ..CreateOptions::default() };
    options.compression.block_size = BlockSize::new(4096).ok();
    options
}

/// Returns a valid archive. Across seeds, the archives have copies, holes, open files and repeated names.
pub fn valid_archive(seed: u64) -> Vec<u8> {
    let (mut archive, mut random) = (Vec::new(), Random::new(seed));
    let built = crate::ops::build(Output::writer(&mut archive), &create_options(), &mut |_| {}, |builder| {
        (0..1 + random.below(6)).try_for_each(|_| {
            let text = Shape::Records.bytes([0, 9, 300, 300][random.below(4)], 1);
            let content = if random.below(4) == 0 { [&text[..], &[0; 9000], &text].concat() } else { text };
            builder.add(&sample_entry(&mut random), &content[..])
        })
    });
    built.expect("sample entries are valid");
    if seed.is_multiple_of(4) { archive } else { without_identity(archive) }
}

/// In an archive with an identity, a changed frame is refused before it is parsed. Most samples therefore clear that
/// flag, so that mutations reach the parsers.
pub(super) fn without_identity(mut archive: Vec<u8>) -> Vec<u8> {
    const TRAITS_IN_HEADER: usize = 20;
    const TRAITS_IN_TRAILER: usize = 12;
    for place in [TRAITS_IN_HEADER, archive.len() - header::TRAILER_PAYLOAD_SIZE + TRAITS_IN_TRAILER] {
        archive[place] &= !(header::Header::HAS_IDENTITY as u8);
    }
    fix_checksums(archive)
}

/// Runs one command on the input, as a file or as a stream; the input's checksum decides which. Extraction must write
/// nothing outside its destination.
pub fn read_archive(input: &[u8]) {
    check_archive(input, &[]);
}

/// Looks up each listed entry, and reads the start and the end of each file.
fn browse(bytes: Vec<u8>, base_paths: &[PathBuf]) -> Result<()> {
    let archive = Archive::with_bases(bytes, base_paths)?;
    archive.read_dir("")?;
    archive.entries().try_for_each(|entry| {
        let entry = archive.stat(entry?.path())?;
        if entry.is_file() {
            let file = archive.open_file(entry.path())?;
            file.read_at(0, &mut [0; 100])?;
            assert_eq!(file.read_at(entry.size.saturating_sub(1), &mut [0; 2])? as u64, entry.size.min(1));
        }
        Ok(())
    })
}

/// Does the work of `read_archive`, and returns whether the command succeeded.
pub(super) fn check_archive(input: &[u8], base_paths: &[PathBuf]) -> bool {
    let (archive, scratch) = (fix_checksums(input.to_vec()), tempfile::tempdir().expect("a temporary directory"));
    let (path, choice) = (scratch.path().join("archive"), crc32fast::hash(input) as u8);
    std::fs::write(&path, &archive).expect("a temporary file");
    let input = if choice & 1 == 0 { Input::path(&path) } else { Input::reader(&archive[..]) };
    let selectors = Vec::from_iter((choice & 2 == 0).then(|| "[ab]".into()));
    let read = ReadOptions { engine: ENGINE, selectors, base_paths: base_paths.into(), ..ReadOptions::default() };
    let (mut output, notify) = (&mut vec![0; MAX_OUTPUT][..], &mut |_| {});
    let outcome = match choice >> 2 & 7 {
        0 => crate::ops::verify(input, &read, notify).map(drop),
        1 => crate::ops::list(input, &read, notify, &mut |_| ControlFlow::Continue(())),
        2 => crate::ops::cat(input, "a".as_ref(), 5..u64::MAX, &mut output, &read, notify),
        3 => browse(archive.clone(), base_paths),
        4 => crate::ops::to_tar(input, Output::writer(output), &ToTarOptions { read, ..Default::default() }, notify)
            .map(drop),
        _ => {
            let existing =
                [crate::api::Existing::Report, crate::api::Existing::Overwrite][usize::from(choice >> 6 & 1)];
            let options =
                ExtractOptions { read, existing, keep_damaged: choice & 32 != 0, ..ExtractOptions::default() };
            let extracted = crate::ops::extract(input, &scratch.path().join("out"), &options, notify);
            for child in scratch.path().read_dir().expect("a temporary directory") {
                let name = child.expect("a temporary directory").file_name();
                assert!(name == "archive" || name == "out", "extraction wrote {name:?} outside its destination");
            }
            extracted.map(drop)
        }
    };
    drop(make_removable(scratch.path()));
    outcome.is_ok()
}

/// Lets the scratch directory be removed, whatever modes were restored in it.
fn make_removable(path: &std::path::Path) -> std::io::Result<()> {
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    let children =
        Vec::from_iter(path.read_dir()?.flatten().filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir())));
    children.iter().try_for_each(|child| make_removable(&child.path()))
}

/// Gives the header, and each frame that has a marker, the offset and the checksums that it should have.
pub(super) fn fix_checksums(mut bytes: Vec<u8>) -> Vec<u8> {
    let end_with_crc = |part: &mut [u8]| {
        let (covered, crc) = part.split_at_mut(part.len() - 4);
        crc.copy_from_slice(&crc32fast::hash(covered).to_le_bytes());
    };
    bytes.get_mut(..header::HEADER_SIZE).map(end_with_crc);
    let header = bytes.first_chunk().and_then(|bytes| header::Header::from_bytes(bytes).ok());
    let (mut offset, is_sealed) = (header::HEADER_SIZE, header.is_some_and(header::Header::is_encrypted));
    while let Some(skipped) = bytes.get(offset..).and_then(|rest| memchr::memmem::find(rest, &frame::MARKER)) {
        offset += skipped;
        let Some((head, rest)) = bytes[offset..].split_first_chunk_mut::<{ frame::HEADER_SIZE }>() else { break };
        let size = (u32::from_le_bytes([head[4], head[5], head[6], head[7]]) as usize).min(rest.len());
        let payload = &mut rest[..size];
        match head[3] {
            _ if is_sealed => {}
            1 | 4 if size > 16 => fix_original_crc(&mut payload[16..], BLOCK_HEADER_SIZE),
            5 => fix_original_crc(payload, BLOCK_HEADER_SIZE),
            2 if size >= PLAIN_PREFIX_SIZE => {
                fix_original_crc(&mut payload[8..], PLAIN_PREFIX_SIZE - 8);
                end_with_crc(&mut payload[..PLAIN_PREFIX_SIZE]);
            }
            8 if size >= ASSEMBLED_PREFIX_SIZE => {
                let (prefix, rest) = payload.split_at_mut(ASSEMBLED_PREFIX_SIZE);
                let recipe_size =
                    (u32::from_le_bytes([prefix[27], prefix[28], prefix[29], prefix[30]]) as usize).min(rest.len());
                prefix[31..35].copy_from_slice(&crc32fast::hash(&rest[..recipe_size]).to_le_bytes());
                fix_original_crc(&mut payload[8..], ASSEMBLED_PREFIX_SIZE - 8 + recipe_size);
                end_with_crc(&mut payload[..ASSEMBLED_PREFIX_SIZE]);
            }
            _ => {}
        }
        head[8..16].copy_from_slice(&(offset as u64).to_le_bytes());
        head[16..20].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
        end_with_crc(head);
        offset += frame::HEADER_SIZE + size;
    }
    bytes
}

/// Sets the checksum in a block header to that of the bytes which its body decodes to.
fn fix_original_crc(coded: &mut [u8], body_start: usize) {
    let Some((head, body)) = coded.split_at_mut_checked(body_start) else { return };
    let size = u32::from_le_bytes([head[0], head[1], head[2], head[3]]) as usize;
    let coding = Coding::from_bytes([head[8], head[9], head[10]]).ok().filter(|_| (1..MAX_OUTPUT).contains(&size));
    let crc = match coding.map(|coding| Layout::parse(coding, size, body)) {
        Some(Ok(Some(layout))) => {
            let mut original = vec![0; size + SLACK];
            let _ = CpuEngine::default().decode(&layout, body, &mut original);
            crc32fast::hash(&original[..size])
        }
        _ => crc32fast::hash(body),
    };
    head[4..8].copy_from_slice(&crc.to_le_bytes());
}
