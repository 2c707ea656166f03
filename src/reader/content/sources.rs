//! Gives the stored bytes and the recipe of any block that a recipe may name, to any thread.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};

use super::cache::{BlockCache, SizedLru};
use super::retained::Retained;
use super::spool::Spool;
use crate::api::setting::SPOOL_DATA;
use crate::api::{Error, Result};
use crate::format::header::Header;
use crate::format::index::{BlockPlace, INDEX_DISAGREES};
use crate::format::recipe::Recipe;
use crate::format::require;
use crate::format::run::{BlockId, Run, Term};
use crate::frames::block::NOT_A_BLOCK;
use crate::frames::reader::FrameReader;
use crate::reader::bases::Bases;
use crate::reader::catalog::index::Index;
use crate::storage::temp_file::TempSpace;
use crate::sys::threads::locked;

/// A job caches at most this much of its sources.
pub(crate) const MAX_SOURCE_CACHE: usize = 256 << 20;
const RECIPE_CACHE_SIZE: usize = 4 << 20;

/// The blocks of one archive and of its bases. Each call takes that archive as `source`.
pub(crate) struct SourceBlocks {
    pub bases: Bases,
    pub cache: BlockCache,
    pub retained: Retained,
    recipes: Mutex<SizedLru<u64, Arc<Recipe>>>,
    index: OnceLock<Option<Index>>,
    temp: TempSpace,
    /// All the block frames of a stream so far, since any of them may be a source.
    spool: OnceLock<Spool>,
    /// The offset of the first frame that could not be spooled, and why. That matters only if one of those is needed.
    spool_failure: OnceLock<(u64, io::Error)>,
}

impl SourceBlocks {
    pub fn new(bases: Bases, cache_size: usize, temp: TempSpace) -> Self {
        Self {
            bases,
            cache: BlockCache::new(cache_size),
            retained: Retained::default(),
            recipes: Mutex::new(SizedLru::new()),
            temp,
            index: OnceLock::new(),
            spool: OnceLock::new(),
            spool_failure: OnceLock::new(),
        }
    }

    /// Keeps a block frame of a stream. One thread calls this, in the archive's order.
    pub fn set_aside(&self, source: &FrameReader, offset: u64, frame: &[&[u8]]) {
        let add = || match self.spool.get() {
            Some(spool) => spool.add(offset, frame),
            None => Spool::create(source, &self.temp.directory)
                .and_then(|new| self.spool.get_or_init(|| new).add(offset, frame)),
        };
        if self.spool_failure.get().is_none()
            && let Err(error) = add()
        {
            self.spool_failure.get_or_init(|| (offset, error));
        }
    }

    /// Where the block's frame can be read. `referrer` is the offset of the block that needs it.
    pub fn frames_of<'a>(
        &'a self,
        source: &'a FrameReader<'a>,
        block: BlockId,
        referrer: u64,
    ) -> Result<&'a FrameReader<'a>> {
        if block.archive > 0 {
            return self.bases.get(source, block.archive, referrer);
        }
        if let Some((_, error)) = self.spool_failure.get().filter(|(first, _)| *first <= block.offset) {
            return Err(Error::io(&self.temp.directory, SPOOL_DATA, io::Error::new(error.kind(), error.to_string())));
        }
        let frames = match self.spool.get() {
            Some(spool) => spool.has(block.offset).then_some(&spool.frames),
            None => (!source.is_stream() && self.may_be_block(source, block.offset)).then_some(source),
        };
        source.check(block.offset, frames.ok_or(NOT_A_BLOCK))
    }

    /// A body may hold what looks like a frame. Where no identity or key tells the two apart, a sound index does.
    fn may_be_block(&self, source: &FrameReader, offset: u64) -> bool {
        let is_told = source.header.has(Header::HAS_IDENTITY) || source.header.is_encrypted();
        let index = self.index.get_or_init(|| (!is_told).then(|| Index::open(source).ok())?);
        index.as_ref().is_none_or(|index| index.blocks.binary_search_by_key(&offset, |block| block.offset).is_ok())
    }

    pub fn stored_bytes(&self, source: &FrameReader, block: BlockId, referrer: u64) -> Result<Arc<Vec<u8>>> {
        source.control.check()?;
        self.bases.fetch_ahead_of(block.archive);
        self.cache.block(block, |engine| self.frames_of(source, block, referrer)?.decode_stored(block.offset, engine))
    }

    /// Frees what later blocks are unlikely to need, once a job that goes through them in order has built `own`.
    pub fn note_done(&self, own: BlockId, recipe: &Recipe) {
        let mut copied = BTreeMap::<BlockId, usize>::new();
        for run in recipe.runs() {
            // The terms of a sum are often needed again, by the next file of a series.
            let size = if run.is_sum() { 0 } else { run.length };
            run.blocks().filter(|&block| block != own).for_each(|block| *copied.entry(block).or_default() += size);
        }
        for (block, size) in copied {
            match block.archive {
                0 => self.retained.release(block.offset),
                _ => self.cache.forget_if_spent(block, size),
            }
        }
    }

    /// The recipe of one of the archive's own blocks.
    pub fn recipe(&self, source: &FrameReader, place: BlockPlace) -> Result<Arc<Recipe>> {
        let id = BlockId::own(place.offset);
        if !source.header.shares_data() {
            return Ok(Arc::new(Recipe::plain(id, place.original_size)));
        }
        if let Some(recipe) = locked(&self.recipes).get(&place.offset) {
            return Ok(recipe);
        }
        let frames = self.frames_of(source, id, place.offset)?;
        let head = frames.block_head(place.offset)?;
        source.check(place.offset, require(head.place == place, INDEX_DISAGREES))?;
        let recipe = Arc::new(head.recipe(frames)?);
        let size = recipe.runs().iter().map(|run| size_of::<Run>() + run.terms.len() * size_of::<Term>()).sum();
        let mut recipes = locked(&self.recipes);
        recipes.insert(place.offset, size, Arc::clone(&recipe));
        recipes.shrink(RECIPE_CACHE_SIZE, 1);
        Ok(recipe)
    }
}
