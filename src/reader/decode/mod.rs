//! Sends an archive's records through the pipeline, and decodes the blocks that the selected files need.

pub(super) mod assembly;
pub(crate) mod collect;
pub(crate) mod entries;
pub(crate) mod needed_bases;
pub(crate) mod parts;
pub(crate) mod preview;
mod produce;
pub(crate) mod task;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::bases::Bases;
use super::catalog::index::Index;
use super::catalog::latest::replaced_entries;
use super::content::earlier_blocks::EarlierBlocks;
use super::content::retained::{MAX_RETAINED, Retained};
use super::content::sources::{MAX_SOURCE_CACHE, SourceBlocks};
use super::damage_log::DamageLog;
use super::held_text::HeldText;
use super::records::Records;
use super::records::record::Member;
use super::select::Selection;
use crate::api::path::stored_name;
use crate::api::{Notice, ReadOptions, Result, Summary, catch_damage};
use crate::engine::Engine;
use crate::engine::workload::Workload;
use crate::frames::reader::FrameReader;
use crate::pipeline::{self, JobResources};
use crate::storage::Input;
use crate::storage::input::Places;
use crate::sys::file::known_file::KnownFile;
use collect::DecodedRecords;
use produce::Producer;
use task::{Consumer, DecodeWork};

/// Data beyond this many times an archive's size is taken to be holes, which need no decoding.
const MAX_USUAL_RATIO: u64 = 16;

/// Which blocks a job may ask for a second time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rereads {
    Nothing,
    Shared,
    SharedOrSelected,
}

/// A job that has its archive and its hardware, and has read no entry yet.
pub(crate) struct ReadJob<'a> {
    pub source: Arc<FrameReader<'a>>,
    pub resources: Arc<JobResources>,
    options: &'a ReadOptions,
    /// What assembled blocks are built from, if the archive shares data.
    source_blocks: Option<Arc<SourceBlocks>>,
    pub selection: Selection,
    /// The index, if the job follows it instead of scanning. The job then sees only the damage in what it needs.
    pub index: Option<Index>,
    /// The only entry to read, if the index has been asked for a single one.
    pub file: Option<Member>,
    /// The part of each large file that is wanted.
    pub window: Range<u64>,
    pub rereads: Rereads,
    /// If this is false, the blocks are only checked, and the consumer gets none.
    pub needs_originals: bool,
}

impl<'a> ReadJob<'a> {
    /// A job on the whole archive scans it, so that all its damage is found. A job on a part uses the index.
    pub fn open(engine: &Engine, input: Input<'a>, options: &'a ReadOptions) -> Result<Self> {
        let selection = Selection::new(options)?;
        Self::of(engine, FrameReader::open(input, options)?.into(), options, selection)
    }

    /// Like `open`, for an archive that is open already.
    pub fn of(
        engine: &Engine,
        source: Arc<FrameReader<'a>>,
        options: &'a ReadOptions,
        selection: Selection,
    ) -> Result<Self> {
        let mut job = Self::without_index(engine, source, options, selection)?;
        if job.selection.is_partial() {
            job.use_index()?;
        }
        job.require_bases().map(|()| job)
    }

    /// A job on a window of the last entry with one path. It reads only the pages of the index that may hold that path, and scans
    /// the archive if one of those is damaged.
    pub fn of_file(
        engine: &Engine,
        input: Input<'a>,
        options: &'a ReadOptions,
        file: (&Path, Range<u64>),
    ) -> Result<Self> {
        Self::of_open_file(engine, FrameReader::open(input, options)?.into(), options, file)
    }

    /// Like `of_file`, for an archive that is open already.
    pub fn of_open_file(
        engine: &Engine,
        source: Arc<FrameReader<'a>>,
        options: &'a ReadOptions,
        (path, window): (&Path, Range<u64>),
    ) -> Result<Self> {
        let mut job = Self { window, ..Self::without_index(engine, source, options, Selection::exactly(path.into()))? };
        let look_up = |index: Index| Ok((index.find(&job.source, &stored_name(path))?, Some(index)));
        if !job.source.is_stream()
            && let Ok(found) = catch_damage(Index::open(&job.source).and_then(look_up))?
        {
            (job.file, job.index) = found;
        }
        job.require_bases().map(|()| job)
    }

    fn without_index(
        engine: &Engine,
        source: Arc<FrameReader<'a>>,
        options: &'a ReadOptions,
        selection: Selection,
    ) -> Result<Self> {
        let resources =
            JobResources::open(engine, Workload::Decode { block_size: source.header.block_size }, &source.control)?;
        resources.named_device()?;
        source.mend_on(resources.parity_threads());
        let source_blocks = source
            .header
            .shares_data()
            .then(|| source_blocks(&source, options, &resources, !selection.is_partial()))
            .transpose()?;
        Ok(Self {
            source_blocks,
            source,
            resources,
            options,
            selection,
            index: None,
            file: None,
            window: 0..u64::MAX,
            rereads: Rereads::Shared,
            needs_originals: true,
        })
    }

