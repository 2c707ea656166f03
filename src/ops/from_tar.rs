//! Writes an archive of a tar's members.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use super::create::Builder;
use super::create::builder::refuse_removal;
use crate::api::path::{NameHash, stored_name};
use crate::api::{CreateOptions, EngineOptions, Entry, Notice, NoticeKind, Result, Summary};
use crate::engine::Engine;
use crate::format::header::Header;
use crate::format::{Flaw, require};
use crate::storage::output::Target;
use crate::storage::{Input, Output};
use crate::tar::read::content::{FileContent, TarBytes};
use crate::tar::read::memory::TarMemory;
use crate::tar::read::{MemberBody, TarMember, TarReader};
use crate::tree::scan::item::Item;
use crate::tree::store::MIN_HOLLOW_BYTES;
use crate::writer::entries::{EntryWriter, storable};
use crate::writer::job::WriteJob;

/// Converts a tar, plain or compressed with gzip or zstd, without unpacking it.
///
/// A member that cannot be stored is passed to `notify`. A tar that is damaged or cut short gives no archive,
/// but one that lacks only its end mark is converted, with a notice. A zstd window counts against the memory limit.
/// Of duplicates, only those that fit in a block are found.
pub fn from_tar(
    input: Input,
    output: Output,
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    Engine::new(options.engine).from_tar(input, output, options, notify)
}

impl Engine {
    /// [`from_tar`], on this engine.
    pub fn from_tar(
        &self,
        input: Input,
        output: Output,
        options: &CreateOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        let control = options.control.begin_job();
        let (name, opened) = input.open()?;
        let name = name.as_path();
        let input_file = opened.known_file();
        let mut bytes = TarBytes::new(
            opened.into_reader(&control),
            name,
            TarMemory::of(options.compression, self.options.memory)?,
        )?;
        let engine = self.with_options(EngineOptions { memory: Some(bytes.divide_memory()), ..self.options });
        refuse_removal(options)?;
        let job = WriteJob::open(&engine, Target::open(output, options.overwrite, &control)?, options, &control)?;
        job.target.refuse_input(input_file.as_ref())?;
        let mut reader = TarReader::new(bytes);
        let mut next = reader.next()?;
        let holds_its_root = next.as_ref().is_some_and(is_root);
        let traits = Header::NAMES_MAY_REPEAT | if holds_its_root { Header::HOLDS_ITS_ROOT } else { 0 };
        Builder::run(job, traits, notify, |builder| {
            let entries = &mut builder.entries;
            let mut importer = Importer::default();
            while let Some(member) = next {
                if !is_root(&member) {
                    importer.add(entries, member, &mut reader.bytes)?;
                }
                next = reader.next()?;
                reader.notices.drain(..).try_for_each(|notice| entries.notify(notice))?;
            }
            reader.finish()?.map_or(Ok(()), |kind| entries.notify(Notice::new(name, kind)))
        })
    }
}

/// Whether the member is the tar's `./`, for which an archive has no entry.
fn is_root(member: &TarMember) -> bool {
    member.entry.is_directory() && stored_name(member.entry.path()).is_empty()
}

/// Adds a tar's members, and keeps apart those whose paths differ in the tar but are equal once made relative.
#[derive(Default)]
struct Importer {
    /// Maps each stored path to its path in the tar, where the two differ.
    renamed: HashMap<NameHash, NameHash>,
    /// The paths in the tar whose last member was skipped.
    skipped: HashSet<NameHash>,
}

impl Importer {
    fn add(&mut self, entries: &mut EntryWriter<Item>, member: TarMember, bytes: &mut TarBytes) -> Result<()> {
        let TarMember { entry, body, attribute_loss } = member;
        let (path, given) = (entry.path().to_owned(), hash_of(entry.path()));
        let entry = storable(entry).and_then(|entry| self.claim_name(entries, &entry, given).map(|()| entry));
        let refusal = match (entry, body) {
            (_, MemberBody::Unsupported(reason)) => Some(reason),
            (Err(Flaw(reason)), MemberBody::Extents(map)) => bytes.skip(map.stored_size()).map(|()| Some(reason))?,
            (Err(Flaw(reason)), MemberBody::HardLink(_)) => Some(reason),
            (Ok(entry), MemberBody::HardLink(target)) => {
                // Another file may have the stored path of a skipped one.
                let is_linked = !self.skipped.contains(&hash_of(&target)) && entries.add_link(entry, &target)?;
                (!is_linked).then_some("it is a hard link to no file that was stored")
            }
            (Ok(entry), MemberBody::Extents(map)) => {
                let mut content = FileContent { bytes, extents: &map.extents, size: map.size, offset: 0 };
                entries.add_stream(
                    entry,
                    &mut content,
                    Some(map.size),
                    map.size - map.stored_size() >= MIN_HOLLOW_BYTES,
                )?;
                if let Some(cause) = attribute_loss {
                    entries.notify(Notice::new(&path, NoticeKind::AttributesLeftOut(cause)))?;
                }
                None
            }
        };
        let Some(reason) = refusal else {
            self.skipped.remove(&given);
            return Ok(());
        };
        self.skipped.insert(given);
        entries.notify(Notice::new(path, NoticeKind::Skipped(reason)))
    }

    /// Fails if a different path in the tar has this stored path. `../a` and `a` are two files, and neither may replace
    /// the other.
    fn claim_name(&mut self, entries: &EntryWriter<Item>, entry: &Entry, given: NameHash) -> Result<(), Flaw> {
        let name = NameHash::of(entry.name_bytes());
        let is_free = !entries.has_file(name) || *self.renamed.get(&name).unwrap_or(&name) == given;
        require(is_free, "made relative, its path is that of another member")?;
        if given == name {
            self.renamed.remove(&name);
        } else {
            self.renamed.insert(name, given);
        }
        Ok(())
    }
}

/// Hashes a path so that `a/b`, `./a//b` and `a/b/` are equal.
fn hash_of(path: &Path) -> NameHash {
    let plain = PathBuf::from_iter(path.components().filter(|part| *part != Component::CurDir));
    NameHash::of(plain.as_os_str().as_encoded_bytes())
}
