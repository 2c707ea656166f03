//! Writes a member's headers: ustar, with a PAX header in front for whatever does not fit there.

use std::os::unix::ffi::OsStrExt;

use tar::{EntryType, Header};

use crate::api::path::split;
use crate::api::{DeviceNumber, Entry, EntryKind};
use crate::tar::pax::{self, PaxRecords};
use crate::tar::{attributes, padding};

/// The limits of octal fields of 8 and of 12 bytes.
const SHORT_FIELD_LIMIT: u64 = 1 << 21;
const LONG_FIELD_LIMIT: u64 = 1 << 33;

/// How a member's content is represented after its headers.
pub(super) enum Form<'a> {
    Plain,
    HardLink(&'a [u8]),
    /// A sparse map and the extents follow, and take this many bytes in all.
    Sparse(u64),
}

pub(super) fn headers(entry: &Entry, form: Form) -> Vec<u8> {
    let (mut header, mut records) = (Header::new_ustar(), PaxRecords::default());
    let mut name = [entry.name_bytes(), if entry.is_directory() { b"/" } else { b"" }].concat();
    let (mut target, mut size) = (entry.link_target().unwrap_or_default(), entry.size);
    let (mut entry_type, device) = match entry.kind {
        EntryKind::File => (EntryType::Regular, None),
        EntryKind::Directory => (EntryType::Directory, None),
        EntryKind::Symlink(_) => (EntryType::Symlink, None),
        EntryKind::Fifo => (EntryType::Fifo, None),
        EntryKind::CharacterDevice(device) => (EntryType::Char, Some(device)),
        EntryKind::BlockDevice(device) => (EntryType::Block, Some(device)),
    };
    match form {
        Form::Plain => {}
        Form::HardLink(first_name) => (entry_type, target, size) = (EntryType::Link, first_name, 0),
        Form::Sparse(stored_size) => {
            records.push("GNU.sparse.major", "1");
            records.push("GNU.sparse.minor", "0");
            records.push("GNU.sparse.name", &name);
            records.push("GNU.sparse.realsize", size.to_string());
            // A reader that does not know this form must not take the map for the file.
            name = [b"GNUSparseFile.0/", split(&name).1].concat();
            name.truncate(100);
            size = stored_size;
        }
    }

    let owner = entry.owner.as_deref().cloned().unwrap_or_default();
    if let Some(ustar) = header.as_ustar_mut() {
        let texts = [
            ("path", &mut ustar.name[..], &name[..]),
            ("linkpath", &mut ustar.linkname, target),
            ("uname", &mut ustar.uname[..31], owner.user.as_bytes()),
            ("gname", &mut ustar.gname[..31], owner.group.as_bytes()),
        ];
        for (key, field, text) in texts {
            field.iter_mut().zip(text).for_each(|(place, &byte)| *place = byte);
            if text.len() > field.len() {
                records.push(key, text);
            }
        }
        let DeviceNumber { major, minor } = device.unwrap_or_default();
        ustar.set_device_major(fit("SCHILY.devmajor", major.into(), SHORT_FIELD_LIMIT, &mut records) as u32);
        ustar.set_device_minor(fit("SCHILY.devminor", minor.into(), SHORT_FIELD_LIMIT, &mut records) as u32);
    }
    if records.0.iter().any(|(_, text)| str::from_utf8(text).is_err()) {
        records.0.insert(0, (b"hdrcharset".into(), b"BINARY".into()));
    }
    header.set_entry_type(entry_type);
    header.set_uid(fit("uid", owner.uid.into(), SHORT_FIELD_LIMIT, &mut records));
    header.set_gid(fit("gid", owner.gid.into(), SHORT_FIELD_LIMIT, &mut records));
    // The size is not capped, so that a reader without PAX support can still find the next member.
    header.set_size(size);
    fit("size", size, LONG_FIELD_LIMIT, &mut records);
    let seconds = entry.modified.seconds.clamp(0, LONG_FIELD_LIMIT as i64 - 1);
    header.set_mtime(seconds as u64);
    if seconds != entry.modified.seconds || entry.modified.nanoseconds != 0 {
        records.push("mtime", pax::format_time(entry.modified));
    }
    header.set_mode(attributes::write(entry, &mut records));
    header.set_cksum();
    [&extended_header(&records)[..], header.as_bytes()].concat()
}

/// Caps `value` to fit a header field below `limit`, and adds a PAX record with the true value if it does not fit.
fn fit(key: &str, value: u64, limit: u64, records: &mut PaxRecords) -> u64 {
    if value >= limit {
        records.push(key, value.to_string());
    }
    value.min(limit - 1)
}

fn extended_header(records: &PaxRecords) -> Vec<u8> {
    const NAME: &[u8] = b"PaxHeader";
    if records.0.is_empty() {
        return Vec::new();
    }
    let (mut header, text) = (Header::new_ustar(), records.to_bytes());
    header.as_old_mut().name[..NAME.len()].copy_from_slice(NAME);
    header.set_entry_type(EntryType::XHeader);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(text.len() as u64);
    header.set_cksum();
    [header.as_bytes(), &text[..], &vec![0; padding(text.len() as u64)]].concat()
}
