//! Lists an archive's entries without decoding any file data.

use std::collections::HashSet;
use std::ops::ControlFlow;

use super::links::{Inode, Links};
use crate::entry::{NameHash, as_path};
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
/// only the last is passed, and a hard link names only an entry that was not so replaced.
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
    let mut links = source.header.has(Header::NAMES_MAY_REPEAT).then(Links::default);
    let must_wait = links.is_some() || selection.has_globs();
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
        for member in record.closed().iter() {
            links.iter_mut().for_each(|links| links.add(member));
            if !selection.takes(member.entry()) {
                continue;
            }
            if must_wait {
                waiting.push((member.entry().clone(), Inode::of(member)));
            } else if visit(member.entry()).is_break() {
                return ledger.verdict();
            }
        }
    }
    drop(records);

    let mut later_names = HashSet::new();
    let wins: Vec<bool> =
        waiting.iter().rev().map(|(entry, _)| later_names.insert(NameHash::of(entry.name_bytes()))).collect();
    for ((mut entry, inode), wins) in waiting.into_iter().zip(wins.into_iter().rev()) {
        if let (Some(links), Some(inode), Some(_)) = (&links, inode, &entry.hard_link) {
            let first = links.names_of(inode).next().filter(|&first| first != entry.name_bytes());
            entry.hard_link = first.map(|first| as_path(first).into());
        }
        if wins && selection.takes(&entry) && visit(&entry).is_break() {
            break;
        }
    }
    selection.unmatched().for_each(&mut *ledger.notify);
    ledger.verdict()
}
