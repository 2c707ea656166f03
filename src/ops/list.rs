//! Lists an archive's entries without decoding any file data.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use crate::api::path::NameHash;
use crate::api::survive;
use crate::api::{Entry, Notice, ReadOptions, Result};
use crate::format::header::Header;
use crate::format::row;
use crate::frames::reader::FrameReader;
use crate::reader::catalog::index::Index;
use crate::reader::damage_log::DamageLog;
use crate::reader::records::Records;
use crate::reader::records::record::{Inode, Record};
use crate::reader::select::Selection;
use crate::storage::Input;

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
    let (mut selection, source) = (Selection::new(options)?, FrameReader::open(input, options)?);
    let (mut records, mut damage_log) =
        (Records::new(&source, Index::if_sound(&source)?), DamageLog::new(&source.name, notify));
    // A later entry may supersede an earlier one, or show that a glob was meant literally.
    let may_repeat = source.header.has(Header::NAMES_MAY_REPEAT);
    let must_wait = may_repeat || selection.has_globs();
    let (mut waiting, mut body) = (Vec::new(), Vec::new());
    while let Some(mut record) = records.next()? {
        if let Record::Damage(damage) = record {
            damage_log.damage(damage);
        }
        if let Some(head) = record.block().and_then(|block| block.head).filter(|_| source.is_stream()) {
            body.resize(head.body_size(), 0);
            let checked = head.read_body(&source, &mut body).and_then(|()| head.layout(&source, &body));
            survive(checked)?.err().into_iter().for_each(|damage| damage_log.damage(damage));
        }
        for member in record.closed().iter() {
            // Where names repeat, one that is not selected still decides what a hard link is listed with.
            if !selection.takes(member.entry()) && !may_repeat {
                continue;
            }
            if must_wait {
                source.held_text.add(row::text_size(member.entry()))?;
                waiting.push((member.entry().clone(), Inode::of(member)));
            } else if visit(member.entry()).is_break() {
                return damage_log.verdict();
            }
        }
    }
    drop(records);

    if may_repeat {
        drop_replaced(&mut waiting);
    }
    let _ = waiting.iter().map(|(entry, _)| entry).filter(|entry| selection.takes(entry)).try_for_each(visit);
    source.padding_notice().into_iter().chain(selection.unmatched()).for_each(&mut *damage_log.notify);
    damage_log.verdict()
}

/// Keeps the last entry of each path, and points each hard link at the first name that its file still has.
fn drop_replaced(entries: &mut Vec<(Entry, Option<Inode>)>) {
    let mut later_names = HashSet::new();
    entries.reverse();
    entries.retain(|(entry, _)| later_names.insert(NameHash::of(entry.name_bytes())));
    entries.reverse();
    let linked = entries.iter().filter(|(entry, _)| entry.hard_link.is_some()).filter_map(|(_, inode)| *inode);
    let mut first_names: HashMap<Inode, Option<Arc<Path>>> = linked.map(|inode| (inode, None)).collect();
    for (entry, inode) in entries {
        if let Some(first_name) = inode.and_then(|inode| first_names.get_mut(&inode)) {
            entry.hard_link.clone_from(first_name);
            first_name.get_or_insert_with(|| entry.path().into());
        }
    }
}
