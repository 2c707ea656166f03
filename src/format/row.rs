//! Encodes one entry of a table, as a type byte and tagged fields, and checks the limits on entries.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::fields::{Fields, put_string, put_varint};
use super::{Flaw, require};
use crate::api::path::as_path;
use crate::api::{Attribute, DeviceNumber, Entry, EntryKind, FileState};

pub(crate) const MAX_PATH_SIZE: usize = 65_535;
pub(crate) const MAX_ACCOUNT_NAME: usize = 255;
const MAX_ATTRIBUTE_NAME: usize = 255;
const MAX_ATTRIBUTE_VALUE: usize = 65_536;
const MAX_ATTRIBUTES_TEXT: usize = 1 << 20;
/// This much is added to the text size of each attribute, so that many tiny ones cannot fill a reader's memory.
const ATTRIBUTE_OVERHEAD: usize = 64;

const KIND_BITS: u8 = 7;
const SHARED_BIT: u8 = 8;
const STATE_SHIFT: u8 = 4;
const OPEN_BIT: u8 = 0x40;
const HOLLOW_BIT: u8 = 0x80;

const END_OF_FIELDS: u64 = 0;
const TARGET_FIELD: u64 = 1;
const DEVICE_FIELD: u64 = 2;
const LINK_FIELD: u64 = 3;
const COPY_FIELD: u64 = 4;
const ATTRIBUTES_FIELD: u64 = 5;

/// The number of the earlier entry that a hard link or a duplicate takes its content from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    /// The two entries are hard links to one file.
    Link(u64),
    Copy(u64),
}

impl Origin {
    pub fn number(self) -> u64 {
        let (Self::Link(number) | Self::Copy(number)) = self;
        number
    }

    pub fn with_number(self, number: u64) -> Self {
        if matches!(self, Self::Link(_)) { Self::Link(number) } else { Self::Copy(number) }
    }
}

/// An entry, with the facts that only its table records.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Row {
    pub entry: Entry,
    pub origin: Option<Origin>,
    /// A later entry may have this one as its origin.
    pub is_shared: bool,
    /// The file's holes are so large that a reader should not write them out as zeros.
    pub is_hollow: bool,
}

impl From<Entry> for Row {
    fn from(entry: Entry) -> Self {
        Self { entry, origin: None, is_shared: false, is_hollow: false }
    }
}

impl Row {
    /// How much of the archive's data is this entry's own.
    pub fn data_size(&self) -> u64 {
        if self.origin.is_none() { self.entry.size } else { 0 }
    }

    pub(super) fn type_byte(&self, is_open: bool) -> u8 {
        let kind = match self.entry.kind {
            EntryKind::File => 0,
            EntryKind::Directory => 1,
            EntryKind::Symlink(_) => 2,
            EntryKind::Fifo => 3,
            EntryKind::CharacterDevice(_) => 4,
            EntryKind::BlockDevice(_) => 5,
        };
        let flags = [(self.is_shared, SHARED_BIT), (is_open, OPEN_BIT), (self.is_hollow, HOLLOW_BIT)];
        flags.iter().fold(
            kind | (self.entry.state as u8) << STATE_SHIFT,
            |byte, &(is_set, bit)| if is_set { byte | bit } else { byte },
        )
    }

    /// Returns a row that has only what the type byte says, and whether the file is open.
    pub(super) fn from_type_byte(byte: u8) -> Result<(Self, bool), Flaw> {
        let kind = match byte & KIND_BITS {
            0 => EntryKind::File,
            1 if byte & SHARED_BIT == 0 => EntryKind::Directory,
            2 => EntryKind::Symlink("".into()),
            3 => EntryKind::Fifo,
            4 => EntryKind::CharacterDevice(DeviceNumber::default()),
            5 => EntryKind::BlockDevice(DeviceNumber::default()),
            _ => return Err(Flaw("an entry is of an unknown type")),
        };
        require(kind == EntryKind::File || byte >> STATE_SHIFT == 0, "an entry that is no file has a file's flags")?;
        let entry = Entry { state: state_from_number(byte >> STATE_SHIFT & 3)?, ..Entry::new("", kind) };
        let row = Self { entry, origin: None, is_shared: byte & SHARED_BIT != 0, is_hollow: byte & HOLLOW_BIT != 0 };
        Ok((row, byte & OPEN_BIT != 0))
    }

    pub(super) fn put_fields(&self, number: u64, out: &mut Vec<u8>) {
        let mut put_field = |tag, fill: &dyn Fn(&mut Vec<u8>)| {
            let mut value = Vec::new();
            fill(&mut value);
            put_varint(out, tag);
            put_string(out, &value);
        };
        match &self.entry.kind {
            EntryKind::Symlink(target) => put_field(TARGET_FIELD, &|value| value.extend(target.as_os_str().as_bytes())),
            EntryKind::CharacterDevice(device) | EntryKind::BlockDevice(device) => put_field(DEVICE_FIELD, &|value| {
                [device.major, device.minor].into_iter().for_each(|part| put_varint(value, part.into()));
            }),
            _ => {}
        }
        if let Some(origin) = self.origin {
            let tag = if matches!(origin, Origin::Link(_)) { LINK_FIELD } else { COPY_FIELD };
            put_field(tag, &|value| put_varint(value, number - origin.number()));
        }
        if !self.entry.attributes.is_empty() {
            put_field(ATTRIBUTES_FIELD, &|value| {
                for attribute in &self.entry.attributes {
                    put_string(value, attribute.name.as_bytes());
                    put_string(value, &attribute.value);
                }
            });
        }
        put_varint(out, END_OF_FIELDS);
    }

