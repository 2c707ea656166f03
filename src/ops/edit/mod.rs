//! Makes a new archive from old ones, without decoding the blocks that it can copy.

mod add;
mod held_inputs;
mod input;
mod job;
mod later_names;
mod repair;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::create::builder::{Builder, refuse_options_of_create};
use crate::api::{CreateOptions, Error, Notice, NoticeKind, ReadOptions, Result, Summary};
use crate::engine::Engine;
use crate::reader::select::Selection;
use crate::storage::address::Address;
use crate::storage::output::Target;
use crate::storage::volumes::read::VolumeSet;
use crate::storage::{Input, Output};
use crate::writer::block_names::BlockNames;
use held_inputs::EditInputs;
use input::OldArchive;
use later_names::LaterNames;

pub use add::add;
pub use repair::repair;

/// Takes the entries that `selectors` match out of an archive, each with its subtree. Selectors are those of
/// [`ReadOptions`], and one that matches nothing goes to `notify`. What `options.walk.exclude` matches is kept.
///
/// The result goes to `output`. Without one it replaces the archive, atomically, once any other edit of that has ended.
/// None of the deleted files' bytes remain in it, unless other files have them too. Blocks that must be encoded again
/// for that follow `options.compression`.
pub fn delete(
    archive: Input,
    output: Option<Output>,
    selectors: &[impl AsRef<Path>],
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    Engine::new(options.engine).delete(archive, output, selectors, options, notify)
}

/// Writes one archive with the entries of all `archives`. Of those with one path, the last counts.
///
/// The result needs no base, so joining a single incremental archive makes it stand alone.
pub fn join(
    output: Output,
    archives: Vec<Input>,
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    Engine::new(options.engine).join(output, archives, options, notify)
}

impl Engine {
    /// [`delete`], on this engine.
    pub fn delete(
        &self,
        archive: Input,
        output: Option<Output>,
        selectors: &[impl AsRef<Path>],
        options: &CreateOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        refuse_options_of_create(options)?;
        if selectors.is_empty() {
            return Err(Error::Usage("nothing is selected for deletion".into()));
        }
        let selectors = selectors.iter().map(|selector| selector.as_ref().into()).collect();
        let mut selection = Selection::new(&ReadOptions {
            selectors,
            exclude: options.walk.exclude.clone(),
            ..ReadOptions::default()
        })?;
        let (options, control) =
            (&CreateOptions { engine: self.options, ..options.clone() }, options.control.begin_job());
        let replaces = output.is_none();
        let (mut old, target) = job::open_both((archive, output), options, &control)?;

        selection.find_literal_matches(&old.archive.source, &old.archive.index)?;
        let doomed = Vec::from_iter(old.members.iter().map(|member| selection.takes(member.entry())));
        selection.unmatched().for_each(&mut *notify);
        // Writing the archive again would change its identity, by which others may know it as their base.
        if replaces && !doomed.contains(&true) {
            return Ok(old.summary());
        }
        old.stays.iter_mut().zip(doomed).for_each(|(stays, is_doomed)| *stays &= !is_doomed);
        if !old.archive.blocks.bases.listed().is_empty() {
            notify(Notice::new(&old.archive.source.name, NoticeKind::BasesUnchanged));
        }
        job::write_staying(self, (old, target), (options, &control), notify)
    }

    /// [`join`], on this engine.
    pub fn join(
        &self,
        output: Output,
        archives: Vec<Input>,
        options: &CreateOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        refuse_options_of_create(options)?;
        if archives.is_empty() {
            return Err(Error::Usage("there is no archive to join".into()));
        }
        // One input may be the base of another.
        let files = archives
            .iter()
            .filter_map(|input| if let Input::Path(path) = input { Some(PathBuf::from(path)) } else { None });
        let is_url = |path: &Path| Address::of(path, &options.remote).is_ok_and(|address| address.is_remote());
        let may_be_base = |path: &Path| path.is_file() || VolumeSet::may_exist(path) || is_url(path);
        let base_paths = options
            .base_paths
            .iter()
            .cloned()
            .chain(files.filter(|path| may_be_base(path) && archives.len() > 1))
            .collect();
        let (options, control) =
            (&CreateOptions { engine: self.options, base_paths, ..options.clone() }, options.control.begin_job());
        let target = Target::open(output, options.into(), &options.remote, &control)?;
        let mut old =
            archives.into_iter().map(|input| OldArchive::open(input, options, &control)).collect::<Result<Vec<_>>>()?;

        let mut later = LaterNames::default();
        for (number, old) in old.iter_mut().enumerate().rev() {
            target.refuse_inputs(&old.archive.source.places)?;
            later.replace_in(old);
            old.require_bases()?;
            let staying = old.staying().filter(|_| number > 0);
            staying.for_each(|member| later.add(member.entry().name_bytes(), member.entry().is_directory()));
        }
        later.notices().for_each(&mut *notify);
        let job = job::open(self, (&old, target), options, &control)?;
        let inputs = EditInputs::of(&old, self, &job.options);
        let written = Builder::run(job, job::traits_of(&old), notify, |builder| {
            let planner = &mut builder.entries.planner;
            old.into_iter().try_for_each(|old| {
                let archive = Arc::clone(&old.archive);
                old.copy(planner, BlockNames::default())?;
                // Each input has a cache of its own, and there may be many.
                planner.feed.wait_until_idle().map(|()| archive.blocks.cache.set_capacity(0))
            })
        });
        inputs.release(written, notify)
    }
}
