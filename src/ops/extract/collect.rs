//! The collector of an extraction restores the entries that had to wait, salvages damaged files, and gives all notices.

use std::collections::HashSet;
use std::io;

use rustix::io::Errno;

use super::names::{NameHistory, Wait};
use super::place::Placer;
use super::prepare::{Extraction, LargeExtraction, RecordSteps, RestoreStep};
use super::replaced::ReplacedFiles;
use super::written::StoredName;
use crate::api::path::{NameHash, as_path, split};
use crate::api::setting::SPOOL_DATA;
use crate::api::{Error, Existing, FileState, IoContext, Notice, NoticeKind, Result};
use crate::format::index::BlockPlace;
use crate::reader::content::span::stored_parts;
use crate::reader::decode::collect::DecodedRecords;
use crate::reader::decode::task::DecodeTask;
use crate::reader::records::record::{Member, Record, Uncertainty};
use crate::sys::threads::locked;
use crate::tree::restore::Restorer;
use crate::tree::restore::destination::Restored;
use crate::tree::restore::open_parent::EntryPath;

const DAMAGED_MARK: &[u8] = b".warpack-damaged";
const MAX_NAME: usize = 255;

pub(super) struct ExtractCollector<'a, 'b, 'c> {
    extraction: &'a Extraction<'b>,
    decoded: &'a mut DecodedRecords<'c, RecordSteps>,
    restorer: Restorer<'b>,
    /// The stored paths at which this job has written nothing, so a later entry may not simply replace what is there.
    unwritten: HashSet<NameHash>,
    replaced: ReplacedFiles,
    /// The highest entry number so far. Entries that only the index could name come after their turn.
    last_number: u64,
}

impl<'a, 'b, 'c> ExtractCollector<'a, 'b, 'c> {
    pub fn new(extraction: &'a Extraction<'b>, decoded: &'a mut DecodedRecords<'c, RecordSteps>) -> Self {
        Self {
            extraction,
            decoded,
            restorer: Restorer::new(extraction.destination),
            unwritten: HashSet::new(),
            replaced: ReplacedFiles::default(),
            last_number: 0,
        }
    }

