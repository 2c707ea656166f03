//! Writes a damaged archive again: as it was, if its parity allows, and otherwise with all that is left.

use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::sync::Arc;

use super::input::{OldArchive, open_locked};
use super::job::{self, AnyTarget};
use crate::api::{
    BLOCK_SIZES, CreateOptions, Damage, Error, IoContext, Notice, NoticeKind, ReadOptions, Result, Severity, Summary,
    catch_damage,
};
use crate::engine::Engine;
use crate::engine::workload::Workload;
use crate::frames::encryption::inherit::encryption_for;
use crate::frames::parity::threads::ParityThreads;
use crate::frames::reader::FrameReader;
use crate::ops::create::builder::refuse_options_of_create;
use crate::ops::verify::check_entries;
use crate::pipeline::JobResources;
use crate::reader::bases::Bases;
use crate::reader::damage_log::DamageLog;
use crate::reader::decode::ReadJob;
use crate::reader::indexed::IndexedArchive;
use crate::reader::records::record::Member;
use crate::reader::select::Selection;
use crate::storage::output::Target;
use crate::storage::{Input, Output};

/// Small frames are gathered up to this size, so that each does not cost a write.
const BUFFER_SIZE: usize = 256 << 10;

/// Writes `archive` to `output` as it was before any damage, byte for byte. That needs no key, and `archive` stays as it is.
///
/// If there is no parity, or the damage is beyond it, the output is a sound archive of all the entries that are whole.
/// The others go to `notify`, and the result is [`Error::Damaged`]. For that, an encrypted archive needs its key; without
/// it, the output is only mended as far as the parity reaches.
///
/// Options that ask for other parity or another key are applied, and the bytes then differ.
pub fn repair(
    archive: Input,
    output: Output,
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    Engine::new(options.engine).repair(archive, output, options, notify)
}

impl Engine {
    /// [`repair`], on this engine.
    pub fn repair(
        &self,
        archive: Input,
        output: Output,
        options: &CreateOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        refuse_options_of_create(options)?;
        let options = &CreateOptions { engine: self.options, ..options.clone() };
        let (reading, control) = (options.for_reading(), options.control.begin_job());
        let mut target = Target::open(output, options.into(), &options.remote, &control)?;
        let source = open_locked(archive, options, &control)?;
        target.refuse_inputs(&source.places)?;
        if source.volumes.as_ref().is_some_and(|volumes| volumes.has_place_for(&target.name)) {
            return Err(Error::IsInput(target.name));
        }
        let workload = Workload::Decode { block_size: *BLOCK_SIZES.start() };
        let threads = JobResources::open(&self.on_cpu(), workload, &control)?.parity_threads();
        let Survey { mut source, first_damage, remaining } = Survey::of(source, &threads)?;

        let has_other_parity = options.parity.is_some_and(|parity| Some(parity) != source.header.parity());
        if has_other_parity || options.encryption.is_some() || reading.keys.are_given() {
            source.unlock(&reading.keys)?;
        } else if !remaining.is_empty() {
            source.unlock_if_possible(&reading.keys)?;
        }
        if source.is_locked() && !remaining.is_empty() {
            return copy_damaged(&source, &remaining, (target, options.sync), notify);
        }
        let has_other_key =
            encryption_for(options.encryption.as_ref(), [&source])?.is_some_and(|new| !new.is_inherited());
        let may_copy = remaining.is_empty() && !has_other_parity && !has_other_key;

        let (source, mut lost) = (Arc::new(source), HashSet::new());
        let verdict = match source.is_locked() {
            true => Ok(()),
            false => find_losses(self, (&source, &target), &reading, &mut lost, notify),
        };
        let verdict = match verdict {
            // Sound frames are the original, whatever has become of a base.
            Err(Error::MissingBase { .. }) if may_copy => Ok(()),
            Err(Error::Damaged { path, .. }) if may_copy && path != source.name => Ok(()),
            Ok(()) | Err(Error::Damaged { .. }) => verdict,
            Err(error) => return Err(error),
        };
        let closing = match verdict {
            Ok(()) => first_damage.map(NoticeKind::Repaired),
            Err(_) => Some(NoticeKind::Salvaged(target.name.clone())),
        };
        let closing = closing.map(|kind| Notice::new(&source.name, kind));
        let summary = if verdict.is_ok() && may_copy {
            write_copy(&mut target, options.sync, |write| source.copy_frames(write).and_then(|()| summary_of(&source)))?
        } else {
            source.volume_notices().into_iter().filter(|_| verdict.is_err()).for_each(&mut *notify);
            let source = Arc::into_inner(source).expect("the job that shared the archive has ended");
            let notify = &mut |notice: Notice| {
                if !matches!(notice.kind, NoticeKind::Repaired(_)) {
                    notify(notice);
                }
            };
            job::write_staying(self, (whole_entries(source, &lost, &reading)?, target), (options, &control), notify)?
        };
        closing.into_iter().for_each(notify);
        verdict.map(|()| summary)
    }
}