    pub(super) fn read_fields(&mut self, number: u64, fields: &mut Fields) -> Result<(), Flaw> {
        let mut previous_tag = END_OF_FIELDS;
        loop {
            let tag = fields.varint()?;
            if tag == END_OF_FIELDS {
                return check_limits(&self.entry);
            }
            require(tag > previous_tag, "an entry's fields are out of order")?;
            previous_tag = tag;
            self.read_field(tag, number, Fields(fields.string()?))?;
        }
    }

    fn read_field(&mut self, tag: u64, number: u64, mut value: Fields) -> Result<(), Flaw> {
        let earlier = |value: &mut Fields| {
            number
                .checked_sub(value.varint()?)
                .filter(|&origin| origin < number)
                .ok_or(Flaw("an entry's origin is not before it"))
        };
        match (tag, &mut self.entry.kind) {
            (TARGET_FIELD, EntryKind::Symlink(target)) => *target = as_path(value.bytes(value.0.len())?).into(),
            (DEVICE_FIELD, EntryKind::CharacterDevice(device) | EntryKind::BlockDevice(device)) => {
                *device = DeviceNumber { major: value.varint_u32()?, minor: value.varint_u32()? }
            }
            (LINK_FIELD, kind) if *kind != EntryKind::Directory => {
                self.origin = Some(Origin::Link(earlier(&mut value)?))
            }
            (COPY_FIELD, EntryKind::File) if self.origin.is_none() => {
                self.origin = Some(Origin::Copy(earlier(&mut value)?))
            }
            (ATTRIBUTES_FIELD, _) => self.entry.attributes = read_attributes(&mut value)?,
            (TARGET_FIELD..=COPY_FIELD, _) => return Err(Flaw("an entry has a field that does not suit its type")),
            _ => return Ok(()),
        }
        value.finish()
    }
}

const TOO_MANY_ATTRIBUTES: &str = "an entry's extended attributes exceed 1 MiB";

fn read_attributes(fields: &mut Fields) -> Result<Vec<Attribute>, Flaw> {
    let (mut attributes, mut text_size) = (Vec::new(), 0);
    while !fields.0.is_empty() {
        let (name, value) = (fields.string()?, fields.string()?);
        text_size += name.len() + value.len() + ATTRIBUTE_OVERHEAD;
        require(text_size <= MAX_ATTRIBUTES_TEXT, TOO_MANY_ATTRIBUTES)?;
        attributes.push(Attribute { name: OsStr::from_bytes(name).into(), value: value.into() });
    }
    Ok(attributes)
}

pub(super) fn state_from_number(number: u8) -> Result<FileState, Flaw> {
    let states = [FileState::Whole, FileState::Changed, FileState::Incomplete];
    states.get(usize::from(number)).copied().ok_or(Flaw("a file has an unknown state"))
}

pub(crate) fn attributes_text_size(attributes: &[Attribute]) -> usize {
    attributes.iter().map(|attribute| attribute.name.len() + attribute.value.len() + ATTRIBUTE_OVERHEAD).sum()
}

/// The size of an entry's path, link target and attributes, which limits how many entries share a table.
pub(crate) fn text_size(entry: &Entry) -> usize {
    entry.name.len() + entry.link_target().map_or(0, <[u8]>::len) + attributes_text_size(&entry.attributes)
}

fn is_text(bytes: &[u8], max: usize) -> bool {
    (1..=max).contains(&bytes.len()) && !bytes.contains(&0)
}

/// Readers refuse an entry that fails this, so writers must never store one.
pub(crate) fn check_limits(entry: &Entry) -> Result<(), Flaw> {
    require(is_text(entry.name_bytes(), MAX_PATH_SIZE), "a path is empty, too long or holds a 0 byte")?;
    let has_good_target = entry.link_target().is_none_or(|target| is_text(target, MAX_PATH_SIZE));
    require(has_good_target, "a link's target is empty, too long or holds a 0 byte")?;
    require(entry.mode <= 0o7777, "a mode has unknown bits")?;
    require(entry.modified.nanoseconds < 1_000_000_000, "a time's nanoseconds are out of range")?;
    let mut accounts = entry.owner.iter().flat_map(|owner| [&owner.user, &owner.group]);
    accounts.try_for_each(|name| check_account_name(name.as_bytes()))?;
    check_attributes(&entry.attributes)
}

pub(super) fn check_account_name(name: &[u8]) -> Result<(), Flaw> {
    require(name.is_empty() || is_text(name, MAX_ACCOUNT_NAME), "an owner's name is too long or holds a 0 byte")
}

pub(crate) fn check_attributes(attributes: &[Attribute]) -> Result<(), Flaw> {
    for Attribute { name, value } in attributes {
        require(is_text(name.as_bytes(), MAX_ATTRIBUTE_NAME), "an extended attribute's name is malformed")?;
        require(value.len() <= MAX_ATTRIBUTE_VALUE, "an extended attribute exceeds 64 KiB")?;
    }
    require(attributes.is_sorted_by(|a, b| a.name < b.name), "an entry's extended attributes are out of order")?;
    require(attributes_text_size(attributes) <= MAX_ATTRIBUTES_TEXT, TOO_MANY_ATTRIBUTES)
}
