//! Defines the tasks of a writing job, and the workers' steps on them.

use std::io;
use std::marker::PhantomData;
use std::sync::Arc;

use blake3::Hash;

use super::content::{ContentSource, ReadTrouble};
use super::load::{load_group, load_piece};
use super::rewrite::copied::{CopiedBlock, CopiedBytes};
use super::sharing::keyed_hash::KeyedHasher;
use super::sharing::turn::Turn;
use super::sharing::{self, BlockPart, FileShare};
use crate::api::{Activity, CreateOptions, Error, FileState, Level, Notice, NoticeKind, Result};
use crate::codec::lz::Search;
use crate::codec::{Coding, CpuEngine, converts_machine_code};
use crate::engine::slot::{Outcome, Slot, SlotCoder};
use crate::format::block::BlockHeader;
use crate::format::recipe::Recipe;
use crate::format::row::Row;
use crate::format::run::BlockId;
use crate::frames::block::BlockHead;
use crate::frames::encryption::cipher::FrameCipher;
use crate::frames::reader::FrameReader;
use crate::frames::writer::BodyStamp;
use crate::pipeline::Work;

/// An entry on its way into the archive. Its number is not known until all entries before it have been read, since any
/// of them may be left out. Until then a label identifies it, and its row's origin is a label too.
pub(crate) struct PendingEntry<S> {
    pub row: Row,
    pub label: u64,
    /// Where its content can be read from, unless that came as a stream.
    pub source: Option<S>,
    /// Its content, if that has been read already.
    pub content: Option<Vec<u8>>,
    /// The hash that its duplicates were found to have. This is cleared if the stored content has another hash.
    pub expected: Option<Box<Hash>>,
    /// Whether its source has changed since the walk, so that it must be planned again.
    pub is_stale: bool,
    pub(super) share: Option<Box<FileShare<S>>>,
}

impl<S: ContentSource> PendingEntry<S> {
    /// Marks the entry as not whole, and returns the notice that says so.
    pub fn mark(&mut self, trouble: ReadTrouble) -> Option<Notice> {
        let kind;
        (self.row.entry.state, kind) = match trouble {
            ReadTrouble::Changed => (FileState::Changed, NoticeKind::Changed),
            ReadTrouble::Incomplete(error) => (FileState::Incomplete, NoticeKind::ReadFailed(error)),
        };
        self.source.as_ref().map(|source| source.notice(kind))
    }
}

/// The entries of one entries frame. The small files among them share a block, and a large one comes last, as `open`.
pub(crate) struct Group<S> {
    pub entries: Vec<PendingEntry<S>>,
    pub open: Option<PendingEntry<S>>,
    pub notices: Vec<Notice>,
}

impl<S> Default for Group<S> {
    fn default() -> Self {
        Self { entries: Vec::new(), open: None, notices: Vec::new() }
    }
}

/// A block of the open file.
pub(crate) struct Piece<S: ContentSource> {
    /// The file to read the piece from, unless the piece is in the slot already.
    pub source: Option<Arc<S::Open>>,
    pub offset: u64,
    pub size: usize,
    pub is_hashed: bool,
    pub hash: Option<Hash>,
    pub error: Option<io::Error>,
    pub(super) share: Option<Box<FileShare<S>>>,
}

impl<S: ContentSource> Piece<S> {
    pub(super) fn new(offset: u64, size: usize, share: Option<Box<FileShare<S>>>) -> Self {
        Self { source: None, offset, size, is_hashed: false, hash: None, error: None, share }
    }
}

/// The end of the open file.
pub(crate) struct FileEnd<S: ContentSource> {
    pub size: u64,
    /// The file, which is checked for changes once all its pieces are read.
    pub source: Option<Arc<S::Open>>,
    pub trouble: Option<ReadTrouble>,
    /// The file's state, unless there was trouble.
    pub state: FileState,
}

impl<S: ContentSource> FileEnd<S> {
    pub(super) fn at(size: u64) -> Self {
        Self { size, source: None, trouble: None, state: FileState::Whole }
    }
}

/// The part of the archive that a task carries.
pub(crate) enum EncodeStep<S: ContentSource> {
    Group(Box<Group<S>>),
    Piece(Piece<S>),
    End(FileEnd<S>),
}

pub(crate) struct EncodeTask<S: ContentSource> {
    pub step: EncodeStep<S>,
    /// The name of its block in recipes, until the block has an offset.
    pub label: u64,
    /// The block's turn at the chunk table, and the job's means to hash chunks, if it may share data.
    pub(super) turn: Option<(Turn, KeyedHasher)>,
    /// The block, if it is not made of the step's files but comes from another archive.
    pub(super) copied: Option<Box<CopiedBlock>>,
    pub block: Option<FinishedBlock>,
    /// This is there once the slot holds the block's body as it is to be stored.
    pub stamp: Option<BodyStamp>,
}

impl<S: ContentSource> EncodeTask<S> {
    pub(super) fn new(step: EncodeStep<S>, label: u64) -> Self {
        Self { step, label, turn: None, copied: None, block: None, stamp: None }
    }
}

/// All of a block but its body, which is in the slot.
pub(crate) struct FinishedBlock {
    pub header: BlockHeader,
    /// The CRC of the body, if that is known without another pass.
    pub body_crc: Option<u32>,
    /// The recipe and the checked CRC, unless the block is plain.
    pub assembly: Option<(Recipe, u32)>,
}

