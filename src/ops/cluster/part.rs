//! Writes one part of an archive on a worker, or finds that an earlier run has.
//!
//! A part is an ordinary archive. Its name is a hash of its files' names, sizes and times and of the options. No part is
//! ever replaced, since an earlier archive may need it.

use std::io;
use std::path::{Path, PathBuf};

use super::part_list::{self, ListedFile, slice_name};
use super::{RELEASE, key, parse_description};
use crate::api::path::as_path;
use crate::api::{Control, CreateOptions, Error, FileState, Identity, Notice, NoticeKind, Result, Summary, Url};
use crate::codec::block_size_of;
use crate::engine::Engine;
use crate::format::Flaw;
use crate::ops::create::builder::Builder;
use crate::pipeline::JobResources;
use crate::reader::base_search::open_base;
use crate::reader::indexed::IndexedArchive;
use crate::storage::Output;
use crate::storage::address::Address;
use crate::storage::object::is_missing;
use crate::storage::output::Target;
use crate::tree::scan::item::{FolderOpener, Item};
use crate::tree::scan::walk::Tree;
use crate::tree::store::{FileSlice, SourceSet};
use crate::writer::job::{WriteJob, traits_for};

/// Each run in which a part's files cannot all be read takes another name.
const MAX_NAMES: usize = 10_000;

/// What has a name that a part or a key may take.
pub(super) enum EarlierPart<T> {
    Missing,
    Sound(T),
    Unusable,
}

impl<T> EarlierPart<T> {
    pub fn of(opened: Result<T>) -> Result<Self> {
        match opened {
            Ok(found) => Ok(Self::Sound(found)),
            Err(error) if is_missing(&error) => Ok(Self::Missing),
            Err(Error::Damaged { .. } | Error::NotAnArchive { .. } | Error::Key { .. }) => Ok(Self::Unusable),
            Err(error) => Err(error),
        }
    }
}

pub(super) fn names_for(stem: &str) -> impl Iterator<Item = String> {
    (0..MAX_NAMES).map(move |number| if number == 0 { format!("{stem}.wpk") } else { format!("{stem}-{number}.wpk") })
}

pub(super) fn no_name_left(parts: &Path) -> Error {
    Error::io(parts, "write", io::Error::other("too many earlier runs have left parts here"))
}

/// `parts` is a directory or the start of a URL.
pub(super) fn path_in(parts: &Path, name: &str) -> PathBuf {
    Url::parse(parts).map_or_else(|| parts.join(name), |url| url.join(name.as_ref()).expose().into())
}

pub(super) fn open_part(path: &Path, options: &CreateOptions, control: &Control) -> Result<(Identity, IndexedArchive)> {
    let (reading, (identity, source)) =
        (options.for_reading(), open_base(&Address::of(path, &options.remote)?, control)?);
    Ok((identity, IndexedArchive::open(source.unlocked(&reading.keys)?, &reading)?))
}

impl Engine {
    /// Runs a task of a [`CreatePlan`](crate::CreatePlan), with that plan's options. Returns the part's name, and a
    /// summary unless a part of an earlier run still holds.
    pub fn write_part(
        &self,
        description: &[u8],
        options: &CreateOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<(String, Option<Summary>)> {
        let (parts, key_name, list, files) = parse_description(description, |fields| {
            let (parts, key_name, list) = (as_path(fields.string()?), fields.string()?, fields.string()?);
            Ok((
                parts,
                str::from_utf8(key_name).map_err(|_| Flaw("a name is not text"))?,
                list,
                part_list::decode(list)?,
            ))
        })?;
        let key = (!key_name.is_empty()).then(|| key::open(parts, key_name, options)).transpose()?;
        let (key_identity, encryption) = key.unzip();
        let options = CreateOptions { engine: self.options, overwrite: false, encryption, ..options.clone() };
        let control = options.control.begin_job();
        let stem = stem_of(list, key_identity, &options);
        for name in names_for(&stem) {
            let path = path_in(parts, &name);
            let mut earlier = EarlierPart::of(holds(&path, files.len(), &options, &control))?;
            if let EarlierPart::Missing = earlier {
                earlier = match self.write_files(&path, &files, (&options, &control), notify) {
                    // A worker that was taken for lost has finished first.
                    Err(Error::Exists(_)) => EarlierPart::of(holds(&path, files.len(), &options, &control))?,
                    written => return written.map(|summary| (name, Some(summary))),
                };
            }
            if let EarlierPart::Sound(true) = earlier {
                return Ok((name, None));
            }
        }
        Err(no_name_left(parts))
    }

    fn write_files(
        &self,
        path: &Path,
        files: &[ListedFile],
        (options, control): (&CreateOptions, &Control),
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        let target = Target::open(Output::path(path), options.into(), &options.remote, control)?;
        let job = WriteJob::open(self, target, options, control)?;
        let (tree, slices) = find_again(files, &job.resources)?;
        let sources = SourceSet::of_tree(tree, &job.options, &job.resources, None)?;
        let sliced: u64 = slices.iter().map(|slice| slice.range.end - slice.range.start).sum();
        job.resources.starter.set_expected_bytes(sources.size_to_encode().saturating_add(sliced));
        Builder::run(job, traits_for(options), notify, |builder| {
            slices.into_iter().try_for_each(|slice| builder.add_slice(slice))?;
            builder.add_sources(sources)
        })
    }
}

fn stem_of(list: &[u8], key: Option<Identity>, options: &CreateOptions) -> String {
    let CreateOptions { compression, no_dedup, long, reproducible, parity, verify, .. } = options;
    let settings = (
        compression.codec,
        compression.level,
        block_size_of(*compression),
        no_dedup,
        long,
        reproducible,
        parity,
        verify,
        key,
    );
    let hash = blake3::Hasher::new().update(format!("{RELEASE} {settings:?}").as_bytes()).update(list).finalize();
    format!("{:.32}", hash.to_hex())
}

/// Whether the part has all its files whole, and all its frames are sound. With `checksum` no times are trusted,
/// and so no part.
fn holds(path: &Path, file_count: usize, options: &CreateOptions, control: &Control) -> Result<bool> {
    let ((_, part), mut whole, mut is_sound) = (open_part(path, options, control)?, 0, true);
    part.members(|member| whole += usize::from(member.entry().state == FileState::Whole))?;
    if options.checksum || whole != file_count || part.source.header.is_encrypted() != options.encryption.is_some() {
        return Ok(false);
    }
    part.source.check_frames(&mut |_| is_sound = false)?;
    Ok(is_sound && part.source.mended().is_empty())
}

fn find_again(files: &[ListedFile], resources: &JobResources) -> Result<(Tree, Vec<FileSlice>)> {
    let find = |opener: &mut FolderOpener, file: &ListedFile| {
        resources.control.check()?;
        Item::find(opener.enter(&file.folder)?, &file.folder, file.leaf, file.is_followed)
    };
    let (mut tree, mut slices) = (Tree::default(), Vec::new());
    for (file, found) in files.iter().zip(resources.map(files, find)) {
        match (found, file.slice.clone()) {
            (Err(error), _) => {
                tree.notices.push(Notice::new(file.folder.source_of(file.leaf), NoticeKind::Unreadable(error)))
            }
            (Ok(item), None) => tree.items.push(item),
            (Ok(mut item), Some(range)) => {
                item.status = file.as_surveyed(item.status);
                slices.push(FileSlice { name: slice_name(&item, &range), item, range });
            }
        }
    }
    resources.control.check().map(|()| (tree, slices))
}
