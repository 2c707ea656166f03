//! Predicts how files will compress, from a sample of them.

use std::path::Path;

use crate::api::{Codec, Compression, CreateOptions, Error, Notice, NoticeKind, Result};
use crate::codec::{CpuEngine, SLACK, block_size_of};
use crate::engine::Engine;
use crate::engine::workload::Workload;
use crate::patterns::Patterns;
use crate::pipeline::JobResources;
use crate::storage::output_files::Exclusions;
use crate::tree::scan::item::{FolderOpener, Item};
use crate::tree::scan::roots;
use crate::tree::scan::source_file::SourceFile;
use crate::tree::scan::walk::Walker;

/// The most blocks that are read, evenly spread over all the data.
const SAMPLE_BLOCKS: u64 = 16;

/// What a sample of some files looks like.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Analysis {
    /// The files that have any content.
    pub files: u64,
    /// The total size of those files.
    pub data_size: u64,
    /// How often each byte value occurs in the sample.
    pub histogram: [u64; 256],
    /// The size that each codec gives the sample.
    pub compressed_sizes: Vec<(Codec, u64)>,
}

impl Analysis {
    /// The bytes that were read.
    pub fn sample_size(&self) -> u64 {
        self.histogram.iter().sum()
    }

    /// The bits that a byte of the sample needs, if each byte is coded on its own.
    pub fn entropy(&self) -> f64 {
        let total = self.sample_size() as f64;
        self.histogram
            .iter()
            .filter(|&&count| count != 0)
            .fold(0.0, |sum, &count| sum + count as f64 / total * (total / count as f64).log2())
    }
}

/// Samples the files that [`create`](crate::create) would store, and codes the sample on the CPU with each codec, at
/// the level and block size in `options`. What cannot be read is passed to `notify`.
pub fn analyze(
    paths: &[impl AsRef<Path>],
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Analysis> {
    paths.iter().try_for_each(|path| options.remote.refuse_url(path.as_ref()))?;
    let (compression, control) = (options.compression, &options.control.begin_job());
    let resources = &JobResources::open(&Engine::new(options.engine).on_cpu(), Workload::Encode(compression), control)?;
    let (excludes, exclusions) = (Patterns::new(&options.walk.exclude)?, Exclusions::default());
    let walker = Walker { options: &options.walk, excludes, exclusions, resources };
    let mut files = Vec::new();
    for path in paths {
        let tree = roots::gather_some(&walker, &[path.as_ref()], &mut |_| {})?;
        tree.notices.into_iter().for_each(&mut *notify);
        files.extend(tree.items.into_iter().filter(|item| item.is_file() && item.status.size > 0));
    }
    walker.excludes.unused().for_each(&mut *notify);
    let block_size = block_size_of(compression) as u64;
    let data_size = files.iter().fold(0u64, |sum, file| sum.saturating_add(file.status.size));
    let compressed_sizes = Codec::ALL.iter().map(|&codec| (codec, 0)).collect();
    let mut analysis = Analysis { files: files.len() as u64, data_size, histogram: [0; 256], compressed_sizes };

    let (mut engine, mut body) = (CpuEngine::default(), vec![0; block_size as usize + SLACK]);
    let blocks = data_size.div_ceil(block_size);
    let sampled = blocks.min(SAMPLE_BLOCKS);
    for number in 0..sampled {
        control.check()?;
        let block = read_block(&files, (2 * number + 1) * blocks / (2 * sampled) * block_size, block_size, notify);
        block.iter().for_each(|&byte| analysis.histogram[usize::from(byte)] += 1);
        for (codec, size) in &mut analysis.compressed_sizes {
            let plan = engine.plan(Compression { codec: *codec, ..compression }, &block);
            let encoded = engine.encode_watched(plan, &block, &mut body, &mut |_| control.is_cancelled());
            *size += encoded.map_err(|_| Error::Cancelled)?.map_or(block.len(), |(_, size)| size) as u64;
        }
    }
    Ok(analysis)
}

/// Reads `size` bytes from `start` in the files' joined contents.
fn read_block(files: &[Item], mut start: u64, mut size: u64, notify: &mut dyn FnMut(Notice)) -> Vec<u8> {
    let (mut block, mut opener) = (Vec::new(), FolderOpener::default());
    for file in files {
        let (filled, wanted) = (block.len(), file.status.size.saturating_sub(start).min(size));
        if wanted > 0 {
            block.resize(filled + wanted as usize, 0);
            let read = SourceFile::open(&mut opener, file, true).map(|source| source.read(start, &mut block[filled..]));
            block.truncate(filled + read.as_ref().map_or(0, |outcome| outcome.size));
            if let Some(error) = read.map_or_else(Some, |outcome| outcome.error) {
                notify(file.notice(NoticeKind::Unreadable(error)));
            }
        }
        (start, size) = (start.saturating_sub(file.status.size), size - wanted);
    }
    block
}
