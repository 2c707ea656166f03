//! Turns a record of a zip's central directory into an entry.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use rawzip::extra_fields::ExtraFieldId;
use rawzip::time::ZipDateTimeKind;
use rawzip::{CompressionMethod, CreatorSystem, ZipArchiveEntryWayfinder, ZipFileHeaderRecord};
use rustix::fs::FileType;

use crate::api::{Entry, EntryKind, Owner, Timestamp};
use crate::sys::local_time;

const DOS_READ_ONLY: u32 = 0x01;
const DOS_DIRECTORY: u32 = 0x10;

/// One member of a zip.
pub(crate) struct ZipMember {
    /// The path is as the zip has it, and so may be absolute. A symbolic link is still a file that holds its target.
    pub entry: Entry,
    pub is_link: bool,
    /// The offset of the member's local header.
    pub(super) offset: u64,
    pub(super) place: ZipArchiveEntryWayfinder,
    pub(super) method: CompressionMethod,
    pub(super) crc: u32,
    pub(super) is_encrypted: bool,
    pub(super) has_comment: bool,
    /// Whether the name has characters of a code page that the zip does not state.
    pub(super) has_dos_name: bool,
}

impl ZipMember {
    pub(super) fn of(record: &ZipFileHeaderRecord) -> Self {
        let is_from_unix =
            matches!(record.version_made_by().creator_system(), CreatorSystem::UNIX | CreatorSystem::MACOS);
        let (name, has_dos_name) = name_of(record, is_from_unix);
        let attributes = record.external_attributes();
        let unix_mode = Some(attributes >> 16).filter(|&mode| is_from_unix && mode != 0);
        let file_type = unix_mode.map(FileType::from_raw_mode);
        let is_marked_directory = file_type.map_or(attributes & DOS_DIRECTORY != 0, FileType::is_dir);
        let size = record.uncompressed_size_hint();
        // Any other type is a file, since `zip` gives what it has read from a pipe the pipe's mode.
        let is_directory = size == 0 && (name.ends_with(b"/") || is_marked_directory);
        let kind = if is_directory { EntryKind::Directory } else { EntryKind::File };

        let mut entry = Entry::new(OsString::from_vec(name), kind);
        let usual_mode = if attributes & DOS_READ_ONLY != 0 && !is_directory { 0o444 } else { entry.mode };
        (entry.mode, entry.size) = (unix_mode.map_or(usual_mode, |mode| mode & 0o7777), size);
        (entry.modified, entry.owner) = (time_of(record), owner_of(record).map(Arc::new));
        Self {
            is_link: !is_directory && file_type.is_some_and(FileType::is_symlink),
            entry,
            offset: record.local_header_offset(),
            place: record.wayfinder(),
            method: record.compression_method(),
            crc: record.crc32(),
            is_encrypted: record.flags().is_encrypted(),
            has_comment: !record.comment().as_bytes().is_empty(),
            has_dos_name,
        }
    }
}

fn field<'a>(record: &'a ZipFileHeaderRecord, wanted: ExtraFieldId) -> Option<&'a [u8]> {
    record.extra_fields().find(|&(id, _)| id == wanted).map(|(_, data)| data)
}

/// Returns the name, and whether code page 437 was needed to read it. A name from Unix is the bytes that the file had.
fn name_of(record: &ZipFileHeaderRecord, is_from_unix: bool) -> (Vec<u8>, bool) {
    let given = record.file_path().as_bytes();
    // Info-ZIP's field has a version, the CRC of the name that it stands in for, and a name in UTF-8.
    let head = [&[1][..], &crc32fast::hash(given).to_le_bytes()].concat();
    let unicode = field(record, ExtraFieldId::INFO_ZIP_UNICODE_PATH).and_then(|data| data.strip_prefix(&head[..]));
    let unicode = unicode.filter(|name| !name.is_empty());
    let is_in_code_page = unicode.is_none() && !is_from_unix && !record.flags().is_utf8() && !given.is_ascii();
    let mut name: Vec<u8> = match is_in_code_page {
        true => yore::code_pages::CP437.decode(given).as_bytes().into(),
        false => unicode.unwrap_or(given).into(),
    };
    if !is_from_unix {
        // Windows PowerShell separates the parts with backslashes, which no name on Windows can hold.
        name.iter_mut().filter(|byte| **byte == b'\\').for_each(|byte| *byte = b'/');
    }
    (name, is_in_code_page)
}

/// A time without a zone is taken as local, as `unzip` takes it.
fn time_of(record: &ZipFileHeaderRecord) -> Timestamp {
    match record.last_modified() {
        ZipDateTimeKind::Utc(time) => Timestamp { seconds: time.to_unix(), nanoseconds: time.nanosecond() },
        ZipDateTimeKind::Local(time) => {
            let [month, day, hour, minute, second] =
                [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(i32::from);
            let seconds = local_time::seconds_at([time.year().into(), month, day, hour, minute, second]);
            Timestamp { seconds, nanoseconds: 0 }
        }
    }
}

/// Info-ZIP's field has a version, and then the user's and the group's number, each after its size.
fn owner_of(record: &ZipFileHeaderRecord) -> Option<Owner> {
    let mut data = field(record, ExtraFieldId::INFO_ZIP_UNIX_UID_GID)?.strip_prefix(&[1])?;
    let mut number = || {
        let size = usize::from(*data.split_off_first()?);
        data.split_off(..size)?
            .iter()
            .rev()
            .try_fold(0u32, |high, &byte| high.checked_mul(256)?.checked_add(byte.into()))
    };
    Some(Owner { uid: number()?, gid: number()?, ..Owner::default() })
}
