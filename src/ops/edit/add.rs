//! Adds files to an archive.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::slice;
use std::sync::{Arc, OnceLock};

use super::held_inputs::EditInputs;
use super::job;
use super::later_names::LaterNames;
use crate::api::path::parents_of;
use crate::api::{CreateOptions, Error, Notice, NoticeKind, Result, Summary};
use crate::engine::Engine;
use crate::ops::create::builder::Builder;
use crate::ops::create::sources::PathSources;
use crate::ops::remove::{OnSources, removing_sources};
use crate::storage::{Input, Output};
use crate::writer::base::{BaseArchive, BaseFile};
use crate::writer::rewrite::whole::Beginning;

/// Adds `paths` to an archive, as [`create`](crate::create) would store them. They replace the entries that have their
/// paths. If one that replaces an entry cannot be read, the job fails.
///
/// The result goes to `output`. Without one it replaces the archive, atomically, once any other edit of that has ended.
pub fn add(
    archive: Input,
    output: Option<Output>,
    paths: &[impl AsRef<Path>],
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    Engine::new(options.engine).add(archive, output, paths, options, notify)
}

impl Engine {
    /// [`add`], on this engine.
    pub fn add(
        &self,
        archive: Input,
        output: Option<Output>,
        paths: &[impl AsRef<Path>],
        options: &CreateOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        let paths = Vec::from_iter(paths.iter().map(AsRef::as_ref));
        let written = match (&archive, &output) {
            (_, Some(Output::Path(path))) | (Input::Path(path), None) => Some(*path),
            _ => None,
        };
        let options = CreateOptions { engine: self.options, ..options.clone() };
        removing_sources(self, (written, &paths), &options, notify, |options, notify, on_sources| {
            add_paths(self, (archive, output), &paths, options, (notify, on_sources))
        })
    }
}

fn add_paths<'a>(
    engine: &Engine,
    ends: (Input<'a>, Option<Output<'a>>),
    paths: &[&Path],
    options: &CreateOptions,
    (notify, on_sources): (&mut dyn FnMut(Notice), OnSources),
) -> Result<Summary> {
    let control = options.control.begin_job();
    let (mut old, target) = job::open_both(ends, options, &control)?;
    let mut job = job::open_beside_bases(engine, (&old, target), options, &control)?;
    let sources = PathSources::find(&job, paths, None)?;
    on_sources(sources.items());
    control.set_total_bytes(old.archive.index.end.data.saturating_add(sources.set.data_size()));

    let mut later = LaterNames::default();
    sources.names().for_each(|(name, is_directory)| later.add(&name, is_directory));
    later.replace_in(&mut old);
    if options.remove_sources {
        old.require_bases()?;
    }
    later.notices().for_each(&mut *notify);
    let replaces = |name: &[u8]| parents_of(name).chain([name]).any(|name| later.replacing.contains(name));
    let items = sources.items().iter().filter(|item| replaces(&item.name()));
    let (replacing, unread) = (HashSet::<PathBuf>::from_iter(items.map(|item| item.source())), OnceLock::new());
    let notify = &mut |notice: Notice| {
        if matches!(notice.kind, NoticeKind::Unreadable(_) | NoticeKind::Unlistable(_) | NoticeKind::ReadFailed(_))
            && replacing.contains(&notice.path)
        {
            unread.get_or_init(|| notice.path.clone());
        }
        notify(notice);
    };

    let traits = job::joined_traits(job::traits_of(slice::from_ref(&old)), sources.traits);
    let files = Vec::from_iter(old.staying().filter_map(BaseFile::partner_of));
    let inputs = EditInputs::of(slice::from_ref(&old), engine, &job.options);
    let (archive, resources, mut names) = (Arc::clone(&old.archive), Arc::clone(&job.resources), old.names_in_bases());
    let is_whole = !old.stays.contains(&false);
    if is_whole {
        let beginning = Beginning { archive: Arc::clone(&archive), content_size: old.summary().data_size };
        job.beginning.insert(beginning).name_blocks(&mut names);
    }
    let written = Builder::run(job, traits, notify, |builder| {
        let planner = &mut builder.entries.planner;
        let names = if is_whole { names } else { old.copy(planner, names)? };
        planner.build_on(
            &Arc::new(BaseArchive::new(Arc::clone(&archive), files, names)),
            &[],
            sources.new_size(),
            &resources,
        )?;
        sources.add_to(builder)?;
        builder.entries.planner.end_group()?;
        builder.entries.planner.feed.wait_until_idle()?;
        let cause = || io::Error::other("it cannot be read whole, so the archive is left as it was");
        unread.get().map_or(Ok(()), |path| Err(Error::io(path, "replace its entry", cause())))
    });
    inputs.release(written, notify)
}
