//! Lays out the streams that pass between the lz and the entropy stage in device memory.

use crate::api::Result;
use crate::codec::lz::Sizes;
use crate::opencl::place::Place;
use crate::opencl::runtime::memory::DeviceBuffer;

/// A block's streams, in the lane's stream buffer.
#[derive(Clone, Copy)]
pub(super) struct BlockStreams {
    pub start: usize,
    pub sizes: Sizes,
}

impl BlockStreams {
    /// Returns the fields of the kernels' struct `Places`.
    pub fn places(self, place: Place) -> [u32; 6] {
        let [a, b, c, d, e] = self.sizes.stream_places(place.original_size).map(|stream| self.start + stream.start);
        [a, b, c, d, e, place.body].map(|start| start as u32)
    }

    /// Lays the blocks' streams end to end, and grows `buffer` to hold them. A block without sizes has no streams.
    pub fn arrange(
        blocks: impl Iterator<Item = (Place, Option<Sizes>)>,
        buffer: &mut DeviceBuffer,
    ) -> Result<Vec<Option<Self>>> {
        let mut end = 0;
        let mut next = |place: Place, sizes: Sizes| {
            let start = end;
            end += sizes.scratch_size(place.original_size);
            Self { start, sizes }
        };
        let arranged = blocks.map(|(place, sizes)| Some(next(place, sizes?))).collect();
        buffer.reserve(end).map(|()| arranged)
    }
}
