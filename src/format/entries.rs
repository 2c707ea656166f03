//! Entry tables, which entries frames and index pages share, and the closing of an open file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::fields::{Fields, put_signed_varint, put_string, put_varint};
use super::{Flaw, require, table};
use crate::codec::CpuEngine;
use crate::{Entry, EntryKind, FileState, Timestamp};

pub(crate) const MAX_TABLE_ENTRIES: usize = 4096;
pub(crate) const MAX_PATH_SIZE: usize = 65_535;
/// Bounds what prefix-coded paths and link targets expand to.
const MAX_TABLE_TEXT: usize = 4 << 20;
const MAX_DATA_SIZE: u64 = i64::MAX as u64;
const MODE_BITS: usize = 0o7777;
const OPEN_STATE: u8 = 3;
const END_OF_FIELDS: u64 = 0;
const LINK_TARGET_FIELD: u64 = 1;

/// Whether a writer ends a table that has this many entries and this much text.
pub(crate) fn table_is_full(entries: usize, text_size: usize) -> bool {
    entries >= MAX_TABLE_ENTRIES || text_size >= MAX_TABLE_TEXT / 4
}

/// How many entries, and how many bytes of file data, come before some point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    pub entry: u64,
    pub data: u64,
}

impl Position {
    pub fn pass(&mut self, entry: &Entry) -> Result<(), Flaw> {
        let data = self.data.checked_add(entry.size).filter(|&data| data <= MAX_DATA_SIZE);
        *self = Self { entry: self.entry + 1, data: data.ok_or(Flaw("the files' sizes overflow"))? };
        Ok(())
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [self.entry, self.data].map(u64::to_le_bytes).concat()
    }
}

/// Consecutive entries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct EntryTable {
    pub closed: Vec<Entry>,
    /// A last file whose own blocks and closing follow. Its size is what was announced, or 0.
    pub open: Option<Entry>,
}

impl EntryTable {
    pub fn is_empty(&self) -> bool {
        self.closed.is_empty() && self.open.is_none()
    }

    /// The part of the payload that follows the position.
    pub fn compress(&self, engine: &mut CpuEngine) -> Vec<u8> {
        table::compress(&self.to_columns(), engine)
    }

    pub fn from_payload(payload: &[u8], engine: &mut CpuEngine) -> Result<(Position, Self), Flaw> {
        let mut fields = Fields(payload);
        let position = Position { entry: fields.u64()?, data: fields.u64()? };
        Ok((position, Self::from_columns(&table::decompress(fields, engine)?)?))
    }

    fn to_columns(&self) -> Vec<u8> {
        let entries = || self.closed.iter().chain(&self.open);
        let mut out = Vec::new();
        put_varint(&mut out, entries().count() as u64);
        out.extend(self.closed.iter().map(|entry| type_number(&entry.kind) | (entry.state as u8) << 4));
        out.extend(self.open.iter().map(|_| OPEN_STATE << 4));

        let (mut previous, mut suffixes) = (&b""[..], Vec::new());
        for name in entries().map(Entry::name_bytes) {
            let shared = name.iter().zip(previous).take_while(|(new, old)| new == old).count();
            put_varint(&mut out, shared as u64);
            suffixes.extend(&name[shared..]);
            suffixes.push(0);
            previous = name;
        }
        out.extend(suffixes);

        entries().for_each(|entry| put_varint(&mut out, entry.mode.into()));
        put_differences(&mut out, entries().map(|entry| entry.modified.seconds));
        put_differences(&mut out, entries().map(|entry| entry.modified.nanoseconds.into()));
        entries().filter(|entry| entry.kind == EntryKind::File).for_each(|file| put_varint(&mut out, file.size));
        for entry in entries() {
            if let Some(target) = entry.link_target() {
                put_varint(&mut out, LINK_TARGET_FIELD);
                put_string(&mut out, target);
            }
            put_varint(&mut out, END_OF_FIELDS);
        }
        out
    }

