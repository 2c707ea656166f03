//! Finds the parts of a sparse file that are not holes.

use std::fs::File;
use std::ops::Range;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

/// The ranges of a file that may hold data, in order. The last range is endless, and covers whatever the file system
/// could not report or is appended later.
pub(crate) struct Extents(Vec<Range<u64>>);

impl Extents {
    pub fn dense() -> Self {
        Self(Vec::from_iter(Some(0..u64::MAX)))
    }

    pub fn of(file: &File, size: u64) -> Self {
        let (mut extents, mut reached) = (Vec::new(), 0);
        while reached < size {
            let next = seek(file, SeekFrom::Data(reached));
            match next.and_then(|start| Ok(start..seek(file, SeekFrom::Hole(start))?)) {
                Ok(data) if reached <= data.start && data.start < data.end => {
                    extents.extend((data.start < size).then_some(data.start..data.end.min(size)));
                    reached = data.end.min(size);
                }
                Err(Errno::NXIO) => reached = size,
                _ => break,
            }
        }
        extents.push(reached..u64::MAX);
        Self(extents)
    }

    /// The parts of `range` that may hold anything but zeros.
    pub fn within(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = Range<u64>> {
        let rest = &self.0[self.0.partition_point(|extent| extent.end <= range.start)..];
        let overlapping = &rest[..rest.partition_point(|extent| extent.start < range.end && !range.is_empty())];
        overlapping.iter().map(move |extent| extent.start.max(range.start)..extent.end.min(range.end))
    }
}
