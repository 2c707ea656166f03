//! Moves blocks between the host and a lane.

use super::place::{Place, Side};
use super::runtime::memory::{DeviceBuffer, PinnedBuffer};
use super::runtime::queue::Queue;
use crate::api::Result;

const MAX_STAGED: usize = 2 << 20;

/// The part of a lane that transfers need, and that several threads may use at once.
#[derive(Clone, Copy)]
pub(crate) struct Transfers<'a> {
    pub(super) queue: &'a Queue,
    pub(super) originals: &'a DeviceBuffer,
    pub(super) bodies: &'a DeviceBuffer,
}

/// Pinned memory that one thread's blocks pass through. Pinning the blocks' own buffers would save a copy, but pinning
/// stalls the kernels, and takes longer than copying in all but very long jobs.
pub(crate) struct StagingBuffer(PinnedBuffer);

impl StagingBuffer {
    pub fn new(transfers: Transfers, block_size: usize) -> Result<Self> {
        PinnedBuffer::new(transfers.originals.context(), transfers.queue, block_size.min(MAX_STAGED)).map(Self)
    }

    pub fn upload(&mut self, transfers: Transfers, side: Side, place: Place, bytes: &[u8]) -> Result<()> {
        let step = self.0.len();
        for (part, start) in bytes.chunks(step).zip((place.start..).step_by(step)) {
            let staged = &mut self.0[..part.len()];
            staged.copy_from_slice(part);
            transfers.queue.write(side.of(transfers.originals, transfers.bodies), start, staged)?;
        }
        Ok(())
    }

    pub fn download(&mut self, transfers: Transfers, side: Side, place: Place, bytes: &mut [u8]) -> Result<()> {
        let step = self.0.len();
        for (part, start) in bytes.chunks_mut(step).zip((place.start..).step_by(step)) {
            let staged = &mut self.0[..part.len()];
            transfers.queue.read(side.of(transfers.originals, transfers.bodies), start, staged)?;
            part.copy_from_slice(staged);
        }
        Ok(())
    }
}
