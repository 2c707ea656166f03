//! Writes the top archive of a cluster's job. It lists all entries in the survey's order, and takes their data from the parts.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::create::CreatePlan;
use super::cut::Portioned;
use super::key;
use super::part::{open_part, path_in};
use super::part_list::slice_name;
use crate::api::path::as_path;
use crate::api::{Base, CreateOptions, Entry, Error, FileState, Notice, NoticeKind, Result, Summary};
use crate::format::row::{self, Origin, Row};
use crate::ops::create::builder::Builder;
use crate::reader::indexed::IndexedArchive;
use crate::reader::records::record::Member;
use crate::storage::Output;
use crate::storage::output::Target;
use crate::sys::threads::{CALLS_AT_ONCE, side_by_side};
use crate::tree::scan::item::{FolderOpener, Item};
use crate::tree::scan::walk::Tree;
use crate::tree::store::SourceSet;
use crate::writer::base::{BaseArchive, names};
use crate::writer::block_names::BlockNames;
use crate::writer::job::WriteJob;
use crate::writer::plan::BlockPlanner;
use crate::writer::task::PendingEntry;

impl CreatePlan {
    /// Writes the archive. `part_names` are what [`Engine::write_part`](crate::Engine::write_part) has returned, in the
    /// order of the tasks. The summary's `archive_size` includes the parts.
    pub fn finish(&self, part_names: &[String], notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
        if part_names.len() != self.parts.len() {
            return Err(Error::Usage(format!("the plan has {} parts, not {}", self.parts.len(), part_names.len())));
        }
        let key =
            self.key_name.as_ref().map(|name| key::open(&self.parts_directory, name, &self.options)).transpose()?;
        let options =
            CreateOptions { long: true, encryption: key.map(|(_, encryption)| encryption), ..self.options.clone() };
        let control = options.control.begin_job();
        let target = Target::open(Output::path(&self.archive), (&options).into(), &options.remote, &control)?;
        let (mut parts, mut bases) = (Vec::new(), Vec::<Base>::new());
        let open = |name: &String| open_part(&path_in(&self.parts_directory, name), &options, &control);
        for opened in part_names.chunks(CALLS_AT_ONCE).flat_map(|names| side_by_side(names, open)) {
            let ((identity, part), mut block_names) = (opened?, BlockNames::default());
            if !part.index.blocks.is_empty() {
                bases.push(names::listed_as(identity, &names::real_address(&part.source), target.directory.as_ref())?);
                block_names.archives.insert(0, bases.len() as u32);
            }
            parts.push((Arc::new(part), block_names));
        }
        let parts_size: u64 = parts.iter().map(|(part, _)| part.source.known_size()).sum();

        let mut job = WriteJob::open(&self.engine, target, &options, &control)?;
        job.bases = bases;
        let summary = Builder::run(job, self.traits, notify, |builder| {
            let linked = self.first_names.values().map(|&first| (first, None)).collect();
            let mut top = TopWriter {
                plan: self,
                planner: &mut builder.entries.planner,
                linked,
                sliced: None,
                strays: Tree::default(),
            };
            parts.into_iter().zip(&self.parts).try_for_each(|(part, files)| top.add_part(part, files))?;
            let strays = SourceSet::of_tree(top.strays, &options, &builder.entries.resources, None)?;
            builder.add_sources(strays)
        })?;
        self.unused_parts(part_names).into_iter().for_each(notify);
        Ok(Summary { archive_size: summary.archive_size + parts_size, ..summary })
    }

    /// Nothing removes a part, since a copy of an older archive may need it. A store is not listed.
    fn unused_parts(&self, part_names: &[String]) -> Option<Notice> {
        let used = HashSet::<&OsStr>::from_iter(part_names.iter().chain(&self.key_name).map(OsStr::new));
        let names = self.parts_directory.read_dir().ok()?.flatten().map(|child| child.file_name());
        let count = names.filter(|name| !used.contains(&**name)).count() as u64;
        (count > 0).then(|| Notice::new(&self.parts_directory, NoticeKind::UnusedParts(count)))
    }
}

