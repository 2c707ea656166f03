//! Surveys the sources once, and divides them into parts.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use super::cut::{self, Portioned, Weighed};
use super::{ClusterTask, begin_description, key, part_list};
use crate::api::{CreateOptions, Error, IoContext, Notice, Result};
use crate::codec::block_size_of;
use crate::engine::Engine;
use crate::engine::workload::Workload;
use crate::format::fields::put_string;
use crate::ops::create::sources::traits_of_paths;
use crate::pipeline::JobResources;
use crate::storage::Output;
use crate::storage::address::Address;
use crate::storage::output::Target;
use crate::sys::file::known_file::KnownFile;
use crate::tree::scan::item::Item;
use crate::tree::store;

/// The creation of an archive on a cluster. Each task writes a part into `ARCHIVE.parts/`, and
/// [`finish`](Self::finish) writes a small archive that has the parts as its bases.
pub struct CreatePlan {
    pub(super) engine: Engine,
    pub(super) options: CreateOptions,
    pub(super) archive: PathBuf,
    pub(super) parts_directory: PathBuf,
    pub(super) key_name: Option<String>,
    pub(super) traits: u32,
    pub(super) items: Vec<Item>,
    /// For each further name of a file, the index of its first. Only the top archive has the further ones.
    pub(super) first_names: HashMap<usize, usize>,
    /// What each part stands for, the further names included.
    pub(super) parts: Vec<Vec<Portioned>>,
}

impl Engine {
    /// Plans what [`create`](crate::create) does. All paths must mean the same on every worker.
    ///
    /// A part has about `part_size` bytes of input, or more if there would be over 2,048 parts. Files that are equal are
    /// stored once only within a part. An archive for recipients needs the identity of one in `options.keys`.
    pub fn plan_create(
        &self,
        archive: &Path,
        paths: &[impl AsRef<Path>],
        part_size: Option<u64>,
        options: &CreateOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<CreatePlan> {
        if options.base.is_some()
            || options.remove_sources
            || options.volume_size.is_some()
            || options.stdin_name.is_some()
            || !options.overrides.is_empty()
        {
            return Err(Error::Usage(
                "a cluster cannot use a base, volumes, overrides or standard input, nor remove sources".into(),
            ));
        }
        let (engine, control) = (self.on_cpu(), options.control.begin_job());
        let options = CreateOptions { engine: engine.options, ..options.clone() };
        let paths = Vec::from_iter(paths.iter().map(AsRef::as_ref));
        let exclusions = Target::open(Output::path(archive), (&options).into(), &options.remote, &control)?.exclusions;
        let (parts_directory, own_directory) = make_parts_directory(archive, &options)?;

        let resources = JobResources::open(&engine, Workload::Encode(options.compression), &control)?;
        let mut tree = store::survey(&paths, &options, &exclusions, &resources, &mut |_| {})
            // Only an empty directory goes, and one that stays does no harm.
            .inspect_err(|_| _ = fs::remove_dir(&parts_directory))?;
        if let Some(own) = own_directory {
            let copies = HashSet::<PathBuf>::from_iter(
                tree.items.iter().filter(|item| item.is_directory() && item.is(&own)).map(Item::source),
            );
            tree.items.retain(|item| !(copies.contains(&item.folder.source) || item.is_directory() && item.is(&own)));
        }
        tree.notices.into_iter().for_each(notify);
        let items = tree.items;
        let links = store::find_hard_links(&items, &options, &resources)?;
        let first_names = HashMap::from_iter(links.into_iter().map(|(first, further)| (further, first)));

        let weigh = |(number, item): (usize, &Item)| {
            let size = if item.is_file() && !first_names.contains_key(&number) { item.status.size } else { 0 };
            let allocated = item.is_sparse.then(|| item.source().metadata().map_or(0, |found| found.blocks() * 512));
            let name_hash = cut::mixed(crc32fast::hash(&item.name()));
            Weighed { size, data_size: allocated.unwrap_or(size).min(size), name_hash }
        };
        let (files, block_size) =
            (Vec::from_iter(items.iter().enumerate().map(weigh)), block_size_of(options.compression) as u64);
        let parts = cut::cut(&files, cut::part_size(&files, part_size, block_size), block_size);
        let (key_name, traits) =
            (key::find_or_make(&engine, &parts_directory, &options)?, traits_of_paths(&paths, &items, &options));
        Ok(CreatePlan {
            engine,
            options,
            archive: archive.into(),
            parts_directory,
            key_name,
            traits,
            items,
            first_names,
            parts,
        })
    }
}

/// Returns where the parts go, and that directory if it is on a disk.
fn make_parts_directory(archive: &Path, options: &CreateOptions) -> Result<(PathBuf, Option<KnownFile>)> {
    if let Address::Object(object) = Address::of(archive, &options.remote)? {
        return Ok((object.url.with_suffix(".parts").expose().into(), None));
    }
    let directory = archive.with_added_extension("parts");
    // The parts of an archive that was kept from others are kept from them too.
    let mode = archive.metadata().map_or(0o777, |old| 0o700 | old.mode() & 0o066 | (old.mode() & 0o044) >> 2);
    match fs::DirBuilder::new().mode(mode).create(&directory) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && directory.is_dir() => {}
        made => made.or_cannot("create", &directory)?,
    }
    KnownFile::at(&directory).or_cannot("enter", &directory).map(|known| (directory, Some(known)))
}

impl CreatePlan {
    /// The tasks for [`Engine::write_part`], which may run in any order.
    pub fn tasks(&self) -> impl Iterator<Item = ClusterTask> {
        self.parts.iter().map(|part| {
            let files = part.iter().filter(|(number, _)| !self.first_names.contains_key(number));
            let mut description = begin_description();
            put_string(&mut description, self.parts_directory.as_os_str().as_bytes());
            put_string(&mut description, self.key_name.as_deref().unwrap_or_default().as_bytes());
            put_string(
                &mut description,
                &part_list::encode(files.map(|file| (&self.items[file.0], self.slice_of(file)))),
            );
            ClusterTask {
                description,
                size: part.iter().fold(0, |sum: u64, (_, range)| sum.saturating_add(range.end - range.start)),
            }
        })
    }

    pub(super) fn slice_of(&self, (number, range): &Portioned) -> Option<Range<u64>> {
        (!range.is_empty() && *range != (0..self.items[*number].status.size)).then(|| range.clone())
    }
}

impl fmt::Debug for CreatePlan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("CreatePlan").field("parts", &self.parts.len()).finish_non_exhaustive()
    }
}