    fn from_columns(columns: &[u8]) -> Result<Self, Flaw> {
        let mut fields = Fields(columns);
        let count = fields.varint_up_to(MAX_TABLE_ENTRIES, "a table has too many entries")?;
        let types = fields.bytes(count)?;
        let last_is_open = *types.last().ok_or(Flaw("a table has no entries"))? == OPEN_STATE << 4;
        let mut entries = Vec::with_capacity(count);
        for (number, &byte) in types.iter().enumerate() {
            entries.push(blank_entry(if last_is_open && number + 1 == count { 0 } else { byte })?);
        }

        read_names(&mut fields, &mut entries)?;
        for entry in &mut entries {
            entry.mode = fields.varint_up_to(MODE_BITS, "a mode has unknown bits")? as u32;
        }
        read_times(&mut fields, &mut entries)?;
        for file in entries.iter_mut().filter(|entry| entry.kind == EntryKind::File) {
            file.size = fields.varint()?;
        }
        for entry in &mut entries {
            read_tagged_fields(&mut fields, entry)?;
        }
        fields.finish()?;
        require(entries.iter().map(Entry::text_size).sum::<usize>() <= MAX_TABLE_TEXT, "a table has too much text")?;
        let open = entries.pop_if(|_| last_is_open);
        Ok(Self { closed: entries, open })
    }
}

fn type_number(kind: &EntryKind) -> u8 {
    match kind {
        EntryKind::File => 0,
        EntryKind::Directory => 1,
        EntryKind::Symlink(_) => 2,
    }
}

fn state_from_number(number: u8) -> Result<FileState, Flaw> {
    let states = [FileState::Whole, FileState::Changed, FileState::Incomplete];
    states.get(usize::from(number)).copied().ok_or(Flaw("a file has an unknown state"))
}

fn blank_entry(type_byte: u8) -> Result<Entry, Flaw> {
    let kind = match type_byte {
        1 => EntryKind::Directory,
        2 => EntryKind::Symlink("".into()),
        _ if type_byte & 15 == 0 => EntryKind::File,
        _ => return Err(Flaw("an entry is of an unknown type")),
    };
    let state = state_from_number(type_byte >> 4)?;
    Ok(Entry { name: "".into(), kind, mode: 0, modified: Timestamp::default(), size: 0, state })
}

fn put_differences(out: &mut Vec<u8>, values: impl Iterator<Item = i64>) {
    let mut previous = 0;
    for value in values {
        put_signed_varint(out, value.wrapping_sub(previous));
        previous = value;
    }
}

fn read_names(fields: &mut Fields, entries: &mut [Entry]) -> Result<(), Flaw> {
    let shared_sizes: Vec<u64> = entries.iter().map(|_| fields.varint()).collect::<Result<_, _>>()?;
    let (mut name, mut text_size) = (Vec::new(), 0);
    for (entry, shared) in entries.iter_mut().zip(shared_sizes) {
        require(shared <= name.len() as u64, "a path shares more than the one before it has")?;
        name.truncate(shared as usize);
        name.extend(fields.until_nul()?);
        text_size += name.len();
        require((1..=MAX_PATH_SIZE).contains(&name.len()), "a path is empty or too long")?;
        require(text_size <= MAX_TABLE_TEXT, "a table has too much text")?;
        entry.name = OsStr::from_bytes(&name).into();
    }
    Ok(())
}

fn read_times(fields: &mut Fields, entries: &mut [Entry]) -> Result<(), Flaw> {
    let (mut seconds, mut nanoseconds) = (0i64, 0i64);
    for entry in entries.iter_mut() {
        seconds = seconds.wrapping_add(fields.signed_varint()?);
        entry.modified.seconds = seconds;
    }
    for entry in entries {
        nanoseconds = nanoseconds.wrapping_add(fields.signed_varint()?);
        require((0..1_000_000_000).contains(&nanoseconds), "a time's nanoseconds are out of range")?;
        entry.modified.nanoseconds = nanoseconds as u32;
    }
    Ok(())
}

