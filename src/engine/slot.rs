//! Holds one block in a slot, with the request to encode or decode it, and codes slots on the CPU.

use std::mem;
use std::ops::Range;

use crate::codec::{Coding, Corrupt, CpuEngine, Layout, Plan, SLACK, Watcher};
use crate::sys::memory::buffer::Buffer;

/// What is to be done with the block in a slot.
pub(crate) enum Request {
    Encode(Plan),
    /// The number is the CRC that the decoded original must have.
    Decode(Layout, u32),
}

/// What coding has left in a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The slot holds what was loaded: there was no request, or encoding would have gained nothing.
    Unchanged,
    Encoded(Coding),
    Decoded,
    Corrupt,
}

/// Each constructor also returns the size of the coded output, if there is any.
impl Outcome {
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
    pub(super) is_checked: bool,
    /// The body that a device has encoded, kept apart until the CPU has checked it.
    pub unchecked_body: Option<(Coding, Vec<u8>)>,
}

impl Slot {
    pub fn new(buffer: Buffer) -> Self {
        Self {
            buffer,
            start: 0,
            size: 0,
            request: None,
            outcome: Outcome::Unchanged,
            is_checked: false,
            unchecked_body: None,
        }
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
    pub fn request_decode(&mut self, layout: Option<Layout>, original_crc: u32) {
        self.request = layout.map(|layout| Request::Decode(layout, original_crc));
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
            Some(Request::Decode(layout, _)) => layout.original_size(),
            _ => self.size,
        }
    }

    pub fn has_request(&self) -> bool {
        self.request.is_some()
    }

    pub(super) fn complete(&mut self, outcome: Outcome) {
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

    /// Completes the slot with a device's body if that decodes to the slot's content, and returns whether it did.
    pub fn accept_if_valid(&mut self, slot: &mut Slot, coding: Coding, body: &[u8]) -> bool {
        slot.is_checked = self.decode_to_spare(coding, slot.size, body) == Some(slot.bytes());
        if slot.is_checked {
            slot.resize(body.len()).copy_from_slice(body);
            slot.complete(Outcome::Encoded(coding));
        }
        slot.is_checked
    }

    /// Carries out the slot's request, and returns whether that gave a body, or an original with the right CRC.
    pub fn code_and_check(&mut self, slot: &mut Slot) -> bool {
        let original_crc = if let Some(Request::Decode(_, crc)) = slot.request { Some(crc) } else { None };
        self.code(slot, &mut |_| false);
        match slot.outcome {
            Outcome::Encoded(_) => true,
            Outcome::Decoded => original_crc == Some(crc32fast::hash(slot.bytes())),
            Outcome::Unchanged | Outcome::Corrupt => false,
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
            Some(Request::Decode(layout, _)) => {
                self.fit(slot);
                Outcome::of_decoding(self.engine.decode(layout, slot.bytes(), &mut self.spare), layout)
            }
        };
        if let Some(size) = size {
            mem::swap(&mut slot.buffer, &mut self.spare);
            slot.resize(size);
        }
        slot.complete(outcome);
    }
}