struct TopWriter<'a> {
    plan: &'a CreatePlan,
    planner: &'a mut BlockPlanner<Item>,
    /// By its index, each file that has further names, once it has been added.
    linked: HashMap<usize, Option<LinkedFile>>,
    /// The worst state so far of the file whose slices are being added, and how much of it they have covered.
    sliced: Option<(FileState, u64)>,
    /// Further names whose first one is gone. No part has their data, so this archive stores it.
    strays: Tree,
}

#[derive(Clone, Copy)]
struct LinkedFile {
    label: u64,
    text_size: usize,
}

impl TopWriter<'_> {
    /// A file that its part lacks has been reported by the worker.
    fn add_part(&mut self, (part, block_names): (Arc<IndexedArchive>, BlockNames), files: &[Portioned]) -> Result<()> {
        let (mut members, mut labels) = (HashMap::new(), HashMap::new());
        part.members(|member| _ = members.insert(member.entry().name_bytes().to_vec(), member))?;
        let part = BaseArchive::new(part, Vec::new(), block_names);
        for file @ (number, _) in files {
            let item = &self.plan.items[*number];
            if let Some(first) = self.plan.first_names.get(number) {
                self.add_link(item, *first)?;
            } else if let Some(slice) = self.plan.slice_of(file) {
                self.add_slice(&part, *number, members.remove(&slice_name(item, &slice)), slice)?;
            } else if let Some(member) = members.remove(&item.name()) {
                let (data, number_in_part) = (member.data(), member.number);
                let mut pending = self.new_pending(*number, member.row);
                labels.extend(pending.row.is_shared.then_some((number_in_part, pending.label)));
                pending.row.origin =
                    pending.row.origin.and_then(|origin| Some(origin.with_number(*labels.get(&origin.number())?)));
                if pending.row.data_size() == 0 {
                    self.planner.add(pending)
                } else {
                    part.inherit(self.planner, pending, data)
                }?;
            }
        }
        Ok(())
    }

    fn new_pending(&mut self, number: usize, mut row: Row) -> PendingEntry<Item> {
        let item = &self.plan.items[number];
        row.entry.hard_link = None;
        // The first name may have been given to another file before its part was written.
        let is_same_file = || refreshed(item).is_ok_and(|now| now.status.id == item.status.id);
        if let Some(linked) = self.linked.get_mut(&number).filter(|_| !row.entry.is_directory() && is_same_file()) {
            *linked = Some(LinkedFile { label: self.planner.next_label, text_size: row::text_size(&row.entry) });
            row.is_shared = true;
        }
        let mut pending = self.planner.new_pending(row.entry);
        (pending.row.origin, pending.row.is_shared, pending.row.is_hollow) = (row.origin, row.is_shared, row.is_hollow);
        pending
    }

    fn add_link(&mut self, item: &Item, first: usize) -> Result<()> {
        let Some(file) = self.linked[&first] else {
            match refreshed(item) {
                Ok(now) => self.strays.items.push(now),
                Err(error) => self.strays.notices.push(item.notice(NoticeKind::Unreadable(error))),
            }
            return Ok(());
        };
        let mut pending = self.planner.new_pending(Entry::new(as_path(&item.name()), item.kind()));
        pending.row.origin = Some(Origin::Link(file.label));
        self.planner.reserve_text(file.text_size);
        self.planner.add(pending)
    }

    fn add_slice(
        &mut self,
        part: &BaseArchive,
        number: usize,
        member: Option<Member>,
        slice: Range<u64>,
    ) -> Result<()> {
        let size = self.plan.items[number].status.size;
        if let Some(Member { mut row, data_offset, .. }) = member {
            let (state, covered) = self.sliced.unwrap_or_default();
            let now = (state.max(row.entry.state), covered + (slice.end - slice.start));
            if self.sliced.replace(now).is_none() {
                (row.entry.name, row.entry.state) = (as_path(&self.plan.items[number].name()).into(), FileState::Whole);
                let pending = self.new_pending(number, row);
                self.planner.begin_open(pending)?;
            }
            part.inherit_pieces(self.planner, data_offset..data_offset + size)?;
        }
        match self.sliced.take_if(|_| slice.end == size) {
            Some((state, covered)) => {
                self.planner.close_unread(size, if covered == size { state } else { FileState::Incomplete })
            }
            None => Ok(()),
        }
    }
}

fn refreshed(item: &Item) -> io::Result<Item> {
    let mut now = item.clone();
    now.refresh(&mut FolderOpener::default()).map(|()| now)
}
