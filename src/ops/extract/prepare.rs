//! Holds the producer's and the workers' steps in an extraction.

use std::mem;
use std::sync::{Arc, Mutex, OnceLock};

use super::names::{NameHistory, TakenNames, Wait, strip};
use super::place::Placer;
use super::quota::Quota;
use super::written::WrittenFiles;
use super::{OnlyFile, not_one_file};
use crate::api::{Activity, Error, ExtractOptions, FileState, Notice, NoticeKind, Result};
use crate::format::index::BlockPlace;
use crate::reader::decode::task::Consumer;
use crate::reader::records::record::{Extent, Member, Record};
use crate::sys::threads::locked;
use crate::tree::restore::destination::{Destination, Restored};
use crate::tree::restore::open_parent::EntryPath;
use crate::tree::restore::{LargeFile, Restorer};

/// A large file that must wait for its turn is written by the collector if it has fewer blocks than this. For a longer
/// one it pays to drain the pipeline once, so that the workers can write it.
const MIN_BLOCKS_FOR_BARRIER: u64 = 16;

/// What all threads of an extraction share.
pub(super) struct Extraction<'a> {
    pub destination: &'a Destination,
    pub options: &'a ExtractOptions,
    pub only_file: Option<OnlyFile<'a>>,
    pub block_size: usize,
    /// Whether the options leave some entries out.
    pub is_partial: bool,
    pub written: Mutex<WrittenFiles>,
}

/// The state of the producer's thread.
pub(super) struct Preparer<'a> {
    pub restorer: Restorer<'a>,
    pub names: TakenNames,
    pub quota: Quota,
    pub has_stopped: bool,
    pub has_met_file: bool,
    /// Whether the last record was a barrier, so that directories that `restorer` has open may have been removed.
    pub follows_barrier: bool,
    pub open: Option<Arc<LargeExtraction>>,
}

/// How far the restoring of a record's entries has come.
#[derive(Default)]
pub(super) struct RecordSteps {
    /// One step for each member of a group.
    pub steps: Vec<RestoreStep>,
    pub open: Option<Arc<LargeExtraction>>,
    /// Whether only the collector may restore the members of this group.
    pub is_in_order: bool,
    /// Whether the next record must wait until this one is done.
    pub is_barrier: bool,
    pub notices: Vec<Notice>,
    /// An error that ends the job once the steps are done.
    pub stop: Option<Error>,
}

/// One member's relation to earlier names, and its outcome once it has been restored.
pub(super) struct RestoreStep {
    pub history: NameHistory,
    pub outcome: Option<Restored>,
}

