//! Goes through all entries of an open archive, a page at a time.

use std::collections::HashSet;
use std::iter;
use std::sync::Arc;

use super::OpenArchive;
use crate::api::{Entry, Error, Result};
use crate::format::header::Header;
use crate::reader::catalog::latest::FinalEntries;
use crate::reader::held_text::HeldText;
use crate::reader::records::Records;
use crate::reader::records::record::Record;

/// The iterator behind `Archive::entries`.
pub(super) struct EntryIterator<'a> {
    archive: &'a OpenArchive,
    held_text: Arc<HeldText>,
    /// The records still to come; `None` after the last one, and after an error.
    records: Option<Records<'a>>,
    ready: Box<dyn Iterator<Item = Entry> + Send>,
}

impl<'a> EntryIterator<'a> {
    pub fn new(archive: &'a OpenArchive) -> Self {
        let held_text = HeldText::within(None);
        let records = Records::new(&archive.source, &held_text, Some(archive.catalog.index.clone()));
        Self { archive, held_text, records: Some(records), ready: Box::new(iter::empty()) }
    }

    fn next_record(&self, records: &mut Records) -> Result<Option<Record>> {
        let source = &self.archive.source;
        match records.next()? {
            // The archive was opened by the trailer's copy of the header, so damage to the header loses no entry.
            Some(Record::Damage(damage)) if Some(damage) != source.header_damage => {
                Err(Error::Damaged { path: source.name.clone(), damage })
            }
            other => Ok(other),
        }
    }

    /// Reads all records at once. Where paths may repeat, only the end shows which entry of a path is the last.
    fn read_all(&mut self, mut records: Records) -> Result<()> {
        let (mut entries, mut reused) = (FinalEntries::default(), HashSet::new());
        while let Some(mut record) = self.next_record(&mut records)? {
            for member in record.closed() {
                entries.add(member, &self.held_text)?;
                reused.extend(member.row.origin.map(|_| member.data_offset));
            }
        }
        self.archive.reused.get_or_init(|| reused);
        self.ready = Box::new(entries.finish());
        Ok(())
    }

    fn read_more(&mut self, mut records: Records<'a>) -> Result<()> {
        if self.archive.source.header.has(Header::NAMES_MAY_REPEAT) {
            return self.read_all(records);
        }
        if let Some(mut record) = self.next_record(&mut records)? {
            let entries = Vec::from_iter(record.closed().iter().map(|member| member.entry().clone()));
            (self.ready, self.records) = (Box::new(entries.into_iter()), Some(records));
        }
        Ok(())
    }
}

impl Iterator for EntryIterator<'_> {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        loop {
            if let Some(entry) = self.ready.next() {
                return Some(Ok(entry));
            }
            let records = self.records.take()?;
            if let Err(error) = self.read_more(records) {
                return Some(Err(error));
            }
        }
    }
}
