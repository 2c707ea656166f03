//! Feeds the parsers of entry tables and of the index, with no checksum in the way.

use std::sync::Arc;

use super::Random;
use crate::api::{Attribute, DeviceNumber, Entry, EntryKind, FileState, Owner, Timestamp};
use crate::codec::{Coding, CpuEngine};
use crate::format::block::BlockHeader;
use crate::format::entries::{EntryTable, Position};
use crate::format::index::{self, BlockPagePlace, EntryPagePlace, IndexDirectory};
use crate::format::row::{Origin, Row};

const START: Position = Position { entry: 9, data: 1 << 50 };

/// Reads the input as each kind of table, and checks that what is accepted can be written again.
pub fn read_tables(input: &[u8]) {
    for check in [check_entry_table, check_directory, check_block_page] {
        check(input);
    }
}

/// Returns whether the input is a valid entry table.
pub(super) fn check_entry_table(input: &[u8]) -> bool {
    let Ok(table) = EntryTable::from_columns(START, input) else { return false };
    assert_eq!(EntryTable::from_columns(START, &table.to_columns()).as_ref(), Ok(&table));
    let page = EntryPagePlace::new(0, START, &table.closed);
    assert!(table.closed.iter().all(|row| page.may_hold(row.entry.name_bytes())));
    true
}

/// Returns whether the input is a valid index directory.
pub(super) fn check_directory(input: &[u8]) -> bool {
    let Ok(directory) = IndexDirectory::from_payload(input, usize::MAX) else { return false };
    assert_eq!(IndexDirectory::from_payload(&directory.to_payload(), usize::MAX), Ok(directory));
    true
}

/// Returns whether the input is the uncompressed form of a valid block page.
pub(super) fn check_block_page(input: &[u8]) -> bool {
    let (mut payload, engine) = (Vec::new(), &mut CpuEngine::default());
    BlockHeader { original_size: input.len(), original_crc: crc32fast::hash(input), coding: Coding::STORED }
        .put(&mut payload);
    payload.extend(input);
    let Ok(blocks) = index::block_page_from_payload(&payload, engine) else { return false };
    assert_eq!(index::block_page_from_payload(&index::block_page_to_payload(&blocks, engine), engine), Ok(blocks));
    true
}

/// Returns a valid entry table, index directory or block page.
pub fn valid_table(seed: u64) -> Vec<u8> {
    let table = sample_table(seed);
    match seed % 7 {
        1 => {
            let entry_pages = vec![EntryPagePlace::new(seed, table.start, &table.closed)];
            let block_pages = vec![BlockPagePlace { offset: seed, data_offset: 7 }];
            IndexDirectory { entry_pages, block_pages }.to_payload()
        }
        2 => sample_block_page(seed),
        _ => table.to_columns(),
    }
}

/// A block page is a count and then three varints for each block. These numbers all take one byte.
fn sample_block_page(seed: u64) -> Vec<u8> {
    let mut random = Random::new(seed);
    let count = 1 + random.below(12);
    [count as u8].into_iter().chain((0..3 * count).map(|_| 1 + random.below(127) as u8)).collect()
}

/// Returns a random entry table. Across seeds, the tables have every entry type and field.
fn sample_table(seed: u64) -> EntryTable {
    let random = &mut Random::new(seed);
    let mut closed = Vec::new();
    for _ in 0..1 + random.below(12) {
        let mut row = Row::from(sample_entry(random));
        let origin = START.entry + closed.len() as u64 - 1 - random.below(9) as u64;
        if !row.entry.is_directory() {
            row.is_shared = random.below(2) == 0;
            row.origin = (random.below(4) == 0).then_some(Origin::Link(origin));
        }
        if row.entry.is_file() {
            row.entry.size = random.word() >> (8 + random.below(56));
            row.entry.state = [FileState::Whole, FileState::Changed, FileState::Incomplete][random.below(3)];
            row.origin = row.origin.or((random.below(4) == 0).then_some(Origin::Copy(origin)));
        }
        closed.push(row);
    }
    let large = Entry { size: 1 << 40, ..Entry::new("large", EntryKind::File) };
    EntryTable { start: START, closed, open: (random.below(2) == 0).then(|| Row { is_hollow: true, ..large.into() }) }
}

pub(super) fn sample_entry(random: &mut Random) -> Entry {
    let name = |random: &mut Random| {
        Vec::from_iter((0..1 + random.below(2)).map(|_| ["a", "b", "c\n"][random.below(3)])).join("/")
    };
    let device = DeviceNumber { major: random.word() as u32, minor: 3 };
    let kind = match random.below(12) {
        0 | 1 => EntryKind::Directory,
        2 => EntryKind::Symlink(format!("../{}", name(random)).into()),
        3 => [EntryKind::Fifo, EntryKind::CharacterDevice(device), EntryKind::BlockDevice(device)][random.below(3)]
            .clone(),
        _ => EntryKind::File,
    };
    let owner = Owner { uid: random.below(3) as u32, gid: u32::MAX - 1, user: "someone".into(), group: "".into() };
    let attribute = |number: usize| Attribute { name: format!("user.{number}").into(), value: vec![0; number] };
    Entry {
        mode: random.word() as u32 & 0o7077 | 0o700,
        modified: Timestamp {
            seconds: random.word() as i64 >> random.below(64),
            nanoseconds: random.below(1_000_000_000) as u32,
        },
        owner: (random.below(3) > 0).then(|| Arc::new(owner)),
        attributes: (0..random.below(6).saturating_sub(3)).map(attribute).collect(),
        ..Entry::new(name(random), kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn tables_come_back_from_their_payloads() {
        let mut engine = CpuEngine::default();
        for table in (0..200).map(sample_table) {
            assert_eq!(EntryTable::from_payload(&table.to_payload(&mut engine), &mut engine), Ok(table));
        }
    }

    #[test]
    fn an_unknown_tagged_field_is_skipped() {
        let table = sample_table(1);
        let mut columns = table.to_columns();
        columns.splice(columns.len() - 1.., [40, 2, b'h', b'i', 0]);
        assert_eq!(EntryTable::from_columns(table.start, &columns), Ok(table));
    }

    #[test]
    fn cut_columns_are_refused_and_changed_ones_stay_within_the_limits() {
        let mut verdicts = testing::Verdicts::default();
        for table in (0..10).map(sample_table) {
            let columns = table.to_columns();
            assert!((0..columns.len()).all(|size| EntryTable::from_columns(table.start, &columns[..size]).is_err()));
            testing::mutations(&columns, 5).take(500).for_each(|changed| verdicts.record(check_entry_table(&changed)));
        }
        verdicts.assert_both_seen("tables");
    }
}
