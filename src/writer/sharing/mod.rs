//! Finds what a block shares with earlier data, and leaves in it only the bytes that must be stored.
//!
//! A worker first takes differences from the files' partners, and cuts the rest into chunks. Then it waits for its turn
//! at the chunk table, which the blocks use in order. So the result depends on no timing.

pub(super) mod array_spool;
pub(super) mod chunks;
pub(super) mod keyed_hash;
pub(super) mod layout;
mod manifest;
mod origins;
pub(super) mod pairing;
pub(super) mod partner;
pub(super) mod partners;
pub(super) mod room;
pub(crate) mod safetensors;
pub(super) mod table;
pub(super) mod turn;

use std::ops::Range;
use std::sync::Arc;

use super::content::ContentSource;
use crate::api::Result;
use crate::codec::CpuEngine;
use crate::engine::slot::Slot;
use crate::format::recipe::Recipe;
use crate::format::run::{BlockId, Run};
use chunks::Chunks;
use keyed_hash::KeyedHasher;
use layout::{StoredLayout, Stretch};
use pairing::Pairing;
use partner::Recorder;
use room::Room;
use turn::Turn;

/// What the planner knows of a file, or of a piece of one, beyond its bytes.
#[derive(Clone)]
pub(crate) enum FileShare<S> {
    /// It is unchanged since the base, and is not read.
    Inherited(Recipe),
    Read {
        /// The earlier file that it resembles.
        pairing: Option<Arc<Pairing<S>>>,
        /// Takes note of how it is stored, for later files that resemble it.
        recorder: Option<Recorder>,
    },
}

impl<S> FileShare<S> {
    pub(super) fn is_inherited(share: &Option<Box<Self>>) -> bool {
        matches!(share.as_deref(), Some(Self::Inherited(_)))
    }
}

/// What one block holds of one file.
pub(super) struct BlockPart<S> {
    pub range: Range<usize>,
    /// Where the part starts in its file.
    pub offset: u64,
    pub share: Option<Box<FileShare<S>>>,
}

/// The CRC of a block's original, without what it inherits.
pub(super) fn checked_crc<S>(parts: &[BlockPart<S>], original: &[u8]) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    let read = parts.iter().filter(|part| !FileShare::is_inherited(&part.share));
    read.for_each(|part| crc.update(&original[part.range.clone()]));
    crc.finalize()
}

/// Turns the original in `slot` into the stored bytes of the block `own`, and returns its recipe.
pub(super) fn share<S: ContentSource>(
    (own, turn): (BlockId, Turn),
    parts: Vec<BlockPart<S>>,
    slot: &mut Slot,
    (hasher, engine): (&KeyedHasher, &mut CpuEngine),
) -> Result<Recipe> {
    let original = slot.resize(slot.bytes().len());
    let mut block = Divider::default();
    // The planner has left room for the inherited runs, so they take it first.
    for part in &parts {
        if let Some(FileShare::Inherited(runs)) = part.share.as_deref() {
            block.room.admit(runs.runs());
        }
    }

    let mut records = Vec::new();
    for BlockPart { range, offset, share } in parts {
        match share.map(|share| *share) {
            Some(FileShare::Inherited(runs)) => {
                block.stretches.extend(runs.into_iter().map(Stretch::Known));
                block.reached = range.end;
            }
            Some(FileShare::Read { pairing, recorder }) => {
                let pages = |recorder| (recorder, hasher.of_pages(&original[range.clone()]));
                records.extend(recorder.map(pages).map(|record| (record, range.clone(), offset)));
                if let Some(pairing) = pairing {
                    for (start, stretch) in
                        pairing.apply((offset, &mut original[range.clone()]), &mut block.room, (hasher, engine))?
                    {
                        block.cut_until(range.start + start, original, hasher);
                        block.push(stretch);
                    }
                }
            }
            None => {}
        }
        block.cut_until(range.end, original, hasher);
    }

    let resemblances = turn.take(|table| table.enter(&block.chunks))?;
    let layout = StoredLayout::of(own, block, resemblances);
    for ((recorder, pages), range, offset) in records {
        recorder.add(offset, layout.recipe.slice(range).collect(), pages);
    }
    let (recipe, stored_size) = layout.compact(original);
    slot.resize(stored_size);
    Ok(recipe)
}

/// Divides a block's original into stretches, from its start on.
#[derive(Default)]
struct Divider {
    stretches: Vec<Stretch>,
    chunks: Chunks,
    room: Room,
    reached: usize,
}

impl Divider {
    fn push(&mut self, stretch: Stretch) {
        if let Stretch::Known(Run { length, .. }) | Stretch::Difference(Run { length, .. }, _) = stretch {
            self.reached += length;
        }
        self.stretches.push(stretch);
    }

    fn cut_until(&mut self, end: usize, original: &[u8], hasher: &KeyedHasher) {
        if end > self.reached {
            self.stretches.push(Stretch::Chunks(self.chunks.cut(original, self.reached..end, hasher)));
            self.reached = end;
        }
    }
}
