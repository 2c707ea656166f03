//! Sets up the writing of one archive: its hardware, its pipeline and its frames.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

use super::archive::ArchiveWriter;
use super::collect::FrameCollector;
use super::content::ContentSource;
use super::entries::EntryWriter;
use super::index::IndexBuilder;
use super::plan::BlockPlanner;
use super::rewrite::whole::Beginning;
use super::sharer::Sharer;
use super::sharing::keyed_hash::KeyedHasher;
use super::task::EncodeWork;
use crate::api::path::join;
use crate::api::{ArchiveKey, Base, Control, CreateOptions, IoContext, Notice, Result, Summary};
use crate::codec::lz::Search;
use crate::codec::{block_size_of, converts_machine_code};
use crate::engine::Engine;
use crate::engine::workload::Workload;
use crate::format::header::Header;
use crate::frames::encryption::envelope;
use crate::frames::parity::writer::ParityWriter;
use crate::frames::writer::{FrameWriter, Protection};
use crate::pipeline::{JobResources, Pipeline};
use crate::storage::Sink;
use crate::storage::output::Target;

/// A job that has its output and its hardware, and has written nothing yet.
pub(crate) struct WriteJob<K> {
    pub target: Target<K>,
    pub resources: Arc<JobResources>,
    pub options: Arc<CreateOptions>,
    /// The required features that data from other archives needs, beyond those that the options do.
    pub features: u32,
    pub bases: Vec<Base>,
    pub beginning: Option<Beginning>,
    key: Option<Arc<ArchiveKey>>,
    parity: Option<ParityWriter>,
}

impl<K: Sink> WriteJob<K> {
    pub fn open(engine: &Engine, target: Target<K>, options: &CreateOptions, control: &Control) -> Result<Self> {
        let key = options.encryption.as_ref().map(envelope::archive_key).transpose()?;
        // Reading the archive back needs its key, and a recipient's secret one may be far away.
        options.keys.opened().extend(key.clone().filter(|_| options.remove_sources));
        let workload = Workload::Encode(options.compression);
        let engine = JobResources::set_aside(engine, workload, options.parity.map_or(0, ParityWriter::memory))?;
        let mut parity = options.parity.map(ParityWriter::new);
        let resources = JobResources::open(&engine, workload, control)?;
        parity.iter_mut().for_each(|parity| parity.prepare(resources.parity_threads(), resources.spare_bytes));
        let options = CreateOptions { no_mmap: options.no_mmap || !resources.mapping_pays(), ..options.clone() };
        Ok(Self {
            target,
            resources,
            options: Arc::new(options),
            features: 0,
            bases: Vec::new(),
            beginning: None,
            key,
            parity,
        })
    }

    /// Splits the job into its two ends, which must run on different threads. `traits` are bits of the header.
    pub fn split<S: ContentSource>(self, traits: u32) -> Result<(EntryWriter<S>, WriteBackEnd<K, S>)> {
        let Self { mut target, resources, options, features, bases, beginning, key, parity } = self;
        let required_features = features
            | if converts_machine_code(options.compression) { Header::MACHINE_CODE } else { 0 }
            | if shares_data(&options) { Header::SHARED_DATA } else { 0 };
        let hasher = shares_data(&options).then(KeyedHasher::new).transpose();
        let sharer = hasher.or_cannot("get random bytes", "".as_ref())?.map(|hasher| Sharer::new(hasher, &options));
        let prefix = join(&options.overrides.stored_prefix(), b"");
        let traits = if prefix.is_empty() { traits } else { traits & !Header::HOLDS_ITS_ROOT };
        let header = Header { required_features, ..Header::new(block_size_of(options.compression), traits) };
        let protection = Protection::new(header, key, parity)?;
        let work = EncodeWork { options: Arc::clone(&options), cipher: protection.cipher.clone(), source: PhantomData };
        let (pipeline, feed) = Pipeline::new(&resources, work)?;
        target.sink.prepare(resources.threads, resources.spare_bytes);
        let (stale, index) = (Arc::default(), IndexBuilder::new(resources.spare_threads()));
        let mut planner = BlockPlanner::new(feed, header.block_size, Arc::clone(&stale), sharer);
        planner.prefix_size = prefix.len();
        planner.next_block = beginning.as_ref().map_or(0, Beginning::next_label);
        let entries = EntryWriter::new(planner, Arc::clone(&options), resources);
        Ok((entries, WriteBackEnd { target, pipeline, index, protection, bases, beginning, options, stale }))
    }
}

/// The traits that the options give to the entries of sources.
pub(crate) fn traits_for(options: &CreateOptions) -> u32 {
    (if options.reproducible.is_some() { Header::NORMALISED } else { 0 })
        | if options.walk.dereference { Header::DEREFERENCED } else { 0 }
}

/// Whether new blocks may take bytes from earlier ones.
fn shares_data(options: &CreateOptions) -> bool {
    options.long || options.base.is_some() || Search::of(options.compression.level).is_optimal() && !options.no_dedup
}

/// The end of a writing job that encodes the blocks and writes the frames.
pub(crate) struct WriteBackEnd<K, S: ContentSource> {
    target: Target<K>,
    pipeline: Pipeline<EncodeWork<S>>,
    index: IndexBuilder,
    protection: Protection,
    bases: Vec<Base>,
    beginning: Option<Beginning>,
    options: Arc<CreateOptions>,
    stale: Arc<Mutex<Vec<S>>>,
}

impl<K: Sink, S: ContentSource> WriteBackEnd<K, S> {
    /// Writes until the `EntryWriter` has ended, and commits the sink. `produce` runs on a thread of its own.
    pub fn run(self, produce: impl FnOnce() + Send, notify: &mut dyn FnMut(Notice)) -> Result<(Summary, K)> {
        let Self { mut target, pipeline, index, protection, bases, beginning, options, stale } = self;
        let ((trailer, data_size), usage) = pipeline.run(produce, |mut results| {
            let mut frames = FrameWriter::new(&mut target.sink, protection).or_cannot("write", &target.name)?;
            if !bases.is_empty() {
                frames.write_bases(&bases).or_cannot("write", &target.name)?;
            }
            let mut writer = ArchiveWriter::new(frames, index);
            beginning.map_or(Ok(()), |beginning| beginning.write(&mut writer, &target.name))?;
            let mut collector = FrameCollector::new(writer, &options, notify, &stale);
            while let Some(task) = results.next()? {
                collector.collect(task, &mut results).or_cannot("write", &target.name)?;
            }
            collector.writer.finish().or_cannot("write", &target.name)
        })?;
        target.commit(options.sync)?;
        target.hidden_volumes().into_iter().for_each(notify);
        let summary = Summary { entries: trailer.entry_count, data_size, archive_size: trailer.archive_size, usage };
        Ok((summary, target.sink))
    }
}
