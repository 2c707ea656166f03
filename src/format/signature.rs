//! Recognises other file formats, so that the error for a file given by mistake can say what it is.

use super::header::MAGIC;

/// This many bytes of a file's start are enough to recognise its format.
pub(crate) const SAMPLE_SIZE: usize = 512;
pub(crate) const TAR: &str = "a tar file";
pub(crate) const GZIP: &str = "a gzip file";
pub(crate) const ZSTD: &str = "a zstd file";
pub(crate) const XZ: &str = "an xz file";
pub(crate) const BZIP2: &str = "a bzip2 file";
pub(crate) const LZ4: &str = "an lz4 file";
pub(crate) const ZIP: &str = "a zip file";

pub(crate) fn recognise(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        _ if start.get(257..262) == Some(b"ustar") || has_tar_checksum(start) => TAR,
        _ if start.starts_with(&MAGIC) => "a warpack archive",
        [0x1f, 0x8b, ..] => GZIP,
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => ZSTD,
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..] => ZIP,
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => XZ,
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => BZIP2,
        [b'7', b'z', 0xbc, 0xaf, ..] => "a 7-Zip file",
        [4, 0x22, 0x4d, 0x18, ..] | [2, 0x21, 0x4c, 0x18, ..] => LZ4,
        [b'L', b'Z', b'I', b'P', 0 | 1, ..] => "an lzip file",
        [0x89, b'L', b'Z', b'O', 0, ..] => "an lzop file",
        [0x5d, 0, 0, ..] => "an lzma file",
        [0x1f, 0x9d, ..] => "a file made by compress",
        _ => return None,
    })
}

/// Whether `start` is a tar header by its checksum, since the oldest tars have no magic number. Some writers sum the
/// bytes as signed.
pub(crate) fn has_tar_checksum(start: &[u8]) -> bool {
    const FIELD: std::ops::Range<usize> = 148..156;
    let Some(header) = start.get(..SAMPLE_SIZE) else { return false };
    let digits = str::from_utf8(&header[FIELD]).unwrap_or_default().trim_matches([' ', '\0']);
    let sum = |value: fn(u8) -> i32| {
        let of = |bytes: &[u8]| bytes.iter().map(|&byte| value(byte)).sum::<i32>();
        of(header) - of(&header[FIELD]) + of(&[b' '; 8])
    };
    i32::from_str_radix(digits, 8)
        .is_ok_and(|stated| stated == sum(i32::from) || stated == sum(|byte| (byte as i8).into()))
}
