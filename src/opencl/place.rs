//! Describes where the blocks of a batch lie in a lane's buffers.

/// Blocks start at multiples of this, for the kernels' vector loads and stores.
const BLOCK_ALIGNMENT: usize = 256;

/// A lane holds each block in two forms, at the same place in two buffers.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Original,
    Body,
}

impl Side {
    pub(super) fn of<T>(self, original: T, body: T) -> T {
        match self {
            Self::Original => original,
            Self::Body => body,
        }
    }
}

/// Where a block, or a transformed block's inner bytes, lie in a lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(super) start: usize,
    pub original_size: usize,
    /// The offset of the block's coded form in the buffer of bodies.
    pub(super) body: usize,
    /// The largest coded form that is worth keeping, and that may be written at `body`.
    pub(super) max_body_size: usize,
}

impl Place {
    /// Returns the most bytes that a block takes in a buffer. Its planes and its lz streams can be a little longer than
    /// the block itself.
    pub(super) fn max_size(block_size: usize) -> usize {
        block_size.next_multiple_of(BLOCK_ALIGNMENT) + BLOCK_ALIGNMENT
    }

    /// Returns the offset at which the next place starts. Kernels may write up to that offset.
    pub(super) fn end(self) -> usize {
        self.start + self.original_size.next_multiple_of(BLOCK_ALIGNMENT)
    }
}
