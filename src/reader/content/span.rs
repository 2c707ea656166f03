//! Maps a range of an archive's data to the blocks that hold it, and to the holes between them.

use std::ops::Range;

use crate::format::index::{BlockPlace, blocks_holding};

/// Consecutive data offsets that lie all in one block, or all in a hole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub data: Range<u64>,
    /// `None` for a hole, which reads as zeros.
    pub block: Option<BlockPlace>,
}

impl Span {
    /// The span that `data` starts with. `blocks` is in order.
    pub fn first(blocks: &[BlockPlace], data: &Range<u64>) -> Self {
        match blocks_holding(blocks, data).first() {
            Some(&block) if block.data_offset <= data.start => Self { data: block.overlap(data), block: Some(block) },
            next => Self { data: data.start..next.map_or(data.end, |block| block.data_offset), block: None },
        }
    }

    pub fn size(&self) -> u64 {
        self.data.end - self.data.start
    }
}

/// The parts of `data` that are not holes, each with its block.
pub(crate) fn stored_parts(blocks: &[BlockPlace], data: Range<u64>) -> impl Iterator<Item = (BlockPlace, Range<u64>)> {
    blocks_holding(blocks, &data).iter().map(move |&block| (block, block.overlap(&data)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_ends_where_a_block_begins_or_ends() {
        let blocks = [10, 20, 50].map(|data_offset| BlockPlace { offset: data_offset, data_offset, original_size: 10 });
        let first = |data| {
            let span = Span::first(&blocks, &data);
            (span.data, span.block.map(|block| block.offset))
        };
        assert_eq!([first(0..5), first(0..99), first(30..99)], [(0..5, None), (0..10, None), (30..50, None)]);
        assert_eq!([first(10..99), first(25..27)], [(10..20, Some(10)), (25..27, Some(20))]);
        assert_eq!(first(60..99), (60..99, None));
        assert_eq!(Vec::from_iter(stored_parts(&blocks, 15..55).map(|part| part.1)), [15..20, 20..30, 50..55]);
    }
}
