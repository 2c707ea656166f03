//! Lists an archive's entries without decoding any file data.

use std::collections::HashSet;
use std::ops::ControlFlow;

use crate::entry::NameHash;
use crate::error::survive;
use crate::format::header::Header;
use crate::read::index::Index;
use crate::read::ledger::Ledger;
use crate::read::record::Record;
use crate::read::records::Records;
use crate::read::select::Selection;
use crate::read::source::Source;
use crate::{Entry, Input, Notice, ReadOptions, Result};

/// Passes each selected entry to `visit`, in order, until that breaks off. Of the entries with one path,
/// only the last is passed.
///
/// Of a file, only the index is read, unless that is damaged. A stream is read to its end.
pub fn list(
    input: Input,
    options: &ReadOptions,
    notify: &mut dyn FnMut(Notice),
    visit: &mut dyn FnMut(&Entry) -> ControlFlow<()>,
) -> Result<()> {
    let (mut selection, source) = (Selection::new(options)?, Source::open(input, &options.control.begin_job())?);
    let (mut records, mut ledger) =
        (Records::new(&source, Index::if_sound(&source)?), Ledger::new(&source.name, notify));
    // A later entry may supersede an earlier one, or show that a glob was meant literally.
    let must_wait = source.header.has(Header::NAMES_MAY_REPEAT) || selection.has_globs();
    let (mut waiting, mut body) = (Vec::new(), Vec::new());
    while let Some(mut record) = records.next()? {
        if let Record::Damage(damage) = record {
            ledger.damage(damage);
        }
        if let Some(head) = record.block().and_then(|block| block.head).filter(|_| source.is_stream()) {
            body.resize(head.body_size(), 0);
            let checked = head.read_body(&source, &mut body).and_then(|()| head.layout(&source, &body));
            survive(checked)?.err().into_iter().for_each(|damage| ledger.damage(damage));
        }
        for entry in record.closed().iter().map(|member| member.entry()).filter(|entry| selection.takes(entry)) {
            if must_wait {
                waiting.push(entry.clone());
            } else if visit(entry).is_break() {
                return ledger.verdict();
            }
        }
    }
    drop(records);

    let mut later_names = HashSet::new();
    let wins: Vec<bool> =
        waiting.iter().rev().map(|entry| later_names.insert(NameHash::of(entry.name_bytes()))).collect();
    let winners = waiting.iter().zip(wins.into_iter().rev()).filter(|&(entry, wins)| wins && selection.takes(entry));
    let _ = winners.map(|(entry, _)| entry).try_for_each(visit);
    selection.unmatched().for_each(&mut *ledger.notify);
    ledger.verdict()
}
