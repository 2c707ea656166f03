//! The producer's and the workers' parts in an extraction.

use std::sync::{Arc, Mutex, OnceLock};

use super::names::{NameHistory, TakenNames, strip};
use super::place::Placer;
use super::quota::Quota;
use super::written::WrittenFiles;
use crate::api::{Activity, Error, ExtractOptions, FileState, Notice, NoticeKind, Result};
use crate::format::index::BlockPlace;
use crate::reader::decode::task::Consumer;
use crate::reader::records::record::{Extent, Member, Record};
use crate::sys::threads::locked;
use crate::tree::restore::destination::{Destination, Restored};
use crate::tree::restore::open_parent::EntryPath;
use crate::tree::restore::{LargeFile, Restorer};

pub(super) struct Extraction<'a> {
    pub destination: &'a Destination,
    pub options: &'a ExtractOptions,
    pub block_size: usize,
    /// Some entries are not written, whatever becomes of the rest.
    pub is_partial: bool,
    pub written: Mutex<WrittenFiles>,
}

pub(super) struct Preparer<'a> {
    pub restorer: Restorer<'a>,
    pub names: TakenNames,
    pub quota: Quota,
    pub has_stopped: bool,
    pub open: Option<Arc<LargeExtraction>>,
}

/// How far a record's entries have come.
#[derive(Default)]
pub(super) struct RecordSteps {
    /// One for each member of a group.
    pub steps: Vec<RestoreStep>,
    pub open: Option<Arc<LargeExtraction>>,
    /// Only the collector may touch the destination.
    pub is_in_order: bool,
    pub notices: Vec<Notice>,
    /// Ends the job once the steps are done.
    pub stop: Option<Error>,
}

pub(super) struct RestoreStep {
    pub history: NameHistory,
    pub outcome: Option<Restored>,
}

pub(super) struct LargeExtraction {
    pub member: Member,
    pub history: NameHistory,
    pub is_in_order: bool,
    /// Unset if it could not be begun.
    pub file: OnceLock<LargeFile>,
    pub failure: Mutex<Option<NoticeKind>>,
    /// Kept only if it is shared.
    pub extents: Mutex<Vec<Extent>>,
}

impl LargeExtraction {
    pub fn begin(&self, restorer: &mut Restorer, entry_path: EntryPath) {
        match restorer.begin_large_file(entry_path) {
            Ok(file) => drop(self.file.set(file)),
            Err(failure) => *locked(&self.failure) = Some(failure),
        }
    }

    pub fn write(&self, place: BlockPlace, original: &[u8]) {
        let Some(file) = self.file.get().filter(|_| locked(&self.failure).is_none()) else { return };
        let offset = place.data_offset.saturating_sub(self.member.data_offset);
        let bytes = &original[place.part(&(self.member.data_offset..u64::MAX))];
        if let Err(error) = file.write(offset, bytes) {
            locked(&self.failure).get_or_insert(error.into());
        } else if self.member.row.is_shared {
            let extent = Extent::of(offset, bytes);
            locked(&self.extents).push(extent);
        }
    }
}

impl<'a> Extraction<'a> {
    /// The member has not been stripped away.
    pub fn path<'m>(&self, member: &'m Member) -> &'m [u8] {
        strip(member.entry().name_bytes(), self.options.strip_components).unwrap_or_default()
    }

    fn prepare_group(&self, preparer: &mut Preparer<'a>, members: &mut Vec<Member>) -> Result<RecordSteps> {
        members.retain(|member| strip(member.entry().name_bytes(), self.options.strip_components).is_some());
        let (mut steps, mut stop) = (Vec::with_capacity(members.len()), None);
        for member in members.iter() {
            if let Err(error) = preparer.quota.add(member.entry(), self.path(member)) {
                (stop, preparer.has_stopped) = (Some(error), true);
                break;
            }
            steps.push(RestoreStep { history: preparer.names.take(member, self.path(member)), outcome: None });
        }
        members.truncate(steps.len());
        let is_in_order = preparer.names.is_contested;
        let mut placer = Placer { extraction: self, restorer: &mut preparer.restorer };
        for (member, step) in members.iter().zip(&mut steps).filter(|_| !is_in_order) {
            if !member.entry().is_file() && member.row.origin.is_none() && member.uncertainty.is_none() {
                step.outcome = Some(placer.without_content(member, EntryPath::fresh(self.path(member))));
            }
        }
        Ok(RecordSteps {
            steps,
            stop,
            open: None,
            is_in_order,
            notices: std::mem::take(&mut preparer.restorer.notices),
        })
    }

    fn prepare_open(&self, preparer: &mut Preparer<'a>, member: &mut Member) -> Result<()> {
        let path = strip(member.entry().name_bytes(), self.options.strip_components).filter(|_| member.is_selected);
        let Some(path) = path else {
            member.is_selected = false;
            return Ok(());
        };
        preparer.quota.open(member.entry(), path)?;
        let (history, is_in_order) = (preparer.names.take(member, path), preparer.names.is_contested);
        let (file, failure, extents) = Default::default();
        let open = LargeExtraction { member: member.clone(), history, is_in_order, file, failure, extents };
        if !is_in_order {
            open.begin(&mut preparer.restorer, EntryPath::fresh(path));
            // Its blocks then need no decoding.
            member.is_selected = open.file.get().is_some();
        }
        preparer.open = Some(Arc::new(open));
        Ok(())
    }
}

impl<'a> Consumer for Extraction<'a> {
    type Extra = RecordSteps;
    type Preparer = Preparer<'a>;

    const ACTIVITY: Activity = Activity::Write;

    fn prepare(&self, preparer: &mut Preparer<'a>, record: &mut Record) -> Result<RecordSteps> {
        match (&mut *record, preparer.open.clone()) {
            _ if preparer.has_stopped => return Err(Error::Cancelled),
            (Record::Group(members, _), _) => return self.prepare_group(preparer, members),
            (Record::Open(member), _) => self.prepare_open(preparer, member)?,
            (Record::Piece(block), Some(open)) => {
                let size = block.place.data().end.saturating_sub(open.member.data_offset);
                preparer.quota.check(open.member.entry(), size)?;
            }
            (Record::Closed(member), Some(_)) => {
                preparer.quota.close(member.entry())?;
                preparer.names.close(member, self.path(member));
            }
            _ => {}
        }
        let open = if matches!(record, Record::Closed(_)) { preparer.open.take() } else { preparer.open.clone() };
        Ok(RecordSteps { open, ..RecordSteps::default() })
    }

    fn consume(&self, record: &Record, extra: &mut RecordSteps, block: Option<(BlockPlace, &[u8])>) {
        match (record, &extra.open, block) {
            (Record::Piece(_), Some(open), Some((place, original))) if !open.is_in_order => open.write(place, original),
            (Record::Group(members, _), ..) if !extra.is_in_order => {
                let mut restorer = Restorer::new(self.destination);
                let mut placer = Placer { extraction: self, restorer: &mut restorer };
                for (member, step) in members.iter().zip(&mut extra.steps) {
                    let is_usable = member.uncertainty.is_none() && member.entry().state != FileState::Incomplete;
                    if step.outcome.is_none() && is_usable && self.destination.may_go_on() {
                        step.outcome =
                            placer.with_what_is_at_hand(member, EntryPath::fresh(self.path(member)), block, false);
                    }
                }
                extra.notices.append(&mut restorer.notices);
            }
            _ => {}
        }
    }
}
