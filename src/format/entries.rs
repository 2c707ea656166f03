//! Reads and writes entry tables, which both entries frames and index pages hold.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use super::fields::{Fields, put_signed_varint, put_string, put_varint};
use super::row::{self, MAX_PATH_SIZE, Row};
use super::{Flaw, MAX_DATA_SIZE, require, table};
use crate::api::{FileState, Owner};
use crate::codec::CpuEngine;

pub(crate) const MAX_TABLE_ENTRIES: usize = 4096;
/// The limit on the total size of a table's paths, link targets and attributes once they are expanded.
const MAX_TABLE_TEXT: usize = 4 << 20;
const TOO_MUCH_TEXT: &str = "a table has too much text";

/// Whether a writer should end a table that has this many entries and this much text.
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
    pub fn after(self, row: &Row) -> Result<Self, Flaw> {
        let data = self.data.saturating_add(row.data_size());
        require(data.max(row.entry.size).max(self.entry) <= MAX_DATA_SIZE, "the files' sizes overflow")?;
        Ok(Self { entry: self.entry + 1, data })
    }
}

/// A run of consecutive entries, which is stored column by column.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct EntryTable {
    pub start: Position,
    pub closed: Vec<Row>,
    /// The last entry, if it is an open file, whose own blocks and closing follow. Its size is the expected one, or 0.
    pub open: Option<Row>,
}

impl EntryTable {
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.closed.iter().chain(&self.open)
    }

    /// The position after the closed entries.
    pub fn end(&self) -> Result<Position, Flaw> {
        self.closed.iter().try_fold(self.start, Position::after)
    }

    pub fn check_text_size(&self) -> Result<(), Flaw> {
        require(self.rows().map(|row| row::text_size(&row.entry)).sum::<usize>() <= MAX_TABLE_TEXT, TOO_MUCH_TEXT)
    }

    /// Encodes and compresses the table, which must not be empty.
    pub fn to_payload(&self, engine: &mut CpuEngine) -> Vec<u8> {
        let start = [self.start.entry, self.start.data].map(u64::to_le_bytes);
        [start.as_flattened(), &table::compress(&self.to_columns(), engine)].concat()
    }

    pub fn from_payload(payload: &[u8], engine: &mut CpuEngine) -> Result<Self, Flaw> {
        let mut fields = Fields(payload);
        let start = Position { entry: fields.u64()?, data: fields.u64()? };
        Self::from_columns(start, &table::decompress(fields, engine)?)
    }

    pub fn to_columns(&self) -> Vec<u8> {
        let entries = || self.rows().map(|row| &row.entry);
        let mut out = Vec::new();
        put_varint(&mut out, entries().count() as u64);
        out.extend(self.closed.iter().map(|row| row.type_byte(false)));
        out.extend(self.open.iter().map(|row| row.type_byte(true)));
        put_names(&mut out, entries().map(|entry| entry.name_bytes()));
        entries().for_each(|entry| put_varint(&mut out, entry.mode.into()));
        put_owners(&mut out, entries().map(|entry| entry.owner.as_deref()));
        put_differences(&mut out, entries().map(|entry| entry.modified.seconds));
        put_differences(&mut out, entries().map(|entry| entry.modified.nanoseconds.into()));
        entries().filter(|entry| entry.is_file()).for_each(|file| put_varint(&mut out, file.size));
        self.rows().zip(self.start.entry..).for_each(|(row, number)| row.put_fields(number, &mut out));
        out
    }

    pub fn from_columns(start: Position, columns: &[u8]) -> Result<Self, Flaw> {
        let mut fields = Fields(columns);
        let count = fields.varint_up_to(MAX_TABLE_ENTRIES, "a table has too many entries")?;
        require(count > 0, "a table has no entries")?;
        require(start.entry <= MAX_DATA_SIZE, "a table's position is out of range")?;
        let (mut rows, mut last_is_open) = (Vec::with_capacity(count), false);
        for &byte in fields.bytes(count)? {
            require(!last_is_open, "an open file is not the last of its table")?;
            let row;
            (row, last_is_open) = Row::from_type_byte(byte)?;
            rows.push(row);
        }

        read_names(&mut fields, &mut rows)?;
        for row in &mut rows {
            row.entry.mode = fields.varint_u32()?;
        }
        read_owners(&mut fields, &mut rows)?;
        read_times(&mut fields, &mut rows)?;
        for row in rows.iter_mut().filter(|row| row.entry.is_file()) {
            row.entry.size = fields.varint()?;
        }
        let (mut text_size, mut position) = (0, start);
        for row in &mut rows {
            row.read_fields(position.entry, &mut fields)?;
            text_size += row::text_size(&row.entry);
            require(text_size <= MAX_TABLE_TEXT, TOO_MUCH_TEXT)?;
            position = position.after(row)?;
        }
        fields.finish()?;
        let open = rows.pop_if(|_| last_is_open);
        let is_plain = |row: &Row| row.origin.is_none() && row.entry.state == FileState::Whole;
        require(open.as_ref().is_none_or(is_plain), "an open file has an origin or a state")?;
        Ok(Self { start, closed: rows, open })
    }
}

