//! Describes what one worker reads of an archive, and opens its job.

use std::ops::Range;
use std::sync::Arc;

use super::{ClusterTask, begin_description, parse_description};
use crate::api::path::as_path;
use crate::api::{Error, ReadOptions, Result};
use crate::engine::Engine;
use crate::format::Flaw;
use crate::format::fields::{Fields, put_string, put_varint};
use crate::frames::reader::{FrameReader, OVERWRITTEN};
use crate::reader::decode::ReadJob;
use crate::reader::select::Selection;
use crate::storage::Input;

/// What one task reads.
pub(super) enum Share {
    /// The files whose first names have these entry numbers, apart from the entries that are passed over.
    Entries { numbers: Range<u64>, passed_over: Vec<u64> },
    /// A range of one huge file.
    Window { path: Vec<u8>, range: Range<u64> },
    /// All frames, but no data.
    Frames,
    /// All frames of the bases with these numbers.
    Bases(Range<u64>),
}

/// A share of one version of an archive.
pub(super) struct ShareTask {
    pub archive: blake3::Hash,
    pub share: Share,
    /// The hidden file that a window is written to, or that shows that the task has been begun.
    pub file_name: Vec<u8>,
}

impl ShareTask {
    pub fn encode(&self, size: u64) -> ClusterTask {
        let mut out = begin_description();
        out.extend(self.archive.as_bytes());
        put_string(&mut out, &self.file_name);
        let (kind, range, path, passed_over) = match &self.share {
            Share::Entries { numbers, passed_over } => (0, numbers.clone(), &[][..], &passed_over[..]),
            Share::Window { path, range } => (1, range.clone(), &path[..], &[][..]),
            Share::Bases(numbers) => (3, numbers.clone(), &[][..], &[][..]),
            Share::Frames => (2, 0..0, &[][..], &[][..]),
        };
        put_string(&mut out, path);
        [kind, range.start, range.end].iter().chain(passed_over).for_each(|&number| put_varint(&mut out, number));
        ClusterTask { description: out, size }
    }

    pub fn decode(description: &[u8]) -> Result<Self> {
        parse_description(description, |fields: &mut Fields| {
            let (archive, file_name, path) =
                (fields.array::<32>()?.into(), fields.string()?.into(), fields.string()?.into());
            let (kind, range) = (fields.varint()?, fields.varint()?..fields.varint()?);
            let rest = std::iter::from_fn(|| (!fields.0.is_empty()).then(|| fields.varint()));
            let share = match kind {
                0 => Share::Entries { numbers: range, passed_over: rest.collect::<Result<_, Flaw>>()? },
                1 => Share::Window { path, range },
                2 => Share::Frames,
                _ => Share::Bases(range),
            };
            Ok(Self { archive, share, file_name })
        })
    }

    /// With `takes_directories` false, those are left to the process that has the plan.
    pub fn open<'a>(
        &self,
        engine: &Engine,
        input: Input<'a>,
        options: &'a ReadOptions,
        takes_directories: bool,
    ) -> Result<ReadJob<'a>> {
        let source = Arc::new(FrameReader::open(input, options)?);
        if fingerprint(&source)? != self.archive {
            return Err(Error::io(&source.name, "read", std::io::Error::other(OVERWRITTEN.0)));
        }
        let mut selection = Selection::new(options)?;
        match &self.share {
            Share::Window { path, range } => {
                ReadJob::of_open_file(engine, source, options, (as_path(path), range.clone()))
            }
            Share::Entries { numbers, passed_over } => {
                let numbers = numbers.clone();
                selection.pass_over(passed_over.iter().copied().collect());
                selection.narrow(move |member| {
                    numbers.contains(&member.file_number()) && (takes_directories || !member.entry().is_directory())
                });
                ReadJob::of(engine, source, options, selection)
            }
            Share::Frames | Share::Bases(_) => {
                // A job that takes all scans the archive, which also checks the index against the frames.
                let mut job = ReadJob::of(engine, source, options, selection)?;
                job.selection.narrow(|_| false);
                Ok(job)
            }
        }
    }
}

/// Tells the archive that was planned for from one that has taken its name.
pub(super) fn fingerprint(source: &FrameReader) -> Result<blake3::Hash> {
    let (mut hasher, trailer) = (blake3::Hasher::new(), source.trailer()?);
    hasher.update(&trailer.archive_size.to_le_bytes()).update(&source.directory(&trailer)?);
    source.stated_identity().into_iter().for_each(|identity| _ = hasher.update(&identity.0));
    Ok(hasher.finalize())
}
