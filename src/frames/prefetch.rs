//! Reads several frames in one call, because a call to remote storage costs far more than its bytes.

use std::borrow::Cow;
use std::ops::Range;

use super::reader::FrameReader;
use crate::api::Result;
use crate::format::frame::FrameKind;

/// Two wanted frames are read together only if at most this many bytes lie between them.
const MAX_GAP: u64 = 1 << 20;

/// Bytes that were read ahead of their use. What they do not cover is read from the storage.
#[derive(Default)]
pub(super) struct Prefetched<'a> {
    pub(super) offset: u64,
    pub(super) bytes: Cow<'a, [u8]>,
}

impl Prefetched<'_> {
    pub(super) fn get(&self, offset: u64, size: usize) -> Option<&[u8]> {
        self.bytes.get(usize::try_from(offset.checked_sub(self.offset)?).ok()?..)?.get(..size)
    }
}

impl FrameReader<'_> {
    /// Tells the storage that `range` is about to be read.
    pub fn will_read(&self, range: Range<u64>) {
        self.storage.will_read(range);
    }

    /// Reads `range` ahead of its use. The result is empty for a stream, and also after a failure, which may concern
    /// bytes that nobody needs; later reads will meet the failure if it matters.
    pub(super) fn prefetch(&self, range: Range<u64>) -> Prefetched<'static> {
        let end = range.end.min(self.size().unwrap_or(0));
        let mut bytes = vec![0; end.saturating_sub(range.start) as usize];
        let size = if bytes.is_empty() { 0 } else { self.peek(range.start, &mut bytes).unwrap_or(0) };
        bytes.truncate(size);
        Prefetched { offset: range.start, bytes: bytes.into() }
    }

    /// Reads and checks the frame at the start of each extent, and gives the payloads in order. An extent ends where
    /// its frame is expected to. Neighbours are read together, up to `max_read` bytes at a time.
    pub fn payloads(
        &self,
        extents: Vec<Range<u64>>,
        kind: FrameKind,
        max_read: u64,
    ) -> impl Iterator<Item = Result<Vec<u8>>> {
        let (mut ahead, mut covered) = (Prefetched::default(), 0);
        (0..extents.len()).map(move |number| {
            if number == covered {
                let (range, count) = first_run(&extents[number..], max_read);
                (ahead, covered) = (self.prefetch(range), covered + count);
            }
            self.payload_at(&ahead, extents[number].clone(), kind)
        })
    }
}

/// Returns the range of one read that covers the first few extents, and how many it covers.
fn first_run(extents: &[Range<u64>], max_size: u64) -> (Range<u64>, usize) {
    let first = &extents[0];
    let (mut run, mut count) = (first.start..first.end.clamp(first.start, first.start.saturating_add(max_size)), 1);
    for next in &extents[1..] {
        let joined = run.start.min(next.start)..run.end.max(next.end);
        let gap = next.start.saturating_sub(run.end).max(run.start.saturating_sub(next.end));
        if gap > MAX_GAP || joined.end - joined.start > max_size {
            break;
        }
        (run, count) = (joined, count + 1);
    }
    (run, count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_at_a_wide_gap_or_at_its_largest_size_in_either_direction() {
        let far = 3 * MAX_GAP;
        assert_eq!(first_run(&[0..10, 10..20, 90..100, far..far + 1], u64::MAX), (0..100, 3));
        assert_eq!(first_run(&[far + 9..far + 20, far..far + 1, 0..10], u64::MAX), (far..far + 20, 2));
        assert_eq!(first_run(&[0..10, 10..20, 20..30], 25), (0..20, 2));
        assert_eq!(first_run(&[5..u64::MAX, 10..20], 25), (5..30, 2));
    }
}
