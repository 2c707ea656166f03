//! Holds one block in a slot, with the request to encode or decode it, and codes slots on the CPU.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use crate::api::Level;
use crate::codec::lz::Search;
use crate::codec::{Coding, Corrupt, CpuEngine, Layout, Plan, SLACK, Watcher};
use crate::opencl::ProgramSet;
use crate::sys::cuda::context::CudaContext;
use crate::sys::cuda::memory::CudaRange;
use crate::sys::memory::buffer::Buffer;

/// What is to be done with the block in a slot.
pub(crate) enum Request {
    Encode(Plan),
    Decode {
        layout: Layout,
        /// The CRC that the original must have.
        crc: u32,
        /// If this is false, an engine only has to compute that CRC.
        needs_original: bool,
        delivery: Option<Delivery>,
    },
}

/// Where on its GPU a device may put an original that has the right CRC, instead of returning it.
pub(crate) struct Delivery {
    pub context: Arc<CudaContext>,
    /// Each target, with its offset in the original.
    pub targets: Vec<(usize, CudaRange)>,
}

impl Request {
    /// The programs that a device needs for this request.
    pub fn programs(&self) -> ProgramSet {
        match self {
            Self::Encode(plan) => ProgramSet::to_encode(*plan),
            Self::Decode { layout, .. } => ProgramSet::to_decode(layout),
        }
    }
}

/// What coding has left in a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The slot holds what was loaded: there was no request, or encoding would have gained nothing.
    Unchanged,
    Encoded(Coding),
    Decoded,
    /// The body decodes to an original with the right CRC, which the slot does not hold: nobody needs it, or it
    /// has been delivered.
    Verified,
    Corrupt,
}

impl Outcome {
    /// The coding that an encoder has chosen, if this is an encoder's outcome.
    pub fn coding(self) -> Option<Coding> {
        match self {
            Self::Encoded(coding) => Some(coding),
            Self::Unchanged => Some(Coding::STORED),
            Self::Decoded | Self::Verified | Self::Corrupt => None,
        }
    }

    /// This and `of_decoding` also return the size of the coded output, if there is any.
    pub(super) fn of_encoding(body: Option<(Coding, usize)>) -> (Self, Option<usize>) {
        body.map_or((Self::Unchanged, None), |(coding, size)| (Self::Encoded(coding), Some(size)))
    }

    pub(super) fn of_decoding(verdict: Result<(), Corrupt>, layout: &Layout) -> (Self, Option<usize>) {
        verdict.map_or((Self::Corrupt, None), |()| (Self::Decoded, Some(layout.original_size())))
    }
}

/// The buffer that holds a task's block, with the state of its coding.
pub(crate) struct Slot {
    pub buffer: Buffer,
    /// Where the content starts in the buffer.
    start: usize,
    size: usize,
    pub(super) request: Option<Request>,
    outcome: Outcome,
    is_checked: bool,
}

impl Slot {
    pub fn new(buffer: Buffer) -> Self {
        Self { buffer, start: 0, size: 0, request: None, outcome: Outcome::Unchanged, is_checked: false }
    }

    /// A slot without a buffer, for a task that has no block.
    pub fn empty() -> Self {
        Self::new(Buffer::default())
    }

    pub fn into_buffer(self) -> Buffer {
        self.buffer
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..][..self.size]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.start..][..self.size]
    }

    /// Sets the content's size, at most the block size, and returns the content to be filled in.
    pub fn resize(&mut self, size: usize) -> &mut [u8] {
        (self.start, self.size) = (0, size);
        &mut self.buffer[..size]
    }

    /// Makes a part of the buffer the content, which saves moving a body that was read along with its frame.
    pub fn select(&mut self, part: Range<usize>) {
        (self.start, self.size) = (part.start, part.len());
    }

    pub fn request_encode(&mut self, plan: Plan) {
        self.request = (!plan.stores() && self.size > 0).then_some(Request::Encode(plan));
    }

    /// Asks for the content to be decoded. A stored block has no layout, and needs no decoding.
    pub fn request_decode(&mut self, layout: Option<Layout>, crc: u32, needs_original: bool) {
        self.request = layout.map(|layout| Request::Decode { layout, crc, needs_original, delivery: None });
    }

    /// Adds a delivery to the request to decode, if there is one.
    pub fn request_delivery(&mut self, wanted: Option<Delivery>) {
        if let Some(Request::Decode { delivery, .. }) = &mut self.request {
            *delivery = wanted;
        }
    }

    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Whether a device's result has passed its check: a body decodes to its original, or an original has its CRC.
    pub fn is_checked(&self) -> bool {
        self.is_checked
    }

    pub fn original_size(&self) -> usize {
        match &self.request {
            Some(Request::Decode { layout, .. }) => layout.original_size(),
            _ => self.size,
        }
    }

    pub fn request(&self) -> Option<&Request> {
        self.request.as_ref()
    }

    pub fn has_request(&self) -> bool {
        self.request.is_some()
    }

    fn expected_crc(&self) -> Option<u32> {
        if let Some(Request::Decode { crc, .. }) = self.request { Some(crc) } else { None }
    }

    /// Ends the request. If there is output, its buffer and the slot's change places.
    pub fn complete(&mut self, outcome: Outcome, output: Option<(&mut Buffer, usize)>) {
        if let Some((buffer, size)) = output {
            mem::swap(&mut self.buffer, buffer);
            self.resize(size);
        }
        (self.request, self.outcome) = (None, outcome);
    }
}

