//! Writes a damaged archive again: as it was, if its parity allows, and otherwise with all that is left.

use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::sync::Arc;

use super::held_inputs::repair_notices;
use super::input::{OldArchive, open_locked};
use super::job::{self, AnyTarget};
use crate::api::{
    BLOCK_SIZES, CreateOptions, Error, IoContext, Notice, NoticeKind, ReadOptions, Result, Severity, Summary,
    catch_damage,
};
use crate::engine::Engine;
use crate::engine::workload::Workload;
use crate::frames::encryption::inherit::encryption_for;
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
        let mut target = Target::open(output, options.into(), &control)?;
        let mut source = open_locked(archive, options, &control)?;
        target.refuse_inputs(&source.files)?;

        let workload = Workload::Decode { block_size: *BLOCK_SIZES.start() };
        source.mend_on(JobResources::open(&self.on_cpu(), workload, &control)?.parity_threads());
        let mut frame_damage = Vec::new();
        source.check_frames(&mut |damage| frame_damage.push(damage))?;
        let has_other_parity = options.parity.is_some_and(|parity| Some(parity) != source.header.parity());
        if has_other_parity || options.encryption.is_some() || reading.keys.are_given() {
            source.unlock(&reading.keys)?;
        } else if !frame_damage.is_empty() {
            source.unlock_if_possible(&reading.keys)?;
        }
        let has_other_key =
            encryption_for(options.encryption.as_ref(), [&source])?.is_some_and(|new| !new.is_inherited());
        let is_same = frame_damage.is_empty() && !has_other_parity && !has_other_key;

        let (source, mut lost) = (Arc::new(source), HashSet::new());
        let verdict = if source.is_locked() {
            let mut damage_log = DamageLog::new(&source.name, notify);
            frame_damage.iter().for_each(|&damage| damage_log.damage(damage));
            damage_log.verdict()
        } else {
            target.refuse_inputs(Bases::find(&source, &reading.base_paths)?.files())?;
            match find_losses(self, &source, &reading, &mut lost, notify) {
                // Sound frames are the original whatever has become of a base.
                Err(Error::MissingBase { .. }) if is_same => Ok(()),
                Err(Error::Damaged { path, .. }) if is_same && path != source.name => Ok(()),
                Err(error @ Error::Damaged { .. }) => Err(error),
                other => other.map(Ok)?,
            }
        };
        if verdict.is_ok() && is_same {
            let summary = write_copy(&mut target, options.sync, |write| {
                source.copy_frames(write).and_then(|()| summary_of(&source))
            })?;
            repair_notices(&source).into_iter().for_each(notify);
            return Ok(summary);
        }

        source.volumes.iter().flat_map(|volumes| volumes.notices()).for_each(&mut *notify);
        if source.is_locked() {
            write_copy(&mut target, options.sync, |write| source.copy_damaged(write))?;
            notify(Notice::new(&target.name, NoticeKind::StillDamaged));
            return verdict.and_then(|()| summary_of(&source));
        }
        let salvaged = Notice::new(&source.name, NoticeKind::Salvaged(target.name.clone()));
        let source = Arc::into_inner(source).expect("the job that shared the archive has ended");
        let summary =
            job::write_staying(self, (whole_entries(source, &lost, &reading)?, target), (options, &control), notify)?;
        verdict.map(|()| summary).inspect_err(|_| notify(salvaged))
    }
}

/// Verifies the archive, and notes the numbers of the entries that are lost.
fn find_losses<'a>(
    engine: &Engine,
    source: &Arc<FrameReader<'a>>,
    options: &'a ReadOptions,
    lost: &mut HashSet<u64>,
    notify: &mut dyn FnMut(Notice),
) -> Result<()> {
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
