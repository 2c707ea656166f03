//! Gives an archive's records in order, with each hard link and duplicate tied to its origin.
//!
//! The records come from a scan, which sees all damage, or from the index, which needs the least reading. Each stands
//! in where the other is damaged.

mod index_check;
mod index_walk;
pub(crate) mod record;
mod scan;

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::catalog::index::{BAD_ORIGIN, Index};
use super::held_text::HeldText;
use crate::api::{Damage, Identity, Result, catch_damage};
use crate::format::row::{Origin, attributes_text_size};
use crate::frames::reader::FrameReader;
use index_walk::IndexWalk;
use record::{Member, OriginEntry, Record, Uncertainty};
use scan::Scanner;

enum RecordSource<'a> {
    Scan(Box<Scanner<'a>>),
    Index(Box<IndexWalk>),
}

/// The sequence of an archive's records.
pub(crate) struct Records<'a> {
    source: &'a FrameReader<'a>,
    held_text: Arc<HeldText>,
    record_source: RecordSource<'a>,
    ready: VecDeque<Record>,
    /// A record that must wait until the damage that affects it has been passed on.
    held_back: Option<Record>,
    /// The shared entries so far, by their numbers. A hard link maps to its file's first name.
    origins: HashMap<u64, Arc<OriginEntry>>,
    has_seen_damage: bool,
    has_tried_index: bool,
}

impl<'a> Records<'a> {
    /// Follows `index`, or scans the frames if there is none.
    pub fn new(source: &'a FrameReader, held_text: &Arc<HeldText>, index: Option<Index>) -> Self {
        let record_source = match index {
            Some(index) => RecordSource::Index(Box::new(IndexWalk::new(index))),
            None => RecordSource::Scan(Box::new(Scanner::new(source))),
        };
        Self::from(source, held_text, record_source)
    }

    fn from(source: &'a FrameReader, held_text: &Arc<HeldText>, record_source: RecordSource<'a>) -> Self {
        let ready = source.header_damage.map(Record::Damage).into_iter().collect();
        Self {
            source,
            held_text: Arc::clone(held_text),
            record_source,
            ready,
            held_back: None,
            origins: HashMap::new(),
            has_seen_damage: false,
            has_tried_index: false,
        }
    }

    /// The records of one file, which `Index::find` has returned.
    pub fn of_file(
        source: &'a FrameReader,
        held_text: &Arc<HeldText>,
        index: Index,
        file: Member,
        window: &Range<u64>,
    ) -> Self {
        let mut opening = VecDeque::new();
        let walk = IndexWalk::of_file(index, file, window, &mut opening);
        let mut records = Self::from(source, held_text, RecordSource::Index(Box::new(walk)));
        records.ready.append(&mut opening);
        records
    }

    /// The archive's identity, once a scan has checked it.
    pub fn identity(&self) -> Option<Identity> {
        if let RecordSource::Scan(scanner) = &self.record_source { scanner.identity() } else { None }
    }

    pub fn next(&mut self) -> Result<Option<Record>> {
        if let Some(record) = self.held_back.take() {
            return Ok(Some(record));
        }
        loop {
            self.source.control.check()?;
            if let Some(mut record) = self.ready.pop_front() {
                self.has_seen_damage |= matches!(record, Record::Damage(_));
                let mut is_sound = true;
                for member in record.closed() {
                    self.held_text.add(held_size(member))?;
                    is_sound &= self.link_to_origin(member);
                }
                if is_sound || std::mem::replace(&mut self.has_seen_damage, true) {
                    return Ok(Some(record));
                }
                // Damage is always reported ahead of the entries that it affects.
                let offset = if let RecordSource::Scan(scanner) = &self.record_source {
                    scanner.offset()
                } else {
                    self.source.known_size()
                };
                self.held_back = Some(record);
                return Ok(Some(Record::Damage(Damage { offset, reason: BAD_ORIGIN.0 })));
            }
            let stepped = match &mut self.record_source {
                RecordSource::Scan(scanner) if !scanner.has_ended => scanner.step(&mut self.ready),
                RecordSource::Index(walk) if !walk.has_ended => walk.step(self.source, &mut self.ready),
                _ => return Ok(None),
            };
            if let Err(damage) = catch_damage(stepped)? {
                self.ready.push_back(Record::Damage(damage));
                self.recover()?;
            }
        }
    }

    fn recover(&mut self) -> Result<()> {
        match &mut self.record_source {
            // Entries have been passed on from the index already, so a scan cannot take over.
            RecordSource::Index(walk) => walk.has_ended = true,
            RecordSource::Scan(scanner) if scanner.has_ended => {}
            RecordSource::Scan(scanner) => {
                let index = if std::mem::replace(&mut self.has_tried_index, true) {
                    None
                } else {
                    Index::if_sound(self.source)?
                };
                let resumed =
                    index.map(|index| catch_damage(IndexWalk::resume(self.source, index, scanner.progress())));
                match resumed.transpose()? {
                    Some(Ok(Some(walk))) => self.record_source = RecordSource::Index(Box::new(walk)),
                    _ => scanner.recover(&mut self.ready)?,
                }
            }
        }
        Ok(())
    }

    /// Ties the member to its origin, and remembers it if it is shared. Returns false if its origin is lost or invalid.
    fn link_to_origin(&mut self, member: &mut Member) -> bool {
        if let Some(origin) = member.row.origin {
            let Some(origin_entry) = self.origins.get(&origin.number()).filter(|found| member.inherit(&found.content))
            else {
                member.uncertainty = Some(Uncertainty::All);
                return false;
            };
            member.uncertainty = member.uncertainty.or(origin_entry.uncertainty);
            member.holder = Some(Arc::clone(origin_entry.holder.as_ref().unwrap_or(origin_entry)));
            if let Origin::Link(_) = origin {
                member.row.entry.hard_link = Some(Arc::clone(&origin_entry.path));
                member.inode = Some(Arc::clone(origin_entry));
            }
        }
        if member.row.is_shared && member.uncertainty != Some(Uncertainty::All) {
            let (content, holder) = (member.content(), member.holder.clone());
            let origin_entry = || {
                let path = member.row.entry.path().into();
                Arc::new(OriginEntry { path, number: member.number, content, uncertainty: member.uncertainty, holder })
            };
            self.origins.insert(member.number, Arc::clone(member.inode.get_or_insert_with(origin_entry)));
        }
        true
    }
}

/// How much of a member's text a job keeps: a shared entry's path for its hard links, or a directory's attributes for
/// the end of an extraction.
fn held_size(member: &Member) -> usize {
    match member.entry() {
        entry if member.row.is_shared => entry.name.len(),
        entry if entry.is_directory() => attributes_text_size(&entry.attributes),
        _ => 0,
    }
}