    /// The files of the archive's bases, and its own if it is in volumes.
    pub fn bases_and_volumes(&self) -> Vec<KnownFile> {
        let own = self.source.volumes.is_some().then_some(&self.source.places);
        Places::from_iter(self.places_of_bases().chain(own)).files
    }

    /// Where the archive and its bases are.
    pub fn places(&self) -> Places {
        self.places_of_bases().chain([&self.source.places]).collect()
    }

    pub fn bases(&self) -> Option<&Bases> {
        self.source_blocks.as_ref().map(|blocks| &blocks.bases)
    }

    fn places_of_bases(&self) -> impl Iterator<Item = &Places> {
        self.source_blocks.iter().flat_map(|blocks| blocks.bases.found()).map(|base| &base.places)
    }

    pub fn use_index(&mut self) -> Result<()> {
        if self.index.is_none() {
            self.index = Index::if_sound(&self.source)?;
            self.index.iter().try_for_each(|index| self.selection.find_literal_matches(&self.source, index))?;
        }
        Ok(())
    }

    /// Leaves out each entry whose path a later one has. A stream, or an archive whose index is damaged, cannot tell which
    /// those are.
    pub fn pass_over_replaced(&mut self) -> Result<()> {
        if !self.source.is_stream()
            && let Ok(replaced) = catch_damage(replaced_entries(&self.source))?
        {
            self.selection.pass_over(replaced);
        }
        Ok(())
    }

    /// Runs the pipeline, with `collect` on this thread. If there was damage, it fails once the rest is done.
    pub fn run<C: Consumer, T>(
        self,
        (consumer, mut preparer): (&C, C::Preparer),
        notify: &mut dyn FnMut(Notice),
        collect: impl FnOnce(&mut DecodedRecords<C::TaskState>) -> Result<T>,
    ) -> Result<(T, Summary)> {
        let Self {
            source,
            resources,
            options,
            source_blocks,
            mut selection,
            index,
            file,
            window,
            rereads,
            needs_originals,
        } = self;
        if !source.is_stream()
            && let Ok(trailer) = catch_damage(source.trailer())?
        {
            source.control.set_total_bytes(trailer.data_size);
            if !selection.is_partial() && file.is_none() {
                resources
                    .starter
                    .set_expected_bytes(trailer.data_size.min(trailer.archive_size.saturating_mul(MAX_USUAL_RATIO)));
            }
        }
        let earlier_blocks = EarlierBlocks::new(
            index.as_ref(),
            source_blocks.clone(),
            source.temp_space(options),
            resources.spare_bytes,
        );
        let held_text = &HeldText::within(resources.options.memory);
        let records = match (index.clone(), file) {
            (Some(index), Some(file)) => Records::of_file(&source, held_text, index, file, &window),
            (index, _) => Records::new(&source, held_text, index),
        };
        let mut producer = Producer {
            source: &source,
            index: index.as_ref(),
            source_blocks: source_blocks.as_deref(),
            selection: &mut selection,
            window,
            rereads,
            open: None,
            entries: 0,
            data_size: 0,
        };
        let outcome = pipeline::run(
            &resources,
            DecodeWork {
                source: &source,
                index: index.as_ref(),
                source_blocks: source_blocks.as_deref(),
                consumer,
                needs_originals,
            },
            |feed| producer.run(records, feed, (consumer, &mut preparer)),
            |results| {
                let mut notify = |notice| notify(notice);
                let mut decoded = DecodedRecords {
                    results,
                    source: &source,
                    held_text,
                    damage_log: DamageLog::new(&source.name, &mut notify),
                    earlier_blocks,
                    frame: None,
                };
                let collected = collect(&mut decoded)?;
                catch_damage(source.check_unchanged(0))?.unwrap_or_else(|damage| decoded.damage_log.damage(damage));
                Ok((collected, decoded.damage_log.verdict(), decoded.results.has_ended()))
            },
        );
        let of_bases = source_blocks.iter().flat_map(|blocks| blocks.bases.notices());
        source.notices().into_iter().chain(of_bases).for_each(&mut *notify);
        let ((collected, verdict, has_ended), usage) = outcome?;
        let summary = Summary {
            entries: producer.entries,
            data_size: producer.data_size,
            archive_size: source.known_size(),
            usage,
        };
        selection.unmatched().chain(selection.ambiguous()).filter(|_| has_ended).for_each(notify);
        verdict.map(|()| (collected, summary))
    }
}

/// The cache of sources and the retained slices each get half of the job's spare memory.
fn source_blocks(
    source: &FrameReader,
    options: &ReadOptions,
    resources: &JobResources,
    reads_all: bool,
) -> Result<Arc<SourceBlocks>> {
    let (bases, share) = (Bases::find(source, options)?, resources.spare_bytes / 2);
    let mut blocks = SourceBlocks::new(bases, share.min(MAX_SOURCE_CACHE), source.temp_space(options));
    if reads_all {
        blocks.bases.are_read_in_order = true;
        blocks.retained = Retained::new(source.reuse_list()?, source.header.block_size, share.min(MAX_RETAINED));
    }
    Ok(Arc::new(blocks))
}
