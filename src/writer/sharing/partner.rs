//! Reads an earlier file again, together with the runs that it is stored as, so that a later one can build on those.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, Sender, bounded};

use super::array_spool::SpoolPlace;
use super::keyed_hash::{KeyedHash, KeyedHasher, PAGE_SIZE};
use crate::api::Result;
use crate::format::recipe::Recipe;
use crate::sys::threads::locked;
use crate::writer::base::BaseArchive;
use crate::writer::content::{ContentSource, OpenContent};

/// An earlier file that later ones may be stored as differences from.
pub(crate) struct Partner<S> {
    pub size: u64,
    pub content: PartnerContent<S>,
}

pub(crate) enum PartnerContent<S> {
    /// A file of this archive. None of its blocks has a higher label than `label`.
    Own { bytes: OwnBytes<S>, record: FileRecord, label: u64 },
    /// A file of the base, which starts at this data offset.
    InBase(Arc<BaseArchive>, u64),
}

/// Where the bytes of a file of this archive can be read again. They may have changed meanwhile.
pub(crate) enum OwnBytes<S> {
    Source(S),
    Spooled(SpoolPlace),
}

/// What one block holds of a file.
struct RecordedPart {
    runs: Recipe,
    pages: Vec<KeyedHash>,
}

/// The parts of a file by their offsets in it.
type RecordedParts = Arc<Mutex<BTreeMap<u64, Arc<RecordedPart>>>>;

/// How a file is stored. It is complete once all its recorders are dropped.
pub(crate) struct FileRecord {
    parts: RecordedParts,
    is_complete: Receiver<()>,
}

#[derive(Clone)]
pub(crate) struct Recorder {
    parts: RecordedParts,
    _unfinished: Sender<()>,
}

impl Recorder {
    pub fn new() -> (Self, FileRecord) {
        let ((sender, is_complete), parts) = (bounded(0), RecordedParts::default());
        (Self { parts: Arc::clone(&parts), _unfinished: sender }, FileRecord { parts, is_complete })
    }

    pub(super) fn add(self, offset: u64, runs: Recipe, pages: Vec<KeyedHash>) {
        locked(&self.parts).insert(offset, Arc::new(RecordedPart { runs, pages }));
    }
}

impl FileRecord {
    /// The parts that overlap `range`. This waits for the workers that have the file's blocks, which are earlier tasks.
    fn parts(&self, range: &Range<u64>) -> Vec<(u64, Arc<RecordedPart>)> {
        let _ = self.is_complete.recv();
        let parts = locked(&self.parts);
        let overlapping =
            parts.range(..range.end).rev().take_while(|(start, part)| **start + part.runs.size() as u64 > range.start);
        let mut found = Vec::from_iter(overlapping.map(|(&start, part)| (start, Arc::clone(part))));
        found.reverse();
        found
    }
}

/// A partner that is ready to be read.
pub(super) struct OpenPartner<'a, S: ContentSource> {
    partner: &'a Partner<S>,
    source: Option<S::Open>,
}

impl<'a, S: ContentSource> OpenPartner<'a, S> {
    pub fn new(partner: &'a Partner<S>) -> Self {
        let source = match &partner.content {
            PartnerContent::Own { bytes: OwnBytes::Source(source), .. } => {
                source.open(&mut S::Opener::default(), false).ok()
            }
            _ => None,
        };
        Self { partner, source }
    }

    /// Fills `out` with what the file holds now, which is good enough for a guess. Returns false if it cannot.
    pub fn peek(&self, offset: u64, out: &mut [u8]) -> bool {
        match &self.partner.content {
            _ if offset + out.len() as u64 > self.partner.size => false,
            PartnerContent::InBase(base, start) => matches!(base.read(start + offset, out), Ok(Some(_))),
            PartnerContent::Own { bytes: OwnBytes::Spooled(SpoolPlace { file, start }), .. } => {
                file.read_exact_at(out, start + offset).is_ok()
            }
            PartnerContent::Own { .. } => {
                self.source.as_ref().is_some_and(|source| source.read_at(offset, out).0 == out.len())
            }
        }
    }

    /// Passes parts of `range` to `visit`, in order: the offset of each, its bytes, and the runs that give exactly those.
    /// What is a hole, has changed since it was stored, or is damaged, is left out.
    pub fn read(
        &self,
        range: Range<u64>,
        (hasher, buffer): (&KeyedHasher, &mut Vec<u8>),
        visit: &mut dyn FnMut(u64, &[u8], &Recipe),
    ) -> Result<()> {
        let record = match &self.partner.content {
            PartnerContent::Own { record, .. } => record,
            PartnerContent::InBase(base, start) => {
                buffer.resize((range.end - range.start) as usize, 0);
                base.read(start + range.start, buffer)?.into_iter().for_each(|runs| visit(range.start, buffer, &runs));
                return Ok(());
            }
        };
        for (start, part) in record.parts(&range) {
            let wanted = range.start.saturating_sub(start) as usize..part.runs.size().min((range.end - start) as usize);
            let pages = wanted.start / PAGE_SIZE..wanted.end.div_ceil(PAGE_SIZE);
            let first = pages.start * PAGE_SIZE;
            buffer.resize(part.runs.size().min(pages.end * PAGE_SIZE) - first, 0);
            if self.peek(start + first as u64, buffer) && hasher.of_pages(buffer) == part.pages[pages] {
                let bytes = &buffer[wanted.start - first..wanted.end - first];
                visit(start + wanted.start as u64, bytes, &part.runs.slice(wanted).collect());
            }
        }
        Ok(())
    }
}
