//! Assembles a tar's members from their headers: v7, ustar, GNU and PAX.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use ::tar::Header;

use super::BLOCK;
use super::content::{CUT_SHORT, TarBytes};
use super::pax::{self, Records, decimal};
use super::sparse::Map;
use crate::entry::as_path;
use crate::format::{MAX_DATA_SIZE, foreign};
use crate::fs::accounts::Accounts;
use crate::fs::holes;
use crate::{Attribute, DeviceNumber, Entry, EntryKind, Error, Owner, Result, Timestamp, acl};

/// For a long name, and for all the PAX records that apply to one member.
const LARGEST_EXTENSION: u64 = 64 << 20;
const MOST_GLOBAL_RECORDS: usize = 1024;
const BAD_NUMBER: &str = "a tar header has a malformed number";

pub(super) struct Member {
    pub entry: Entry,
    pub body: Body,
    /// Some of its attributes or ACLs could not be understood.
    pub lacks_attributes: bool,
}

pub(super) enum Body {
    /// The extents' bytes come next.
    Extents(Map),
    HardLink(PathBuf),
    /// Its data has been passed over.
    Unsupported,
}

pub(super) struct TarReader<'a> {
    pub bytes: TarBytes<'a>,
    global: Records,
    accounts: Accounts,
    last_owner: Arc<Owner>,
    has_begun: bool,
}

impl<'a> TarReader<'a> {
    pub fn new(bytes: TarBytes<'a>) -> Self {
        Self {
            bytes,
            global: Records::default(),
            accounts: Accounts::default(),
            last_owner: Arc::default(),
            has_begun: false,
        }
    }

    /// `None` at the tar's end mark. The last member's extents must have been read.
    pub fn next(&mut self) -> Result<Option<Member>> {
        let (mut records, mut extension_size, mut awaits_member) = (self.global.clone(), 0u64, false);
        loop {
            let Some(header) = self.read_header()? else {
                return if awaits_member {
                    Err(self.bytes.damaged("an extended header has no member"))
                } else {
                    Ok(None)
                };
            };
            let flag = header.as_old().linkflag[0];
            if !b"xXgLK".contains(&flag) {
                match self.member(&header, &records)? {
                    Some(member) => return Ok(Some(member)),
                    None => (records, extension_size, awaits_member) = (self.global.clone(), 0, false),
                }
                continue;
            }
            let size = unsigned(&header.as_old().size).ok_or_else(|| self.bytes.damaged(BAD_NUMBER))?;
            if extension_size.saturating_add(size) > LARGEST_EXTENSION {
                return Err(self.bytes.damaged("a member's extended headers exceed 64 MiB"));
            }
            let mut extension = vec![0; size as usize];
            self.bytes.read(&mut extension)?;
            let more = match flag {
                b'L' => Some(Records(vec![(b"path".into(), until_nul(&extension).into())])),
                b'K' => Some(Records(vec![(b"linkpath".into(), until_nul(&extension).into())])),
                _ => Records::parse(&extension),
            };
            let more = more.ok_or_else(|| self.bytes.damaged("a PAX header is malformed"))?;
            if flag == b'g' {
                self.add_global(&more)?;
            }
            (extension_size, awaits_member) = (extension_size + size, awaits_member || flag != b'g');
            records.0.extend(more.0);
        }
    }

    fn add_global(&mut self, more: &Records) -> Result<()> {
        for (key, value) in &more.0 {
            self.global.0.retain(|record| record.0 != *key);
            self.global.push(key, value);
            // Every later member pays for these.
            if self.global.0.len() > MOST_GLOBAL_RECORDS || key.len() + value.len() > 64 << 10 {
                return Err(self.bytes.damaged("the global PAX headers are too large"));
            }
        }
        Ok(())
    }

    fn read_header(&mut self) -> Result<Option<Header>> {
        self.bytes.skip_padding()?;
        let mut header = Header::new_old();
        let size = self.bytes.read_some(header.as_mut_bytes())?;
        let (block, is_first) = (&header.as_bytes()[..size], !std::mem::replace(&mut self.has_begun, true));
        match foreign::recognise(block) {
            _ if foreign::has_tar_checksum(block) => Ok(Some(with_usual_version(header))),
            _ if size == BLOCK && holes::is_zero(block) => Ok(None),
            found if is_first && found != Some(foreign::TAR) => {
                Err(Error::NotAnArchive { path: self.bytes.name.into(), expected: "tar", found })
            }
            _ if size < BLOCK => Err(self.bytes.damaged(CUT_SHORT)),
            _ => Err(self.bytes.damaged("a tar header fails its checksum")),
        }
    }

