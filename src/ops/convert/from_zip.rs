//! Writes an archive of a zip's members.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use blake3::Hash;

use super::relative_names::{RelativeNames, is_root};
use crate::api::{CreateOptions, EngineOptions, EntryKind, Notice, NoticeKind, Result, Summary};
use crate::compressed::memory::ReaderMemory;
use crate::engine::Engine;
use crate::format::Flaw;
use crate::format::header::Header;
use crate::format::row::MAX_PATH_SIZE;
use crate::ops::create::builder::{Builder, refuse_options_of_create};
use crate::storage::access::Cancellable;
use crate::storage::output::Target;
use crate::storage::temp_file::TempSpace;
use crate::storage::{Input, Output};
use crate::tree::scan::item::Item;
use crate::writer::entries::{EntryWriter, duplicate_key};
use crate::writer::job::{WriteJob, traits_for};
use crate::zip::{ZipMember, ZipReader};

/// Small members are decompressed on all threads, in batches of at most this size and the last member's more.
const MAX_BATCH_SIZE: usize = 16 << 20;

/// Converts a zip without unpacking it. One that comes as a stream is first copied to a temporary file.
///
/// A member that cannot be stored, such as an encrypted one, is passed to `notify`, and so are comments. A zip that is
/// damaged or cut short gives no archive. Of duplicates, only those that fit in a block are found.
pub fn from_zip(
    input: Input,
    output: Output,
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    Engine::new(options.engine).from_zip(input, output, options, notify)
}

impl Engine {
    /// [`from_zip`], on this engine.
    pub fn from_zip(
        &self,
        input: Input,
        output: Output,
        options: &CreateOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        refuse_options_of_create(options)?;
        let control = options.control.begin_job();
        let (name, opened) = input.open(&options.remote, &control)?;
        let target = Target::open(output, options.into(), &options.remote, &control)?;
        target.refuse_inputs(&opened.places())?;
        let temp = TempSpace::new(options.temp_dir.as_deref(), options.encryption.is_some());
        let storage = opened.into_files(&name, &temp, &control)?.into_storage(&name, &control)?;
        let storage = Cancellable(storage, control.clone());

        let mut memory = ReaderMemory::of(options.compression, self.options.memory)?;
        let engine = self.with_options(EngineOptions { memory: Some(memory.divide(0)), ..self.options });
        let mut zip = ZipReader::open(&storage, &name, memory)?;
        zip.notices.drain(..).for_each(&mut *notify);
        let job = WriteJob::open(&engine, target, options, &control)?;
        let size = zip.members.iter().fold(0u64, |sum, member| sum.saturating_add(member.entry.size));
        control.set_total_bytes(size);
        job.resources.starter.set_expected_bytes(size);
        Builder::run(job, traits_for(options) | Header::NAMES_MAY_REPEAT, notify, |builder| {
            ZipImporter { zip: &zip, entries: &mut builder.entries, names: RelativeNames::default() }.run()
        })
    }
}

struct ZipImporter<'a> {
    zip: &'a ZipReader<'a>,
    entries: &'a mut EntryWriter<Item>,
    names: RelativeNames,
}

impl ZipImporter<'_> {
    fn run(mut self) -> Result<()> {
        let (zip, block_size) = (self.zip, self.entries.planner.block_size as u64);
        let (resources, options) = (self.entries.resources.clone(), self.entries.options.clone());
        let is_read_ahead = |member: &ZipMember| {
            member.entry.size <= block_size && member.has_small_window() && member.obstacle().is_none()
        };
        let read = |member: &ZipMember| zip.read_whole(member).map(|bytes| (duplicate_key(&bytes, &options), bytes));
        let mut rest = &zip.members[..];
        while !rest.is_empty() {
            let mut room = MAX_BATCH_SIZE.min(resources.spare_bytes) as i64;
            let is_last = |member: &ZipMember| {
                room -=
                    size_of::<ZipMember>() as i64 + if is_read_ahead(member) { member.entry.size as i64 } else { 0 };
                room <= 0
            };
            let batch;
            (batch, rest) = rest.split_at(rest.iter().position(is_last).map_or(rest.len(), |last| last + 1));
            let contents = resources.map(batch, |(), member| is_read_ahead(member).then(|| read(member)));
            for (member, content) in batch.iter().zip(contents).filter(|(member, _)| !is_root(&member.entry)) {
                if let Err(Flaw(reason)) = self.add(member, content.transpose()?)? {
                    self.entries.notify(Notice::new(member.entry.path(), NoticeKind::Skipped(reason)))?;
                }
            }
        }
        Ok(())
    }

    /// `content` is there, with its `duplicate_key`, if it has been read ahead. A flaw leaves the member out.
    fn add(&mut self, member: &ZipMember, content: Option<(Option<Hash>, Vec<u8>)>) -> Result<Result<(), Flaw>> {
        let (mut entry, size) = (member.entry.clone(), member.entry.size);
        let is_too_long = member.is_link && size > MAX_PATH_SIZE as u64;
        if let Some(reason) = member.obstacle().or(is_too_long.then_some("its link's target is too long")) {
            return Ok(Err(Flaw(reason)));
        }
        let content = match content {
            None if member.is_link || size == 0 => Some((None, self.zip.read_whole(member)?)),
            content => content,
        };
        if let Some((_, target)) = content.as_ref().filter(|_| member.is_link) {
            entry.kind = EntryKind::Symlink(OsString::from_vec(target.clone()).into());
        }
        match (self.names.claim(entry, self.entries), content) {
            (Err(flaw), _) => Ok(Err(flaw)),
            (Ok(entry), Some((hash, bytes))) => self.entries.add_small(entry, bytes, hash).map(Ok),
            (Ok(entry), None) => {
                self.entries.add_stream(entry, &mut self.zip.content(member)?, Some(size), false).map(Ok)
            }
        }
    }
}