impl FinishedBlock {
    /// A block whose stored bytes, with this size and CRC, have not been encoded.
    pub fn stored(original_size: usize, original_crc: u32) -> Self {
        Self {
            header: BlockHeader { original_size, original_crc, coding: Coding::STORED },
            body_crc: Some(original_crc),
            assembly: None,
        }
    }

    /// Reads the body of another archive's block into `body`, and checks it. The result has no recipe.
    pub(super) fn copied(source: &FrameReader, head: &BlockHead, body: &mut [u8]) -> Result<Self> {
        Ok(Self { header: head.prefix.header, body_crc: head.body(source, body)?, assembly: None })
    }

    /// Whether nearly all the stored bytes of the block `own` are differences.
    fn is_difference(&self, own: BlockId) -> bool {
        let sums = self.assembly.iter().flat_map(|(recipe, _)| recipe.runs()).filter(|run| run.is_sum());
        let size: usize = sums.filter(|run| run.blocks().next_back() == Some(own)).map(|run| run.length).sum();
        size > self.header.original_size / 8 * 7
    }

    pub fn original_size(&self) -> usize {
        self.assembly.as_ref().map_or(self.header.original_size, |(recipe, _)| recipe.size())
    }
}

/// The workers' steps in a writing job: read a block's content and checksum it, then seal and checksum its body.
pub(crate) struct EncodeWork<S> {
    pub options: Arc<CreateOptions>,
    pub cipher: Option<Arc<FrameCipher>>,
    pub source: PhantomData<fn() -> S>,
}

impl<S: ContentSource> EncodeWork<S> {
    /// Fills the slot with the stored bytes of the task's block, if it has one.
    fn load_block(
        &self,
        task: &mut EncodeTask<S>,
        slot: &mut Slot,
        engine: &mut CpuEngine,
    ) -> Result<Option<FinishedBlock>> {
        let (may_map, mut known_crc) = (!self.options.no_mmap, None);
        let parts = match &mut task.step {
            EncodeStep::Group(group) => load_group(group, slot, may_map),
            EncodeStep::Piece(piece) => {
                known_crc = load_piece(piece, slot, may_map);
                let part = BlockPart { range: 0..slot.bytes().len(), offset: piece.offset, share: piece.share.take() };
                Vec::from_iter(Some(part).filter(|part| !part.range.is_empty()))
            }
            EncodeStep::End(_) => return Ok(None),
        };
        let size = slot.bytes().len();
        let Some((turn, hasher)) = task.turn.take() else {
            return Ok((size > 0)
                .then(|| FinishedBlock::stored(size, known_crc.unwrap_or_else(|| crc32fast::hash(slot.bytes())))));
        };

        let (own, crc) =
            (BlockId::own(task.label), known_crc.unwrap_or_else(|| sharing::checked_crc(&parts, slot.bytes())));
        let recipe = sharing::share((own, turn), parts, slot, (&hasher, engine))?;
        if recipe == Recipe::plain(own, size) {
            return Ok((size > 0).then(|| FinishedBlock::stored(size, crc)));
        }
        let stored = FinishedBlock::stored(slot.bytes().len(), crc32fast::hash(slot.bytes()));
        Ok(Some(FinishedBlock { assembly: Some((recipe, crc)), ..stored }))
    }
}

impl<S: ContentSource> Work for EncodeWork<S> {
    type Task = EncodeTask<S>;

    fn activities(&self) -> [Activity; 4] {
        [Activity::Scan, Activity::Read, Activity::Check, Activity::Write]
    }

    fn checks_every_body(&self) -> bool {
        // These options put size before speed, and beside their work a check costs little.
        let compression = self.options.compression;
        self.options.verify || Search::of(compression.level).is_optimal() || converts_machine_code(compression)
    }

    fn load(&self, task: &mut EncodeTask<S>, slot: &mut Slot, engine: &mut CpuEngine) -> Result<()> {
        let has_body = task.copied.as_ref().is_some_and(|copied| matches!(copied.stored, CopiedBytes::Body(_)));
        task.block = match task.copied.take() {
            Some(copied) => Some(copied.load(BlockId::own(task.label), slot)?),
            None => self.load_block(task, slot, engine)?,
        };
        if !has_body && !slot.bytes().is_empty() {
            let mut plan = engine.plan(self.options.compression, slot.bytes());
            // A difference is noise with runs of zeros. A deeper search finds only matches that cost more than they save.
            if !plan.lz.is_optimal()
                && task.block.as_ref().is_some_and(|block| block.is_difference(BlockId::own(task.label)))
            {
                plan.lz = Search::of(Level::new(1)?);
            }
            slot.request_encode(plan);
        }
        Ok(())
    }

    fn unload(&self, task: &mut EncodeTask<S>, slot: &mut Slot, coder: &mut SlotCoder) -> Result<()> {
        let Some(FinishedBlock { header, body_crc, .. }) = &mut task.block else { return Ok(()) };
        if let Outcome::Encoded(coding) = slot.outcome() {
            (header.coding, *body_crc) = (coding, None);
            let mut comes_back =
                || header.check_original(coder.decode_to_spare(coding, header.original_size, slot.bytes())?).ok();
            if self.options.verify && !slot.is_checked() && comes_back().is_none() {
                return Err(Error::Device(
                    "an encoded block does not decode to its data; suspect the device or the memory".into(),
                ));
            }
        }
        task.stamp = Some(BodyStamp::of(slot.bytes_mut(), *body_crc, self.cipher.as_deref()));
        Ok(())
    }
}
