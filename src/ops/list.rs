//! Lists an archive's entries without decoding any file data.

use std::ops::ControlFlow;

use crate::api::{Entry, Notice, ReadOptions, Result, catch_damage};
use crate::format::header::Header;
use crate::format::row;
use crate::frames::reader::FrameReader;
use crate::reader::catalog::index::Index;
use crate::reader::catalog::latest::FinalEntries;
use crate::reader::damage_log::DamageLog;
use crate::reader::held_text::HeldText;
use crate::reader::records::Records;
use crate::reader::records::record::Record;
use crate::reader::select::Selection;
use crate::storage::Input;

/// Passes each selected entry to `visit`, in order, until `visit` breaks off. Of the entries with one path, only the
/// last is passed, and a hard link never names an entry that was replaced.
///
/// Only the index is read, unless that is damaged. A stream is read to its end.
pub fn list(
    input: Input,
    options: &ReadOptions,
    notify: &mut dyn FnMut(Notice),
    visit: &mut dyn FnMut(&Entry) -> ControlFlow<()>,
) -> Result<()> {
    let (mut selection, source) = (Selection::new(options)?, FrameReader::open(input, options)?);
    let held_text = &HeldText::within(options.engine.memory);
    let (mut records, mut damage_log) =
        (Records::new(&source, held_text, Index::if_sound(&source)?), DamageLog::new(&source.name, notify));
    // A later entry may supersede an earlier one, or show that a glob was meant literally.
    let may_repeat = source.header.has(Header::NAMES_MAY_REPEAT);
    let (mut final_entries, mut waiting, mut body) = (FinalEntries::default(), Vec::new(), Vec::new());
    while let Some(mut record) = records.next()? {
        if let Record::Damage(damage) = record {
            damage_log.damage(damage);
        }
        if let Some(head) = record.block().and_then(|block| block.head).filter(|_| source.is_stream()) {
            let checked = head.inspect(&source, &mut body);
            catch_damage(checked)?.err().into_iter().for_each(|damage| damage_log.damage(damage));
        }
        for member in record.closed().iter() {
            let is_selected = selection.takes(member.entry());
            if may_repeat {
                // An entry that is not selected still decides what a hard link is listed with.
                final_entries.add(member, held_text)?;
            } else if is_selected && selection.has_globs() {
                held_text.add(row::text_size(member.entry()))?;
                waiting.push(member.entry().clone());
            } else if is_selected && visit(member.entry()).is_break() {
                source.notices().into_iter().for_each(&mut *damage_log.notify);
                return damage_log.verdict();
            }
        }
    }
    drop(records);

    let _ = final_entries
        .finish()
        .chain(waiting)
        .filter(|entry| selection.takes(entry))
        .try_for_each(|entry| visit(&entry));
    source.notices().into_iter().chain(selection.unmatched()).for_each(&mut *damage_log.notify);
    damage_log.verdict()
}