    /// `None` for a volume's label.
    fn member(&mut self, header: &Header, records: &Records) -> Result<Option<Member>> {
        let (old, flag) = (header.as_old(), header.as_old().linkflag[0]);
        let size = records.get("size").map_or(if flag == b'1' { Some(0) } else { unsigned(&old.size) }, decimal);
        let described = size.filter(|&size| size <= MAX_DATA_SIZE).zip(self.describe(header, records));
        let (size, mut entry) = described.ok_or_else(|| self.bytes.damaged(BAD_NUMBER))?;
        let is_complete;
        (entry.attributes, is_complete) = records.attributes(&mut self.accounts);
        let access = entry.attributes.iter().find(|attribute| attribute.name == Attribute::ACCESS_ACL);
        if let Some(mask) =
            access.and_then(|access| acl::parse(&access.value)?.into_iter().find(|rule| rule.tag == acl::MASK))
        {
            // Linux shows the mask there, but bsdtar writes the group's own rights.
            entry.mode = entry.mode & !0o070 | u32::from(mask.permissions & 7) << 3;
        }

        let body = match (flag, header.as_gnu()) {
            (b'V', _) => return self.bytes.skip(size).map(|()| None),
            // Whatever size these state, no data follows.
            (b'2'..=b'6', _) => {
                return Ok(Some(Member { entry, body: Body::Extents(Map::dense(0)), lacks_attributes: !is_complete }));
            }
            (b'1', _) => Body::HardLink(link_target(header, records)),
            _ if entry.is_directory() => Body::Extents(Map::dense(0)),
            (b'S', Some(gnu)) => Body::Extents(Map::read_gnu(&mut self.bytes, gnu, size)?),
            (0 | b'0' | b'7', _) => {
                Map::read_pax(&mut self.bytes, records, size)?.map_or(Body::Unsupported, Body::Extents)
            }
            _ => Body::Unsupported,
        };
        if !matches!(body, Body::Extents(_)) || entry.is_directory() {
            self.bytes.skip(size)?;
        }
        Ok(Some(Member { entry, body, lacks_attributes: !is_complete }))
    }

    /// `None` if a number is malformed.
    fn describe(&mut self, header: &Header, records: &Records) -> Option<Entry> {
        let (old, short_path) = (header.as_old(), header.path_bytes());
        let path = records.get("GNU.sparse.name").or(records.get("path")).unwrap_or(&short_path);
        // Some systems write `nobody` as -2.
        let id = |key, field: &[u8]| {
            let id = records.get(key).map_or(number(field), |text| str::from_utf8(text).ok()?.parse().ok())?;
            u32::try_from(id).ok().or(i32::try_from(id).ok().map(i32::cast_unsigned))
        };
        let device = || {
            let gnu = header.as_gnu().map(|gnu| (gnu.dev_major, gnu.dev_minor));
            let (major, minor) =
                gnu.or(header.as_ustar().map(|ustar| (ustar.dev_major, ustar.dev_minor))).unwrap_or_default();
            Some(DeviceNumber { major: id("SCHILY.devmajor", &major)?, minor: id("SCHILY.devminor", &minor)? })
        };
        let kind = match old.linkflag[0] {
            b'2' => EntryKind::Symlink(link_target(header, records)),
            b'3' => EntryKind::CharacterDevice(device()?),
            b'4' => EntryKind::BlockDevice(device()?),
            b'5' | b'D' => EntryKind::Directory,
            b'6' => EntryKind::Fifo,
            0 | b'0' if path.ends_with(b"/") => EntryKind::Directory,
            _ => EntryKind::File,
        };
        let name = |key, field: Option<&[u8]>| {
            OsString::from(OsStr::from_bytes(records.get(key).or(field).unwrap_or_default()))
        };
        let (user, group) = (name("uname", header.username_bytes()), name("gname", header.groupname_bytes()));
        let owner = Owner { uid: id("uid", &old.uid)?, gid: id("gid", &old.gid)?, user, group };
        if owner != *self.last_owner {
            self.last_owner = Arc::new(owner);
        }
        let whole_seconds = || Some(Timestamp { seconds: i64::try_from(number(&old.mtime)?).ok()?, nanoseconds: 0 });
        Some(Entry {
            mode: (unsigned(&old.mode)? & 0o7777) as u32,
            modified: records.get("mtime").map_or_else(whole_seconds, pax::parse_time)?,
            owner: Some(Arc::clone(&self.last_owner)),
            ..Entry::new(as_path(path), kind)
        })
    }
}

/// GNU tar knows ustar by its magic alone. Without this version the `tar` crate would drop the path's prefix.
fn with_usual_version(mut header: Header) -> Header {
    let (magic, version) = header.as_mut_bytes()[257..265].split_at_mut(6);
    if magic == b"ustar\0" {
        version.copy_from_slice(b"00");
    }
    header
}

fn link_target(header: &Header, records: &Records) -> PathBuf {
    as_path(records.get("linkpath").unwrap_or(until_nul(&header.as_old().linkname))).into()
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// Octal digits or, if the top bit is set, two's complement in the bits below it. A blank field is 0.
fn number(field: &[u8]) -> Option<i128> {
    match field {
        [first @ 0x80..=0xff, rest @ ..] => {
            Some(rest.iter().fold(i128::from((first << 1) as i8 >> 1), |sum, &byte| sum << 8 | i128::from(byte)))
        }
        _ => match until_nul(field).trim_ascii() {
            [] => Some(0),
            digits => i128::from_str_radix(str::from_utf8(digits).ok()?, 8).ok(),
        },
    }
}

pub(super) fn unsigned(field: &[u8]) -> Option<u64> {
    u64::try_from(number(field)?).ok()
}