    pub fn run(mut self) -> Result<()> {
        while let Some(task) = self.decoded.next()? {
            let (block, DecodeTask { record, state, shared_files, .. }) = (task.decoded_block(), task);
            state.notices.into_iter().for_each(&mut *self.decoded.damage_log.notify);
            match (record, state.open) {
                (Record::Group(members, _), _) => self.group(&members, state.steps, block, shared_files)?,
                (Record::Open(_), Some(open)) if open.history.wait != Wait::No => {
                    let entry_path = self.entry_path(&open.member, &open.history);
                    open.begin(&mut self.restorer, entry_path);
                }
                (Record::Piece(_), open) => self.piece(open.as_deref(), block, shared_files > 0)?,
                (Record::Closed(member), Some(open)) => self.close(&member, &open)?,
                _ => {}
            }
            self.restorer.notices.drain(..).for_each(&mut *self.decoded.damage_log.notify);
            state.stop.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    fn placer(&mut self) -> Placer<'_, 'b> {
        Placer { extraction: self.extraction, restorer: &mut self.restorer }
    }

    fn entry_path<'m>(&self, member: &'m Member, history: &NameHistory) -> EntryPath<'m>
    where
        'b: 'm,
    {
        let supersedes = history.repeats && !self.unwritten.contains(&NameHash::of(member.entry().name_bytes()));
        EntryPath { path: self.extraction.path(member), supersedes, has_case_clash: history.has_case_clash }
    }

    /// Forgets the member's name for the file that had it, so that no link or duplicate is made from the wrong file. If
    /// a stream may still need that file's content, the content is saved first.
    fn displace(&mut self, member: &Member, history: &NameHistory) -> Result<()> {
        let Some(origin) = &history.displaces else { return Ok(()) };
        let (files, name) = (&self.extraction.written, StoredName::of(member.entry()));
        let Some(written) = locked(files).get(origin) else { return Ok(()) };
        // A later entry may refer to the file through a name that this job did not write.
        let may_be_needed =
            self.decoded.source.is_stream() && (self.extraction.is_partial || !self.unwritten.is_empty());
        if may_be_needed
            && !locked(files).has_other_name(origin, name)
            && let Some((file, start)) = self.placer().reopen(origin, &written)
        {
            let temp = self.decoded.source.temp_space(&self.extraction.options.read);
            let saved = self.replaced.save(&temp, &file, start, &written.extents);
            locked(files).set_saved(origin, saved.or_cannot(SPOOL_DATA, &temp.directory)?);
        }
        locked(files).remove_name(origin, name);
        Ok(())
    }

    fn is_whole(&self, member: &Member) -> bool {
        member.entry().state != FileState::Incomplete && self.decoded.damage_log.losses(member).is_empty()
    }

    fn group(
        &mut self,
        members: &[Member],
        steps: Vec<RestoreStep>,
        block: Option<BlockPlace>,
        shared_files: usize,
    ) -> Result<()> {
        let has_shared_data = |member: &Member| member.row.is_shared && member.has_own_data();
        if shared_files > members.iter().filter(|member| has_shared_data(member)).count() {
            self.decoded.keep_block()?;
        }
        for (member, step) in members.iter().zip(steps) {
            let entry_path = self.entry_path(member, &step.history);
            self.displace(member, &step.history)?;
            let outcome = match step.outcome {
                Some(outcome) => Some(outcome),
                None => self.restore(member, entry_path, block)?,
            };
            if has_shared_data(member) && !matches!(outcome, Some(Ok(()))) {
                self.decoded.keep_block()?;
            }
            self.conclude(member, entry_path, outcome)?;
        }
        Ok(())
    }

    /// Restores a member that the workers have left. Returns `None` if the member is not whole.
    fn restore(
        &mut self,
        member: &Member,
        entry_path: EntryPath,
        block: Option<BlockPlace>,
    ) -> Result<Option<Restored>> {
        self.decoded.source.control.check()?;
        if self.is_whole(member) {
            let mut placer = Placer { extraction: self.extraction, restorer: &mut self.restorer };
            let block = block.map(|place| (place, self.decoded.results.bytes()));
            if let Some(outcome) = placer.try_restore(member, entry_path, block, true) {
                return Ok(Some(outcome));
            }
            if let Some(outcome) = self.assemble(member, entry_path, None, false)? {
                return Ok(Some(outcome));
            }
        }
        if self.extraction.options.keep_damaged && member.entry().is_file() {
            let path = marked(entry_path.path);
            let outcome = self.assemble(member, EntryPath::unused(&path), block, true)?;
            self.report_salvage(member, &path, outcome.unwrap_or(Ok(())))?;
        }
        Ok(None)
    }

    /// Writes a file from blocks that are decoded again, or from `block` if that holds the file's own data. If any are
    /// lost it returns `None`, unless `is_salvage` is set.
    fn assemble(
        &mut self,
        member: &Member,
        entry_path: EntryPath,
        block: Option<BlockPlace>,
        is_salvage: bool,
    ) -> Result<Option<Restored>> {
        let mut assembly = match self.placer().begin(member, entry_path) {
            Ok(assembly) => assembly,
            Err(failure) => return Ok(Some(Err(failure))),
        };
        let (data, mut added) = (member.data(), Ok(()));
        if let Some(place) = block.filter(|_| member.has_own_data()) {
            added = assembly.add(0, member.bytes_in(place, self.decoded.results.bytes()));
        } else if member.has_own_data() && !is_salvage {
            return Ok(None);
        }
        let rereads = member.holder.is_some() && member.uncertainty != Some(Uncertainty::All);
        let parts =
            Vec::from_iter(stored_parts(self.decoded.earlier_blocks.places(), data.clone()).filter(|_| rereads));
        for (place, part) in parts {
            self.decoded.source.control.check()?;
            let is_lost = self.decoded.damage_log.has_lost(&place.data());
            if !is_lost && !self.decoded.earlier_blocks.has(self.decoded.source, place) {
                let reason = "the file that it is a copy of is not as it was extracted, and a stream cannot go back";
                return Ok(Some(Err(io::Error::other(reason).into())));
            }

            match self.decoded.reread(place, part.clone())? {
                Some(bytes) => added = added.and_then(|()| assembly.add(part.start - data.start, bytes)),
                None if is_salvage => {}
                None => return Ok(None),
            }
        }
        Ok(Some(added.and_then(|()| self.placer().finish(assembly, member, entry_path, !is_salvage))))
    }

    fn piece(&mut self, open: Option<&LargeExtraction>, block: Option<BlockPlace>, is_shared: bool) -> Result<()> {
        let mut is_written = false;
        if let Some(open) = open {
            if let Some(place) = block.filter(|_| open.is_in_order) {
                open.write(place, self.decoded.results.bytes());
            }
            let mut failure = locked(&open.failure);
            *failure = failure.take().map(|failure| unless_fatal(&open.member, failure)).transpose()?;
            is_written = failure.is_none();
        }
        // If the file turns out to be damaged, its duplicates are salvaged from its blocks.
        if is_shared && (!is_written || self.extraction.options.keep_damaged) {
            self.decoded.keep_block()
        } else {
            Ok(())
        }
    }

    fn close(&mut self, member: &Member, open: &LargeExtraction) -> Result<()> {
        let (entry_path, failure) = (self.entry_path(member, &open.history), locked(&open.failure).take());
        self.displace(member, &open.history)?;
        let outcome = match (failure, open.file.get()) {
            (Some(failure), _) => Some(Err(failure)),
            (None, Some(file)) if self.is_whole(member) => {
                let mut extents = std::mem::take(&mut *locked(&open.extents));
                extents.retain(|extent| extent.offset + u64::from(extent.size) <= member.entry().size);
                extents.sort_unstable_by_key(|extent| extent.offset);
                let finished = self.restorer.finish_large_file(file, entry_path, member.entry());
                Some(finished.map(|()| self.placer().remember(member, entry_path, || extents.into())))
            }
            (None, Some(file)) if self.extraction.options.keep_damaged => {
                let path = marked(entry_path.path);
                let outcome = self.restorer.finish_large_file(file, EntryPath::unused(&path), member.entry());
                self.report_salvage(member, &path, outcome).map(|()| None)?
            }
            _ => None,
        };
        self.conclude(member, entry_path, outcome)
    }

    fn report_salvage(&mut self, member: &Member, path: &[u8], outcome: Restored) -> Result<()> {
        let notice = match outcome {
            Ok(()) => Notice::new(member.entry().path(), NoticeKind::Salvaged(as_path(path).into())),
            Err(failure) => Notice::new(as_path(path), unless_fatal(member, failure)?),
        };
        self.restorer.notices.push(notice);
        Ok(())
    }

    fn conclude(&mut self, member: &Member, entry_path: EntryPath, outcome: Option<Restored>) -> Result<()> {
        let name = || NameHash::of(member.entry().name_bytes());
        match outcome {
            // The older version is removed, so that it does not pass for the one that is lost.
            None if entry_path.supersedes && member.number >= self.last_number => {
                self.restorer.remove_entry(entry_path);
                self.unwritten.insert(name());
            }
            Some(Ok(())) if self.unwritten.is_empty() => {}
            Some(Ok(())) => drop(self.unwritten.remove(&name())),
            _ => self.unwritten.extend((!entry_path.supersedes).then(name)),
        }
        self.last_number = self.last_number.max(member.number);
        self.decoded.damage_log.report(member);
        match outcome {
            Some(Err(NoticeKind::Exists)) if self.extraction.options.existing == Existing::Skip => {}
            Some(Err(failure)) => {
                (self.decoded.damage_log.notify)(Notice::new(member.entry().path(), unless_fatal(member, failure)?))
            }
            _ => {}
        }
        self.restorer.notices.drain(..).for_each(&mut *self.decoded.damage_log.notify);
        Ok(())
    }
}

/// Turns a failure that would recur for every later file, such as a full disk, into an error that ends the job.
fn unless_fatal(member: &Member, failure: NoticeKind) -> Result<NoticeKind> {
    let NoticeKind::WriteFailed(source) = failure else { return Ok(failure) };
    match Errno::from_io_error(&source) {
        Some(Errno::CANCELED) => Err(Error::Cancelled),
        Some(Errno::NOSPC | Errno::DQUOT | Errno::IO | Errno::ROFS) => {
            Err(Error::Io { path: member.entry().path().into(), action: "write", source })
        }
        _ => Ok(NoticeKind::WriteFailed(source)),
    }
}

fn marked(path: &[u8]) -> Vec<u8> {
    let excess = (split(path).1.len() + DAMAGED_MARK.len()).saturating_sub(MAX_NAME);
    [&path[..path.len() - excess], DAMAGED_MARK].concat()
}