/// Carries out the requests of slots on the CPU.
#[derive(Default)]
pub(crate) struct SlotCoder {
    pub engine: CpuEngine,
    spare: Buffer,
}

impl SlotCoder {
    fn fit(&mut self, slot: &Slot) {
        if self.spare.len() != slot.buffer.len() {
            self.spare = Buffer::new(slot.buffer.len());
        }
    }

    /// The original that `body` decodes to, if it is valid.
    pub fn decode_to_spare(&mut self, coding: Coding, original_size: usize, body: &[u8]) -> Option<&[u8]> {
        if self.spare.len() < original_size + SLACK {
            self.spare = Buffer::new(original_size + SLACK);
        }
        self.engine.decode_body((coding, original_size), body, &mut self.spare).ok()
    }

    /// Completes the slot with a device's output if that is right, and returns whether it is. A body must decode to the
    /// slot's content, and an original must have its CRC.
    pub fn accept_if_valid(&mut self, slot: &mut Slot, outcome: Outcome, (buffer, size): (&mut Buffer, usize)) -> bool {
        slot.is_checked = match outcome {
            Outcome::Encoded(coding) => self.decode_to_spare(coding, slot.size, &buffer[..size]) == Some(slot.bytes()),
            _ => slot.expected_crc() == Some(crc32fast::hash(&buffer[..size])),
        };
        if slot.is_checked {
            slot.complete(outcome, Some((buffer, size)));
        }
        slot.is_checked
    }

    /// Carries out the slot's request, and returns whether that gave a body, or an original with the right CRC.
    pub fn code_and_check(&mut self, slot: &mut Slot) -> bool {
        let original_crc = slot.expected_crc();
        self.code(slot, &mut |_| false);
        match slot.outcome {
            Outcome::Encoded(_) | Outcome::Verified => true,
            Outcome::Decoded => original_crc == Some(crc32fast::hash(slot.bytes())),
            Outcome::Unchanged | Outcome::Corrupt => false,
        }
    }

    /// Completes the slot as not worth encoding if a quick search agrees with a device on that, and returns whether it
    /// does. The optimal search would take seconds to find nothing.
    pub fn accept_as_incompressible(&mut self, slot: &mut Slot) -> bool {
        let quick = match slot.request {
            Some(Request::Encode(plan)) if plan.lz.is_optimal() => Plan { lz: Search::of(Level::default()), ..plan },
            _ => return false,
        };
        self.fit(slot);
        let agrees = self.engine.encode(quick, slot.bytes(), &mut self.spare).is_none();
        if agrees {
            slot.complete(Outcome::Unchanged, None);
        }
        agrees
    }

    /// Replaces the slot's content by `size` bytes, which `build` makes from it.
    pub fn rebuild<T>(&mut self, slot: &mut Slot, size: usize, build: impl FnOnce(&[u8], &mut [u8]) -> T) -> T {
        self.fit(slot);
        let old = slot.start..slot.start + slot.size;
        match slot.buffer {
            // A pinned buffer must stay in the pool.
            Buffer::InSlab(_) => self.spare[old.clone()].copy_from_slice(slot.bytes()),
            _ if old.is_empty() => {}
            _ => mem::swap(&mut slot.buffer, &mut self.spare),
        }
        build(&self.spare[old], slot.resize(size))
    }

    /// Empties a slot that this coder has just decoded. Decoding every block to the same buffer keeps that one in the
    /// cache, and most of the others' memory untouched.
    pub fn take_back_output(&mut self, slot: &mut Slot) {
        if slot.outcome == Outcome::Decoded && self.spare.len() == slot.buffer.len() {
            slot.complete(Outcome::Verified, Some((&mut self.spare, 0)));
        }
    }

    /// Carries out the slot's request. If `watcher` gives up, the slot keeps its content and its request.
    pub fn code(&mut self, slot: &mut Slot, watcher: Watcher) {
        let (outcome, size) = match &slot.request {
            None => return,
            Some(Request::Encode(plan)) => {
                self.fit(slot);
                let Ok(body) = self.engine.encode_watched(*plan, slot.bytes(), &mut self.spare, watcher) else {
                    return;
                };
                Outcome::of_encoding(body)
            }
            Some(Request::Decode { layout, crc, needs_original, .. }) => {
                self.fit(slot);
                let verdict = self.engine.decode(layout, slot.bytes(), &mut self.spare);
                // Keeping the spare buffer for the next block also keeps it in this core's cache.
                if !needs_original && verdict.is_ok() && crc32fast::hash(&self.spare[..layout.original_size()]) == *crc
                {
                    (Outcome::Verified, None)
                } else {
                    Outcome::of_decoding(verdict, layout)
                }
            }
        };
        slot.complete(outcome, size.map(|size| (&mut self.spare, size)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Shape;

    #[test]
    fn a_quick_search_confirms_only_that_random_data_does_not_compress_at_an_optimal_level() {
        for (shape, level, is_confirmed) in
            [(Shape::Random, 19, true), (Shape::Text, 19, false), (Shape::Random, 9, false)]
        {
            let block = shape.bytes(100_000, 1);
            let mut slot = Slot::new(Buffer::new(block.len() + SLACK));
            slot.resize(block.len()).copy_from_slice(&block);
            slot.request_encode(Plan {
                transform: None,
                coding: Coding::LZ,
                lz: Search::of(Level::new(level).unwrap()),
            });
            assert_eq!(SlotCoder::default().accept_as_incompressible(&mut slot), is_confirmed);
            assert!(slot.has_request() != is_confirmed && slot.bytes() == block);
        }
    }
}
