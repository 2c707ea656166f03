//! Opens an archive by its index for a writer, which takes data from it by runs.

use std::ops::Range;

use super::bases::Bases;
use super::catalog::index::Index;
use super::content::sources::{MAX_SOURCE_CACHE, SourceBlocks};
use super::content::span::Span;
use super::held_text::HeldText;
use super::records::Records;
use super::records::record::{Member, Record};
use crate::api::{Error, ReadOptions, Result};
use crate::format::index::BlockPlace;
use crate::format::recipe::Recipe;
use crate::format::row;
use crate::format::run::Run;
use crate::frames::reader::FrameReader;
use crate::pipeline::Budget;

/// The cache of sources takes at most this fraction of the job's memory.
const CACHE_SHARE: u64 = 8;

/// An archive whose blocks are all listed. Any damage that is met is an error.
pub(crate) struct IndexedArchive {
    pub source: FrameReader<'static>,
    pub index: Index,
    pub blocks: SourceBlocks,
    memory: Option<u64>,
}

impl IndexedArchive {
    pub fn open(source: FrameReader<'static>, options: &ReadOptions) -> Result<Self> {
        Self::with_index(Index::open(&source)?, source, options)
    }

    /// Opens a damaged archive, and also returns the entries that can still be found, whether or not their data can.
    pub fn of_scan(source: FrameReader<'static>, options: &ReadOptions) -> Result<(Self, Vec<Member>)> {
        let (mut members, mut places) = (Vec::new(), Vec::<BlockPlace>::new());
        read_members(
            &source,
            None,
            options.engine.memory,
            |member| members.push(member),
            |record| {
                let follows =
                    |place: &BlockPlace| places.last().is_none_or(|last| last.data().end <= place.data_offset);
                places.extend(record.block().map(|block| block.place).filter(follows));
                Ok(())
            },
        )?;
        Ok((Self::with_index(Index::of_blocks(places, source.known_size()), source, options)?, members))
    }

    fn with_index(index: Index, source: FrameReader<'static>, options: &ReadOptions) -> Result<Self> {
        let memory = options.engine.memory;
        let cache_size = (Budget::limit(memory) / CACHE_SHARE).min(MAX_SOURCE_CACHE as u64) as usize;
        let blocks = SourceBlocks::new(Bases::find(&source, options)?, cache_size, source.temp_space(options));
        Ok(Self { index, source, blocks, memory })
    }

    /// Passes each entry to `keep`, in order and with the data offset of its content.
    pub fn members(&self, keep: impl FnMut(Member)) -> Result<()> {
        read_members(&self.source, Some(self.index.clone()), self.memory, keep, |record| match *record {
            Record::Damage(damage) => Err(Error::Damaged { path: self.source.name.clone(), damage }),
            _ => Ok(()),
        })
    }

    /// The runs of any range of the data.
    pub fn runs(&self, mut data: Range<u64>) -> Result<Recipe> {
        let mut runs = Recipe::default();
        while !data.is_empty() {
            let span = Span::first(&self.index.blocks, &data);
            match span.block {
                Some(place) => runs.extend(self.blocks.recipe(&self.source, place)?.slice(place.part(&span.data))),
                None => runs.push(Run::zeros(span.size() as usize)),
            }
            data.start = span.data.end;
        }
        Ok(runs)
    }

    /// Fills `out` with the bytes of runs of this archive.
    pub fn read(&self, runs: &Recipe, out: &mut [u8]) -> Result<()> {
        let referrer = runs.blocks().filter(|block| block.archive == 0).map(|block| block.offset).max();
        self.blocks.read_runs(&self.source, referrer.unwrap_or(0), runs.runs().iter().cloned(), out)
    }
}

/// Shows each record to `inspect`, and then passes its final entries to `keep`.
fn read_members(
    source: &FrameReader,
    index: Option<Index>,
    memory: Option<u64>,
    mut keep: impl FnMut(Member),
    mut inspect: impl FnMut(&Record) -> Result<()>,
) -> Result<()> {
    let held_text = HeldText::within(memory);
    let mut records = Records::new(source, &held_text, index);
    while let Some(record) = records.next()? {
        inspect(&record)?;
        let members = match record {
            Record::Group(members, _) => members,
            Record::Closed(member) => vec![*member],
            _ => continue,
        };
        for member in members {
            held_text.add(row::text_size(member.entry()))?;
            keep(member);
        }
    }
    Ok(())
}