fn read_tagged_fields(fields: &mut Fields, entry: &mut Entry) -> Result<(), Flaw> {
    let mut previous_tag = END_OF_FIELDS;
    loop {
        let tag = fields.varint()?;
        if tag == END_OF_FIELDS {
            return require(entry.link_target().is_none_or(|target| !target.is_empty()), "a link has no target");
        }
        require(tag > previous_tag, "an entry's fields are out of order")?;
        previous_tag = tag;
        let value = fields.string()?;
        if tag == LINK_TARGET_FIELD {
            require(entry.link_target().is_some(), "an entry that is no link has a target")?;
            require(value.len() <= MAX_PATH_SIZE && !value.contains(&0), "a link's target is not a path")?;
            entry.kind = EntryKind::Symlink(OsStr::from_bytes(value).into());
        }
    }
}

/// What is known of an open file only once it has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Closing {
    pub entry: u64,
    pub size: u64,
    pub state: FileState,
}

impl Closing {
    pub fn to_payload(self) -> Vec<u8> {
        [&self.entry.to_le_bytes()[..], &self.size.to_le_bytes(), &[self.state as u8]].concat()
    }

    pub fn from_payload(payload: &[u8]) -> Result<Self, Flaw> {
        let mut fields = Fields(payload);
        let closing = Self { entry: fields.u64()?, size: fields.u64()?, state: state_from_number(fields.u8()?)? };
        fields.finish().map(|()| closing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    fn entry(name: &[u8], kind: EntryKind, seconds: i64, size: u64, state: FileState) -> Entry {
        let modified = Timestamp { seconds, nanoseconds: (seconds as u32) % 1_000_000_000 };
        Entry { name: OsStr::from_bytes(name).into(), kind, mode: 0o4751, modified, size, state }
    }

    fn sample() -> EntryTable {
        EntryTable {
            closed: vec![
                entry(b"dir", EntryKind::Directory, i64::MIN, 0, FileState::Whole),
                entry(b"dir/\xff\n", EntryKind::File, i64::MAX, u64::MAX, FileState::Changed),
                entry(b"dir", EntryKind::Symlink("../x".into()), -1, 0, FileState::Whole),
                entry(b"e", EntryKind::File, 0, 0, FileState::Incomplete),
            ],
            open: Some(entry(b"e/large", EntryKind::File, 7, 1 << 40, FileState::Whole)),
        }
    }

    #[test]
    fn a_table_comes_back_from_its_payload() {
        let (position, mut engine) = (Position { entry: 9, data: 1 << 50 }, CpuEngine::default());
        let payload = [position.to_bytes(), sample().compress(&mut engine)].concat();
        assert_eq!(EntryTable::from_payload(&payload, &mut engine), Ok((position, sample())));
    }

    #[test]
    fn an_unknown_tagged_field_is_skipped() {
        let mut columns = sample().to_columns();
        columns.splice(columns.len() - 1.., [40, 2, b'h', b'i', 0]);
        assert_eq!(EntryTable::from_columns(&columns), Ok(sample()));
    }

    #[test]
    fn damaged_columns_never_read_as_the_original() {
        let columns = sample().to_columns();
        let cuts = (0..columns.len()).map(|size| columns[..size].to_vec());
        for damaged in cuts.chain(testing::mutations(&columns, 5).take(5000)) {
            let read = EntryTable::from_columns(&damaged);
            assert!(read.is_err() || damaged.len() == columns.len());
            assert_ne!(read, Ok(sample()));
        }
    }

    #[test]
    fn shared_prefixes_cannot_expand_without_limit() {
        let long = entry(&[b'a'; MAX_PATH_SIZE], EntryKind::Directory, 0, 0, FileState::Whole);
        let columns = EntryTable { closed: vec![long; 100], open: None }.to_columns();
        assert_eq!(EntryTable::from_columns(&columns), Err(Flaw("a table has too much text")));
    }
}
