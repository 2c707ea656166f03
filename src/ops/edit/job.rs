//! Sets up the writing of an archive that takes over the entries of others.

use std::slice;

use super::held_inputs::EditInputs;
use super::input::OldArchive;
use crate::api::{Base, BlockSize, Control, CreateOptions, Error, Notice, Result, Summary, escaped};
use crate::engine::Engine;
use crate::format::header::{HEADER_SIZE, Header};
use crate::frames::encryption::inherit::{check_base, encryption_for};
use crate::ops::create::builder::{Builder, refuse_options_of_create};
use crate::reader::decode::needed_bases::Needs;
use crate::reader::indexed::IndexedArchive;
use crate::storage::address::Address;
use crate::storage::new_file::{Edited, FilePolicy};
use crate::storage::output::Target;
use crate::storage::volumes::read::VolumeSet;
use crate::storage::{Input, Output, Sink};
use crate::writer::base::names;
use crate::writer::block_names::BlockNames;
use crate::writer::content::ContentSource;
use crate::writer::job::WriteJob;
use crate::writer::plan::BlockPlanner;
use crate::writer::rewrite::copy_entries;

/// An archive has these traits only if all that went into it had them.
const COMMON_TRAITS: u32 = Header::NORMALISED | Header::DEREFERENCED | Header::REAL_DIRECTORIES;

pub(super) type AnyTarget<'a> = Target<Box<dyn Sink + 'a>>;

/// Opens an archive and its output. Without an `output`, the archive is locked, and will be replaced.
pub(super) fn open_both<'a>(
    (archive, output): (Input<'a>, Option<Output<'a>>),
    options: &CreateOptions,
    control: &Control,
) -> Result<(OldArchive, AnyTarget<'a>)> {
    match (archive, output) {
        (Input::Path(path), None) if Address::of(path, &options.remote)?.is_remote() => {
            let old = OldArchive { is_superseded: true, ..OldArchive::open(Input::path(path), options, control)? };
            let source = &old.archive.source;
            let is_single = source.volumes.is_none() && options.volume_size.is_none();
            let object = source
                .places
                .objects
                .first()
                .filter(|object| is_single && object.address.url.bucket_and_key().is_some());
            let refusal = || {
                Error::Usage(format!(
                    "{}: of URLs, only an s3:// archive without volumes can be changed in place; name an output",
                    escaped(&source.name)
                ))
            };
            let target = Target::in_place_of(object.ok_or_else(refusal)?, control)?;
            Ok((old, target.into_any()))
        }
        (Input::Path(path), None) => {
            let old = OldArchive::lock(path, options, control)?;
            let volumes = old.archive.source.volumes.as_deref();
            let own_size = volumes.filter(|_| options.volume_size.is_none()).map(VolumeSet::volume_size).transpose()?;
            let volume_size = options.volume_size.or(own_size);
            let edited = Some(if volumes.is_some() { Edited::Volumes } else { Edited::File });
            let policy = FilePolicy { overwrite: true, edited, volume_size, ..options.into() };
            let address = volumes.map_or_else(|| Address::File(path.into()), |volumes| volumes.address.clone());
            let target = Target::at(&address, policy, control)?;
            Ok((old, target.into_any()))
        }
        (_, None) => Err(Error::Usage("only an archive in a file can be replaced; name an output".into())),
        (input, Some(output)) => {
            let path = if let Output::Path(path) = output { Some(path) } else { None };
            let (target, mut options) =
                (Target::open(output, options.into(), &options.remote, control)?, options.clone());
            // An archive in the way may be a base that is not found elsewhere.
            let in_the_way =
                path.filter(|path| path.is_file() || VolumeSet::may_exist(path) || !target.replaced.is_empty());
            options.base_paths.extend(in_the_way.map(Into::into));
            let old = OldArchive::open(input, &options, control)?;
            target.refuse_inputs(&old.archive.source.places).map(|()| (old, target))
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
    if !options.overrides.is_empty() {
        return Err(Error::Usage("an edit cannot give entries other paths, times or owners".into()));
    }
    let (mut block_size, mut features) = (options.compression.block_size.map_or(0, BlockSize::get), 0);
    for IndexedArchive { source, blocks, .. } in old.iter().map(|old| &*old.archive) {
        target.refuse_inputs(&blocks.bases.places())?;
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
    let sources = || old.iter().map(|old| &old.archive.source);
    options.parity = options.parity.or(sources().filter_map(|source| source.header.parity()).max());
    options.encryption = encryption_for(options.encryption.as_ref(), sources())?;
    let mut job = WriteJob::open(engine, target, &options, control)?;
    control.set_total_bytes(old.iter().fold(0, |sum: u64, old| sum.saturating_add(old.archive.index.end.data)));
    job.resources.starter.set_expected_bytes(0);
    job.features = features & Header::PERMISSIONS;
    Ok(job)
}

/// Opens a job whose archive has the same bases as `old`.
pub(super) fn open_beside_bases<'a>(
    engine: &Engine,
    (old, target): (&OldArchive, AnyTarget<'a>),
    options: &CreateOptions,
    control: &Control,
) -> Result<WriteJob<Box<dyn Sink + 'a>>> {
    let bases = old.bases_for(&target)?;
    if !bases.is_empty() {
        check_base(options.encryption.as_ref(), &old.archive.source)?;
    }
    let mut job = open(engine, (slice::from_ref(old), target), options, control)?;
    job.bases = bases;
    Ok(job)
}

/// Writes an archive of the entries of `old` that stay.
pub(super) fn write_staying(
    engine: &Engine,
    (old, target): (OldArchive, AnyTarget),
    (options, control): (&CreateOptions, &Control),
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    let (job, all) = (open_beside_bases(engine, (&old, target), options, control)?, slice::from_ref(&old));
    let (inputs, traits, names) = (EditInputs::of(all, engine, &job.options), traits_of(all), old.names_in_bases());
    let written = Builder::run(job, traits, notify, |builder| old.copy(&mut builder.entries.planner, names).map(drop));
    inputs.release(written, notify)
}

/// The traits of an archive that holds entries of all these.
pub(super) fn traits_of(old: &[OldArchive]) -> u32 {
    old.iter().map(|old| old.archive.source.header.traits).fold(COMMON_TRAITS, joined_traits)
}

/// `HOLDS_ITS_ROOT` stays, since it only makes a comparison look for more files.
pub(super) fn joined_traits(a: u32, b: u32) -> u32 {
    a & b & COMMON_TRAITS | (a | b) & Header::HOLDS_ITS_ROOT
}

impl OldArchive {
    /// Its bases, under the names by which an archive in `target` finds them.
    fn bases_for(&self, target: &AnyTarget) -> Result<Vec<Base>> {
        let IndexedArchive { source, blocks, .. } = &*self.archive;
        let rename = |(base, number): (Base, u32)| {
            let address = match blocks.bases.get(source, number, HEADER_SIZE as u64) {
                Ok(found) => names::real_address(found),
                Err(_) if source.real_address().is_some() => names::expected_address(source, &base),
                Err(_) => return Ok(base),
            };
            names::listed_as(base.identity, &address, target.directory.as_ref())
        };
        // Where the list is lost, so is all that needs it, and an archive that was scanned has left that out.
        let listed =
            if self.archive.index.pages.is_empty() { blocks.bases.listed().into() } else { source.base_list()? };
        listed.into_iter().zip(1..).map(rename).collect()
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
