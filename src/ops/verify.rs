//! Decodes and checks an archive, and writes nothing.

use std::collections::HashSet;
use std::sync::Arc;

use crate::api::path::NameHash;
use crate::api::{Damage, Error, Notice, NoticeKind, ReadOptions, Result, Summary};
use crate::engine::Engine;
use crate::format::header::{HEADER_SIZE, Header};
use crate::frames::reader::FrameReader;
use crate::reader::damage_log::DamageLog;
use crate::reader::decode::{ReadJob, Rereads};
use crate::reader::select::Selection;
use crate::storage::Input;

pub(super) const REPEATED_NAME: &str = "a name is repeated, though the header says that none is";

/// Decodes every block, checks every checksum, and checks the index against the frames. With a selection, it checks
/// what the selected entries need. Of an encrypted archive for which there is no key, it checks only the frames.
///
/// Each place of damage goes to `notify`, also if parity makes up for it, and so does each file that is not whole. If a
/// damaged archive has parity, [`NoticeKind::Repairable`] follows.
pub fn verify(input: Input, options: &ReadOptions, notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
    Engine::new(options.engine).verify(input, options, notify)
}

impl Engine {
    /// [`verify`], on this engine.
    pub fn verify(&self, input: Input, options: &ReadOptions, notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
        let (selection, mut source) = (Selection::new(options)?, FrameReader::open_locked(input, options)?);
        source.unlock_if_possible(&options.keys)?;
        let source = Arc::new(source);
        reporting_repair(&source, notify, |notify| match source.is_locked() {
            true => check_frames(&source, notify),
            false => check_entries(ReadJob::of(self, Arc::clone(&source), options, selection)?, notify, &mut |_| {}),
        })
    }
}

/// Runs the job without delivering any data. `on_loss` gets the number of each entry that is lost to damage.
pub(super) fn check_entries(
    mut job: ReadJob,
    notify: &mut dyn FnMut(Notice),
    on_loss: &mut dyn FnMut(u64),
) -> Result<Summary> {
    job.needs_originals = false;
    // Without a selection, the data of a hard link or a duplicate is checked with its origin.
    let rereads = job.selection.is_partial();
    if !rereads {
        job.rereads = Rereads::Nothing;
    }
    let mut names = (!job.source.header.has(Header::NAMES_MAY_REPEAT)).then(HashSet::new);
    let mut reread_data = HashSet::new();
    let checked = job.in_order(notify, |entries| {
        while let Some(member) = entries.advance()? {
            let name = NameHash::of(member.entry().name_bytes());
            let is_unchecked = rereads && member.row.origin.is_some() && reread_data.insert(member.data());
            if names.take_if(|names| !names.insert(name)).is_some() {
                entries.decoded.damage_log.damage(Damage { offset: HEADER_SIZE as u64, reason: REPEATED_NAME });
            }
            while is_unchecked && entries.chunk(u64::MAX)?.is_some() {}
            let lost = entries.finish()?.filter(|member| !entries.decoded.damage_log.losses(member).is_empty());
            lost.into_iter().for_each(|member| on_loss(member.number));
        }
        Ok(())
    });
    checked.map(|((), summary)| summary)
}

fn check_frames(source: &FrameReader, notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
    let mut damage_log = DamageLog::new(&source.name, notify);
    source.check_frames(&mut |damage| damage_log.damage(damage))?;
    let only_frames = Notice::new(&source.name, NoticeKind::OnlyFramesChecked);
    source.notices().into_iter().chain([only_frames]).for_each(&mut *damage_log.notify);
    damage_log.verdict().map(|()| Summary::of_copy(0, 0, source.known_size()))
}

/// Runs `check`, and reports the damage that parity has made up for as damage all the same, with what a repair would
/// achieve.
pub(super) fn reporting_repair(
    source: &FrameReader,
    notify: &mut dyn FnMut(Notice),
    check: impl FnOnce(&mut dyn FnMut(Notice)) -> Result<Summary>,
) -> Result<Summary> {
    let checked = check(&mut |notice: Notice| {
        if !(matches!(notice.kind, NoticeKind::NeedsRepair(_)) && notice.path == source.name) {
            notify(notice);
        }
    });
    let is_beyond_repair = match &checked {
        Err(Error::Damaged { path, .. }) if *path == source.name => true,
        Ok(_) | Err(Error::Damaged { .. }) if !source.mended().is_empty() => false,
        _ => return checked,
    };
    let mut is_repairable = (!source.is_stream()).then_some(!is_beyond_repair);
    // A selection, or a stripe that no frame has led to, may have left damage unseen.
    if is_repairable == Some(true) {
        source.check_frames(&mut |_| is_repairable = Some(false))?;
    }
    let mut damage_log = DamageLog::new(&source.name, notify);
    source.mended().into_iter().for_each(|damage| damage_log.damage(damage));
    if source.header.parity().is_some() {
        (damage_log.notify)(Notice::new(&source.name, NoticeKind::Repairable(is_repairable)));
    }
    checked.and_then(|summary| damage_log.verdict().map(|()| summary))
}