/// A file of several blocks that is being written.
pub(super) struct LargeExtraction {
    pub member: Member,
    pub history: NameHistory,
    /// Whether the collector writes the blocks, because a worker could come before the file is begun.
    pub is_in_order: bool,
    /// The file on the disk. It stays unset if the file could not be begun.
    pub file: OnceLock<LargeFile>,
    pub failure: Mutex<Option<NoticeKind>>,
    /// The extents written so far. They are kept only if the file is shared.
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
    /// The member's path in the destination. `strip_components` must have left some of it.
    pub fn path<'m>(&self, member: &'m Member) -> &'m [u8]
    where
        'a: 'm,
    {
        self.only_file
            .map(|file| file.name)
            .or_else(|| strip(member.entry().name_bytes(), self.options.strip_components))
            .unwrap_or_default()
    }

    fn limit_mode(&self, member: &mut Member) {
        member.row.entry.mode &= self.only_file.map_or(u32::MAX, |file| file.allowed_mode);
    }

    /// Fails if only one file may be extracted, and the member is not that.
    fn check_only_file(&self, preparer: &mut Preparer, member: &mut Member) -> Result<()> {
        self.limit_mode(member);
        let is_other = mem::replace(&mut preparer.has_met_file, true) || !member.entry().is_file();
        if self.only_file.is_some() && is_other { Err(not_one_file(member.entry().path())) } else { Ok(()) }
    }

    fn prepare_group(&self, preparer: &mut Preparer<'a>, members: &mut Vec<Member>) -> Result<RecordSteps> {
        members.iter_mut().try_for_each(|member| self.check_only_file(preparer, member))?;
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
        let wait = steps.iter().map(|step| step.history.wait).max().unwrap_or(Wait::No);
        let (is_in_order, is_barrier) = (wait >= Wait::Barrier, wait == Wait::Barrier);
        let mut placer = Placer { extraction: self, restorer: &mut preparer.restorer };
        for (member, step) in
            members.iter().zip(&mut steps).filter(|(_, step)| !is_in_order && step.history.wait == Wait::No)
        {
            if !member.entry().is_file() && member.row.origin.is_none() && member.uncertainty.is_none() {
                step.outcome = Some(placer.without_content(member, EntryPath::unused(self.path(member))));
            }
        }
        Ok(RecordSteps {
            steps,
            stop,
            open: None,
            is_in_order,
            is_barrier,
            notices: std::mem::take(&mut preparer.restorer.notices),
        })
    }

    /// Prepares any record that is not a group.
    fn prepare_large(&self, preparer: &mut Preparer<'a>, record: &mut Record) -> Result<RecordSteps> {
        let mut open = preparer.open.clone();
        let is_barrier = match (record, &open) {
            (Record::Open(member), _) => {
                self.prepare_open(preparer, member)?;
                open = preparer.open.clone();
                // The collector begins the file, and the workers must not get its blocks before that.
                open.as_ref().is_some_and(|open| open.history.wait != Wait::No && !open.is_in_order)
            }
            (Record::Piece(block), Some(open)) => {
                let size = block.place.data().end.saturating_sub(open.member.data_offset);
                preparer.quota.check(open.member.entry(), size).map(|()| false)?
            }
            (Record::Closed(member), Some(open)) => {
                self.limit_mode(member);
                preparer.quota.close(member.entry())?;
                preparer.names.close(member, self.path(member));
                preparer.open = None;
                open.history.wait == Wait::Barrier
            }
            _ => false,
        };
        let notices = mem::take(&mut preparer.restorer.notices);
        Ok(RecordSteps { open, is_barrier, notices, ..RecordSteps::default() })
    }

    fn prepare_open(&self, preparer: &mut Preparer<'a>, member: &mut Member) -> Result<()> {
        member.is_selected &= strip(member.entry().name_bytes(), self.options.strip_components).is_some();
        if !member.is_selected {
            return Ok(());
        }
        self.check_only_file(preparer, member)?;
        let path = self.path(member);
        preparer.quota.open(member.entry(), path)?;
        let history = preparer.names.take(member, path);
        // A file that was stored from a stream has size 0 here, and may be of any length.
        let is_short = (1..MIN_BLOCKS_FOR_BARRIER * self.block_size as u64).contains(&member.entry().size);
        let is_in_order = history.wait != Wait::No && is_short;
        let (file, failure, extents) = Default::default();
        let open = LargeExtraction { member: member.clone(), history, is_in_order, file, failure, extents };
        if open.history.wait == Wait::No {
            open.begin(&mut preparer.restorer, EntryPath::unused(path));
            // If the file cannot be made, its blocks need no decoding.
            member.is_selected = open.file.get().is_some();
        }
        preparer.open = Some(Arc::new(open));
        Ok(())
    }
}

impl<'a> Consumer for Extraction<'a> {
    type TaskState = RecordSteps;
    type Preparer = Preparer<'a>;

    const ACTIVITY: Activity = Activity::Write;

    fn prepare(&self, preparer: &mut Preparer<'a>, record: &mut Record) -> Result<RecordSteps> {
        if preparer.has_stopped {
            return Err(Error::Cancelled);
        }
        if preparer.follows_barrier {
            preparer.restorer = Restorer::new(self.destination);
        }
        let steps = match record {
            Record::Group(members, _) => self.prepare_group(preparer, members)?,
            _ => self.prepare_large(preparer, record)?,
        };
        preparer.follows_barrier = steps.is_barrier;
        Ok(steps)
    }

    fn is_barrier(steps: &RecordSteps) -> bool {
        steps.is_barrier
    }

    fn consume(&self, record: &Record, state: &mut RecordSteps, block: Option<(BlockPlace, &[u8])>) {
        match (record, &state.open, block) {
            (Record::Piece(_), Some(open), Some((place, original))) if !open.is_in_order => open.write(place, original),
            (Record::Group(members, _), ..) if !state.is_in_order => {
                let mut restorer = Restorer::new(self.destination);
                let mut placer = Placer { extraction: self, restorer: &mut restorer };
                for (member, step) in members.iter().zip(&mut state.steps) {
                    let is_usable = member.uncertainty.is_none() && member.entry().state != FileState::Incomplete;
                    if step.outcome.is_none()
                        && step.history.wait == Wait::No
                        && is_usable
                        && !self.destination.is_stopping()
                    {
                        step.outcome = placer.try_restore(member, EntryPath::unused(self.path(member)), block, false);
                    }
                }
                state.notices.append(&mut restorer.notices);
            }
            _ => {}
        }
    }

    fn is_done_with_block(record: &Record, state: &RecordSteps) -> bool {
        match (record, &state.open) {
            (Record::Piece(_), Some(open)) => !open.is_in_order,
            (Record::Group(..), _) => state.steps.iter().all(|step| step.outcome.is_some()),
            _ => false,
        }
    }
}