/// What the frames of an archive show, without a key.
struct Survey {
    source: FrameReader<'static>,
    first_damage: Option<Damage>,
    /// The damage that is left once parity has been used, and frames that have moved are back in their places.
    remaining: Vec<Damage>,
}

impl Survey {
    fn of(mut source: FrameReader<'static>, threads: &ParityThreads) -> Result<Self> {
        let check = |source: &FrameReader| {
            let mut found = Vec::new();
            source.mend_on(threads.clone());
            source.check_frames(&mut |damage| found.push(damage)).map(|()| found)
        };
        let mut remaining = check(&source)?;
        let first_damage = source.mended().first().or(remaining.first()).copied();
        if !remaining.is_empty() {
            source = source.realigned()?;
            remaining = check(&source)?;
        }
        Ok(Self { source, first_damage, remaining })
    }
}

/// Without its key, an archive can only be mended as far as its parity reaches.
fn copy_damaged(
    source: &FrameReader,
    damage: &[Damage],
    (mut target, sync): (AnyTarget, bool),
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    let mut damage_log = DamageLog::new(&source.name, notify);
    damage.iter().for_each(|&damage| damage_log.damage(damage));
    write_copy(&mut target, sync, |write| source.copy_damaged(write))?;
    let still_damaged = Notice::new(&target.name, NoticeKind::StillDamaged);
    source.volume_notices().into_iter().chain([still_damaged]).for_each(&mut *damage_log.notify);
    damage_log.verdict().and_then(|()| summary_of(source))
}

/// Verifies the archive, and notes the numbers of the entries that are lost.
fn find_losses<'a>(
    engine: &Engine,
    (source, target): (&Arc<FrameReader<'a>>, &AnyTarget),
    options: &'a ReadOptions,
    lost: &mut HashSet<u64>,
    notify: &mut dyn FnMut(Notice),
) -> Result<()> {
    target.refuse_inputs(&Bases::find(source, options)?.places())?;
    let job = ReadJob::of(engine, Arc::clone(source), options, Selection::new(options)?)?;
    let notify = &mut |notice: Notice| {
        if notice.severity() == Severity::Damage {
            notify(notice);
        }
    };
    check_entries(job, notify, &mut |number| _ = lost.insert(number)).map(drop)
}

/// Commits the target after `copy` has passed all its bytes to the function that it gets.
fn write_copy<T>(
    target: &mut AnyTarget,
    sync: bool,
    copy: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<T>,
) -> Result<T> {
    let mut out = BufWriter::with_capacity(BUFFER_SIZE, &mut target.sink);
    let copied = copy(&mut |bytes| out.write_all(bytes).or_cannot("write", &target.name))?;
    out.flush().or_cannot("write", &target.name)?;
    drop(out);
    target.commit(sync).map(|()| copied)
}

/// The counts are 0 if the trailer is sealed.
fn summary_of(source: &FrameReader) -> Result<Summary> {
    let trailer = (!source.is_locked()).then(|| catch_damage(source.trailer())).transpose()?.and_then(Result::ok);
    let (entries, data_size) = trailer.map_or((0, 0), |trailer| (trailer.entry_count, trailer.data_size));
    Ok(Summary::of_copy(entries, data_size, source.known_size()))
}

/// The archive as a scan finds it, with all entries staying but the `lost` ones.
fn whole_entries(source: FrameReader<'static>, lost: &HashSet<u64>, options: &ReadOptions) -> Result<OldArchive> {
    let (archive, mut members) = IndexedArchive::of_scan(source, options)?;
    members.sort_by_key(|member| member.number);
    // Entries may be missing altogether, and an edit counts origins among those that it has.
    let numbers = Vec::from_iter(members.iter().map(|member| member.number));
    let mut are_whole = Vec::new();
    for (place, Member { row, number, .. }) in members.iter_mut().enumerate() {
        let origin = row.origin.map(|origin| {
            numbers[..place].binary_search(&origin.number()).ok().map(|found| origin.with_number(found as u64))
        });
        are_whole.push(!lost.contains(number) && origin != Some(None));
        row.origin = origin.flatten();
    }
    let mut old = OldArchive { is_superseded: true, ..OldArchive::with_members(archive, members, true) };
    old.stays.iter_mut().zip(are_whole).for_each(|(stays, is_whole)| *stays &= is_whole);
    Ok(old)
}
