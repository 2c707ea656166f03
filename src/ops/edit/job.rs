//! Sets up the writing of an archive that takes over the entries of others.

use std::sync::Arc;

use super::input::OldArchive;
use crate::api::{Base, BlockSize, Control, CreateOptions, Error, Notice, ReadOptions, Result, Summary};
use crate::engine::Engine;
use crate::format::header::{HEADER_SIZE, Header};
use crate::ops::create::builder::refuse_options_of_create;
use crate::reader::decode::needed_bases::Needs;
use crate::reader::indexed::IndexedArchive;
use crate::storage::new_file::FilePolicy;
use crate::storage::output::Target;
use crate::storage::{Input, Output, Sink};
use crate::writer::base::names;
use crate::writer::block_names::BlockNames;
use crate::writer::content::ContentSource;
use crate::writer::job::WriteJob;
use crate::writer::plan::BlockPlanner;
use crate::writer::rewrite::copy_entries;

/// An archive has these traits only if all that went into it had them.
const COMMON_TRAITS: u32 = Header::NORMALISED | Header::DEREFERENCED | Header::REAL_DIRECTORIES;

type AnyTarget<'a> = Target<Box<dyn Sink + 'a>>;

/// Opens an archive and its output. Without an `output`, the archive is locked, and will be replaced.
pub(super) fn open_both<'a>(
    (archive, output): (Input<'a>, Option<Output<'a>>),
    options: &CreateOptions,
    control: &Control,
) -> Result<(OldArchive, AnyTarget<'a>)> {
    match (archive, output) {
        (Input::Path(path), None) => {
            let old = OldArchive::lock(path, options, control)?;
            Ok((
                old,
                Target::open(
                    Output::Path(path),
                    FilePolicy { overwrite: true, keeps_owner: true, ..options.into() },
                    control,
                )?,
            ))
        }
        (_, None) => Err(Error::Usage("only an archive in a file can be replaced; name an output".into())),
        (input, Some(output)) => {
            // A file in the way may be a base that is not found elsewhere.
            let mut options = options.clone();
            options.base_paths.extend(if let Output::Path(path) = output {
                Some(path.into()).filter(|_| path.is_file())
            } else {
                None
            });
            let options = &options;
            let (target, old) =
                (Target::open(output, options.into(), control)?, OldArchive::open(input, options, control)?);
            target.refuse_input(old.archive.source.known_file.as_ref()).map(|()| (old, target))
        }
    }
}

/// Opens a job whose blocks and features suit all the `old` archives.
pub(super) fn open<'a>(
    engine: &Engine,
    (old, target): (&[OldArchive], AnyTarget<'a>),
    options: &CreateOptions,
    control: &Control,
) -> Result<WriteJob<Box<dyn Sink + 'a>>> {
    refuse_options_of_create(&CreateOptions { remove_sources: false, ..options.clone() })?;
    let (mut block_size, mut features) = (options.compression.block_size.map_or(0, BlockSize::get), 0);
    for IndexedArchive { source, blocks, .. } in old.iter().map(|old| &*old.archive) {
        blocks.bases.files().try_for_each(|file| target.refuse_input(Some(file)))?;
        block_size = block_size.max(source.header.block_size);
        features = blocks
            .bases
            .found()
            .fold(features | source.header.required_features, |all, base| all | base.header.required_features);
    }
    if options.reproducible.is_some() && traits_of(old) & Header::NORMALISED == 0 {
        return Err(Error::Usage("an archive that is not reproducible cannot be made so".into()));
    }
    let mut options = options.clone();
    options.compression.block_size = Some(BlockSize::new(block_size as u64)?);
    options.long |= features & Header::SHARED_DATA != 0 && !options.no_dedup;
    let job = WriteJob::open(engine, target, &options, control)?;
    control.set_total_bytes(old.iter().fold(0, |sum: u64, old| sum.saturating_add(old.archive.index.end.data)));
    job.resources.starter.set_expected_bytes(0);
    Ok(WriteJob { features, ..job })
}

/// The traits of an archive that holds entries of all these.
pub(super) fn traits_of(old: &[OldArchive]) -> u32 {
    old.iter().map(|old| old.archive.source.header.traits).fold(COMMON_TRAITS, joined_traits)
}

/// `HOLDS_ITS_ROOT` stays, since it only makes a comparison look for more files.
pub(super) fn joined_traits(a: u32, b: u32) -> u32 {
    a & b & COMMON_TRAITS | (a | b) & Header::HOLDS_ITS_ROOT
}

/// Keeps the archives of an edit open, and so any lock held, until the result has been committed.
pub(super) struct EditInputs {
    archives: Vec<Arc<IndexedArchive>>,
    engine: Engine,
    options: ReadOptions,
}

impl EditInputs {
    pub fn of(old: &[OldArchive], engine: &Engine, options: &CreateOptions) -> Self {
        let options = ReadOptions {
            base_paths: options.base_paths.clone(),
            control: options.control.clone(),
            ..ReadOptions::default()
        };
        Self { archives: old.iter().map(|old| Arc::clone(&old.archive)).collect(), engine: engine.clone(), options }
    }

    /// An edit stops at the first damage. The archives are then verified, so that all the lost files are named.
    pub fn release(self, outcome: Result<Summary>, notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
        if let Err(Error::Damaged { .. }) = outcome {
            for source in self.archives.iter().map(|archive| &archive.source).filter(|source| source.name.is_file()) {
                // The edit's own error is the one to return.
                let _ = self.engine.verify(Input::path(&source.name), &self.options, notify);
            }
        }
        outcome
    }
}

impl OldArchive {
    /// Its bases, under the names by which an archive in `target` finds them.
    pub fn bases_for(&self, target: &AnyTarget) -> Result<Vec<Base>> {
        let IndexedArchive { source, blocks, .. } = &*self.archive;
        let rename = |(base, number): (Base, u32)| {
            let path = match blocks.bases.get(source, number, HEADER_SIZE as u64) {
                Ok(found) => names::real_path(found),
                Err(_) if source.known_file.is_some() => names::expected_path(source, &base),
                Err(_) => return Ok(base),
            };
            names::listed_as(base.identity, &path, target.directory.as_deref())
        };
        source.base_list()?.into_iter().zip(1..).map(rename).collect()
    }

    /// The names of its blocks in an archive that has the same bases, and none of its own blocks yet.
    pub fn names_in_bases(&self) -> BlockNames {
        let archives = self.archive.blocks.bases.numbers().map(|number| (number, number)).collect();
        BlockNames { archives, ..BlockNames::default() }
    }

    /// Adds the entries that stay, and whatever they need that `names` does not cover. Returns the names after that.
    pub fn copy(self, planner: &mut BlockPlanner<impl ContentSource>, names: BlockNames) -> Result<BlockNames> {
        copy_entries(planner, (&self.archive, names), (self.members, &self.stays))
    }

    /// Fails if a base is missing that the entries which stay need.
    pub fn require_bases(&self) -> Result<()> {
        let IndexedArchive { source, index, blocks, .. } = &*self.archive;
        let mut needs = Needs::new(source, blocks, index);
        self.staying().try_for_each(|member| needs.require(member.data()))
    }
}