fn put_names<'a>(out: &mut Vec<u8>, names: impl Iterator<Item = &'a [u8]>) {
    let (mut previous, mut suffixes) = (&b""[..], Vec::new());
    for name in names {
        let prefix = name.iter().zip(previous).take_while(|(new, old)| new == old).count();
        put_varint(out, prefix as u64);
        suffixes.extend(&name[prefix..]);
        suffixes.push(0);
        previous = name;
    }
    out.extend(suffixes);
}

fn read_names(fields: &mut Fields, rows: &mut [Row]) -> Result<(), Flaw> {
    let prefixes: Vec<u64> = rows.iter().map(|_| fields.varint()).collect::<Result<_, _>>()?;
    let (mut name, mut text_size) = (Vec::new(), 0);
    for (row, prefix) in rows.iter_mut().zip(prefixes) {
        require(prefix <= name.len() as u64, "a path shares more than the one before it has")?;
        name.truncate(prefix as usize);
        let suffix = fields.until_nul()?;
        require(name.len() + suffix.len() <= MAX_PATH_SIZE, "a path is too long")?;
        name.extend(suffix);
        text_size += name.len();
        require(text_size <= MAX_TABLE_TEXT, TOO_MUCH_TEXT)?;
        row.entry.name = OsStr::from_bytes(&name).into();
    }
    Ok(())
}

fn put_owners<'a>(out: &mut Vec<u8>, owners: impl Iterator<Item = Option<&'a Owner>>) {
    let (mut numbers, mut list, mut column) = (HashMap::new(), Vec::new(), Vec::new());
    let mut previous = (None, 0);
    for owner in owners {
        if owner != previous.0 {
            let next = numbers.len() as u64 + 1;
            let number = owner.map_or(0, |owner| {
                *numbers.entry(owner).or_insert_with(|| {
                    [owner.uid, owner.gid].into_iter().for_each(|id| put_varint(&mut list, id.into()));
                    [&owner.user, &owner.group].into_iter().for_each(|name| put_string(&mut list, name.as_bytes()));
                    next
                })
            });
            previous = (owner, number);
        }
        put_varint(&mut column, previous.1);
    }
    put_varint(out, numbers.len() as u64);
    out.extend([list, column].concat());
}

fn read_owners(fields: &mut Fields, rows: &mut [Row]) -> Result<(), Flaw> {
    let name = |fields: &mut Fields| {
        let name = fields.string()?;
        row::check_account_name(name).map(|()| OsStr::from_bytes(name).into())
    };
    let mut owners = vec![None];
    for _ in 0..fields.varint_up_to(rows.len(), "a table has more owners than entries")? {
        let (uid, gid) = (fields.varint_u32()?, fields.varint_u32()?);
        owners.push(Some(Arc::new(Owner { uid, gid, user: name(fields)?, group: name(fields)? })));
    }
    for row in rows {
        row.entry.owner.clone_from(&owners[fields.varint_up_to(owners.len() - 1, "an entry's owner is not listed")?]);
    }
    Ok(())
}

fn put_differences(out: &mut Vec<u8>, values: impl Iterator<Item = i64>) {
    let mut previous = 0;
    for value in values {
        put_signed_varint(out, value.wrapping_sub(previous));
        previous = value;
    }
}

fn read_times(fields: &mut Fields, rows: &mut [Row]) -> Result<(), Flaw> {
    let (mut seconds, mut nanoseconds) = (0i64, 0i64);
    for row in rows.iter_mut() {
        seconds = seconds.wrapping_add(fields.signed_varint()?);
        row.entry.modified.seconds = seconds;
    }
    for row in rows {
        nanoseconds = nanoseconds.wrapping_add(fields.signed_varint()?);
        row.entry.modified.nanoseconds = u32::try_from(nanoseconds).unwrap_or(u32::MAX);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Attribute, Entry, EntryKind};

    fn refusal(entry: Entry, copies: usize) -> Option<&'static str> {
        let table = EntryTable { closed: vec![entry.into(); copies], ..EntryTable::default() };
        EntryTable::from_columns(table.start, &table.to_columns()).err().map(|flaw| flaw.0)
    }

    #[test]
    fn each_limit_admits_its_bound_and_no_more() {
        let named = |size| Entry::new("a".repeat(size), EntryKind::Directory);
        assert_eq!(refusal(named(MAX_PATH_SIZE), 64), None);
        assert_eq!(refusal(named(MAX_PATH_SIZE), 65), Some(TOO_MUCH_TEXT));
        assert_eq!(refusal(named(MAX_PATH_SIZE + 1), 1), Some("a path is too long"));
        assert_eq!(refusal(named(1), MAX_TABLE_ENTRIES + 1), Some("a table has too many entries"));
        let with = |count, size| {
            let attribute = |number| Attribute { name: format!("user.{number:06}").into(), value: vec![0; size] };
            Entry { attributes: (0..count).map(attribute).collect(), ..named(1) }
        };
        assert_eq!(refusal(with(15, 65_536), 1), None);
        assert_eq!(refusal(with(1, 65_537), 1), Some("an extended attribute exceeds 64 KiB"));
        assert_eq!(refusal(with(16, 65_536), 1), Some("an entry's extended attributes exceed 1 MiB"));
        assert_eq!(refusal(with(15_000, 0), 1), Some("an entry's extended attributes exceed 1 MiB"));
    }
}
