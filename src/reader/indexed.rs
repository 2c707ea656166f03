//! Opens an archive by its index for a writer, which takes data from it by runs.

use std::ops::Range;
use std::path::PathBuf;

use super::bases::Bases;
use super::catalog::index::Index;
use super::content::sources::{MAX_SOURCE_CACHE, SourceBlocks};
use super::content::span::Span;
use super::held_text::HeldText;
use super::records::Records;
use super::records::record::{Member, Record};
use crate::api::{EngineOptions, Error, Result};
use crate::format::recipe::Recipe;
use crate::format::row;
use crate::format::run::Run;
use crate::frames::reader::FrameReader;
use crate::pipeline::Budget;

/// The cache of sources takes at most this fraction of the job's memory.
const CACHE_SHARE: u64 = 8;

/// An archive whose index is sound. Any damage that is met is an error.
pub(crate) struct IndexedArchive {
    pub source: FrameReader<'static>,
    pub index: Index,
    pub blocks: SourceBlocks,
    memory: Option<u64>,
}

impl IndexedArchive {
    pub fn open(source: FrameReader<'static>, base_paths: &[PathBuf], engine: EngineOptions) -> Result<Self> {
        let cache_size = (Budget::limit(engine.memory) / CACHE_SHARE).min(MAX_SOURCE_CACHE as u64) as usize;
        let blocks = SourceBlocks::new(Bases::find(&source, base_paths)?, cache_size, None);
        Ok(Self { index: Index::open(&source)?, source, blocks, memory: engine.memory })
    }

    /// Passes each entry to `keep`, in order and with the data offset of its content.
    pub fn members(&self, mut keep: impl FnMut(Member)) -> Result<()> {
        let held_text = HeldText::within(self.memory);
        let mut records = Records::new(&self.source, &held_text, Some(self.index.clone()));
        while let Some(record) = records.next()? {
            let members = match record {
                Record::Group(members, _) => members,
                Record::Closed(member) => vec![*member],
                Record::Damage(damage) => return Err(Error::Damaged { path: self.source.name.clone(), damage }),
                Record::Open(_) | Record::Piece(_) | Record::Lost(_) => continue,
            };
            for member in members {
                held_text.add(row::text_size(member.entry()))?;
                keep(member);
            }
        }
        Ok(())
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
