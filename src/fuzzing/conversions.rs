//! Feeds tars and zips to the conversions, and checks that whatever they accept gives a sound archive.

use std::io::Write;

use flate2::write::DeflateEncoder;
use rawzip::{CompressionMethod, ZipArchiveWriter};

use super::archives::{ENGINE, create_options, valid_archive};
use super::{Random, Shape};
use crate::api::{CreateOptions, Notice, ReadOptions, Result, Summary};
use crate::format::signature;
use crate::ops::ToTarOptions;
use crate::storage::{Input, Output};

/// Returns a valid tar. Across seeds, the tars have PAX records and sparse members.
pub fn valid_tar(seed: u64) -> Vec<u8> {
    let (mut tar, read) = (Vec::new(), ReadOptions { engine: ENGINE, ..ReadOptions::default() });
    let archive = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&archive, valid_archive(seed)).expect("a temporary file");
    let converted = crate::ops::to_tar(
        Input::path(&archive),
        Output::writer(&mut tar),
        &ToTarOptions { read, ..Default::default() },
        &mut |_| {},
    );
    converted.map(|_| tar).expect("a valid archive converts")
}

/// Converts the input from tar, and checks that any tar which is accepted gives an archive that verifies.
pub fn read_tar(input: &[u8]) {
    check_tar(input);
}

/// Does the work of `read_tar`, and returns whether the tar was accepted.
pub(super) fn check_tar(input: &[u8]) -> bool {
    let mut tar = input.to_vec();
    for header in
        tar.as_chunks_mut::<{ signature::SAMPLE_SIZE }>().0.iter_mut().filter(|block| block[257..262] == *b"ustar")
    {
        header[148..156].fill(b' ');
        let sum = format!("{:06o}\0", header.iter().map(|&byte| u32::from(byte)).sum::<u32>());
        header[148..155].copy_from_slice(sum.as_bytes());
    }
    converts(crate::ops::from_tar, Input::reader(&tar[..]))
}

/// Returns a valid zip, with stored and deflated members on both sides of the block size.
pub fn valid_zip(seed: u64) -> Vec<u8> {
    let write = || -> Result<Vec<u8>, rawzip::Error> {
        let (mut zip, mut random) = (ZipArchiveWriter::new(Vec::new()), Random::new(seed));
        for _ in 0..1 + random.below(4) {
            let (name, content) = (format!("d/{}", random.below(4)), Shape::Text.bytes(random.below(6000), seed));
            let method = [CompressionMethod::STORE, CompressionMethod::DEFLATE][random.below(2)];
            let mode = [0o100_644, 0o120_777][random.below(2)];
            let (mut member, checks) = zip.new_file(&name).compression_method(method).unix_permissions(mode).start()?;
            let mut checked = checks.wrap(Vec::new());
            checked.write_all(&content)?;
            let descriptor = checked.finish()?.1;
            if method == CompressionMethod::STORE {
                member.write_all(&content)?;
            } else {
                DeflateEncoder::new(&mut member, flate2::Compression::fast()).write_all(&content)?;
            }
            member.finish(descriptor)?;
        }
        zip.finish()
    };
    write().expect("a zip can be written to memory")
}

/// Like `read_tar`, for a zip.
pub fn read_zip(input: &[u8]) {
    check_zip(input);
}

pub(super) fn check_zip(input: &[u8]) -> bool {
    converts(crate::ops::from_zip, Input::storage(input.to_vec()))
}

fn converts(
    convert: impl Fn(Input, Output, &CreateOptions, &mut dyn FnMut(Notice)) -> Result<Summary>,
    input: Input,
) -> bool {
    let mut archive = Vec::new();
    let is_accepted = convert(input, Output::writer(&mut archive), &create_options(), &mut |_| {}).is_ok();
    if is_accepted {
        let options = ReadOptions { engine: ENGINE, ..ReadOptions::default() };
        let verified = crate::ops::verify(Input::reader(&archive[..]), &options, &mut |notice| panic!("{notice}"));
        verified.expect("a converted archive verifies");
    }
    is_accepted
}
