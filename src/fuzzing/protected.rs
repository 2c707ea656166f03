//! Feeds archives with parity, in volumes or with encryption to the commands, with their checksums made valid first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::archives::{ENGINE, create_options, fix_checksums, valid_archive};
use crate::api::{CreateOptions, Error, Keys, Parity, ReadOptions, Result};
use crate::format::frame::{self, FrameHeader, FrameKind};
use crate::format::parity::StripeLayout;
use crate::storage::volumes::volume_path;
use crate::storage::{Input, Output};

const SEALED: &[u8] = include_bytes!("../../fixtures/encrypted/golden/recipient.wpk");
const VOLUME_SIZE: usize = 1024;

/// Returns a valid archive with parity.
pub fn valid_parity_archive(seed: u64) -> Vec<u8> {
    let (mut archive, options) =
        (Vec::new(), CreateOptions { parity: Parity::new(1 + seed as u8 % 50).ok(), ..create_options() });
    let plain = valid_archive(seed);
    let joined = crate::ops::join(Output::writer(&mut archive), vec![Input::storage(&plain)], &options, &mut |_| {});
    joined.map(|_| archive).expect("a valid archive can be joined")
}

/// Repairs the input, as one file or as volumes of which one may be lost. Whatever that writes must be sound.
pub fn repair_archive(input: &[u8]) {
    check_repair(input);
}

/// Does the work of `repair_archive`, and returns whether all was repaired.
pub(super) fn check_repair(input: &[u8]) -> bool {
    let (choice, scratch) = (crc32fast::hash(input) as usize, tempfile::tempdir().expect("a temporary directory"));
    let (path, out) = (scratch.path().join("archive"), scratch.path().join("out"));
    let archive = if choice & 1 == 0 { input.into() } else { fix_checksums(fix_map_crcs(input.into())) };
    let write = |path: &Path, bytes: &[u8]| std::fs::write(path, bytes).expect("a temporary file");
    if choice & 6 == 0 {
        let volumes = archive.chunks(VOLUME_SIZE).zip(1..).filter(|(_, number)| *number != choice as u64 >> 3 & 15);
        volumes.for_each(|(volume, number)| write(&volume_path(&path, number), volume));
    } else {
        write(&path, &archive);
    }

    let reading = ReadOptions { engine: ENGINE, ..ReadOptions::default() };
    let repaired = crate::ops::repair(Input::path(&path), Output::path(&out), &create_options(), &mut |_| {});
    assert!(repaired.is_err() || out.exists());
    if out.exists() {
        let verified = crate::ops::verify(Input::path(&out), &reading, &mut |_| {});
        assert!(!matches!(verified, Err(Error::Damaged { .. })) || is_locked(&out), "{verified:?} after {repaired:?}");
    }
    repaired.is_ok()
}

fn is_locked(path: &Path) -> bool {
    matches!(crate::reader::archive::Archive::open(path), Err(Error::Key { .. }))
}

fn fix_map_crcs(mut bytes: Vec<u8>) -> Vec<u8> {
    for place in Vec::from_iter(memchr::memmem::find_iter(&bytes, &frame::MARKER)) {
        let Some((header, payload)) = bytes[place..].split_first_chunk_mut() else { continue };
        if FrameHeader::anywhere(header).is_ok_and(|frame| frame.kind == FrameKind::PARITY)
            && let Ok((layout, _)) = StripeLayout::from_bytes(payload)
            && let Some((map, crc)) = payload.get_mut(..layout.map_size()).and_then(<[u8]>::split_last_chunk_mut)
        {
            *crc = crc32fast::hash(map).to_le_bytes();
        }
    }
    bytes
}

/// Returns a valid encrypted archive. Each new one would have another key, so it is always the same.
pub fn valid_sealed_archive(_seed: u64) -> Vec<u8> {
    SEALED.into()
}

/// Reads the input with the key of the valid archive. Only that archive may pass, and only its bytes may come out.
pub fn read_sealed_archive(input: &[u8]) {
    check_sealed(input);
}

/// Does the work of `read_sealed_archive`, and returns whether the archive passed.
pub(super) fn check_sealed(input: &[u8]) -> bool {
    static ORIGINAL: LazyLock<BTreeMap<PathBuf, Vec<u8>>> = LazyLock::new(|| contents_of(Input::storage(SEALED)).0);
    let archive = fix_checksums(input.into());
    let is_stream = crc32fast::hash(input) & 1 == 0;
    let (contents, outcome) =
        contents_of(if is_stream { Input::reader(&archive[..]) } else { Input::storage(&archive) });
    assert!(!ORIGINAL.is_empty() && contents.iter().all(|(path, bytes)| ORIGINAL[path].starts_with(bytes)));
    let is_original = archive.strip_prefix(SEALED).is_some_and(|padding| padding.iter().all(|&byte| byte == 0));
    assert!(outcome.is_err() || contents == *ORIGINAL && (is_original || !is_stream));
    outcome.is_ok()
}

fn contents_of(input: Input) -> (BTreeMap<PathBuf, Vec<u8>>, Result<()>) {
    let (mut keys, mut contents) = (Keys::default(), BTreeMap::new());
    keys.add_identities(include_str!("../../fixtures/encrypted/identity.txt"), "".as_ref()).expect("a valid key");
    let outcome = crate::ops::read(
        input,
        &ReadOptions { engine: ENGINE, keys, ..ReadOptions::default() },
        &mut |_| {},
        |entries| {
            while let Some(entry) = entries.next_entry()? {
                // The job's own result tells of any damage.
                let _ = std::io::Read::read_to_end(entries, contents.entry(entry.path().into()).or_default());
            }
            Ok(())
        },
    );
    (contents, outcome)
}
